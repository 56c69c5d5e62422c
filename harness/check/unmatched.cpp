#include "harness/check/unmatched.hpp"

#include "harness/check/exec_filter.hpp"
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

/// `unmatched` are among `globs`.
void add_choices(std::string_view noun, const std::vector<std::string>& globs,
                 const std::vector<std::string>& unmatched, const std::set<std::string>& names,
                 std::vector<Choice>& choices) {
  for (const std::string& glob : globs) {
    choices.push_back(
        {fmt::format("{} \"{}\"", noun, glob),
         std::ranges::count(unmatched, glob) != 0 ? describe_miss(noun, glob, names) : ""});
  }
}

void match_executables(const std::vector<std::string>& paths, const std::vector<std::string>& globs,
                       std::vector<Choice>& choices) {
  std::vector<std::string> unmatched = globs;
  std::erase_if(unmatched,
                [&](const std::string& glob) { return matches_executable(glob, paths); });
  std::set<std::string> names;
  for (const std::filesystem::path path : paths) {
    names.insert(path.filename());
  }
  add_choices("executable", globs, unmatched, names, choices);
}

void match_code(const std::deque<TargetEvidence>& targets, const CodeChoice& choice,
                std::vector<Choice>& choices) {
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
  add_choices("module", choice.modules, modules, names, choices);
  for_each_function([&](const CodeFunction& function) {
    std::erase_if(functions,
                  [&](const std::string& glob) { return function_matches(glob, function); });
  });
  if (!functions.empty()) {
    names.clear();
    for_each_function([&](const CodeFunction& function) { names.insert(function.name); });
  }
  add_choices("function", choice.functions, functions, names, choices);
}

} // namespace

std::vector<Choice> match_choices(Inbox& inbox, const CheckOptions& options) {
  std::vector<Choice> choices;
  match_executables(inbox.native_names(), options.emulated, choices);
  if (options.choice.is_by_name()) {
    match_code(inbox.targets(), options.choice, choices);
  }
  return choices;
}

} // namespace jitrig
