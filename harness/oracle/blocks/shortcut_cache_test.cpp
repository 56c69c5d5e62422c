#include "harness/oracle/blocks/shortcut_cache.hpp"

#include "targets/target.hpp"
#include "testing/catch.hpp"

namespace jitrig {
namespace {

struct CacheBench final : Journal {
  void write(Record&& /*record*/) override {}

  void add(Address depth, bool needs_same_depth = false) {
    cache.add({ShortcutCache::key_of(segment), &shape, depth, {3}, needs_same_depth}, shortcut);
  }
  ShortcutCache::Entry* find(Address depth) {
    ShortcutCache::Entry* entry = cache.find(segment, &shape);
    return entry != nullptr && entry->allows(depth) ? entry : nullptr;
  }

  const Abi& abi = find_target(GENERATE("x86_64", "arm"))->abi;
  ProcessLock lock;
  Scribe scribe{abi, *this, false};
  int hot_count = 0;
  ShortcutCache cache{abi, lock, scribe, [this](const Segment&) { ++hot_count; }};
  Segment segment;
  Shape shape;
  /// For a frame whose depth lies from 16 to 48.
  Shortcut shortcut{.stack_pointer = {.bias = 48, .span = 32, .registers = {7}},
                    .counted = &segment};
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
    CHECK(bench.cache.find(bench.segment, &other) == nullptr);
  }
  SECTION("until something is withdrawn") {
    bench.add(24);
    ShortcutCache::expire_all();
    CHECK(bench.find(24) == nullptr);
  }
}

TEST_CASE("a probe tests a guard itself only if it is given that guard's registers") {
  CacheBench bench;
  Guard guard{.bias = 16, .span = 1000};
  bench.shortcut.guards = &guard;
  bench.shortcut.guard_count = 1;
  SECTION("what it is given") {
    guard.registers = {3};
    bench.add(24);
    CHECK(!bench.find(24)->needs_tests);
    CHECK(bench.find(24)->bias == 16);
    CHECK(bench.find(24)->span == 1000);
  }
  SECTION("the stack pointer, which leaves fewer depths") {
    guard = {.bias = 32, .span = 12, .registers = {7}};
    bench.add(24);
    for (const Address depth : {19, 20, 32, 33}) {
      CHECK((bench.find(depth) != nullptr) == (depth >= 20 && depth <= 32));
    }
  }
  SECTION("another sum") {
    guard.registers = {3, 4};
    bench.add(24);
    CHECK(bench.find(24)->needs_tests);
  }
}

TEST_CASE("two entries that want one place are both kept") {
  CacheBench bench;
  // A shape at a multiple of the table's size has no second place, and only one of these can be.
  const std::array<Shape, 3> all{};
  const auto shapes = std::span(all).subspan(
      reinterpret_cast<std::uintptr_t>(all.data()) % (bench.cache.size() * cache_line_size) == 0
          ? 1
          : 0,
      2);
  for (const Shape& shape : shapes) {
    bench.cache.add({ShortcutCache::key_of(bench.segment), &shape, 24}, bench.shortcut);
  }
  CHECK(bench.cache.find(bench.segment, &shapes[0]) != nullptr);
  CHECK(bench.cache.find(bench.segment, &shapes[1]) != nullptr);
}

TEST_CASE("a segment is hot once, however often its entry is replaced") {
  CacheBench bench;
  for (int round = 1; round <= 20; ++round) {
    bench.add(24);
    CHECK(bench.hot_count == (round > 5 ? 1 : 0));
    bench.find(24)->visits = 1000;
  }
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
