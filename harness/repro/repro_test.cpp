#include "harness/report/json.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/paths.hpp"

#include <algorithm>

namespace jitrig::repro {
namespace {

namespace fs = std::filesystem;
using testing::contains;

constexpr std::string_view hostile_scenario = R"toml(
description = "```\n<script>$(touch owned)"
variants = ["broken", "mended"]

[function."a b'\"$(touch owned)`touch owned`; quit"]
file = "run.sh"
frame = { saves = 3, floating_saves = 2, locals = 32 }
body = [ { line = 2 }, { line = 3, call = "helper" } ]
variant.broken.faults = [ FAULT ]

[[step]]
register = "a b'\"$(touch owned)`touch owned`; quit"

[[step]]
call = "a b'\"$(touch owned)`touch owned`; quit"
)toml";

/// The fault is in the trace alone, which its parent enters by a jump.
constexpr std::string_view trace_scenario = R"toml(
[function.PARENT]
frame = { saves = 3, floating_saves = 1, locals = 16 }
body = [ { line = 1, jump = "TRACE" } ]

[function.TRACE]
parent = "PARENT"
body = [ { line = 2, add = 1 }, { line = 3, call = "helper" } ]
faults = [ FAULT ]

[[step]]
register = ["PARENT", "TRACE"]

[[step]]
call = "PARENT"
)toml";

bool has_tools_for(const std::string& target) {
  return find_program({"gdb-multiarch"}) &&
         find_program({"qemu-" + (target == "thumb" ? "arm" : target)});
}

class Bench {
public:
  Bench(std::string_view scenario, const std::string& target, const std::string& fault) {
    std::string text = "targets = \"" + target + '"' + std::string(scenario);
    write_file(path() / "s.toml", text.replace(text.find("FAULT"), 5, fault));
  }

  const fs::path& path() const { return folder_.path(); }

  ProgramOutput jitrig(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), testing::jitrig_program());
    return run_program({.arguments = std::move(arguments), .directory = path()});
  }

  ProgramOutput run_script(const fs::path& bundle, std::vector<std::string> variables = {}) const {
    fs::create_directories(path() / "tmp");
    variables.push_back("TMPDIR=" + (path() / "tmp").string());
    ProgramOutput result = run_program({.arguments = {path() / bundle / "run.sh"},
                                        .directory = path(),
                                        .environment = std::move(variables)});
    CHECK(fs::is_empty(path() / "tmp"));
    return result;
  }

  /// Each finding's code and registers.
  std::vector<std::string> faults_in(const std::string& report) const {
    std::vector<std::string> faults;
    const std::vector<Result> results = parse_json_report(read_text_file(path() / report), report);
    for (const Finding& finding : results.at(0).findings) {
      faults.push_back(finding.code + ' ' + join(finding.registers, ","));
    }
    std::ranges::sort(faults);
    return faults;
  }

private:
  TemporaryDirectory folder_;
};

} // namespace

TEST_CASE("a moved bundle shows its bug with only QEMU and GDB on the PATH") {
  if (!has_tools_for("aarch64")) {
    SKIP_TEST("needs gdb-multiarch and qemu-user");
  }
  const Bench bench(hostile_scenario, "aarch64", "{ swap_saves = [0, 1] }");
  const ProgramOutput written =
      bench.jitrig({"repro", "s.toml:broken", "--target", "aarch64", "-o", "b"});
  REQUIRE_THAT(written.output + written.errors, contains("shows the bug"));
  const fs::path moved = "it's $(touch owned) : moved";
  fs::rename(bench.path() / "b", bench.path() / moved);
  fs::remove(bench.path() / "s.toml");
  const fs::path bin = bench.path() / "bin";
  fs::create_directory(bin);
  for (const char* tool : {"qemu-aarch64", "gdb-multiarch", "cat", "dirname", "grep", "ln",
                           "mktemp", "rm", "sleep", "timeout"}) {
    fs::create_symlink(find_program({tool}).value(), bin / tool);
  }

  const ProgramOutput shown = bench.run_script(moved, {"PATH=" + bin.string()});
  CHECK(shown.end.exit_status == 1);
  CHECK_THAT(shown.output, contains("WRONG: x20 of caller") && !contains("WRONG: x21"));
  CHECK_THAT(read_text_file(bench.path() / moved / "README.md"), contains("swapped-registers") &&
                                                                     contains("in interpreter+") &&
                                                                     !contains("\n<script>"));
  CHECK_THAT(read_text_file(bench.path() / moved / "repro.gdb"), !contains("owned"));
  CHECK_FALSE(fs::exists(bench.path() / "owned"));

  CHECK(bench.run_script(moved, {"GDB=no-such-gdb"}).end.exit_status == 125);
  CHECK(bench.run_script(moved, {"GDB=false"}).end.exit_status == 125);
  std::string script = read_text_file(bench.path() / moved / "repro.gdb");
  write_file(bench.path() / moved / "repro.gdb",
             script.insert(script.find("\nbacktrace\n"), "\nno-such-command"));
  CHECK(bench.run_script(moved).end.exit_status == 125);
  CHECK(bench.run_script(moved, {"QEMU=false"}).end.exit_status == 125);
}

TEST_CASE("a bundle exits with one for the broken form and zero for the mended one") {
  const auto [target, fault, symptom] = GENERATE(table<std::string, std::string, std::string>({
      {"x86_64", "{ shift_lines = 1 }", "Line 2 of"},
      {"s390x", R"({ swap_saves = ["f8", "f9"] })", "f8 of caller"},
      {"sparc64", "{ shift_cfa = 16 }", "l0 of caller"},
  }));
  if (!has_tools_for(target)) {
    SKIP_TEST("needs gdb-multiarch and qemu-user");
  }
  INFO(target);
  const Bench bench(hostile_scenario, target, fault);
  REQUIRE(bench.jitrig({"repro", "s.toml:broken", "--target", target, "-o", "b"}).errors == "");
  const ProgramOutput broken = bench.run_script("b");
  CHECK(broken.end.exit_status == 1);
  CHECK_THAT(broken.output, contains(symptom));
  REQUIRE(bench.jitrig({"repro", "s.toml:mended", "--target", target, "-o", "b"}).errors == "");
  const ProgramOutput mended = bench.run_script("b");
  INFO(mended.output);
  CHECK(mended.end.succeeded());
}

TEST_CASE("reproductions leave a folder of other files alone") {
  const Bench bench(hostile_scenario, "x86_64", "{ shift_cfa = 16 }");
  const ProgramOutput bundle = bench.jitrig({"repro", "s.toml", "--target", "x86_64", "-o", "."});
  CHECK(bundle.end.exit_status == 2);
  CHECK_THAT(bundle.errors, contains("neither an empty folder nor an earlier bundle"));
  const ProgramOutput cut = bench.jitrig({"check", "--repro", ".", "--", "true"});
  CHECK(cut.end.exit_status == 2);
  CHECK_THAT(cut.errors, contains("new or empty folder"));
  CHECK(bench.jitrig({"repro", "s.toml", "--target", "x86_64", "-o", "b", "--gdb", "/no/gdb"})
            .end.exit_status == 2);
  CHECK(std::distance(fs::directory_iterator(bench.path()), {}) == 1);
}

TEST_CASE("a trace that is cut from a program fails for the same reason without it") {
  const auto [target, fault] = GENERATE(table<std::string, std::string>({
      {"aarch64", "{ swap_saves = [0, 1] }"},
      {"x86_64", "{ shift_cfa = -16 }"},
      {"thumb", "{ drop_save = 1 }"},
      {"ppc64le", "{ shift_save = 0, by = -64 }"},
      {"s390x", "{ drop_save = \"f8\" }"},
      {"sparc64", "{ shift_cfa = 16 }"},
  }));
  if (!has_tools_for(target)) {
    SKIP_TEST("needs gdb-multiarch and qemu-user");
  }
  INFO(target);
  const Bench bench(trace_scenario, target, fault);
  REQUIRE(bench.jitrig({"emit", "s.toml", "--target", target, "-o", "program"}).errors == "");
  const ProgramOutput checked =
      bench.jitrig({"check", "--repro", "cut", "--json", "real.json", "--", "program/guest"});
  INFO(checked.errors);
  REQUIRE(checked.end.exit_status == 1);
  CHECK(read_file(bench.path() / "cut/1-TRACE.elf") ==
        read_file(bench.path() / "program/objects/TRACE.elf"));
  fs::remove_all(bench.path() / "program");

  const ProgramOutput replayed = bench.jitrig(
      {"run", "cut/1-TRACE.toml", "--engine", "qemu", "--debugger", "none", "--json", "cut.json"});
  INFO(replayed.output);
  CHECK(replayed.end.exit_status == 1);
  REQUIRE_FALSE(bench.faults_in("real.json").empty());
  CHECK(bench.faults_in("cut.json") == bench.faults_in("real.json"));
}

} // namespace jitrig::repro
