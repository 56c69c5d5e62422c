#pragma once

#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// An unwind table that this process's unwinder uses until the object is destroyed.
class ProcessTable {
public:
  ProcessTable() = default;
  ProcessTable(const ProcessTable&) = delete;
  ProcessTable& operator=(const ProcessTable&) = delete;
  ~ProcessTable();

  /// At most once.
  Error install(const Abi& abi, std::span<const Function> functions);

private:
  Bytes table_;
  bool is_installed_ = false;
};

} // namespace jitrig::emit
