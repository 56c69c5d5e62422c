#pragma once

// A scenario file, checked and resolved for each of its targets. docs/scenarios.md has the format.

#include "emitters/guest/guest.hpp"
#include "harness/report/result.hpp"

#include <filesystem>

namespace jitrig {

/// What an engine must offer. A cell without it is UNSUPPORTED.
enum class Capability : std::uint8_t { signals, signed_return_addresses, scalable_vectors };

/// The key `do`.
enum class DebuggerCommand : std::uint8_t {
  resume, ///< Spelled "continue".
  step,
  next,
  stepi,
  finish,
  delete_breakpoints,
  attach, ///< A scenario whose first `attach` or `detach` is this one starts detached.
  detach,
};

/// At most one action, the guest's or the debugger's, and what must hold after it.
struct Step {
  std::string place{}; ///< "file:line:column"

  /// An index into `Program::actions` and `Guest::actions`.
  std::optional<std::size_t> guest_action{};
  std::vector<std::string> breakpoints{};         ///< `break`: "SYMBOL" or "file:line"
  std::vector<std::string> address_breakpoints{}; ///< `break_at`: "F", "F+8" or "file:line"
  std::optional<DebuggerCommand> command{};

  std::optional<std::string> stop{};   ///< "F", "file:line" or "F file:line"
  std::optional<std::string> signal{}; ///< Such as "SIGILL".
  std::optional<std::vector<std::string>> backtrace{};
  std::optional<bool> pending{};
  std::vector<std::string> known{}; ///< Functions that the debugger must know of.
  std::vector<std::string> unknown{};
  std::optional<std::string> list{};        ///< "file:line"
  std::optional<std::string> disassemble{}; ///< A function.
  std::optional<std::string> lines{};       ///< A function, whose line table must be the true one.
  bool saved_registers = false;
  guest::RegisterValues register_values{}; ///< `expect_registers`, at the stop.
  std::optional<bool> return_address_signed{};
  std::optional<std::size_t> locations{};      ///< Of each of the step's breakpoints.
  bool variables = false;                      ///< And inlined frames, in every frame of a stub.
  std::map<std::string, std::string> values{}; ///< Of the innermost frame's variables, as shown.
  /// What the managed runtime must do during the guest's action, a line for each request.
  std::optional<std::vector<std::string>> runtime{};

  /// A control: the key of the expectation that must fail, and text that must be in what was found.
  std::optional<std::string> fails{};
  std::optional<std::string> found{};
};

/// Members that are unset match anything. Each finding must match one of these, and the reverse.
struct ExpectedFinding {
  std::string place{};
  std::string code{};
  std::string function{};
  std::optional<Severity> severity{};
  std::optional<std::vector<std::uint64_t>> offsets{};
  std::optional<std::vector<std::string>> registers{}; ///< By the ABI's names, in any order.
  std::optional<std::string> message{};                ///< A part of it.
  bool optional = false;                               ///< Allowed, but not required.
  const Abi* abi = nullptr; ///< Lets a register match by any of its names.

  bool matches(const Finding& finding) const;
};

/// A function that clang builds.
struct SourceFunction {
  enum class Language : std::uint8_t { assembly, c };

  std::size_t function = 0; ///< Its index in `Program::functions`, whose `code` is not yet set.
  Language language = Language::assembly;
  std::string text{};
  std::vector<std::string> flags{};
  bool has_rows = true; ///< Whether assembly gets `.cfi_startproc` when it has none.
};

/// A scenario as it stands for one target.
struct Plan {
  const Target* target = nullptr;
  std::vector<std::string> engines{};   ///< "qemu", "unicorn". Empty allows all.
  std::vector<std::string> debuggers{}; ///< "gdb", "lldb", "none". Empty allows all.
  std::vector<Capability> needs{};      ///< Declared, or implied by the functions.
  std::string unwinder{};               ///< Empty for the default.
  bool lockstep = false;                ///< Step the debugger through every instruction.
  /// A control: why the cell must fail. It is then XFAIL, and XPASS if it does not.
  std::optional<std::string> expected_failure{};

  guest::Program program{};
  std::vector<SourceFunction> source_functions{};
  std::map<std::string, std::string> sources{}; ///< `[source]`
  std::vector<Step> steps{};
  std::vector<ExpectedFinding> findings{};
  /// "file:line:column" by "function.NAME" and "object.NAME".
  std::map<std::string, std::string> places{};
};

struct Scenario {
  std::filesystem::path path{};
  std::string name{};    ///< The file's stem, then ":" and the variant if there is one.
  std::string variant{}; ///< Such as "broken".
  std::vector<std::string> variants{}; ///< All of the file's.
  std::string description{};
  std::string report{};      ///< A link.
  std::vector<Plan> plans{}; ///< In the registry's order.

  /// Null when the scenario is not for that target.
  const Plan* plan_for(const Target& target) const;
};

/// One for each variant of the file, or for the one that "FILE:VARIANT" names. A mistake throws
/// `Error`, with its place, an excerpt and the nearest valid key.
std::vector<Scenario> load_scenarios(const std::filesystem::path& path);
/// The first of them.
Scenario load_scenario(const std::filesystem::path& path);
/// `path` serves for names and messages only.
std::vector<Scenario> parse_scenarios(std::string_view text, const std::filesystem::path& path);

using guest::Guest;

/// Runs clang only if the plan has source functions, and throws `Unsupported` if it is missing.
/// Throws `Error` when the scenario is not for `target`, or cannot be built.
Guest build_guest(const Scenario& scenario, const Target& target);

/// Writes `guest`, `objects/NAME.elf`, `listing.txt`, and the sources by the names that the line
/// tables give them, so that a debugger started in `directory` finds them.
void write_guest_files(const Guest& guest, const std::filesystem::path& directory);

/// Every function's instructions, with its lines and frame events.
std::string guest_listing(const Guest& guest);

} // namespace jitrig
