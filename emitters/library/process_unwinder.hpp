#pragma once

#include "emitters/library/nongnu_unwinder.hpp"
#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

#include <unwind.h>

extern "C" void jitrig_personality() asm("__gxx_personality_v0");

namespace jitrig::emit {

struct FrameRegistry;

/// Call it once, as the library is loaded. Later it could wait for a thread that is in `dlopen`.
void find_process_unwinders();

/// The C++ runtime's routine, which reads the handlers.
inline Address personality_address() {
  return reinterpret_cast<std::uintptr_t>(&jitrig_personality);
}

/// Unwind tables that this process's unwinders use until the object is destroyed.
class ProcessTable {
public:
  ProcessTable() = default;
  ProcessTable(const ProcessTable&) = delete;
  ProcessTable& operator=(const ProcessTable&) = delete;
  ~ProcessTable();

  /// At most once.
  Error install(const Abi& abi, std::span<const Function> functions, const Options& options);

private:
// <unwind.h> defines this where exceptions use ARM's tables, and nothing reads DWARF.
#ifdef __ARM_EABI_UNWINDER__
  std::vector<std::uintptr_t> starts_; ///< Of the functions that it has added.
#else
  struct Table {
    Bytes bytes{};
    std::vector<std::size_t> fdes{}; ///< Offsets in `bytes`.
    Address last_function = 0;
  };
  struct Loan {
    const FrameRegistry* registry;
    void* entries;
  };

  void lend(const FrameRegistry& registry);

  /// Descending by the address of their code. Up to version 12, libgcc keeps a sorted list. Giving
  /// it the highest first, looking that up, and taking them back in the same order makes each step
  /// start at the list's head.
  std::vector<Table> tables_;
  std::vector<Loan> loans_;
  NongnuEntries nongnu_;
#endif
};

} // namespace jitrig::emit
