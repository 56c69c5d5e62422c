#include "harness/relay/launch.hpp"

#include "harness/plugin/qemu/bridge.h"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>

namespace jitrig {
namespace {

/// With its high bit set, a first letter and what follows it are not UTF-8, so no real name is
/// taken for a disguised one.
constexpr char disguise = '\x80';
constexpr std::array<std::string_view, 5> hosts_prefixes{"LD_", "QEMU_", "GLIBC_", "MALLOC_", "G_"};

bool affects_host(char first, std::string_view rest) {
  return std::ranges::any_of(hosts_prefixes, [&](std::string_view prefix) {
    return first == prefix.front() && rest.starts_with(prefix.substr(1));
  });
}

struct FileArgument {
  std::string_view key;
  int LaunchFiles::* file;
};

constexpr std::array<FileArgument, 6> file_arguments{{{"program", &LaunchFiles::program},
                                                      {"channel", &LaunchFiles::channel},
                                                      {"root", &LaunchFiles::root},
                                                      {"qemu", &LaunchFiles::qemu_folder},
                                                      {"plugin", &LaunchFiles::plugin},
                                                      {"folder", &LaunchFiles::working_folder}}};

std::string with_commas_doubled(std::string_view text) {
  std::string doubled;
  for (const char letter : text) {
    doubled.append(letter == ',' ? 2 : 1, letter);
  }
  return doubled;
}

std::string plugin_option(const ResolvedProgram& program, const std::string& plugin,
                          const LaunchFiles& files) {
  std::string option = fmt::format("file={},target={},name={},path={}", with_commas_doubled(plugin),
                                   program.target->abi.name, with_commas_doubled(program.name),
                                   with_commas_doubled(program.path));
  for (const auto& [key, file] : file_arguments) {
    option += files.*file >= 0 ? fmt::format(",{}={}", key, files.*file) : "";
  }
  return option;
}

FileDescriptor open_place(const std::string& path) {
  return FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

} // namespace

Lifelines::Lifelines(const CheckSettings& settings)
    : root(open_place("/")), qemu_folder(open_place(settings.qemu_folder)),
      plugin(open_place(settings.plugin)) {}

void find_host_libraries(CheckSettings& settings) {
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* data) {
    auto& noted = *static_cast<CheckSettings*>(data);
    std::error_code error;
    // An absolute link would lead into the other root.
    const std::filesystem::path path = std::filesystem::canonical(library->dlpi_name, error);
    const std::string folder = '.' + path.parent_path().string();
    if (!error && std::ranges::count(noted.library_folders, folder) == 0) {
      noted.library_folders.push_back(folder);
    }
    if (library->dlpi_addr == getauxval(AT_BASE)) {
      noted.loader = '.' + path.string();
    }
    return 0;
  };
  dl_iterate_phdr(note, &settings);
}

ExecCall qemu_launch(const ResolvedProgram& program, std::vector<std::string> environment,
                     const CheckSettings& settings, const LaunchFiles& files) {
  for (std::string& variable : environment) {
    if (!variable.empty() && affects_host(variable.front(), std::string_view(variable).substr(1)) &&
        std::ranges::count(settings.qemu_variables, variable) == 0) {
      variable.front() ^= disguise;
    }
  }
  ExecCall call{our_qemu(*program.target, settings.qemu_folder), program.arguments,
                std::move(environment)};
  std::string plugin = settings.plugin;
  if (files.is_secluded()) {
    const auto from_root = [](int file) { return fmt::format("./proc/self/fd/{}", file); };
    plugin = from_root(files.plugin);
    call.path = settings.loader;
    call.arguments.front() = our_qemu(*program.target, from_root(files.qemu_folder));
    call.arguments.insert(call.arguments.begin(),
                          {settings.loader, "--inhibit-cache", "--library-path",
                           join(settings.library_folders, ":"), "--argv0",
                           program.arguments.front()});
  }
  call.environment.insert(call.environment.end(),
                          {JITRIG_QEMU_OPTIONS, "-plugin", plugin_option(program, plugin, files)});
  if (!program.sysroot.empty()) {
    call.environment.insert(call.environment.end(), {"-L", program.sysroot});
  }
  return call;
}

Launch read_launch(std::span<char* const> arguments) {
  std::map<std::string_view, std::string_view> values;
  for (const std::string_view argument : arguments) {
    values[argument.substr(0, argument.find('='))] = argument.substr(argument.find('=') + 1);
  }
  Launch launch{.target = find_target(values["target"]),
                .name = std::string(values["name"]),
                .path = std::string(values["path"])};
  for (const auto& [key, file] : file_arguments) {
    launch.files.*file = static_cast<int>(parse_unsigned(values[key]).value_or(-1));
  }
  if (launch.target == nullptr || launch.files.program < 0 || launch.files.channel < 0) {
    throw Error("only `jitrig check` can load this plugin");
  }
  return launch;
}

void reveal_variable(char* variable) {
  if (*variable != '\0' && affects_host(static_cast<char>(*variable ^ disguise), variable + 1)) {
    *variable ^= disguise;
  }
}

} // namespace jitrig
