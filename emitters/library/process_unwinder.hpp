#pragma once

#include "targets/abi.hpp"

#include <array>
#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// An unwind table that this process's unwinders use until the object is destroyed.
class ProcessTable {
public:
  ProcessTable() = default;
  ProcessTable(const ProcessTable&) = delete;
  ProcessTable& operator=(const ProcessTable&) = delete;
  ~ProcessTable();

  /// At most once.
  Error install(const Abi& abi, std::span<const Function> functions);

private:
  /// nongnu libunwind's `unw_dyn_info_t`, from version 1.6 on, with a table of one entry.
  struct DynamicInfo {
    std::array<void*, 2> links{};
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    std::uintptr_t global_pointer = 0;
    std::int32_t format = 0;
    std::int32_t padding = 0;
    std::uintptr_t load_offset = 0;
    std::uintptr_t name = 0;
    std::uintptr_t base = 0;
    std::uintptr_t table_words = 0;
    const void* table = nullptr;
    std::array<std::uintptr_t, 2> rest_of_union{};
    std::array<std::int32_t, 2> entry{}; ///< The code from `start`, and its FDE from `base`.
  };

  Bytes table_;
  std::vector<void*> given_; ///< To `__register_frame`.
  std::vector<DynamicInfo> dynamic_;
};

} // namespace jitrig::emit
