// The plugin looks at few instructions, and infers the rest. Stepping looks at every one, under
// another emulator where there is one. They must find the same.

#include "harness/scenario/scenario.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/mutants.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/recording.hpp"
#include "testing/paths.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

namespace jitrig {
namespace {

Result check_guest(const guest::Guest& guest) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "guest", guest.elf, FileMode::executable);
  return check_program({.command = {folder.path() / "guest"},
                        .advice = {},
                        .timeout_seconds = 60,
                        .engine = testing::built_engine()})
      .results.at(0);
}

/// The findings that `keep` takes, each with all that it claims.
std::set<std::string> claims(const Result& result,
                             const std::function<bool(const Finding&)>& keep) {
  std::set<std::string> lines;
  for (const Finding& finding : result.findings) {
    if (keep(finding)) {
      lines.insert(testing::describe_findings({.findings = {finding}}));
    }
  }
  return lines;
}

/// Stepping holds a guest's host code to its rows as well, which `check` does not by default. It
/// leaves variables to the debugger.
std::set<std::string> claims_on_generated_code(const Result& result, const guest::Guest& guest) {
  return claims(result, [&](const Finding& finding) {
    const guest::BuiltFunction* function = guest.find_function(finding.function);
    return finding.code != "wrong-location" &&
           (function == nullptr || function->role == guest::Role::jit);
  });
}

std::set<std::string> coverage(const Result& result, const guest::Guest& guest) {
  std::set<std::string> lines;
  for (const FunctionReport& report : result.functions) {
    const guest::BuiltFunction* function = guest.find_function(report.name);
    if (function != nullptr && function->role == guest::Role::jit && report.instructions != 0) {
      lines.insert(fmt::format("{}: {} checked, but not {}", report.name, report.instructions,
                               report.unchecked_offsets));
    }
  }
  return lines;
}

std::optional<std::string> why_not_comparable(const Target& target) {
  if (!testing::quickest_engine(target)) {
    return "no engine steps " + target.abi.name;
  }
  return why_own_engine_is_missing(target, testing::built_engine());
}

} // namespace

TEST_CASE("the plugin and stepping agree on random stubs", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  if (const auto reason = why_not_comparable(*target)) {
    SKIP_TEST(*reason);
  }
  for (std::uint32_t seed = 1; seed <= testing::seed_count(4); ++seed) {
    INFO(target->abi.name << " seed " << seed);
    const guest::Guest guest = guest::build_guest(testing::random_program(seed), *target);
    const Result stepped = testing::watch_guest(guest, *testing::quickest_engine(*target));
    const Result checked = check_guest(guest);
    CHECK(checked.status == Status::pass);
    CHECK(testing::describe_findings(checked) == "");
    CHECK(!coverage(checked, guest).empty());
    CHECK(coverage(checked, guest) == coverage(stepped, guest));
  }
}

TEST_CASE("a switch hides no wrong row, and raises no alarm", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  if (const auto reason = why_not_comparable(*target)) {
    SKIP_TEST(*reason);
  }
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    INFO(target->abi.name << " seed " << seed);
    guest::Program program = testing::random_fiber_program(seed);
    const guest::Guest right = guest::build_guest(program, *target);
    const Result checked = check_guest(right);
    CHECK(checked.status == Status::pass);
    CHECK(testing::describe_findings(checked) == "");
    CHECK(testing::describe_findings(
              testing::watch_guest(right, *testing::quickest_engine(*target))) == "");
    for (const std::string& sentence : checked.unchecked) {
      CHECK(sentence.find("frames are not known") == std::string::npos);
    }
    // Every instruction of the switch runs, and it overwrites all that it saves.
    const guest::BuiltFunction& function = *right.find_function("SWITCH");
    std::vector<testing::Mutant> mutants = testing::mutants_of(target->abi, function);
    // The high word of a double in a pair of registers is judged only for libgcc.
    const bool splits_doubles = target->abi.name == "mips" || target->abi.name == "mipsel";
    const auto windows = [](const std::vector<FrameEvent>& events) {
      return std::ranges::count(events, FrameEvent::Kind::window_save, &FrameEvent::kind);
    };
    std::erase_if(mutants, [&](const testing::Mutant& mutant) {
      const bool loses_saves =
          mutant.change.starts_with("offset") || windows(mutant.events) < windows(function.events);
      return !loses_saves || (splits_doubles && mutant.change.find("(f") != std::string::npos);
    });
    REQUIRE_FALSE(mutants.empty());
    for (std::size_t index = seed % mutants.size(); index < mutants.size(); index += 7) {
      const testing::Mutant& mutant = mutants[index];
      INFO(mutant.change);
      program.functions.back().edit = [&](guest::BuiltFunction& built) {
        built.events = mutant.events;
      };
      CHECK_THAT(testing::describe_findings(check_guest(guest::build_guest(program, *target))),
                 testing::contains("SWITCH"));
    }
  }
}

TEST_CASE("the plugin and stepping agree on mutants", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  if (const auto reason = why_not_comparable(*target)) {
    SKIP_TEST(*reason);
  }
  std::size_t caught = 0;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    guest::Program program = testing::random_program(seed);
    const guest::Guest right = guest::build_guest(program, *target);
    const testing::Recording recording =
        testing::record_guest(right, *testing::quickest_engine(*target));
    std::vector<std::vector<testing::Mutant>> mutants;
    for (const guest::Function& function : program.functions) {
      mutants.push_back(testing::mutants_of(target->abi, *right.find_function(function.name)));
    }
    // One run takes a mutant of each function.
    const std::size_t runs =
        std::ranges::max(mutants, {}, &std::vector<testing::Mutant>::size).size();
    for (std::size_t run = 0; run < runs; ++run) {
      // The first run has a mutant of every function.
      if (run != 0 && !testing::is_drawn(fmt::format("{} {}", target->abi.name, run), 10)) {
        continue;
      }
      std::set<std::string> stepped;
      for (std::size_t index = 0; index < mutants.size(); ++index) {
        guest::Function& function = program.functions[index];
        emit::Function described = *right.find_function(function.name);
        described.events =
            run < mutants[index].size() ? mutants[index][run].events : described.events;
        function.edit = [described](guest::BuiltFunction& built) {
          built.events = described.events;
        };
        stepped.merge(
            claims(testing::replay_with_rows(recording, right, described),
                   [&](const Finding& finding) { return finding.function == function.name; }));
      }
      INFO(target->abi.name << " seed " << seed << " run " << run);
      CHECK(claims(check_guest(guest::build_guest(program, *target)),
                   [](const Finding& finding) { return !finding.listing.empty(); }) == stepped);
      caught += stepped.size();
    }
  }
  CHECK(caught > (testing::seed_count(0) != 0 ? 20 : 2));
}

TEST_CASE("the plugin and stepping agree on the gallery's guests", "[long]") {
  std::size_t findings = 0;
  for (const char* folder : {"scenarios/bugs", "scenarios/targets"}) {
    for (const auto& file :
         std::filesystem::directory_iterator(testing::source_directory() / folder)) {
      for (const Scenario& scenario : load_scenarios(file.path())) {
        for (const Plan& plan : scenario.plans) {
          if (why_not_comparable(*plan.target) || !plan.unwinder.empty()) {
            continue;
          }
          const bool is_portable = scenario.plans.size() > 4;
          if (is_portable && !testing::is_drawn(scenario.name + plan.target->abi.name, 5)) {
            continue;
          }
          INFO(scenario.name << " on " << plan.target->abi.name);
          const guest::Guest guest = build_guest(scenario, *plan.target);
          // A guest writes no real file, so only stepping sees its perf map.
          if (std::ranges::any_of(plan.findings,
                                  [](const auto& one) { return one.code.starts_with("frame-"); })) {
            continue;
          }
          const bool needs_qemu =
              !plan.needs.empty() || plan.engines == std::vector<std::string>{"qemu"};
          const Result stepped = testing::watch_guest(
              guest, needs_qemu ? EngineKind::qemu : *testing::quickest_engine(*plan.target), {},
              std::ranges::count(plan.needs, Capability::scalable_vectors) != 0);
          const Result checked = check_guest(guest);
          CHECK(claims_on_generated_code(checked, guest) ==
                claims_on_generated_code(stepped, guest));
          findings += checked.findings.size();
        }
      }
    }
  }
  CHECK(findings > 50);
}

} // namespace jitrig
