#pragma once

// Tells debuggers, and on request this process's own unwinder, about generated code. Any thread may
// call these functions, but a signal handler may not.

#include <jitrig/emit.hpp>

#include <memory>

namespace jitrig::emit {

struct RegisteredObject;

struct Unregister {
  void operator()(RegisteredObject* object) const noexcept;
};

/// Unregisters when it is reset or destroyed. Do that before the code is freed or overwritten.
using Registration = std::unique_ptr<RegisteredObject, Unregister>;

enum class Audience : std::uint8_t {
  debuggers,
  /// Also C++ exceptions and `backtrace()`. A function's handlers need this.
  debuggers_and_process,
};

/// Registers one object that describes `functions`, which are this process's. What `registration`
/// held is unregistered first.
Error register_functions(std::span<const Function> functions, const Options& options,
                         Audience audience, Registration& registration);
/// The room that must be left unused after a function that goes into a jitdump: perf looks for the
/// function's table there. Its address need not be known yet.
Error jitdump_padding(const Function& function, std::uint64_t& padding);

/// Hands a finished object to debuggers.
Error register_object(std::vector<std::uint8_t> object, Registration& registration);

/// Another JIT's side of the GDB interface.
struct SharedInterface {
  /// Both null for the `__jit_debug_descriptor` and `__jit_debug_register_code` that the linker
  /// chose. Ours are weak, so those are the other JIT's if it defines them.
  void* descriptor = nullptr;
  void (*register_code)() = nullptr;
  /// The lock that the other JIT holds while it edits the list. Both null when it has none.
  void (*lock)(void* context) = nullptr;
  void (*unlock)(void* context) = nullptr;
  void* context = nullptr;
};

/// Fails with `busy` while anything of ours is registered.
Error share_interface(const SharedInterface& shared);

} // namespace jitrig::emit
