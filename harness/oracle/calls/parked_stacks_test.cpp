#include "harness/oracle/calls/parked_stacks.hpp"
#include "testing/catch.hpp"
#include "testing/fake_thread.hpp"

namespace jitrig {
namespace {

/// A fiber that started at `top`, and called its switch `depth` bytes further down.
CallStack fiber(const Abi& abi, Address top, Address depth) {
  CallStack stack(abi);
  stack.push(Activation::Kind::unknown, nullptr).is_first = true;
  stack.push(Activation::Kind::started, nullptr).caller_sp = top;
  for (const Address above : {40, 32, 24, 16, 8, 0}) {
    Activation& frame = stack.push(Activation::Kind::called, nullptr);
    frame.caller_sp = top - depth + above;
    frame.return_address = 0x1234;
  }
  return stack;
}

} // namespace

TEST_CASE("a parked stack waits until it is resumed, unmapped or built over") {
  testing::FakeThread thread;
  ParkedStacks parked(thread.abi);
  parked.park(fiber(thread.abi, 0x20000, 0x100), 1, thread);
  parked.park(fiber(thread.abi, 0x40000, 0x100), 2, thread);

  SECTION("it is found once, and only where it was left") {
    CHECK_FALSE(parked.take(0x1fef8, thread));
    CHECK(parked.frame_at(0x3ff00)->return_address == 0x1234);
    CHECK(parked.take(0x3ff00, thread).value().thread == 2);
    CHECK_FALSE(parked.take(0x3ff00, thread));
  }
  SECTION("unmapping frees its frames") {
    parked.unmap({0x10000, GENERATE(Address{0x20000}, Address{0x30000})});
    CHECK(parked.size() == 1);
    CHECK_FALSE(parked.take(0x1ff00, thread));
  }
  SECTION("fibers that take turns in one piece of memory do not pile up") {
    for (Address depth = 0x200; depth < 0x8000; depth += 0x100) {
      parked.park(fiber(thread.abi, 0x20000, depth), 1, thread);
    }
    CHECK(parked.size() == 2);
  }
  SECTION("where two were left at one place, the contents must be those of the latest") {
    parked.park(fiber(thread.abi, 0x20000, 0x100), 3, thread);
    thread.write(0x1ff80, {1});
    CHECK_FALSE(parked.take(0x1ff00, thread));
    thread.write(0x1ff80, {0});
    CHECK(parked.take(0x1ff00, thread).value().thread == 3);
  }
}

} // namespace jitrig
