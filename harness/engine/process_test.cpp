#include "harness/engine/engine_testing.hpp"
#include "harness/engine/signals.hpp"
#include "harness/support/text.hpp"
#include "testing/paths.hpp"

#include <fcntl.h>

#include <csignal>
#include <map>
#include <set>

namespace jitrig::testing {
namespace {

/// testing/programs/process.c, built for a target.
class RealProgram {
public:
  static std::optional<std::filesystem::path> compiler_for(const Target& target) {
    return find_program({target.toolchain.debian_triple + "-gcc"});
  }

  explicit RealProgram(const Target& target) : target_(target) {
    const ProgramOutput built = run_program(
        {.arguments = {compiler_for(target)->string(), "-O1", "-static", "-pthread", "-o", path(),
                       source_directory() / "testing/programs/process.c", "-lm"}});
    INFO(built.errors);
    REQUIRE(built.end.succeeded());
    const std::string symbols =
        run_program({.arguments = {target.toolchain.debian_triple + "-nm", path()}}).output;
    const std::size_t digits = 2 * std::size_t{target.abi.address_size};
    marker_ = target.abi.without_mode(
        parse_unsigned(symbols.substr(symbols.find(" T marker\n") - digits, digits), 16).value());
  }

  std::filesystem::path path() const { return directory_.path() / "process"; }
  std::filesystem::path output_path() const { return directory_.path() / "output"; }
  Address marker() const { return marker_; }

  std::string output_under_plain_qemu(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {find_qemu(target_)->string(), path()});
    return run_program({.arguments = arguments}).output;
  }

private:
  const Target& target_;
  TemporaryDirectory directory_;
  Address marker_ = 0;
};

/// Counts calls of `marker`. It follows a few instructions from each.
class CallCounter final : public Observer {
public:
  CallCounter(const Engine& engine, Address marker) : engine_(engine), marker_(marker) {}

  Pace on_instruction(Machine& /*machine*/, Address pc) override {
    int& left = steps_left_[thread_];
    if (engine_.target().abi.without_mode(pc) == marker_) {
      ++calls;
      callers.insert(thread_);
      left = 60;
    }
    return left-- > 0 ? Pace::every_instruction : Pace::until_wake_point;
  }
  void on_signal(Machine& /*machine*/, int /*signal*/) override { ++signals; }
  void on_thread(ThreadId thread) override { thread_ = thread; }

  int calls = 0;
  int signals = 0;
  std::set<ThreadId> callers;

private:
  const Engine& engine_;
  Address marker_;
  ThreadId thread_ = 0;
  std::map<ThreadId, int> steps_left_;
};

struct RealRun {
  Stop end{};
  std::string output{};
  int calls = 0;
  int signals = 0;
  std::size_t callers = 0;
  std::string escapes{};
};

RealRun run_part(const Rig& rig, const RealProgram& program, std::vector<std::string> arguments) {
  const FileDescriptor output(
      open(program.output_path().c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  const auto engine = rig.start(
      {.program = program.path(), .arguments = std::move(arguments), .output = output.get()});
  CallCounter counter(*engine, program.marker());
  engine->add_wake_point(program.marker());
  engine->set_observer(&counter);
  Stop stop = engine->resume({});
  while (!stop.is_final()) {
    stop = engine->resume({.signal = stop.signal});
  }
  return {stop,
          read_text_file(program.output_path()),
          counter.calls,
          counter.signals,
          counter.callers.size(),
          join(engine->escapes(), "; ")};
}

void check_signals(const Rig& rig, const RealProgram& program) {
  const RealRun handled = run_part(rig, program, {"signals"});
  CHECK(handled.output == "5\n");
  CHECK(handled.calls == 5);
  CHECK(handled.signals == 4);
  CHECK(exit_status_of(handled.end) == 5);

  const RealRun trapped = run_part(rig, program, {"raise", std::to_string(SIGTRAP)});
  CHECK(trapped.end.reason == Stop::Reason::killed);
  CHECK(trapped.end.signal == remote_signal::trap);
  CHECK_THROWS_WITH(run_part(rig, program, {"raise", std::to_string(SIGKILL)}),
                    contains(rig.target.engines().qemu_program + " was killed by SIGKILL"));
}

void check_threads(const Rig& rig, const RealProgram& program) {
  const int rounds = 2;
  const std::vector<std::string> arguments{"threads", std::to_string(rounds)};
  const RealRun run = run_part(rig, program, arguments);
  CHECK(run.output == program.output_under_plain_qemu(arguments));
  CHECK(run.calls == 4 * rounds);
  CHECK(run.callers == 4);
  CHECK(run.escapes == "");
  CHECK(exit_status_of(run_part(rig, program, {"exit-among-threads"}).end) == 6);
}

void check_processes(const Rig& rig, const RealProgram& program) {
  const RealRun parent = run_part(rig, program, {"children"});
  CHECK(parent.output == "300 400\n1\n");
  CHECK(parent.calls == 1);
  CHECK_THAT(parent.escapes, contains("its children ran unseen"));
  const RealRun replaced = run_part(rig, program, {"exec"});
  CHECK(replaced.output == "replaced\n");
  CHECK(exit_status_of(replaced.end) == 7);
  CHECK_THAT(replaced.escapes, contains("by exec"));
  CHECK(run_part(rig, program, {"contexts"}).calls == 2);
}

void check_real_program(std::string_view name) {
  CAPTURE(name);
  const Rig rig{*find_target(name), Runs::in_qemu};
  if (!RealProgram::compiler_for(rig.target) || !find_qemu(rig.target)) {
    SKIP_TEST("there is no compiler or no QEMU for " + rig.abi().name);
  }
  const RealProgram program(rig.target);
  check_signals(rig, program);
  check_threads(rig, program);
  check_processes(rig, program);
}

// Between them: exclusive sequences, delay slots and register windows.
TEST_CASE("a real program behaves as under plain QEMU when it is stepped", "[long]") {
  const char* name = GENERATE("ppc", "mips", "sparc64");
  DYNAMIC_SECTION(name) { check_real_program(name); }
}

} // namespace
} // namespace jitrig::testing
