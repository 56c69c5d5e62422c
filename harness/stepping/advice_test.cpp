#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/mutants.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/recording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace jitrig {
namespace {

/// As a user would apply it: from the text alone.
std::vector<FrameEvent> read_suggestion(const std::string& text) {
  using Kind = FrameEvent::Kind;
  static const std::map<std::string, Kind> kinds{{".cfi_def_cfa", Kind::def_cfa},
                                                 {".cfi_def_cfa_register", Kind::def_cfa_register},
                                                 {".cfi_def_cfa_offset", Kind::def_cfa_offset},
                                                 {".cfi_offset", Kind::offset},
                                                 {".cfi_register", Kind::in_register},
                                                 {".cfi_restore", Kind::restore},
                                                 {".cfi_window_save", Kind::window_save},
                                                 {".cfi_val_offset", Kind::val_offset},
                                                 {".cfi_negate_ra_state", Kind::negate_ra_state}};
  std::vector<FrameEvent> events;
  std::uint64_t at = 0;
  for (const std::string_view line : split(text, '\n')) {
    std::istringstream words{std::string(line)};
    std::string word;
    words >> word;
    if (line.starts_with("/* +")) {
      words >> std::hex >> at;
    } else if (line.starts_with("  ")) {
      FrameEvent& event = events.emplace_back(FrameEvent{at, kinds.at(word)});
      char comma = 0;
      event.kind == Kind::def_cfa_offset ? words >> event.value
                                         : words >> event.reg >> comma >> event.value;
    }
  }
  return events;
}

/// A few, evenly spread, or all of them in a longer run.
std::vector<testing::Mutant> some_mutants_of(const Abi& abi, const guest::BuiltFunction& function) {
  std::vector<testing::Mutant> mutants = function.role == guest::Role::jit
                                             ? testing::mutants_of(abi, function)
                                             : std::vector<testing::Mutant>{};
  const std::size_t stride = testing::seed_count(0) != 0 ? 1 : mutants.size() / 4 + 1;
  std::size_t index = 0;
  std::erase_if(mutants, [&](const testing::Mutant&) { return index++ % stride != 0; });
  return mutants;
}

guest::Guest guest_that_calls(const Target& target, guest::Stub stub) {
  guest::Program program;
  program.functions = {{.name = "F", .code = std::move(stub)}};
  program.actions = {guest::Register{.objects = {"F"}},
                     guest::Call{.function = "F", .argument = 1}};
  return guest::build_guest(program, target);
}

std::vector<Finding> findings_in_f(const Result& result, Severity severity) {
  std::vector<Finding> findings = result.findings;
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.function != "F" || finding.severity != severity;
  });
  return findings;
}

} // namespace

TEST_CASE("the assembly unwinder is right at every instruction of every stub with its own frame",
          "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::optional<EngineKind> engine = testing::quickest_engine(*target);
  if (!engine) {
    SKIP_TEST("no engine runs " + target->abi.name);
  }
  for (std::uint32_t seed = 1; seed <= testing::seed_count(*engine == EngineKind::unicorn ? 8 : 3);
       ++seed) {
    INFO(target->abi.name << " seed " << seed);
    const guest::Guest guest = guest::build_guest(testing::random_program(seed), *target);
    const Result result = testing::watch_guest(guest, *engine, {.kind = UnwinderKind::assembly});
    CHECK(testing::describe_findings(result) == "");
    CHECK(result.instructions_checked != 0);
    // Whatever it does not know is listed here.
    for (const std::string& sentence : result.unchecked) {
      const bool is_of_traces =
          sentence.find("not entered by a call") != std::string::npos ||
          sentence.find("returns with the stack pointer elsewhere") != std::string::npos;
      INFO(sentence);
      CHECK((sentence.starts_with("_start:") || is_of_traces));
    }
    for (const FunctionReport& report : result.functions) {
      const guest::BuiltFunction* function = guest.find_function(report.name);
      INFO(report.name);
      CHECK((report.instructions != 0 || function->is_trace || report.name != "F0"));
    }
  }
}

TEST_CASE("applying the suggestion makes each mutated table clean", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::optional<EngineKind> engine = testing::quickest_engine(*target);
  if (!engine) {
    SKIP_TEST("no engine runs " + target->abi.name);
  }
  unsigned mended = 0;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    const guest::Guest guest = guest::build_guest(testing::random_program(seed), *target);
    const testing::Recording recording = testing::record_guest(guest, *engine);
    for (const guest::BuiltFunction& function : guest.functions) {
      std::set<std::string> applied;
      for (const testing::Mutant& mutant : some_mutants_of(target->abi, function)) {
        emit::Function mutated = function;
        mutated.events = mutant.events;
        const Result result =
            testing::replay_with_rows(recording, guest, mutated, {.suggest = true});
        if (std::ranges::all_of(result.findings, [](const Finding& finding) {
              return finding.severity == Severity::warning;
            })) {
          continue;
        }
        const std::string& text = result.functions.at(0).suggestion;
        INFO(target->abi.name << " seed " << seed << ' ' << function.name << ": " << mutant.change
                              << '\n'
                              << join(result.unchecked, "\n") << text);
        REQUIRE(text != "");
        ++mended;
        if (applied.insert(text).second) {
          mutated.events = read_suggestion(text);
          CHECK(testing::describe_findings(testing::replay_with_rows(
                    recording, guest, mutated, {.check_unexecuted = true})) == "");
        }
      }
    }
  }
  CHECK(mended > 0);
  fmt::print("{}: suggestions mended all of {} faulty tables\n", target->abi.name, mended);
}

TEST_CASE("a function without a table gets one that covers a run-time frame") {
  const Target& target = *find_target(GENERATE("x86_64", "mips", "aarch64"));
  const guest::Guest guest = guest_that_calls(
      target, {.frame = {.saves = 2}, .body = {{.allocate = 64, .call = "helper"}}});
  const testing::Recording recording = testing::record_guest(guest, EngineKind::unicorn);
  emit::Function function = *guest.find_function("F");
  function.has_rows = false;
  function.events.clear();
  function.events =
      read_suggestion(testing::replay_with_rows(recording, guest, function, {.suggest = true})
                          .functions.at(0)
                          .suggestion);
  function.has_rows = true;
  const Result mended = testing::replay_with_rows(recording, guest, function, {true, true});
  CHECK(testing::describe_findings(mended) == "");
  CHECK(mended.functions.at(0).suggestion == "");
  // The one size that ran must not be built into the rows.
  CHECK(std::ranges::any_of(function.events, [&](const FrameEvent& event) {
    return event.kind <= FrameEvent::Kind::def_cfa_register &&
           event.reg == target.abi.frame_pointer;
  }));
}

TEST_CASE("a wrong row on a path that never ran is a static finding") {
  const Target& target = *find_target(GENERATE("x86_64", "riscv32", "thumb"));
  const guest::Guest guest = guest_that_calls(
      target, {.frame = {.saves = 2, .locals = 32},
               .body = {{.when = guest::Condition::nonzero, .exit = guest::Exit::ret},
                        {.call = "helper"}}});
  const testing::Recording recording = testing::record_guest(guest, EngineKind::unicorn);
  emit::Function function = *guest.find_function("F");
  CHECK(testing::describe_findings(testing::replay_with_rows(recording, guest, function,
                                                             {.check_unexecuted = true})) == "");

  // The block after the early return keeps that epilogue's row.
  function.events.erase(
      std::ranges::find(function.events, FrameEvent::Kind::restore_state, &FrameEvent::kind));
  CHECK(testing::describe_findings(testing::replay_with_rows(recording, guest, function, {})) ==
        "");
  const std::vector<Finding> found = findings_in_f(
      testing::replay_with_rows(recording, guest, function, {.check_unexecuted = true}),
      Severity::call_site);
  REQUIRE(found.size() == 1);
  CHECK(found[0].code == "wrong-cfa");
  CHECK(found[0].is_static);
}

TEST_CASE(
    "a profiler that follows the frame chain goes wrong at calls only without a frame pointer") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const Abi& abi = target->abi;
  const std::optional<EngineKind> engine = testing::quickest_engine(*target);
  if (!engine) {
    SKIP_TEST("no engine runs " + abi.name);
  }
  INFO(abi.name);
  const auto profile = [&](bool frame_pointer) {
    return testing::watch_guest(
        guest_that_calls(*target, {.frame = {.saves = 2, .frame_pointer = frame_pointer},
                                   .body = {{.call = "helper"}}}),
        *engine, {.kind = UnwinderKind::frame_pointer});
  };
  if (!abi.frame_chain) {
    CHECK_THROWS_AS(profile(true), Unsupported);
    return;
  }
  const Result linked = profile(true);
  INFO(testing::describe_findings(linked));
  CHECK(findings_in_f(linked, Severity::call_site).empty());
  CHECK(findings_in_f(linked, Severity::async).empty());
  if (abi.frame_chain->head != abi.stack_pointer) {
    const std::vector<Finding> at_calls = findings_in_f(profile(false), Severity::call_site);
    REQUIRE(at_calls.size() == 1);
    CHECK(at_calls[0].code == "frame-skipped");
  }
}

} // namespace jitrig
