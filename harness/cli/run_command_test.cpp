// `jitrig run`, `targets` and `report`, as a user starts them.

#include "targets/abi.hpp"
#include "testing/catch.hpp"
#include "testing/user_session.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace jitrig {
namespace {

using testing::contains;
using testing::has_qemu_and_gdb;
using testing::UserSession;
using testing::Words;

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
  CHECK_THAT(read_text_file(session.path("r.html")), contains("2 PASS; "));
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

TEST_CASE("a sample has some cells of each scenario, and reaches every target and engine") {
  const UserSession session;
  const Words sampled = listed_cells(session, "first-trace endless.toml --sample 3");
  CHECK(std::ranges::count_if(sampled, [](auto& cell) { return cell.starts_with("first-"); }) == 3);
  CHECK(sampled.size() == 3 + 2);
  CHECK(listed_cells(session, "first-trace endless.toml --sample 3") == sampled);
  CHECK(listed_cells(session, "first-trace --sample 3 --filter s390x").size() == 2);

  const std::string bundled = join(listed_cells(session, "--sample 4"), "\n");
  for (const Abi* abi : all_abis()) {
    CHECK_THAT(bundled, testing::contains(' ' + abi->name + " qemu"));
    CHECK_THAT(bundled, testing::contains(' ' + abi->name + " unicorn"));
  }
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
      {"run frist-trace", "the nearest is 'first-trace'"},
      {"check ls -l", "Put -- before the program"},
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

TEST_CASE("a frame that GDB refuses at first is asked for again") {
  if (!find_program({"gdb-multiarch"})) {
    SKIP_TEST("gdb-multiarch is not installed");
  }
  // On s390x, GDB 13 first says "PC not saved" of code that it does not know.
  const ProgramOutput run =
      UserSession().run("run control-unregistered --target s390x --engine unicorn");
  CHECK_THAT(run.output, contains("1 XFAIL"));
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
