// Each kind of check must hold for the truth, and turn red for anything else.

#include "harness/runner/cell.hpp"

#include "harness/scenario/scenario.hpp"
#include "harness/support/files.hpp"
#include "testing/catch.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

using testing::contains;

struct Trial {
  std::string top{};
  std::string function{}; ///< Further keys of F.
  std::string steps{};
  std::string body = R"({ line = 2, nops = 2 }, { line = 3, call = "helper" })";
  std::string engine = "unicorn";
  DebuggerKind debugger = DebuggerKind::gdb;
  CellOptions options{};
};

Result run_trial(const Trial& trial) {
  const std::string text =
      fmt::format("targets = 'x86_64'\n{}\n[function.F]\nfile = 'x.lua'\nframe = {{ saves = 2 }}\n"
                  "body = [{}]\n{}\n[[step]]\nregister = 'F'\n{}\n",
                  trial.top, trial.body, trial.function, trial.steps);
  const Scenario scenario = parse_scenarios(text, "trial.toml").at(0);
  return run_cell({&scenario, find_target("x86_64"), trial.engine, trial.debugger}, trial.options);
}

const std::string call_step = "[[step]]\ncall = 'F'\n";
const std::string stop_in_f = "[[step]]\nbreak_at = 'x.lua:3'\n" + call_step;
const std::string stop_in_helper = "[[step]]\nbreak = 'helper'\n" + call_step;
const std::string swapped = "faults = [{ swap_saves = [0, 1] }]";
const std::string wrong_cfa = "faults = [{ shift_cfa = 16 }]";
const std::string declared_wrong_cfa = "[[finding]]\ncode = 'wrong-cfa'\nfunction = 'F'\n";

CellOptions with_gdb_script(const TemporaryDirectory& directory, const std::string& script) {
  write_file(directory.path() / "gdb", "#!/bin/sh\n" + script + "\n", FileMode::executable);
  return {.debuggers = {.gdb = directory.path() / "gdb"}};
}

} // namespace

TEST_CASE("each expectation fails when the debugger shows something else") {
  struct Wrong {
    std::string key;
    std::string found;
    Trial trial;
  };
  const Wrong wrong = GENERATE(values<Wrong>({
      {"stop", "F x.lua:3", {.steps = stop_in_f + "stop = 'x.lua:2'"}},
      {"stop", "no stop", {.steps = call_step + "stop = 'F'"}},
      {"stop", "a breakpoint at F+", {.steps = stop_in_f}},
      {"signal", "no signal", {.steps = stop_in_f + "signal = 'SIGILL'"}},
      {"backtrace", "interpreter", {.steps = stop_in_f + "backtrace = ['F', 'main']"}},
      {"backtrace", "main", {.steps = stop_in_f + "backtrace = ['F', 'interpreter']"}},
      {"pending", "resolved", {.steps = "[[step]]\nbreak = 'F'\npending = true"}},
      {"known", "no symbol for F", {.steps = "[[step]]\nunregister = 'F'\nknown = 'F'"}},
      {"unknown", "a symbol for F", {.steps = "unknown = 'F'"}},
      {"lines", "line 4", {.function = "faults = [{ shift_lines = 1 }]", .steps = "lines = 'F'"}},
      {"list",
       "three",
       {.top = R"(source = { "x.lua" = "one\ntwo\nthree\nfour\n" })",
        .function = "faults = [{ shift_lines = 1 }]",
        .steps = "list = 'x.lua:2'"}},
      {"disassemble",
       "F+0",
       {.function = "faults = [{ shift_size = -1 }]", .steps = "disassemble = 'F'"}},
      {"saved_registers",
       "caller of F+",
       {.function = swapped, .steps = stop_in_helper + "saved_registers = true"}},
      {"expect_registers", "rsp = ", {.steps = stop_in_f + "expect_registers = { rsp = 1 }"}},
  }));
  CAPTURE(wrong.trial.steps);
  const Result result = run_trial(wrong.trial);
  INFO(result.reason);
  CHECK(result.status == Status::fail);
  REQUIRE_FALSE(result.failures.empty());
  CHECK(result.failures[0].what == wrong.key);
  CHECK_THAT(result.failures[0].found, contains(wrong.found));
  CHECK_THAT(result.failures[0].place, contains("trial.toml:"));
  CHECK_THAT(result.transcript, contains("-target-select"));
}

TEST_CASE("LLDB holds to a right backtrace and fails a wrong one on both engines") {
  const std::string engine = GENERATE("unicorn", "qemu");
  const auto run_expecting = [&](const std::string& frames) {
    return run_trial({.steps = stop_in_helper + "backtrace = " + frames,
                      .engine = engine,
                      .debugger = DebuggerKind::lldb});
  };
  const Result right = run_expecting("['helper', 'F x.lua:3', 'interpreter', 'main']");
  if (right.status == Status::unsupported) {
    SKIP_TEST(right.reason);
  }
  INFO(right.reason);
  CHECK(right.status == Status::pass);
  CHECK(run_expecting("['helper', 'F x.lua:2', 'interpreter', 'main']").status == Status::fail);
}

TEST_CASE("a failure shows the instructions around the stop") {
  const Result result = run_trial({.steps = stop_in_f + "stop = 'helper'"});
  REQUIRE(result.failures.size() == 1);
  CHECK(result.failures[0].expected == "helper");
  CHECK_THAT(result.failures[0].disassembly, contains("=> ") && contains("nop"));
}

TEST_CASE("a control passes only by failing in the expected way") {
  const auto status_of = [](const std::string& keys) {
    return run_trial({.steps = stop_in_f + "fails = 'stop'\n" + keys}).status;
  };
  CHECK(status_of("stop = 'x.lua:2'\nfound = 'x.lua:3'") == Status::xfail);
  CHECK(status_of("stop = 'x.lua:2'\nfound = 'x.lua:9'") == Status::fail);
  CHECK(status_of("stop = 'x.lua:2'\nunknown = 'F'") == Status::fail);
  CHECK(status_of("stop = 'x.lua:3'") == Status::xpass);
}

TEST_CASE("the findings must be exactly those declared") {
  const auto status_of = [](const std::string& fault, const std::string& declared) {
    return run_trial(
               {.function = fault, .steps = call_step + declared, .debugger = DebuggerKind::none})
        .status;
  };
  CHECK(status_of("", "") == Status::pass);
  CHECK(status_of(wrong_cfa, "") == Status::fail);
  CHECK(status_of(wrong_cfa, declared_wrong_cfa) == Status::pass);
  CHECK(status_of(swapped, declared_wrong_cfa) == Status::fail);
  CHECK(status_of("", declared_wrong_cfa) == Status::fail);
  CHECK(status_of("", declared_wrong_cfa + "optional = true") == Status::pass);
}

TEST_CASE("a guest that crashes or computes the wrong result fails") {
  const std::string engine = GENERATE("unicorn", "qemu");
  const DebuggerKind debugger = GENERATE(DebuggerKind::gdb, DebuggerKind::none);
  CAPTURE(engine, name_of(debugger));
  const Result crash = run_trial(
      {.steps = call_step, .body = "{ trap = true }", .engine = engine, .debugger = debugger});
  CHECK(crash.status == Status::fail);
  REQUIRE_FALSE(crash.failures.empty());
  CHECK_THAT(crash.failures[0].found, contains("SIGILL at F+"));

  const Result wrong =
      run_trial({.steps = call_step + "result = 7", .engine = engine, .debugger = debugger});
  CHECK(wrong.status == Status::fail);
  CHECK_THAT(wrong.reason, contains("status 3"));
}

TEST_CASE("a signal that the scenario expects may end the guest") {
  const Result result = run_trial(
      {.steps = call_step + "signal = 'SIGILL'\nstop = 'F'", .body = "{ line = 2, trap = true }"});
  INFO(result.reason);
  CHECK(result.status == Status::pass);
}

TEST_CASE("a guest that runs past the instruction limit times out") {
  const DebuggerKind debugger = GENERATE(DebuggerKind::gdb, DebuggerKind::none);
  const Result result = run_trial({.steps = call_step,
                                   .body = "{ repeat = 1000000, body = [{ nops = 1 }] }",
                                   .debugger = debugger,
                                   .options = {.instruction_limit = 20'000}});
  CHECK(result.status == Status::timeout);
}

TEST_CASE("a debugger that dies is an error") {
  const TemporaryDirectory directory;
  // The second one loses its input, and so exits, after it has attached.
  const std::string script = GENERATE(
      as<std::string>(), "kill -KILL $$",
      R"(for _ in 1 2 3; do read -r line; echo "$line"; done | gdb-multiarch "$@"; exit 9)");
  const Result result =
      run_trial({.steps = stop_in_f + "stop = 'F'", .options = with_gdb_script(directory, script)});
  CHECK(result.status == Status::error);
  CHECK_THAT(result.reason, contains("killed by SIGKILL") || contains("exited with status 9"));
}

TEST_CASE("the oracle still runs when the debugger lacks the target") {
  const TemporaryDirectory directory;
  const CellOptions options = with_gdb_script(
      directory, R"(while read -r line; do echo "${line%%-*}^done,value=\"1\""; done)");
  const Result clean = run_trial({.steps = call_step, .options = options});
  CHECK(clean.status == Status::unsupported);
  CHECK_THAT(clean.reason, contains("GDB 1.1 has no x86_64 support"));
  CHECK(clean.instructions_checked > 0);
  CHECK(run_trial({.function = wrong_cfa, .steps = call_step, .options = options}).status ==
        Status::fail);
}

TEST_CASE("a direct cell says that the oracle did not watch") {
  const Result result =
      run_trial({.steps = stop_in_f + "stop = 'F'", .engine = "qemu", .options = {.direct = true}});
  INFO(result.reason);
  CHECK(result.status == Status::pass);
  CHECK(result.instructions_checked == 0);
  REQUIRE_FALSE(result.unchecked.empty());
  CHECK_THAT(result.unchecked[0], contains("oracle"));
}

TEST_CASE("lockstep blames the table when the table is wrong") {
  const Result result =
      run_trial({.top = "lockstep = true", .function = swapped, .steps = call_step});
  CHECK(result.status == Status::fail);
  REQUIRE_FALSE(result.findings.empty());
  for (const Finding& finding : result.findings) {
    CHECK(finding.code != "debugger-misread");
  }
  CHECK_THAT(result.findings[0].backtrace, contains("F x.lua"));
}

TEST_CASE("lockstep blames the debugger when the table is right") {
  const TemporaryDirectory directory;
  const CellOptions options =
      with_gdb_script(directory, R"(exec gdb-multiarch "$@" -ex 'maint set dwarf unwinders off')");
  const Result result =
      run_trial({.top = "lockstep = true", .steps = call_step, .options = options});
  CHECK(result.status == Status::fail);
  REQUIRE_FALSE(result.findings.empty());
  for (const Finding& finding : result.findings) {
    CHECK(finding.code == "debugger-misread");
  }
  CHECK(run_trial({.top = "lockstep = true", .steps = call_step}).status == Status::pass);
}

} // namespace jitrig
