#include "harness/scenario/compiler.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig {

namespace {

[[noreturn]] void fail_to_build(const Scenario& scenario, const Plan& plan,
                                const guest::ProgramError::Subject& subject,
                                std::string_view message) {
  std::string place = scenario.path.string();
  for (const std::string& key : {"function." + subject.function, "object." + subject.object}) {
    if (const auto found = plan.places.find(key); found != plan.places.end()) {
      place = found->second;
    }
  }
  if (subject.action) {
    place = std::ranges::find(plan.steps, subject.action, &Step::guest_action)->place;
  }
  const std::string& name = subject.object.empty() ? subject.function : subject.object;
  std::vector<std::string> lines;
  const std::string text = fmt::format("{}: {}for {}: {}", place, name.empty() ? "" : name + " ",
                                       plan.target->abi.name, message);
  for (std::string_view each : split(text, '\n')) {
    std::string line(each);
    std::ranges::replace(line, '\t', ' ');
    lines.push_back(printable(line));
  }
  throw Error(join(lines, "\n"));
}

guest::Program compile_program(const Scenario& scenario, const Plan& plan) {
  guest::Program program = plan.program;
  for (const SourceFunction& source : plan.source_functions) {
    guest::Function& function = program.functions.at(source.function);
    try {
      function.code = scenario::compile_function(scenario, plan, source);
    } catch (const std::invalid_argument& error) {
      fail_to_build(scenario, plan, {.function = function.name}, error.what());
    }
  }
  return program;
}

} // namespace

Guest build_guest(const Scenario& scenario, const Target& target) {
  const Plan* plan = scenario.plan_for(target);
  if (plan == nullptr) {
    std::vector<std::string> names;
    for (const Plan& each : scenario.plans) {
      names.push_back(each.target->abi.name);
    }
    throw Error(fmt::format("{} is not for {}, but for {}", printable(scenario.name),
                            target.abi.name, join_as_prose(names)));
  }
  try {
    Guest built = guest::build_guest(compile_program(scenario, *plan), target);
    for (const SourceFunction& source : plan->source_functions) {
      built.sources[plan->program.functions.at(source.function).file] = source.text;
    }
    for (const auto& [file, text] : plan->sources) {
      built.sources[file] = text;
    }
    return built;
  } catch (const guest::ProgramError& error) {
    fail_to_build(scenario, *plan, error.subject(), error.what());
  }
}

} // namespace jitrig
