// `jitrig run`, `targets` and `report`, as a user starts them.

#include "harness/report/json.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "targets/abi.hpp"
#include "testing/catch.hpp"
#include "testing/paths.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <thread>

namespace jitrig {
namespace {

using testing::contains;
using Words = std::vector<std::string>;

constexpr std::string_view wrong_cfa_scenario = R"(
[function.F]
frame = { saves = 1 }
body = [ { call = "helper" } ]
faults = [ { shift_cfa = -16 } ]
[[step]]
register = "F"
[[step]]
call = "F"
)";

constexpr std::string_view endless_scenario = R"(
targets = "x86_64"
[function.F]
bytes = "ebfe"
[[step]]
register = "F"
[[step]]
call = "F"
)";

bool comes_true(const std::function<bool()>& condition) {
  constexpr int tries = 6000;
  for (int i = 0; i < tries; ++i) {
    if (condition()) {
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

/// A working folder and a TMPDIR. It adopts orphans, so that none can go unseen.
class UserSession {
public:
  UserSession() {
    std::filesystem::create_directory(path("tmp"));
    write_file(path("wrong.toml"), wrong_cfa_scenario);
    write_file(path("endless.toml"), endless_scenario);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }
  UserSession(const UserSession&) = delete;
  UserSession& operator=(const UserSession&) = delete;
  ~UserSession() { prctl(PR_SET_CHILD_SUBREAPER, 0); }

  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }

  /// `arguments` are words between spaces.
  ProcessOptions options(std::string_view arguments) const {
    Words words{testing::jitrig_program()};
    for (const std::string_view word : split(arguments, ' ')) {
      words.emplace_back(word);
    }
    return {.arguments = words,
            .directory = folder_.path(),
            .environment = {"TMPDIR=" + path("tmp").string(), "TERM=xterm", "NO_COLOR",
                            "JITRIG_TRACE"}};
  }
  ProgramOutput run(std::string_view arguments) const { return run_program(options(arguments)); }
  std::vector<Result> report(const std::string& name) const {
    return parse_json_report(read_text_file(path(name)), name);
  }

  /// Whether an orphan is still running, or a temporary file is still there.
  bool has_leftovers() const {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    return reaped == 0 || !std::filesystem::is_empty(path("tmp"));
  }

  bool debugger_has_resumed() const {
    try {
      for (const auto& entry : std::filesystem::recursive_directory_iterator(path("tmp"))) {
        if (entry.path().filename() == "transcript.txt") {
          return read_text_file(entry.path()).find("continue") != std::string::npos;
        }
      }
    } catch (const std::runtime_error&) {
      return false; // A folder went away under the walk.
    }
    return false;
  }

private:
  TemporaryDirectory folder_;
};

Words listed_cells(const UserSession& session, const std::string& arguments) {
  const std::string output = session.run("run --list " + arguments).output;
  Words cells;
  for (const std::string_view line : split(output, '\n')) {
    if (!line.empty()) {
      cells.emplace_back(line);
    }
  }
  return cells;
}

/// The child of jitrig that runs a cell: the one in jitrig's session.
pid_t cell_process_of(pid_t jitrig) {
  const std::string children = read_text_file(fmt::format("/proc/{0}/task/{0}/children", jitrig));
  for (const std::string_view word : split(trim(children), ' ')) {
    if (const auto child = static_cast<pid_t>(parse_unsigned(word).value());
        getsid(child) == getsid(jitrig)) {
      return child;
    }
  }
  throw std::runtime_error("jitrig is running no cell");
}

bool has_qemu_and_gdb() { return find_program({"qemu-x86_64"}) && find_program({"gdb-multiarch"}); }

} // namespace

TEST_CASE("run reports a pass in every format and leaves nothing behind") {
  const UserSession session;
  const ProgramOutput run =
      session.run("run first-trace --target ARM64,mips-linux-gnu --engine unicorn "
                  "--debugger none --json r.json --junit r.xml --html r.html");
  CHECK(run.end.succeeded());
  CHECK_THAT(run.output, contains("PASS        first-trace aarch64 unicorn none"));
  CHECK_THAT(run.output, contains("             aarch64  mips\nfirst-trace  PASS     PASS\n"));
  CHECK(run.output.find('\x1b') == std::string::npos);
  const std::vector<Result> results = session.report("r.json");
  REQUIRE(results.size() == 2);
  CHECK(results[1].target == "mips");
  CHECK(results[1].instructions_checked > 0);
  CHECK_THAT(read_text_file(session.path("r.xml")), contains(R"(tests="2" failures="0")"));
  CHECK_THAT(read_text_file(session.path("r.html")), contains(R"("target":"mips")"));
  CHECK(!std::filesystem::exists(session.path("jitrig-artifacts")));
  CHECK(!session.has_leftovers());
}

TEST_CASE("a failure keeps its files and prints a command that repeats it") {
  const UserSession session;
  const std::string name = "it's-$(touch${IFS}owned).toml";
  std::filesystem::rename(session.path("wrong.toml"), session.path(name));
  const ProgramOutput run =
      session.run("run " + name + " --target ppc --engine unicorn --debugger none --json -");
  CHECK(run.end.exit_status == 1);
  CHECK_THAT(run.errors, contains("error[wrong-cfa]"));
  const Result result = parse_json_report(run.output, "the output").at(0);
  CHECK(std::filesystem::exists(std::filesystem::path(result.artifacts) / "guest"));

  ProcessOptions again = session.options("");
  again.arguments = {"sh", "-c", result.rerun};
  const ProgramOutput rerun = run_program(again);
  CHECK(rerun.end.exit_status == 1);
  CHECK_THAT(rerun.output, contains("artifacts: " + result.artifacts + '\n'));
  CHECK(!std::filesystem::exists(session.path("owned")));

  // A folder of that name that is not ours stays as it is.
  write_file(std::filesystem::path(result.artifacts) / "result.json", std::string_view("mine"));
  CHECK_THAT(run_program(again).output, contains("artifacts: " + result.artifacts + ".2\n"));
}

TEST_CASE("an unsupported cell never passes and can be pinned") {
  const UserSession session;
  const std::string both = "run first-trace --engine unicorn --debugger none --target ppc,ppc64le";
  CHECK(session.run(both).end.exit_status == 0);
  CHECK(session.run(both + " --strict").end.exit_status == 1);
  CHECK(session.run(both + " --filter 64le").end.exit_status == 4);
  CHECK(session.run(both + " --filter nothing").end.exit_status == 4);

  write_file(session.path("gaps"), std::string_view("* sparc64 *\n# * ppc64le *\n"));
  const ProgramOutput unpinned = session.run(both + " --allow-unsupported gaps");
  CHECK(unpinned.end.exit_status == 1);
  CHECK_THAT(unpinned.output, contains("which gaps does not allow"));
  write_file(session.path("gaps"), std::string_view("\xef\xbb\xbf*\tppc64le  unicorn * # why\r\n"));
  CHECK(session.run(both + " --allow-unsupported gaps").end.exit_status == 0);
}

TEST_CASE("shards cover each cell once") {
  const UserSession session;
  Words whole = listed_cells(session, "first-trace wrong.toml ./wrong.toml");
  CHECK(whole.size() == 2 * all_abis().size() * 2);
  Words joined;
  for (const char* shard : {"1/3", "2/3", "3/3"}) {
    const Words part =
        listed_cells(session, std::string("first-trace wrong.toml --shard ") + shard);
    CHECK(part.size() <= whole.size() / 3 + 1);
    joined.insert(joined.end(), part.begin(), part.end());
  }
  std::ranges::sort(whole);
  std::ranges::sort(joined);
  CHECK(joined == whole);
  CHECK(listed_cells(session, "first-trace --direct --target arm") ==
        Words{"first-trace arm qemu gdb"});

  std::filesystem::copy_file(session.path("endless.toml"), session.path("tmp/endless.toml"));
  CHECK(listed_cells(session, "endless.toml tmp --engine qemu") ==
        Words{"endless.toml x86_64 qemu gdb", "tmp/endless.toml x86_64 qemu gdb"});
}

TEST_CASE("bad usage exits with 2 and names the cause") {
  const UserSession session;
  write_file(session.path("typo.toml"), std::string_view("descripton = 'x'\n"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"rnu", "the nearest is 'run'"},
      {"run --frobnicate", "--frobnicate"},
      {"run --target aarch46", "the nearest is 'aarch64'"},
      {"run --engine bochs", "'bochs' is not one of unicorn, qemu"},
      {"run -j x", "not a whole number"},
      {"run --timeout nan", "--timeout"},
      {"run wrong.toml --shard 0/2", "--shard"},
      {"run wrong.toml --filter (", "not a regular expression"},
      {"run --direct --engine unicorn", "--direct"},
      {"run --gdb ./missing", "missing"},
      {"run --qemu-dir missing", "not a folder"},
      {"run --trace Z", "Z"},
      {"run missing.toml", "missing.toml"},
      {"run tmp", "no .toml files"},
      {"run typo.toml", "typo.toml:1:1"},
      {"run --json missing/r.json", "cannot write missing/r.json"},
      {"run --json r --html ./r", "two reports"},
      {"run first-trace --filter ppc.unicorn --debugger none --junit /dev/full", "No space left"},
      {"report wrong.toml", "not a jitrig report"}};
  for (const auto& [arguments, cause] : cases) {
    INFO(arguments);
    const ProgramOutput run = session.run(arguments);
    CHECK(run.end.exit_status == 2);
    CHECK_THAT(run.errors, contains(cause));
  }
  CHECK(!session.has_leftovers());
}

TEST_CASE("a guest that never ends is a TIMEOUT and the run goes on") {
  if (!has_qemu_and_gdb()) {
    SKIP_TEST("it needs QEMU and GDB");
  }
  const UserSession session;
  const ProgramOutput run = session.run(
      "run endless.toml --engine qemu --debugger gdb,none -j1 --timeout 0.5 --json r.json");
  CHECK(run.end.exit_status == 1);
  CHECK_THAT(run.output, contains("2 TIMEOUT"));
  CHECK(session.report("r.json").at(1).status == Status::timeout);
  CHECK(!session.has_leftovers());
}

TEST_CASE("no process or file outlives a run that is cut short") {
  if (!has_qemu_and_gdb()) {
    SKIP_TEST("it needs QEMU and GDB");
  }
  const UserSession session;
  write_file(session.path("r.json"), std::string_view("an old report"));
  const FileDescriptor silence = open_null_device();
  ProcessOptions options = session.options("run endless.toml --engine qemu --json r.json");
  options.output = silence.get();
  std::signal(SIGINT, SIG_DFL); // A test that runs in the background inherits it as ignored.
  Process jitrig(options);
  REQUIRE(comes_true([&] { return session.debugger_has_resumed(); }));

  SECTION("by Ctrl-C") {
    jitrig.send_signal(SIGINT);
    CHECK(jitrig.wait().signal == SIGINT);
    CHECK(!session.has_leftovers());
    CHECK(!std::filesystem::exists(session.path("r.json")));
  }
  SECTION("by killing jitrig") {
    jitrig.send_signal(SIGKILL);
    jitrig.wait();
    CHECK(comes_true([&] { return !session.has_leftovers(); }));
    CHECK(!std::filesystem::exists(session.path("r.json")));
  }
  SECTION("by killing the cell") {
    kill(cell_process_of(jitrig.id()), SIGKILL);
    CHECK(jitrig.wait().exit_status == 2);
    CHECK(!session.has_leftovers());
    const Result result = session.report("r.json").at(0);
    CHECK_THAT(result.reason, contains("killed by SIGKILL"));
    CHECK_THAT(result.transcript, contains("continue"));
  }
}

TEST_CASE("a terminal gets colour and live progress") {
  const FileDescriptor terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!terminal.is_open() || unlockpt(terminal.get()) != 0) {
    SKIP_TEST("there are no pseudo-terminals here");
  }
  FileDescriptor device(open(ptsname(terminal.get()), O_RDWR | O_NOCTTY | O_CLOEXEC));
  const UserSession session;
  ProcessOptions options =
      session.options("run first-trace --target ppc --engine unicorn --debugger none");
  options.output = device.get();
  Process jitrig(options);
  device = {};
  const std::string shown = terminal.read_all();
  CHECK(jitrig.wait().succeeded());
  CHECK_THAT(shown, contains("[0/1] first-trace ppc unicorn none\r\x1b[K"));
  CHECK_THAT(shown, contains("\x1b[32m1 PASS\x1b[0m"));
}

TEST_CASE("missing tools are gaps with a package to install") {
  const UserSession session;
  const auto without_tools = [&](std::string_view arguments) {
    ProcessOptions options = session.options(arguments);
    options.environment.push_back("PATH=" + session.path("tmp").string());
    return run_program(options);
  };
  const ProgramOutput targets = without_tools("targets --target s390x");
  CHECK(targets.end.succeeded());
  for (const char* package : {"qemu-user", "gdb-multiarch", "lldb-19", "clang-19"}) {
    CHECK_THAT(targets.output, contains(package));
  }
  const ProgramOutput run = without_tools("run first-trace --target s390x --engine qemu");
  CHECK(run.end.exit_status == 4);
  CHECK_THAT(run.output, contains("install qemu-user"));
}

TEST_CASE("report merges hosts and shows where they differ") {
  const UserSession session;
  const std::string run = "run first-trace --target ppc --engine qemu --debugger none";
  if (!session.run(run + " --host-name full --json a.json").end.succeeded()) {
    SKIP_TEST("it needs QEMU");
  }
  session.run(run + " --host-name bare --json b.json --qemu-dir tmp");
  const ProgramOutput merged = session.run("report a.json b.json --json a.json");
  CHECK(merged.end.succeeded());
  CHECK_THAT(merged.output,
             contains("Where hosts differ\n  first-trace ppc qemu none\n    full  PASS\n"
                      "    bare  UNSUPPORTED"));
  CHECK(session.report("a.json").size() == 2);
}

} // namespace jitrig
