#include "harness/check/unmatched.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

std::string describe_miss(std::string_view noun, const std::string& glob,
                          const std::set<std::string>& names) {
  constexpr std::size_t max_offered = 3;
  // What a final wildcard would cover does not count against a name.
  const std::size_t compared = glob.ends_with('*') ? glob.size() - 1 : std::string::npos;
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& name : names) {
    ranked.emplace_back(edit_distance(glob.substr(0, compared), name.substr(0, compared)) * 256 +
                            std::min<std::size_t>(name.size(), 255),
                        name);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> offered;
  for (const auto& [rank, name] : std::span(ranked).first(std::min(ranked.size(), max_offered))) {
    offered.push_back(name);
  }
  return fmt::format("no {} matches \"{}\"{}", noun, glob,
                     offered.empty() ? "" : " (the nearest: " + join(offered, ", ") + ')');
}

} // namespace

std::vector<std::string> describe_unmatched(const std::deque<TargetEvidence>& targets,
                                            const CodeChoice& choice) {
  if (!choice.is_by_name()) {
    return {};
  }
  std::vector<std::string> modules = choice.modules;
  std::vector<std::string> functions = choice.functions;
  const auto for_each_function = [&](const auto& visit) {
    for (const TargetEvidence& evidence : targets) {
      const Chooser& chooser = evidence.account.chooser();
      // Code with no symbol and no FDE has a name only once it has run.
      for (const FunctionRecord* ran : evidence.account.functions()) {
        if (chooser.may_choose_from(*ran->unit)) {
          visit(CodeFunction{.name = ran->name});
        }
      }
      for (const CodeFunction& named : evidence.account.named_in_records()) {
        if (chooser.may_choose_from(*named.unit)) {
          visit(named);
        }
      }
      for (const std::shared_ptr<CodeUnit>& unit : evidence.account.units()) {
        if (!functions.empty() && chooser.may_choose_from(*unit)) {
          std::ranges::for_each(unit->functions(), visit);
        }
      }
    }
  };
  std::set<std::string> names;
  for (const TargetEvidence& evidence : targets) {
    for (const std::shared_ptr<CodeUnit>& unit : evidence.account.units()) {
      names.insert(unit->name);
    }
    for (const CodeFunction& named :
         modules.empty() ? std::vector<CodeFunction>{} : evidence.account.named_in_records()) {
      names.insert(named.unit->name);
    }
  }
  for (const std::string& name : names) {
    std::erase_if(modules, [&](const std::string& glob) { return matches_glob(glob, name); });
  }
  std::vector<std::string> sentences;
  sentences.reserve(modules.size() + functions.size());
  for (const std::string& glob : modules) {
    sentences.push_back(describe_miss("module", glob, names));
  }
  for_each_function([&](const CodeFunction& function) {
    std::erase_if(functions,
                  [&](const std::string& glob) { return function_matches(glob, function); });
  });
  if (!functions.empty()) {
    names.clear();
    for_each_function([&](const CodeFunction& function) { names.insert(function.name); });
  }
  for (const std::string& glob : functions) {
    sentences.push_back(describe_miss("function", glob, names));
  }
  return sentences;
}

} // namespace jitrig
