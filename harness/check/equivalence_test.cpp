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
      .at(0);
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

/// Stepping holds a guest's host code to its rows as well, which `check` does not by default.
std::set<std::string> claims_on_generated_code(const Result& result, const guest::Guest& guest) {
  return claims(result, [&](const Finding& finding) {
    const guest::BuiltFunction* function = guest.find_function(finding.function);
    return function == nullptr || function->role == guest::Role::jit;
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

bool is_of_rows(const Finding& finding) { return !finding.listing.empty(); }

/// Adds a random program under other names, and returns its functions.
std::span<guest::Function> append_copy(guest::Program& to, const guest::Program& original,
                                       const std::string& suffix) {
  const auto rename = [&](std::string& name) {
    name += name.empty() || name == "helper" ? "" : suffix;
  };
  for (guest::Function function : original.functions) {
    auto& stub = std::get<guest::Stub>(function.code);
    rename(function.name);
    rename(stub.parent);
    for (guest::Statement& statement : stub.body) {
      rename(statement.call);
      rename(statement.destination);
    }
    to.functions.push_back(std::move(function));
  }
  for (guest::Action action : original.actions) {
    if (auto* call = std::get_if<guest::Call>(&action)) {
      rename(call->function);
    } else {
      std::ranges::for_each(std::get<guest::Register>(action).objects, rename);
    }
    to.actions.push_back(std::move(action));
  }
  return std::span(to.functions).last(original.functions.size());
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

TEST_CASE("the plugin and stepping agree on every mutant", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  if (const auto reason = why_not_comparable(*target)) {
    SKIP_TEST(*reason);
  }
  std::size_t caught = 0;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    const guest::Program original = testing::random_program(seed);
    const guest::Guest right = guest::build_guest(original, *target);
    const testing::Recording recording =
        testing::record_guest(right, *testing::quickest_engine(*target));
    std::vector<std::vector<testing::Mutant>> mutants;
    std::size_t copies = 0;
    for (const guest::Function& function : original.functions) {
      mutants.push_back(testing::mutants_of(target->abi, *right.find_function(function.name)));
      copies = std::max(copies, mutants.back().size());
    }
    // Each copy of the program has a mutant of each function, and a run takes many copies.
    guest::Program program;
    std::set<std::string> stepped;
    for (std::size_t copy = 0; copy < copies; ++copy) {
      const std::span functions = append_copy(program, original, fmt::format("_{}", copy));
      for (std::size_t index = 0; index < functions.size(); ++index) {
        if (copy >= mutants[index].size()) {
          continue;
        }
        emit::Function described = *right.find_function(original.functions[index].name);
        described.name = functions[index].name;
        described.events = mutants[index][copy].events;
        functions[index].edit = [described](guest::BuiltFunction& built) {
          built.events = described.events;
        };
        stepped.merge(claims(testing::replay_with_rows(recording, right, described), is_of_rows));
      }
      if (copy % 16 == 15 || copy + 1 == copies) {
        INFO(target->abi.name << " seed " << seed);
        const guest::Guest guest = guest::build_guest(std::exchange(program, {}), *target);
        caught += stepped.size();
        CHECK(claims(check_guest(guest), is_of_rows) == std::exchange(stepped, {}));
      }
    }
  }
  CHECK(caught > 20);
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
          INFO(scenario.name << " on " << plan.target->abi.name);
          const guest::Guest guest = build_guest(scenario, *plan.target);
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
