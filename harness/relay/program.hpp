#pragma once

// From the arguments of `execve` to the ELF file that would run, as the kernel finds it.

#include "harness/relay/messages.hpp"

#include <fcntl.h>

namespace jitrig {

struct ResolvedProgram {
  std::string name{};                   ///< As it was asked for, so perhaps a script's.
  std::string path{};                   ///< Of an ELF file.
  std::vector<std::string> arguments{}; ///< The first is what it calls itself.
  const Target* target = nullptr;
  std::string sysroot{};
};

/// Whose names are meant.
struct FileView {
  pid_t process = 0; ///< Zero for ours.

  /// A name by which we reach what it calls `path`.
  std::string reach(const std::string& path) const;
};

/// Follows `#!` lines, and finds the loader. Throws `Error`, with the cause.
ResolvedProgram resolve_program(const std::string& name, std::vector<std::string> arguments,
                                const std::string& requested_sysroot, FileView view = {});

/// The file, as `execveat` takes it.
struct ExecRequest {
  int directory = AT_FDCWD;
  std::string path{};
  int flags = 0;

  /// The kernel's name for it, which a script is given.
  std::string name() const;
};

struct ExecVerdict {
  ResolvedProgram program{};
  std::string obstacle{}; ///< Why QEMU cannot run it; empty when it can.
};

/// Nothing where the kernel will refuse the call. It then has the right error, as a search of the
/// PATH needs.
std::optional<ExecVerdict> examine_exec(const ExecRequest& request,
                                        std::vector<std::string> arguments,
                                        const std::string& requested_sysroot, FileView view);

/// Where our QEMU for the target would be.
std::filesystem::path our_qemu(const Target& target, const std::filesystem::path& folder);
/// Nothing when it is there. Otherwise it names the command that builds it.
std::optional<std::string> why_our_qemu_is_missing(const Target& target,
                                                   const std::filesystem::path& folder);

} // namespace jitrig
