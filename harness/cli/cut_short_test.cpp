// What is reported, and what is left, when a run loses a process or its disk.

#include "testing/catch.hpp"
#include "testing/user_session.hpp"

#include <fmt/core.h>

#include <csignal>

namespace jitrig::testing {
namespace {

/// The first of the processes under `parent` whose name starts so, or zero. The janitor, which is
/// in a session of its own, does not count.
pid_t descendant_named(pid_t parent, std::string_view name) {
  const std::string children = read_text_file(fmt::format("/proc/{0}/task/{0}/children", parent));
  for (const std::string_view word : split(trim(children), ' ')) {
    const auto child = static_cast<pid_t>(parse_unsigned(word).value_or(0));
    if (child == 0 || (name == "jitrig" && getsid(child) != getsid(parent))) {
      continue;
    }
    if (read_text_file(fmt::format("/proc/{}/comm", child)).starts_with(name)) {
      return child;
    }
    if (const pid_t deeper = descendant_named(child, name)) {
      return deeper;
    }
  }
  return 0;
}

/// jitrig, with a guest that never ends, and an old report in the way.
class EndlessRun {
public:
  explicit EndlessRun(const std::string& command) {
    write_file(session.path("r.json"), std::string_view(R"({"version": 1, "results": []})"));
    REQUIRE(session.run("emit endless.toml --target x86_64 -o endless").end.succeeded());
    ProcessOptions options = session.options(
        command == "run" ? "run endless.toml --engine qemu --json r.json"
                         : "check --json r.json --save-objects objects -- endless/guest");
    options.output = options.errors = silence_.get();
    std::signal(SIGINT, SIG_DFL); // A test that runs in the background inherits it as ignored.
    jitrig.emplace(options);
    REQUIRE(comes_true([&] {
      return session.debugger_has_resumed() || exists(session.path("objects/0001.elf"));
    }));
  }

  void kill_descendant(std::string_view name) const {
    const pid_t victim = descendant_named(jitrig->id(), name);
    REQUIRE(victim != 0);
    kill(victim, SIGKILL);
  }

  const UserSession session;
  std::optional<Process> jitrig;

private:
  FileDescriptor silence_ = open_null_device();
};

} // namespace

TEST_CASE("no process or file outlives a jitrig that is interrupted or killed") {
  if (!has_qemu_and_gdb()) {
    SKIP_TEST("it needs QEMU and GDB");
  }
  const std::string command = GENERATE("run", "check");
  const int signal = GENERATE(SIGINT, SIGKILL);
  CAPTURE(command, signal);
  EndlessRun run(command);
  run.jitrig->send_signal(signal);
  CHECK(run.jitrig->wait().signal == signal);
  CHECK(comes_true([&] { return !run.session.has_leftovers(); }));
  CHECK(!exists(run.session.path("r.json")));
}

TEST_CASE("a process that is killed in mid-run is an error that names it") {
  if (!has_qemu_and_gdb()) {
    SKIP_TEST("it needs QEMU and GDB");
  }
  const auto [command, victim, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"run", "jitrig", "the cell's process was killed by SIGKILL"},
      {"run", "qemu", "qemu-x86_64 was killed by SIGKILL"},
      {"run", "gdb", "gdb-multiarch was killed by SIGKILL"},
      {"check", "jitrig", "the check was killed by SIGKILL"},
  }));
  CAPTURE(command, victim);
  EndlessRun run(command);
  run.kill_descendant(victim);
  CHECK(run.jitrig->wait().exit_status == 2);
  CHECK(comes_true([&] { return !run.session.has_leftovers(); }));
  const Result result = run.session.report("r.json").at(0);
  CHECK(result.status == Status::error);
  CHECK_THAT(result.reason, contains(cause));
  CHECK((command == "check" || result.transcript.find("continue") != std::string::npos));
}

TEST_CASE("a file that cannot be written whole is absent or as it was") {
  if (!has_qemu_and_gdb()) {
    SKIP_TEST("it needs QEMU and GDB");
  }
  const UserSession session;
  REQUIRE(session.run("emit wrong.toml --target x86_64 -o wrong").end.succeeded());
  const std::string baseline = R"({"version": 1, "findings": []})";
  write_file(session.path("baseline.json"), baseline);
  const std::string arguments =
      GENERATE("run wrong.toml --target x86_64 --json out", "dump --html out wrong/guest",
               "check --junit out -- wrong/guest",
               "check --baseline baseline.json --update-baseline -- wrong/guest");
  CAPTURE(arguments);
  // A cap on the size of files fails a write halfway, as a full disk does. Pipes are exempt.
  ProcessOptions options = session.options(arguments);
  options.arguments.insert(options.arguments.begin(), {"prlimit", "--fsize=100"});
  Pipe errors = Pipe::open();
  options.output = options.errors = errors.write_end.get();
  Process jitrig(options);
  errors.write_end = {};
  CHECK_THAT(errors.read_end.read_all(), contains("File too large"));
  CHECK(jitrig.wait().exit_status == 2);
  CHECK(read_text_file(session.path("baseline.json")) == baseline);
  for (const auto& entry : std::filesystem::directory_iterator(session.path(""))) {
    CHECK(!entry.path().filename().string().starts_with("out"));
    CHECK(entry.path().extension() != ".part");
  }
  CHECK(!session.has_leftovers());
}

} // namespace jitrig::testing
