#include "harness/relay/program.hpp"

#include "harness/relay/sysroot.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

// The kernel's limits.
constexpr std::size_t max_script_line = 256;
constexpr int max_script_depth = 4;

/// With its high bit set, a first letter and what follows it are not UTF-8, so no real name is
/// taken for a disguised one.
constexpr char disguise = '\x80';
constexpr std::array<std::string_view, 5> hosts_prefixes{"LD_", "QEMU_", "GLIBC_", "MALLOC_", "G_"};

bool affects_host(char first, std::string_view rest) {
  return std::ranges::any_of(hosts_prefixes, [&](std::string_view prefix) {
    return first == prefix.front() && rest.starts_with(prefix.substr(1));
  });
}

std::string read_start(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string start(max_script_line, '\0');
  const ssize_t size = file.is_open() ? read(file.get(), start.data(), start.size()) : -1;
  if (size < 0) {
    throw_system_error(fmt::format("cannot read {}", printable(path)));
  }
  start.resize(static_cast<std::size_t>(size));
  return start;
}

/// The interpreter, and its one argument if there is one.
std::vector<std::string> read_script_line(std::string_view start, const std::string& script) {
  const auto without_blanks = [](std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    return text.substr(0, text.find_last_not_of(" \t") + 1);
  };
  const std::string_view line = without_blanks(start.substr(2, start.find('\n') - 2));
  const std::size_t blank = std::min(line.find_first_of(" \t"), line.size());
  std::vector<std::string> words{std::string(line.substr(0, blank))};
  if (const std::string_view argument = without_blanks(line.substr(blank)); !argument.empty()) {
    words.emplace_back(argument);
  }
  if (access(words.front().c_str(), X_OK) != 0) {
    throw Error(
        fmt::format("cannot run {}: {}", printable(script),
                    words.front().ends_with('\r')
                        ? "its #! line ends with CR LF, and Linux takes the CR for part of the name"
                        : fmt::format("its interpreter \"{}\" is not an executable file",
                                      printable(words.front()))));
  }
  return words;
}

} // namespace

ResolvedProgram resolve_program(std::string path, std::vector<std::string> arguments,
                                const std::string& requested_sysroot) {
  if (arguments.empty()) {
    arguments.emplace_back();
  }
  std::string start = read_start(path);
  for (int depth = 0; start.starts_with("#!"); ++depth, start = read_start(path)) {
    if (depth > max_script_depth) {
      throw Error(fmt::format("cannot run {}: too many scripts are each other's interpreters",
                              printable(path)));
    }
    const std::vector<std::string> words = read_script_line(start, path);
    arguments.front() = std::exchange(path, words.front());
    arguments.insert(arguments.begin(), words.begin(), words.end());
  }
  if (!has_elf_magic({reinterpret_cast<const std::uint8_t*>(start.data()), start.size()})) {
    throw Error(fmt::format("cannot run {}: {}", printable(path),
                            start.starts_with("\xef\xbb\xbf#!")
                                ? "a byte order mark comes before its #!"
                                : "it is not ELF, and does not start with #!"));
  }
  const ObjectFile executable = ObjectFile::open(path);
  if (executable.segments().empty()) {
    throw Error(fmt::format("cannot run {}: it is an object file, not a program", printable(path)));
  }
  const Target& target = target_of(executable.abi());
  return {std::move(path), std::move(arguments), &target,
          choose_sysroot(target, executable, requested_sysroot)};
}

std::filesystem::path our_qemu(const Target& target, const std::filesystem::path& folder) {
  // Targets that differ only in their mode share one.
  const Abi& abi = target.abi;
  return folder / ("qemu-" + find_abi(abi.elf_machine, abi.address_size, abi.byte_order)->name);
}

std::optional<std::string> why_our_qemu_is_missing(const Target& target,
                                                   const std::filesystem::path& folder) {
  if (std::error_code ignored; std::filesystem::exists(our_qemu(target, folder), ignored)) {
    return std::nullopt;
  }
  return fmt::format(
      "`check` needs jitrig's own QEMU for {0}, which is not in {1}: run "
      "`ci/build-qemu {0}` in jitrig's source, and install again if this jitrig is installed",
      target.abi.name, folder.string());
}

std::vector<std::string> qemu_command(const ResolvedProgram& program, const CheckSettings& settings,
                                      int channel) {
  std::string plugin = "file=";
  for (const char letter : settings.plugin) {
    plugin.append(letter == ',' ? 2 : 1, letter);
  }
  std::vector<std::string> words{
      our_qemu(*program.target, settings.qemu_folder), "-plugin",
      fmt::format("{},channel={},target={}", plugin, channel, program.target->abi.name), "-0",
      program.arguments.front()};
  if (!program.sysroot.empty()) {
    words.insert(words.end(), {"-L", program.sysroot});
  }
  words.insert(words.end(), {"--", program.path});
  words.insert(words.end(), program.arguments.begin() + 1, program.arguments.end());
  return words;
}

std::vector<std::string> qemu_environment(std::vector<std::string> variables,
                                          const CheckSettings& settings) {
  for (std::string& variable : variables) {
    if (!variable.empty() && affects_host(variable.front(), std::string_view(variable).substr(1)) &&
        std::ranges::count(settings.qemu_variables, variable) == 0) {
      variable.front() ^= disguise;
    }
  }
  return variables;
}

void reveal_variable(char* variable) {
  if (*variable != '\0' && affects_host(static_cast<char>(*variable ^ disguise), variable + 1)) {
    *variable ^= disguise;
  }
}

} // namespace jitrig
