// `ProcessTable` on 32-bit ARM. The unwinder there takes no registrations, but asks the C library's
// `__gnu_Unwind_Find_exidx` for each address's table. Ours stands in front of that.

#include "emitters/library/process_unwinder.hpp"

#ifdef __ARM_EABI_UNWINDER__

#include "emitters/library/exidx_writer.hpp"
#include "emitters/library/process_locks.hpp"
#include "emitters/library/refusal.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <memory_resource>

// Null in a static program.
#pragma weak dlsym

namespace jitrig::emit {
namespace {

/// The tables refer to code by distances of 31 bits. Memory from this serves all the code in one
/// eighth of the address space.
class NearbyPages final : public std::pmr::memory_resource {
public:
  static constexpr std::uintptr_t region_size = std::uintptr_t{1} << 29U;

  explicit NearbyPages(std::uintptr_t region) : middle_(region + region_size / 2) {}

  bool is_in_region(std::uintptr_t address) const {
    return address / region_size == middle_ / region_size;
  }

private:
  void* do_allocate(std::size_t size, std::size_t /*alignment*/) override {
    constexpr std::uintptr_t reach = region_size + region_size / 4;
    constexpr std::uintptr_t stride = std::uintptr_t{1} << 22U;
    // The kernel's own choice is most often near enough, and leaves the heap room to grow.
    std::uintptr_t hint = 0;
    for (std::uintptr_t below = 0; below < 2 * reach; below += stride) {
      void* pages = mmap(reinterpret_cast<void*>(hint), size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pages == MAP_FAILED) {
        break;
      }
      // Distances wrap around, as addresses do.
      const std::uintptr_t above_lowest = reinterpret_cast<std::uintptr_t>(pages) - middle_ + reach;
      if (above_lowest < 2 * reach && size < region_size / 4) {
        return pages;
      }
      munmap(pages, size);
      hint = middle_ + reach - stride - below;
    }
    throw std::bad_alloc();
  }
  void do_deallocate(void* pages, std::size_t size, std::size_t /*alignment*/) override {
    munmap(pages, size);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::uintptr_t middle_;
};

class Region {
public:
  explicit Region(std::uintptr_t start) : pages_(start) {}

  std::pmr::memory_resource* memory() { return &pool_; }

  /// The personality routine or, where that is out of reach, a jump to it. Zero if there can be
  /// none.
  Address personality() {
    if (pages_.is_in_region(static_cast<std::uintptr_t>(personality_address()))) {
      return personality_address();
    }
    constexpr std::uint32_t load_pc_from_next_word = 0xe51ff004;
    constexpr std::size_t size = 8;
    if (veneer_ == nullptr) {
      auto* words = static_cast<std::uint32_t*>(pages_.allocate(size));
      words[0] = load_pc_from_next_word;
      words[1] = static_cast<std::uint32_t>(personality_address());
      __builtin___clear_cache(reinterpret_cast<char*>(words), reinterpret_cast<char*>(words + 2));
      if (mprotect(words, size, PROT_READ | PROT_EXEC) != 0) {
        pages_.deallocate(words, size);
        return 0;
      }
      veneer_ = words;
    }
    return reinterpret_cast<std::uintptr_t>(veneer_);
  }

private:
  NearbyPages pages_;
  std::pmr::unsynchronized_pool_resource pool_{&pages_};
  void* veneer_ = nullptr;
};

struct ArmTable {
  std::uintptr_t end = 0;
  std::vector<std::uint64_t> row_starts{};
  std::pmr::vector<std::uint8_t> bytes;
};

using ArmTables = std::map<std::uintptr_t, ArmTable>; // By the function's start.

// Never destroyed: static objects may throw and unregister until the process ends.
constinit std::array<Region*, 8> regions{};            // Under `change_mutex`.
constinit std::atomic<ArmTables*> arm_tables{nullptr}; // Changed under that and `lookup_mutex`.

using TableFinder = _Unwind_Ptr (*)(_Unwind_Ptr pc, int* count);
constinit TableFinder next_finder = nullptr;
constinit std::atomic<bool> has_been_asked{false};

Region& region_of(std::uintptr_t address) {
  Region*& region = regions.at(address / NearbyPages::region_size);
  if (region == nullptr) {
    region = new Region(address - address % NearbyPages::region_size);
  }
  return *region;
}

_Unwind_Ptr find_in_generated_code(std::uintptr_t pc) {
  const ArmTables* tables = arm_tables.load();
  if (tables == nullptr) {
    return 0;
  }
  const std::lock_guard lock(lookup_mutex);
  const auto after = tables->upper_bound(pc);
  if (after == tables->begin() || pc >= std::prev(after)->second.end) {
    return 0;
  }
  const auto& [start, table] = *std::prev(after);
  const auto rows_up_to = static_cast<std::size_t>(
      std::ranges::upper_bound(table.row_starts, pc - start) - table.row_starts.begin());
  return reinterpret_cast<_Unwind_Ptr>(&table.bytes[(rows_up_to - 1) * exidx_entry_size]);
}

/// In a static program, ours has kept the C library's function from being linked.
_Unwind_Ptr find_in_files(_Unwind_Ptr pc, int* count) {
  struct Search {
    _Unwind_Ptr pc;
    _Unwind_Ptr table = 0;
    std::size_t size = 0;
  } search{pc};
  const auto visit = [](dl_phdr_info* file, std::size_t, void* opaque) -> int {
    auto& wanted = *static_cast<Search*>(opaque);
    const std::span headers(file->dlpi_phdr, file->dlpi_phnum);
    const bool holds_pc = std::ranges::any_of(headers, [&](const ElfW(Phdr) & header) {
      return header.p_type == PT_LOAD &&
             wanted.pc - (file->dlpi_addr + header.p_vaddr) < header.p_memsz;
    });
    const auto table = std::ranges::find(headers, ElfW(Word){PT_ARM_EXIDX}, &ElfW(Phdr)::p_type);
    if (holds_pc && table != headers.end()) {
      wanted.table = file->dlpi_addr + table->p_vaddr;
      wanted.size = table->p_memsz;
    }
    return holds_pc ? 1 : 0;
  };
  dl_iterate_phdr(visit, &search);
  *count = static_cast<int>(search.size / exidx_entry_size);
  return search.table;
}

/// It does not in a library that is loaded with `dlopen`, which comes after the C library.
bool unwinder_asks_us() {
  if (!has_been_asked) {
    _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
  }
  return has_been_asked;
}

} // namespace

extern "C" [[gnu::visibility("default")]] _Unwind_Ptr __gnu_Unwind_Find_exidx(_Unwind_Ptr pc,
                                                                              int* count) {
  has_been_asked.store(true, std::memory_order_relaxed);
  if (const _Unwind_Ptr entry = find_in_generated_code(pc)) {
    *count = 1;
    return entry;
  }
  return next_finder != nullptr ? next_finder(pc, count) : find_in_files(pc, count);
}

void find_process_unwinders() {
  if (&dlsym != nullptr) {
    next_finder = reinterpret_cast<TableFinder>(dlsym(RTLD_NEXT, "__gnu_Unwind_Find_exidx"));
  }
}

ProcessTable::~ProcessTable() {
  if (starts_.empty()) {
    return;
  }
  const std::lock_guard change_lock(change_mutex);
  const std::lock_guard lookup_lock(lookup_mutex);
  for (const std::uintptr_t start : starts_) {
    arm_tables.load()->erase(start);
  }
}

Error ProcessTable::install(const Abi& abi, std::span<const Function> functions,
                            const Options& /*options*/) {
  if (!unwinder_asks_us()) {
    return {ErrorCode::unsupported, "this process's unwinder does not ask us for tables: on ARM, "
                                    "the library must be loaded before the C library"};
  }
  const std::lock_guard change_lock(change_mutex);
  if (arm_tables.load() == nullptr) {
    arm_tables = new ArmTables;
  }
  ArmTables added;
  std::vector<std::uintptr_t> starts;
  std::vector<ExidxRow> rows;
  for (const Function& function : functions) {
    if (!function.has_rows) {
      continue;
    }
    if (Error error = write_exidx_rows(abi, function, rows)) {
      return error;
    }
    const auto start = static_cast<std::uintptr_t>(abi.without_mode(function.address));
    if (arm_tables.load()->contains(start)) {
      return refuse(ErrorCode::bad_function, function, "another is registered at its address");
    }
    Region& region = region_of(start);
    const Address personality = function.handlers.empty() ? 0 : region.personality();
    if (!function.handlers.empty() && personality == 0) {
      return refuse(ErrorCode::unsupported, function, "its handlers need executable memory");
    }
    ArmTable table{.end = start + static_cast<std::uintptr_t>(function.size),
                   .bytes = std::pmr::vector<std::uint8_t>(region.memory())};
    table.bytes.resize(write_exidx_table(abi, function, rows, 0, 0).size());
    std::ranges::copy(write_exidx_table(abi, function, rows,
                                        reinterpret_cast<std::uintptr_t>(table.bytes.data()),
                                        personality),
                      table.bytes.begin());
    std::ranges::transform(rows, std::back_inserter(table.row_starts), &ExidxRow::at);
    added.emplace(start, std::move(table));
    starts.push_back(start);
  }
  // A throw takes this lock, so nothing may throw under it.
  const std::lock_guard lookup_lock(lookup_mutex);
  arm_tables.load()->merge(added);
  starts_ = std::move(starts);
  return {};
}

} // namespace jitrig::emit

#endif
