// The scenario keys that no bundled scenario shows on every target, held to the oracle.

#include "harness/runner/cell.hpp"
#include "harness/scenario/scenario.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"
#include "testing/paths.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace jitrig {
namespace {

Result run_scenario_text(const std::string& text, std::string_view target_name) {
  const Scenario scenario = parse_scenarios(text, "test.toml").front();
  const Target* target = find_target(target_name);
  Result result = run_cell({&scenario, target, "unicorn", DebuggerKind::none}, {});
  return result.status != Status::unsupported
             ? result
             : run_cell({&scenario, target, "qemu", DebuggerKind::none}, {});
}

std::string outcome_of(const Result& result) {
  std::set<std::string> codes;
  for (const Finding& finding : result.findings) {
    codes.insert(finding.code);
  }
  if (codes.empty()) {
    return result.status == Status::pass ? "clean" : result.reason;
  }
  return join({codes.begin(), codes.end()}, " ");
}

std::string descriptor_scenario(const std::string& name) {
  return read_text_file(testing::source_directory() / "scenarios/descriptors" / (name + ".toml"));
}

std::string replaced_once(std::string text, std::string_view old, std::string_view with) {
  REQUIRE(text.find(old) != std::string::npos);
  return text.replace(text.find(old), old.size(), with);
}

} // namespace

TEST_CASE("each fault of a function gives its finding") {
  const char* target = GENERATE("x86_64", "aarch64");
  const auto [fault, code] = GENERATE(table<std::string, std::string>({
      {"[]", "clean"},
      {"{ shift_cfa = 16 }", "wrong-cfa"},
      {"{ shift_save = 0, by = -32 }", "wrong-slot"},
      {"{ swap_saves = [0, 1] }", "missing-rule swapped-registers"},
      {"{ drop_save = 1 }", "missing-rule"},
      {"{ delay_row = 2 }", "row-late"},
  }));
  INFO(target << " " << fault);
  CHECK(outcome_of(run_scenario_text(R"(step = [{ register = "F" }, { call = "F" }]
    [function.F]
    frame = { saves = 2, locals = 64 }
    body = [{ call = "helper" }]
    faults = )" + fault,
                                     target)) == code);
}

TEST_CASE("each fault of the list gives its finding") {
  const auto [keys, code] = GENERATE(table<std::string, std::string>({
      {"notify = 'each'", "clean"},
      {"notify = 'last'", "unannounced-entry"},
      {"links = 'lost-entry'", "lost-entry"},
      {"links = 'no-back-link'", "broken-list"},
      {"links = 'cycle'", "broken-list"},
      {"links = 'wild-pointer'", "broken-list"},
      {"descriptor = 'second'", "second-descriptor"},
  }));
  INFO(keys);
  CHECK(outcome_of(run_scenario_text(
            fmt::format("function.F.count = 3\nstep = [{{ register = 'F_1' }}, "
                        "{{ register = ['F_2', 'F_3'], {} }}, {{ call = 'F_3' }}]",
                        keys),
            "i386")) == code);
}

TEST_CASE("a rule for a register that no engine reads is listed as unchecked") {
  const auto lists_it = [](const std::string& target) {
    const Result result = run_scenario_text(
        "function.F.frame.floating_saves = 1\nstep = [{ register = 'F' }, { call = 'F' }]", target);
    return std::ranges::count(result.unchecked, "F: its rules for callee-saved registers that the "
                                                "engines do not read are not checked") != 0;
  };
  CHECK(lists_it("mips"));
  CHECK(!lists_it("arm"));
}

TEST_CASE("a replay enters code at a far address in a frame that is already built") {
  const std::string text = R"(targets = "aarch64"
    memory = [{ address = 0x7000000000, size = 0x8000 }, { address = 0x7000003ff0, hex = "2a" }]
    [function.F]
    address = 0x6000000004
    # ldp x19, x30, [sp], #16; ret
    bytes = [{ hex = "f37bc1a8", cfi = ["def_cfa_offset 0", "restore x19", "restore x30"] }, "c0035fd6"]
    rows = [{ at = 0, cfi = ["def_cfa_offset 16", "offset x19, -16", "offset x30, -8"] }]
    [[step]]
    register = "F"
    [[step]]
    replay = "F"
    caller = { sp = 0x7000004000, x19 = 42 }
    registers = { sp = 0x7000003ff0, x19 = 1, x30 = 2 }
    return_address_at = 0x7000003ff8)";
  CHECK(outcome_of(run_scenario_text(text, "aarch64")) == "clean");
  CHECK(run_scenario_text(replaced_once(text, "x19, -16", "x19, 0"), "aarch64").status ==
        Status::fail);
}

TEST_CASE("stubs and C call each other across ARM's instruction sets") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const Result result = run_scenario_text(R"(targets = ["arm", "thumb"]
    step = [{ register = ["F", "G", "H"] }, { call = "F", result = 111 }]
    [function.F]
    instruction_set = "other"
    body = [{ add = 1, call = "G" }]
    [function.G]
    c = "long H(long); int ten = 10; long G(long n) { return H(n) + ten; }"
    [function.H]
    instruction_set = "other"
    body = [{ add = 100, call = "helper" }])",
                                          GENERATE("arm", "thumb"));
  CHECK(result.reason == "");
  CHECK(result.status == Status::pass);
}

TEST_CASE("the unwind rows of managed code are exact on every target") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  INFO(target->abi.name);
  const Result result = run_scenario_text("unwinder = 'cfi'\n" + descriptor_scenario("return-trap"),
                                          target->abi.name);
  CHECK(outcome_of(result) == "clean");
  CHECK(result.instructions_checked > 100);
}

TEST_CASE("the managed runtime finds wrong descriptors without the oracle's unwinder") {
  const std::string text = "unwinder = 'cfi'\n" + descriptor_scenario("wrong-descriptors");
  CHECK(outcome_of(run_scenario_text(text, "ppc")) ==
        "missing-descriptor wrong-frame-size wrong-live-bit");
}

TEST_CASE("a managed scenario fails when the runtime does something else") {
  const std::string text = descriptor_scenario("moved-roots");
  const Result passed = run_scenario_text(text, "riscv32");
  CHECK_THAT(passed.transcript,
             testing::contains("#1 OUTER+") && testing::contains("argument 1   dead"));
  CHECK_THAT(run_scenario_text(replaced_once(text, "4 roots", "5 roots"), "riscv32").reason,
             testing::contains("the runtime gives") && testing::contains("`runtime` expects"));
  const Result uncaught =
      run_scenario_text(replaced_once(text, "line = 15,", "throw = true,"), "riscv32");
  CHECK(uncaught.status == Status::fail);
  CHECK_THAT(uncaught.failures.at(0).found, testing::contains("throw: not caught"));
}

} // namespace jitrig
