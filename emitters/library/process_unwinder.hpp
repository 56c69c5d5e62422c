#pragma once

#include "emitters/library/nongnu_unwinder.hpp"
#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

struct FrameRegistry;

/// Call it once, as the library is loaded. Later it could wait for a thread that is in `dlopen`.
void find_process_unwinders();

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
};

} // namespace jitrig::emit
