#include "emitters/library/process_unwinder.hpp"

#include "emitters/library/frame_writer.hpp"

#include <unwind.h>

#include <algorithm>
#include <array>

// <unwind.h> defines this where exceptions use ARM's tables, and nothing reads DWARF.
#ifdef __ARM_EABI_UNWINDER__

namespace jitrig::emit {

ProcessTable::~ProcessTable() = default;

Error ProcessTable::install(const Abi& /*abi*/, std::span<const Function> /*functions*/) {
  return {ErrorCode::unsupported, "this process's unwinder reads no DWARF tables"};
}

} // namespace jitrig::emit

#else

// Only some compilers' headers declare these, so we give them names of our own.
extern "C" {
void jitrig_add_frames(void* table) asm("__register_frame");
void jitrig_remove_frames(void* table) asm("__deregister_frame");
const void* jitrig_find_fde(void* pc, void* bases) asm("_Unwind_Find_FDE");
}

namespace jitrig::emit {

ProcessTable::~ProcessTable() {
  if (is_installed_) {
    jitrig_remove_frames(table_.data());
  }
}

Error ProcessTable::install(const Abi& abi, std::span<const Function> functions) {
  const auto with_rows = std::ranges::find_if(functions, &Function::has_rows);
  if (with_rows == functions.end()) {
    return {};
  }
  if (Error error = write_frame_table(abi, functions, {}, table_)) {
    return error;
  }
  jitrig_add_frames(table_.data());
  is_installed_ = true;
  // LLVM's libunwind has the same entry point, but silently ignores a whole table.
  std::array<void*, 3> bases{};
  const auto start = static_cast<std::uintptr_t>(with_rows->address);
  if (jitrig_find_fde(reinterpret_cast<void*>(start), static_cast<void*>(bases.data())) ==
      nullptr) {
    return {ErrorCode::unsupported, "this process's unwinder did not accept the table"};
  }
  return {};
}

} // namespace jitrig::emit

#endif
