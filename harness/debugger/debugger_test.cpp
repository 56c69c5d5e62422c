#include "harness/debugger/debugger.hpp"

#include "harness/debugger/transcript.hpp"
#include "harness/engine/engine_testing.hpp"
#include "harness/engine/remote/server.hpp"

#include <thread>

namespace jitrig::testing {

TEST_CASE("GDB waits for an engine that is slow to answer") {
  if (!find_program({"gdb-multiarch"})) {
    SKIP_TEST("gdb-multiarch is not installed");
  }
  const Rig rig{*find_target("x86_64"), Runs::in_unicorn};
  TinyProgram program(rig.target);
  program.mark();
  const Address goal = program.mark();
  program.exit_with(0);
  const std::filesystem::path path = program.write();
  const auto engine = rig.start({.program = path});
  RemoteServer server(*engine);

  const TemporaryDirectory directory;
  Transcript transcript;
  const auto gdb =
      start_debugger(DebuggerKind::gdb, {.guest = path, .directory = directory.path()}, transcript);
  gdb->version(); // It has started by now.
  const std::jthread serving([&](const std::stop_token& done) {
    const std::stop_callback end(done, [&] { server.shut_down(); });
    std::this_thread::sleep_for(std::chrono::seconds(5)); // GDB's own limit is two.
    server.serve();
  });
  gdb->attach(server.socket_path());
  gdb->add_breakpoint(goal);
  CHECK(gdb->resume(Motion::run).pc == goal);
}

} // namespace jitrig::testing
