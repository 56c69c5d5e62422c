#pragma once

// The names and tables through which `main` uses the rest of the host.

#include "emitters/guest/routine.hpp"

namespace jitrig::guest {

constexpr std::string_view descriptor_name = "__jit_debug_descriptor";
constexpr std::string_view register_code_name = "__jit_debug_register_code";
/// Ends the names of the second descriptor and its function, except in the symbol table.
constexpr std::string_view second_suffix = ".2";

/// `jit_copy` takes an array of these, ended by a zero. All three are multiples of a word.
enum CopyWord : std::uint8_t { copy_to, copy_from, copy_size, copy_words };

/// `jit_register` and `jit_unregister` take an array of these, ended by a zero, and `jit_notify`
/// one. With no `change_function`, the debugger is not told.
enum ChangeWord : std::uint8_t {
  change_entry,
  change_descriptor,
  change_action,
  change_function,
  change_words
};

/// The first words of a `jit_code_entry`.
enum EntryWord : std::uint8_t { entry_next, entry_previous, entry_object, entry_words };

// A `jit_descriptor` starts with two 32-bit fields, the version and the action.
constexpr std::int32_t descriptor_action_offset = 4;
constexpr std::int32_t descriptor_relevant_offset = 8;
inline std::int32_t descriptor_first_offset(const Abi& abi) { return 8 + abi.address_size; }

/// Adds `jit_copy`, `jit_register`, `jit_unregister` and `jit_notify`.
void add_jit_services(Workshop& shop);
/// Adds a function that has a frame and returns its argument.
void add_idle_function(Workshop& shop, const std::string& name);

constexpr std::string_view thrower_name = "_Unwind_RaiseException";
constexpr std::string_view personality_name = "__gxx_personality_v0";
/// Adds those two, and sets `Workshop::thrower`.
void add_thrower(Workshop& shop);

/// Adds a descriptor, as a mark, and its registration function.
void add_jit_descriptor(Workshop& shop, std::string_view suffix);
/// Adds the functions that carry out the action, and returns the name of the one to call.
std::string add_replay(Workshop& shop, const Replay& replay, std::size_t action);

/// The mark of as many zeros as any unit has bytes.
constexpr std::string_view zeros_mark = "zeros";
/// `what` is "begin" or "done".
std::string action_mark(std::size_t action, std::string_view what);
/// What the memory blocks and the code at fixed addresses put in `range`. The guest copies whole
/// words, so their edges must carry their neighbours' bytes.
Bytes fixed_memory_contents(const Workshop& shop, AddressRange range);

} // namespace jitrig::guest
