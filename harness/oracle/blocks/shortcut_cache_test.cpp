#include "harness/oracle/blocks/shortcut_cache.hpp"

#include "targets/target.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

struct CacheBench final : Journal {
  void write(Record /*record*/) override {}

  void add(Address depth, bool needs_same_depth = false) {
    cache.add({segment, &shape, depth, epoch, needs_same_depth}, shortcut);
  }
  ShortcutCache::Entry* find(Address depth) { return cache.find(segment, &shape, depth); }

  const Abi& abi = find_target(GENERATE("x86_64", "arm"))->abi;
  ProcessLock lock;
  Scribe scribe{abi, *this, false};
  std::atomic<std::uint32_t> epoch = 0;
  ShortcutCache cache{abi, lock, scribe, epoch};
  Segment segment;
  Shape shape;
  /// For a frame whose depth lies from 16 to 48.
  Shortcut shortcut{.stack_pointer = {.bias = 48, .span = 32}, .counts_visits = true};
};

} // namespace

TEST_CASE("a cached shortcut serves only its own shape, depths and epoch") {
  CacheBench bench;
  SECTION("its depths") {
    bench.add(24);
    for (const Address depth : {8, 15, 16, 24, 48, 49}) {
      CHECK((bench.find(depth) != nullptr) == (depth >= 16 && depth <= 48));
    }
  }
  SECTION("one depth, where another has a finer shortcut") {
    bench.add(24, true);
    CHECK(bench.find(24) != nullptr);
    CHECK(bench.find(32) == nullptr);
  }
  SECTION("its shape") {
    bench.add(24);
    const Shape other;
    CHECK(bench.cache.find(bench.segment, &other, 24) == nullptr);
  }
  SECTION("until something is withdrawn") {
    bench.add(24);
    ++bench.epoch;
    CHECK(bench.find(24) == nullptr);
  }
}

TEST_CASE("a cached store must avoid just the bytes that its guard leaves out") {
  CacheBench bench;
  // All but the 24 bytes from 40 below the caller's stack pointer.
  const Guard guard{.bias = 16, .span = bench.abi.wrap(~Address{24}), .base = 3};
  bench.shortcut.guards = &guard;
  bench.shortcut.guard_count = 1;
  bench.add(24);
  REQUIRE(bench.find(24)->tests[0] == ShortcutCache::Tests::store);
  CHECK(bench.find(24)->avoided_begin == -40);
  CHECK(bench.find(24)->avoided_size == 24);
}

TEST_CASE("visits are not lost when their entry is replaced") {
  CacheBench bench;
  bench.add(24);
  bench.find(24)->visits = 5;
  bench.add(32);
  bench.find(32)->visits = 2;
  bench.cache.report_visits();
  CHECK(bench.segment.unreported_visits == 7);
}

} // namespace jitrig
