#include "harness/plugin/bridge_fit.hpp"
#include "testing/catch.hpp"
#include "testing/fake_thread.hpp"

namespace jitrig {

TEST_CASE("a bridge that misreads its QEMU is refused, with the cause") {
  testing::FakeThread thread;
  thread.next = 0x1000;
  thread["rsp"] = 0x8008;
  thread.push(1);
  const jitrig_fit fit{sizeof(jitrig_events), nullptr, 0x1000, 0x8000};
  CHECK_NOTHROW(require_fit(thread.abi, fit, thread));

  const auto expect = [&](const jitrig_fit& wrong, const std::string& cause) {
    CHECK_THROWS_WITH(require_fit(thread.abi, wrong, thread), testing::contains(cause));
  };
  expect({fit.events_size - 8, nullptr, fit.entry, fit.stack}, "another version");
  expect({fit.events_size, "target_mmap", fit.entry, fit.stack}, "does not call target_mmap");
  expect({fit.events_size, nullptr, 0x2000, fit.stack}, "first pc as 0x1000, not 0x2000");
  expect({fit.events_size, nullptr, fit.entry, 0x4000}, "first stack pointer");
  thread.write(0x8000, {0});
  expect(fit, "cannot read the program's stack");
}

} // namespace jitrig
