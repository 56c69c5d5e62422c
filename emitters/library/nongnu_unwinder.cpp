#include "emitters/library/nongnu_unwinder.hpp"

// Some of its symbols hold its own name for the CPU.
#define JITRIG_EACH_NONGNU_CPU(X)                                                                  \
  X(aarch64) X(loongarch64) X(mips) X(ppc32) X(ppc64) X(riscv) X(s390x) X(x86) X(x86_64)

// All are null unless the program has it. It is built twice: for this process, and for any.
#define JITRIG_OPTIONAL [[gnu::weak, gnu::visibility("default")]]
#define JITRIG_DECLARE_CACHES(cpu)                                                                 \
  JITRIG_OPTIONAL void jitrig_flush_##cpu(void* space, std::uintptr_t from,                        \
                                          std::uintptr_t to) asm("_U" #cpu "_flush_cache");        \
  JITRIG_OPTIONAL extern void* jitrig_local_space_##cpu asm("_UL" #cpu "_local_addr_space");       \
  JITRIG_OPTIONAL extern void* jitrig_generic_space_##cpu asm("_U" #cpu "_local_addr_space");

extern "C" {
JITRIG_OPTIONAL void jitrig_add_dynamic(void* info) asm("_U_dyn_register");
JITRIG_OPTIONAL void jitrig_remove_dynamic(void* info) asm("_U_dyn_cancel");
JITRIG_EACH_NONGNU_CPU(JITRIG_DECLARE_CACHES)
}

namespace jitrig::emit {
namespace {

void flush_space(void (*flush)(void*, std::uintptr_t, std::uintptr_t), void** space) {
  if (flush != nullptr && space != nullptr && *space != nullptr) {
    flush(*space, 0, 0);
  }
}

/// It keeps the rows that it has used, by address, even after their table is withdrawn. New code
/// at that address would be unwound with them.
void flush_cached_rows() {
#define JITRIG_FLUSH_CACHES(cpu)                                                                   \
  flush_space(jitrig_flush_##cpu, &jitrig_local_space_##cpu);                                      \
  flush_space(jitrig_flush_##cpu, &jitrig_generic_space_##cpu);
  JITRIG_EACH_NONGNU_CPU(JITRIG_FLUSH_CACHES)
}

} // namespace

void NongnuEntries::prepare(const Function& function, const void* fde) {
  constexpr std::int32_t offsets_from_start = 4; // UNW_INFO_FORMAT_IP_OFFSET
  if (jitrig_add_dynamic != nullptr) {
    infos_.push_back({.start = static_cast<std::uintptr_t>(function.address),
                      .end = static_cast<std::uintptr_t>(function.address + function.size),
                      .format = offsets_from_start,
                      .base = reinterpret_cast<std::uintptr_t>(fde),
                      .table_words = sizeof(DynamicInfo::entry) / sizeof(DynamicInfo::base)});
  }
}

void NongnuEntries::publish() {
  for (DynamicInfo& info : infos_) {
    info.table = info.entry.data();
    jitrig_add_dynamic(&info);
  }
  is_published_ = !infos_.empty();
}

void NongnuEntries::withdraw() {
  if (is_published_) {
    for (DynamicInfo& info : infos_) {
      jitrig_remove_dynamic(&info);
    }
    flush_cached_rows();
  }
}

} // namespace jitrig::emit
