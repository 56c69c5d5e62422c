#pragma once

// From the arguments of `execve` to the QEMU that runs the program. jitrig does this for the first
// process, and the plugin for every later one.

#include "harness/relay/messages.hpp"

namespace jitrig {

struct ResolvedProgram {
  std::string path{};                   ///< Of an ELF file.
  std::vector<std::string> arguments{}; ///< The first is its name.
  const Target* target = nullptr;
  std::string sysroot{};
};

/// Follows `#!` lines as the kernel does, and finds the loader. Throws `Error`, with the cause.
ResolvedProgram resolve_program(std::string path, std::vector<std::string> arguments,
                                const std::string& requested_sysroot);

/// Where our QEMU for the target would be.
std::filesystem::path our_qemu(const Target& target, const std::filesystem::path& folder);
/// Nothing when it is there. Otherwise it names the command that builds it.
std::optional<std::string> why_our_qemu_is_missing(const Target& target,
                                                   const std::filesystem::path& folder);

std::vector<std::string> qemu_command(const ResolvedProgram& program, const CheckSettings& settings,
                                      int channel);
/// The program's environment reaches it through QEMU's own. This disguises the variables that would
/// affect QEMU itself, and `reveal_variable` undoes that in place.
std::vector<std::string> qemu_environment(std::vector<std::string> variables,
                                          const CheckSettings& settings);
void reveal_variable(char* variable);

} // namespace jitrig
