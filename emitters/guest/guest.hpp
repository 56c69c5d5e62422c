#pragma once

// A static Linux executable that acts as a JIT. Its own instructions copy code into memory that no
// section covers, link the entries and call `__jit_debug_register_code`. It exits with status zero.

#include "emitters/guest/program.hpp"

namespace jitrig::guest {

enum class Role : std::uint8_t {
  jit,
  host,
  /// Host code that does bulk work, and always returns. Its first use is short, so an observer can
  /// check that one and let the others run.
  service,
  /// Where a signal handler returns to. Its rows, if it has any, describe the kernel's frame.
  signal_return,
  /// Takes on a recorded caller's state, and so gives up its own caller: it has no rows.
  recorded_caller,
};

/// An instruction that gives a variable what the first scratch register holds.
struct Assignment {
  std::uint64_t at = 0;
  std::size_t variable = 0; ///< An index into `variables`.
};

/// The truth about a function, whatever its debug object was made to say. `address` has no mode
/// bit, and `mode_bits` is always set. Compiled code has no `events` or `instruction_offsets`, and
/// raw code none of the latter.
struct BuiltFunction : emit::Function {
  Role role = Role::jit;
  std::string object{}; ///< Empty for host code.
  Bytes code{};
  std::vector<std::uint64_t> instruction_offsets{};
  std::uint64_t body_offset = 0; ///< Where the prologue ends and the saved registers differ.
  bool is_trace = false;
  bool signs_return_address = false;
  /// What it puts in the callee-saved registers that it saved. A recursive stub adds its argument
  /// to the integer ones.
  RegisterValues register_values{};
  std::vector<Assignment> assignments{}; ///< Ascending.
  bool is_managed = false;
  std::vector<StackDescriptor> stack_descriptors{}; ///< With their faults.

  Address entry() const { return address | mode_bits.value_or(0); }
  AddressRange range() const { return {address, address + size}; }
};

struct BuiltObject {
  std::string name{};
  Bytes bytes{};
  Address address = 0; ///< Of the bytes, in the guest.
  Address entry = 0;   ///< Of its `jit_code_entry`.
};

/// Two instructions of `main`. Each runs once, and no other action shares them.
struct ActionSite {
  Address begin = 0;
  Address done = 0; ///< A nop, reached when the action is over.
};

/// A guest has no files. It passes each of these the address and the size of a whole one instead.
constexpr std::string_view write_jitdump_name = "write_jitdump";
constexpr std::string_view write_perf_map_name = "write_perf_map";

/// A guest has no C++ runtime. Its `_Unwind_RaiseException` has the harness unwind, and then takes
/// on the state that the harness has written.
struct Thrower {
  Address request = 0; ///< The instruction before which the harness acts.
  /// Cells of eight bytes: the landing pad or zero, the stack pointer, and then each of
  /// `registers`.
  Address cells = 0;
  std::vector<DwarfRegister> registers{};
};

struct Guest {
  const Target* target = nullptr;
  Bytes elf{};
  std::vector<BuiltFunction> functions{}; ///< The program's, in order, then the host's own.
  std::vector<BuiltObject> objects{};
  std::vector<ActionSite> actions{};
  /// Text for each file that a stub's or the host's line table names.
  std::map<std::string, std::string> sources{};
  Address descriptor = 0;    ///< `__jit_debug_descriptor`
  Address register_code = 0; ///< `__jit_debug_register_code`, without the mode bit
  bool uses_signals = false;
  std::optional<RuntimeMemory> runtime{}; ///< Only with managed code.
  std::optional<Thrower> thrower{};       ///< Only where a stub throws or has a handler.

  /// Null when there is none.
  const BuiltFunction* find_function(std::string_view name) const;
  const BuiltObject* find_object(std::string_view name) const;
};

/// Throws `ProgramError`.
Guest build_guest(const Program& program, const Target& target);

} // namespace jitrig::guest
