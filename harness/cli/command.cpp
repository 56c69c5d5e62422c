#include "harness/cli/command.hpp"

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {

std::vector<NamedCommand> all_commands() {
  std::vector<NamedCommand> commands;
#define JITRIG_COMMAND(name) commands.push_back({#name, make_##name##_command()});
#include "harness/cli/commands.def"
#undef JITRIG_COMMAND
  return commands;
}

const Target& require_target(std::string_view spelling) {
  if (const Target* target = find_target(trim(spelling))) {
    return *target;
  }
  std::vector<std::string> names;
  for (const Target* target : all_targets()) {
    names.push_back(target->abi.name);
  }
  throw Error(fmt::format("unknown target '{}'; the nearest is '{}'\nThe targets are: {}", spelling,
                          nearest(to_lower(spelling), names), join(names, " ")));
}

std::vector<const Target*> require_targets(const std::vector<std::string>& spellings) {
  bool wants_all = spellings.empty();
  std::vector<const Target*> named;
  for (const std::string& spelling : spellings) {
    if (to_lower(spelling) == "all") {
      wants_all = true;
    } else {
      named.push_back(&require_target(spelling));
    }
  }
  std::vector<const Target*> targets(all_targets().begin(), all_targets().end());
  std::erase_if(targets, [&](const Target* target) {
    return !wants_all && std::ranges::find(named, target) == named.end();
  });
  return targets;
}

std::filesystem::path bundled_scenarios() {
  // The build folder links to the checkout's scenarios; an installation has them under its prefix.
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const auto installed = (folder / JITRIG_SCENARIOS_FROM_BINDIR).lexically_normal();
  for (const auto& candidate : {folder / "bundled-scenarios", installed}) {
    if (std::filesystem::is_directory(candidate, ignored)) {
      return std::filesystem::canonical(candidate);
    }
  }
  throw Error(fmt::format("the bundled scenarios are not in {}; name a scenario file or folder",
                          installed.string()));
}

std::filesystem::path locate_scenario(const std::filesystem::path& argument) {
  const auto exists = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::exists(path, ignored);
  };
  if (exists(argument)) {
    return argument;
  }
  const std::string whole = argument.string();
  const std::size_t colon = whole.rfind(':');
  const std::string file = whole.substr(0, colon);
  const std::string variant = colon == std::string::npos ? "" : whole.substr(colon);
  if (exists(file)) {
    return argument;
  }
  std::vector<std::string> bundled_names;
  if (argument.is_relative() && !file.empty() && !file.starts_with('.')) {
    const std::filesystem::path bundled = bundled_scenarios();
    for (const std::string& name : {file + ".toml", file}) {
      if (exists(bundled / name)) {
        return bundled / (name + variant);
      }
    }
    for (const auto& entry : std::filesystem::recursive_directory_iterator(bundled)) {
      if (entry.path().filename() == file + ".toml") {
        return entry.path().string() + variant;
      }
      bundled_names.push_back(entry.path().lexically_relative(bundled).replace_extension());
    }
  }
  const bool means_bundled = !bundled_names.empty() && !file.ends_with(".toml");
  throw Error(fmt::format(
      "cannot read {}: no such file, folder or bundled scenario{}", whole,
      means_bundled ? fmt::format("; the nearest is '{}'", nearest(file, bundled_names)) : ""));
}

} // namespace jitrig
