#include "emitters/library/process_unwinder.hpp"

#include "emitters/library/frame_writer.hpp"
#include "emitters/library/process_locks.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <utility>

#ifndef __ARM_EABI_UNWINDER__

// Only some compilers' headers declare these, so we give them names of our own.
extern "C" {
void jitrig_add_frames(void* table) asm("__register_frame");
void jitrig_remove_frames(void* table) asm("__deregister_frame");
void* jitrig_find_function(void* pc) asm("_Unwind_FindEnclosingFunction");
const void* jitrig_find_fde(void* pc, void* bases) asm("_Unwind_Find_FDE");
// Null in a static program, and without libdl where that is a library of its own.
#pragma weak dlsym
#pragma weak dlerror
}

namespace jitrig::emit {

/// An unwinder with libgcc's entry points.
struct FrameRegistry {
  void (*add)(void* table) = nullptr;
  void (*remove)(void* table) = nullptr;
  const void* (*find_fde)(void* pc, void* bases) = nullptr;
  void* (*find_function)(void* pc) = nullptr;
};

namespace {

constexpr FrameRegistry linked_registry{jitrig_add_frames, jitrig_remove_frames, jitrig_find_fde,
                                        jitrig_find_function};

/// With -static-libgcc the one that we are linked to is a private copy, and the C++ runtime throws
/// with this one. An exception passes through both. All null where there is only one.
constinit FrameRegistry shared_registry{};

void* as_pointer(std::uint64_t address) {
  return reinterpret_cast<void*>(static_cast<std::uintptr_t>(address));
}

/// libgcc keeps one range of addresses for each table, and misses code where such ranges overlap.
/// So functions share a table only if no other can come between them. Descending by address.
std::vector<std::span<const Function>> unbroken_runs(std::span<const Function> functions,
                                                     const Options& options) {
  // Whoever raises the padding promises that it stays empty.
  const std::uint64_t max_gap =
      options.max_padding > Options{}.max_padding ? options.max_padding : 0;
  std::vector<std::span<const Function>> runs;
  const Function* previous = nullptr;
  for (const Function& function : functions) {
    const std::uint64_t end = previous != nullptr ? previous->address + previous->size : 0;
    if (function.has_rows && previous != nullptr && function.address >= end &&
        function.address - end <= max_gap) {
      runs.back() = {runs.back().data(), runs.back().size() + 1};
    } else if (function.has_rows) {
      runs.emplace_back(&function, 1);
    }
    previous = function.has_rows ? &function : nullptr;
  }
  std::ranges::sort(runs, std::greater<>(),
                    [](std::span<const Function> run) { return run.front().address; });
  return runs;
}

/// Whichever unwinder throws also answers this. Some take the address for a return address.
bool is_found(const FrameRegistry& registry, const Function& function) {
  return function.size == 1 ||
         registry.find_function(as_pointer(function.address + 1)) == as_pointer(function.address);
}

} // namespace

void find_process_unwinders() {
  if (&dlsym == nullptr) {
    return;
  }
  const auto look_up = []<typename Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
  };
  FrameRegistry found;
  look_up(found.add, "__register_frame");
  look_up(found.remove, "__deregister_frame");
  look_up(found.find_fde, "_Unwind_Find_FDE");
  look_up(found.find_function, "_Unwind_FindEnclosingFunction");
  if (found.add == nullptr || found.remove == nullptr || found.find_fde == nullptr ||
      found.find_function == nullptr) {
    dlerror(); // The program must not take our failure for its own.
  } else if (found.add != linked_registry.add) {
    shared_registry = found;
  }
}

ProcessTable::~ProcessTable() {
  if (tables_.empty()) {
    return;
  }
  const std::lock_guard lock(change_mutex);
  for (const Loan& loan : loans_) {
    loan.registry->remove(loan.entries);
  }
  nongnu_.withdraw();
}

Error ProcessTable::install(const Abi& abi, std::span<const Function> functions,
                            const Options& options) {
  const std::vector<std::span<const Function>> runs = unbroken_runs(functions, options);
  if (runs.empty()) {
    return {};
  }
  std::size_t fde_count = 0;
  tables_.reserve(runs.size());
  for (const std::span<const Function> run : runs) {
    Table& table = tables_.emplace_back();
    if (Error error =
            write_frame_table(abi, run, {.personality = personality_address()}, table.bytes)) {
      return error;
    }
    table.fdes = find_fdes(abi, table.bytes);
    table.last_function = run.back().address;
    fde_count += run.size();
    for (std::size_t index = 0; index < run.size(); ++index) {
      nongnu_.prepare(run[index], &table.bytes[table.fdes[index]]);
    }
  }
  // Nothing may throw between a loan and our note of it.
  loans_.reserve(fde_count * (shared_registry.add != nullptr ? 2 : 1));

  const std::lock_guard lock(change_mutex);
  nongnu_.publish();
  for (const FrameRegistry* registry : {&linked_registry, &std::as_const(shared_registry)}) {
    if (registry->add == nullptr) {
      continue;
    }
    lend(*registry);
    if (!is_found(*registry, runs.front().front())) {
      return {ErrorCode::unsupported, "this process's unwinder did not accept the table"};
    }
  }
  return {};
}

void ProcessTable::lend(const FrameRegistry& registry) {
  const auto lend_from = [&](Table& table, std::size_t fde) {
    loans_.push_back({&registry, &table.bytes[fde]});
    registry.add(loans_.back().entries);
  };
  // Given an FDE, libgcc reads on to the table's end. LLVM's libunwind takes just that one.
  for (Table& table : tables_) {
    lend_from(table, table.fdes.front());
  }
  const auto of_several =
      std::ranges::find_if(tables_, [](const Table& table) { return table.fdes.size() > 1; });
  std::array<void*, 3> bases{};
  if (of_several == tables_.end() ||
      registry.find_fde(as_pointer(of_several->last_function), static_cast<void*>(bases.data())) !=
          nullptr) {
    return;
  }
  for (Table& table : tables_) {
    for (const std::size_t fde : std::span(table.fdes).subspan(1)) {
      lend_from(table, fde);
    }
  }
}

} // namespace jitrig::emit

#endif
