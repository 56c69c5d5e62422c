#pragma once

// Starting a guest. A QEMU child dies with the thread that started it, so start an engine on a
// thread that lives as long as the engine; any one thread at a time may then use it.

#include "harness/engine/engine.hpp"
#include "harness/object/object_file.hpp"

#include <filesystem>

namespace jitrig {

enum class EngineKind : std::uint8_t { unicorn, qemu };

/// "unicorn" or "qemu", as the command line and the report spell them.
std::string_view engine_name(EngineKind kind);

struct LaunchOptions {
  std::filesystem::path program{};
  std::vector<std::string> arguments{}; ///< Those after the program's name.
  std::string program_name{};           ///< `argv[0]`; empty for `program`.
  /// Changes to our environment: "NAME=value" sets, and "NAME" alone removes.
  std::vector<std::string> environment{};
  /// Descriptors for the guest's standard streams; the default shares ours.
  int input = 0;
  int output = 1;
  int errors = 2;
  std::filesystem::path sysroot{};        ///< Holds the dynamic loader and the libraries.
  std::filesystem::path qemu_directory{}; ///< Where to find QEMU; empty for the PATH.
  /// Our own guests need `EngineBinding::qemu_arguments` here: no engine adds them.
  std::vector<std::string> qemu_arguments{};
  /// Past this many instructions `resume` throws `InstructionLimit`; zero for no limit. QEMU counts
  /// only those that it steps, so a guest that runs freely needs `interrupt` from a timer too.
  std::uint64_t instruction_limit = 0;
};

/// Throws `Error` unless `program` is an ELF program for `abi`.
ObjectFile read_program(const Abi& abi, const std::filesystem::path& program);

// These throw `Unsupported` with the text of `why_unavailable`, and `Error` for a bad program.

/// Any Linux program, in a QEMU child. Watching every instruction costs a round trip each.
std::unique_ptr<Engine> start_qemu(const Target& target, const LaunchOptions& options);
/// A static program whose only system call is its exit. Any other makes `resume` throw
/// `Unsupported`, as does the delivery of a signal to a handler. A fault is a signal stop.
std::unique_ptr<Engine> start_unicorn(const Target& target, const LaunchOptions& options);
std::unique_ptr<Engine> start_engine(EngineKind kind, const Target& target,
                                     const LaunchOptions& options);

/// Nothing when the engine can run the target here; otherwise why not, and what to install.
std::optional<std::string> why_unavailable(const Target& target, EngineKind kind,
                                           const std::filesystem::path& qemu_directory = {});

std::optional<std::filesystem::path> find_qemu(const Target& target,
                                               const std::filesystem::path& qemu_directory = {});
/// Such as "7.2.19". Nothing when that QEMU is missing. Runs it once, and remembers the answer.
std::optional<std::string> qemu_version(const Target& target,
                                        const std::filesystem::path& qemu_directory = {});
/// Of the library that is loaded, such as "2.0.1".
std::string unicorn_version();

} // namespace jitrig
