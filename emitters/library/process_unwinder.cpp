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
void* jitrig_find_function(void* pc) asm("_Unwind_FindEnclosingFunction");
const void* jitrig_find_fde(void* pc, void* bases) asm("_Unwind_Find_FDE");
// Null unless the program has nongnu libunwind.
[[gnu::weak, gnu::visibility("default")]] void
jitrig_add_dynamic(void* info) asm("_U_dyn_register");
[[gnu::weak, gnu::visibility("default")]] void
jitrig_remove_dynamic(void* info) asm("_U_dyn_cancel");
}

namespace jitrig::emit {

ProcessTable::~ProcessTable() {
  std::ranges::for_each(given_, jitrig_remove_frames);
  for (DynamicInfo& info : dynamic_) {
    jitrig_remove_dynamic(&info);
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
  const std::vector<std::size_t> fdes = find_fdes(abi, table_);
  given_.reserve(fdes.size() + 1);
  dynamic_.reserve(jitrig_add_dynamic != nullptr ? fdes.size() : 0);
  const auto pointer = [](std::uint64_t address) {
    return reinterpret_cast<void*>(static_cast<std::uintptr_t>(address));
  };

  // libgcc takes the whole table. LLVM's libunwind has the same entry point, but takes one FDE.
  jitrig_add_frames(given_.emplace_back(table_.data()));
  if (std::array<void*, 3> bases{};
      jitrig_find_fde(pointer(with_rows->address), static_cast<void*>(bases.data())) == nullptr) {
    for (const std::size_t fde : fdes) {
      jitrig_add_frames(given_.emplace_back(&table_[fde]));
    }
  }

  // nongnu libunwind throws in libgcc's place, and does not look at what that was given.
  constexpr std::int32_t offsets_from_start = 4; // UNW_INFO_FORMAT_IP_OFFSET
  for (const Function& function : jitrig_add_dynamic != nullptr ? functions : functions.first(0)) {
    if (function.has_rows) {
      const std::size_t fde = fdes[dynamic_.size()];
      DynamicInfo& info = dynamic_.emplace_back();
      info.start = static_cast<std::uintptr_t>(function.address);
      info.end = static_cast<std::uintptr_t>(function.address + function.size);
      info.format = offsets_from_start;
      info.base = reinterpret_cast<std::uintptr_t>(&table_[fde]);
      info.table_words = sizeof info.entry / sizeof info.base;
      info.table = info.entry.data();
      jitrig_add_dynamic(&info);
    }
  }

  // Whichever unwinder throws also answers this. Some take the address for a return address.
  const std::uint64_t start = with_rows->address;
  if (jitrig_find_function(pointer(start + 1)) != pointer(start) && with_rows->size > 1) {
    return {ErrorCode::unsupported, "this process's unwinder did not accept the table"};
  }
  return {};
}

} // namespace jitrig::emit

#endif
