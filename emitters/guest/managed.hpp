#pragma once

// Code for a garbage-collected runtime, with a private calling convention and stack descriptors.
// Like a stub it works on one word, its value. Across a call it keeps nothing in registers: its
// *roots*, which point at one-word objects on a heap, are in its frame. The runtime that collects,
// throws and prints is the harness's, and acts when the guest reaches one of its entry points.

#include "emitters/guest/stack_descriptors.hpp"
#include "emitters/guest/stub.hpp"

#include <array>

namespace jitrig::guest {

constexpr unsigned max_managed_roots = 32;
constexpr unsigned max_managed_arguments = 8;

enum class RuntimeRequest : std::uint8_t { collect_all, collect_young, trace, print_stack, raise };

/// In the order of `RuntimeRequest`.
constexpr std::array<std::string_view, 5> runtime_functions{
    "runtime_collect_all", "runtime_collect_young", "runtime_trace", "runtime_print_stack",
    "runtime_throw"};
/// Where a return goes when the return trap has taken the place of its address.
constexpr std::string_view return_trap_function = "runtime_return_trap";

/// The words through which guest and runtime talk.
enum RuntimeCell : std::uint8_t {
  cell_heap_top,
  cell_trace_depth,
  cell_resume_pc, ///< For a throw or a trapped return; zero makes the guest give up.
  cell_resume_sp,
  runtime_cells
};

struct RuntimeMemory {
  Address cells = 0;
  AddressRange heap{};
};

/// A mistake for a call's descriptor to make.
struct DescriptorFault {
  bool missing = false;
  std::int32_t shift_size = 0;         ///< In slots.
  std::optional<unsigned> flip_live{}; ///< A root.
};

/// Does each thing that is asked for, in the order of these members.
struct ManagedStatement {
  std::uint32_t line = 0;
  Condition when = Condition::always;
  std::optional<std::int64_t> set{};
  std::int32_t add = 0;
  std::optional<unsigned> box{}; ///< Points that root at a new object, which holds the value.
  std::vector<unsigned> unbox{}; ///< Adds those roots' objects to the value.

  // At most one call, of a managed function or of the runtime.
  std::string call{};
  std::vector<unsigned> pass{}; ///< Roots, as the callee's arguments.
  std::optional<RuntimeRequest> request{};
  unsigned trace_depth = 0;
  /// Runs, with the thrown value, when the call throws; then the code goes on as after a return.
  std::optional<std::vector<ManagedStatement>> handler{};
  DescriptorFault fault{};

  bool returns = false;
};

struct ManagedCode {
  /// Roots are numbered from zero: first the arguments, which come on the stack, then its own.
  unsigned arguments = 0;
  unsigned roots = 0;
  std::vector<ManagedStatement> body{};
};

StackLayout managed_stack_layout(const Abi& abi);

} // namespace jitrig::guest
