// The program's mappings, beside QEMU's own. Each change and its event happen under the lock, so
// that no translation comes between.

#include "inside.h"

#include <sys/shm.h>

/// QEMU's memory may grow by this much between a program's reading its map and acting on it.
#define HOST_MARGIN (UINT64_C(1) << 30U)

bool has_mapped;
uint64_t vdso_address;

/// The anonymous mappings that the loader made.
static struct {
  uint64_t start, size;
} early_mappings[64];
static size_t early_mapping_count;

/// Whether QEMU or the plugin has memory in the range. The program takes that for a hole.
static bool has_host_memory(IntervalTreeRoot* host, uint64_t start, uint64_t size) {
  const uint64_t first = start + guest_base, last = first + size - 1;
  for (IntervalTreeNode* node = interval_tree_iter_first(host, first, last); node;
       node = interval_tree_iter_next(node, first, last)) {
    const uint64_t from = MAX(node->start, first);
    if (!page_check_range(from - guest_base, MIN(node->last, last) - from + 1, PAGE_VALID)) {
      return true;
    }
  }
  return false;
}

/// The host's mappings if it has any memory in the range, and otherwise null.
static IntervalTreeRoot* find_host_memory(abi_ulong start, abi_ulong size) {
  if (!events || !has_started || reserved_va || size == 0 || start % TARGET_PAGE_SIZE != 0 ||
      !guest_range_valid_untagged(start, size) || page_check_range(start, size, PAGE_VALID)) {
    return NULL;
  }
  IntervalTreeRoot* host = read_self_maps();
  if (host && !has_host_memory(host, start, size)) {
    free_self_maps(host);
    return NULL;
  }
  return host;
}

/// Reserves the pages of the range that are not the host's, or with no `flags` unmaps them.
static void go_around(IntervalTreeRoot* host, abi_ulong start, abi_ulong size, int flags) {
  const abi_ulong half = QEMU_ALIGN_DOWN(size / 2, TARGET_PAGE_SIZE);
  if (!has_host_memory(host, start, size)) {
    flags ? __real_target_mmap(start, size, PROT_NONE, flags, -1, 0)
          : __real_target_munmap(start, size);
  } else if (half != 0) {
    go_around(host, start, half, flags);
    go_around(host, start + half, size - half, flags);
  }
}

/// A sanitizer reserves all that it sees no use of. Any other mapping over the host's memory fails.
static abi_long map_beside_host(abi_ulong start, abi_ulong size, int protection, int flags,
                                int file, off_t offset) {
  IntervalTreeRoot* host = flags & MAP_FIXED ? find_host_memory(start, size) : NULL;
  if (!host) {
    return __real_target_mmap(start, size, protection, flags, file, offset);
  }
  const bool only_reserves = protection == PROT_NONE && (flags & MAP_ANONYMOUS);
  if (only_reserves) {
    go_around(host, start, TARGET_PAGE_ALIGN(size), flags);
  }
  free_self_maps(host);
  errno = ENOMEM;
  return only_reserves ? start : -1;
}

WRAP(abi_long, target_mmap, abi_ulong start, abi_ulong size, int protection, int flags, int file,
     off_t offset) {
  mmap_lock();
  has_mapped = true;
  has_shared_memory |= (flags & MAP_SHARED) && protection != PROT_READ;
  const bool is_anonymous = flags & MAP_ANONYMOUS;
  // Most of the room for the stack is never used.
  flags |= events && is_anonymous && !has_started ? MAP_NORESERVE : 0;
  const abi_long address = map_beside_host(start, size, protection, flags, file, offset);
  if (events && address != -1) {
    note_mapping((abi_ulong)address, size, flags, file);
    if (is_anonymous && !has_started && early_mapping_count < ARRAY_SIZE(early_mappings)) {
      early_mappings[early_mapping_count].start = (abi_ulong)address;
      early_mappings[early_mapping_count++].size = size;
    }
    events->mapped(this_thread, (abi_ulong)address, size, protection & PROT_EXEC,
                   is_anonymous ? -1 : file, offset);
  }
  mmap_unlock();
  return address;
}

WRAP(int, target_munmap, abi_ulong start, abi_ulong size) {
  mmap_lock();
  IntervalTreeRoot* host = find_host_memory(start, size);
  const int result = host ? 0 : __real_target_munmap(start, size);
  if (host) {
    go_around(host, start, TARGET_PAGE_ALIGN(size), 0);
    free_self_maps(host);
  }
  if (events && result == 0) {
    forget_rewritable(start, size);
    events->unmapped(start, size);
  }
  mmap_unlock();
  return result;
}

static abi_long after_protection_change(abi_long result) {
  if (events) {
    events->protection_changed();
  }
  return result;
}

WRAP(int, target_mprotect, abi_ulong start, abi_ulong size, int protection) {
  const int result = __real_target_mprotect(start, size, protection);
  if (events && result == 0 && (protection & PROT_EXEC)) {
    events->made_executable(start, size);
  }
  return after_protection_change(result);
}

WRAP(bool, handle_sigsegv_accerr_write, CPUState* cpu, sigset_t* mask, uintptr_t host_pc,
     abi_ptr address) {
  const int flags = copy_events && has_shared_memory ? page_get_flags(address) : 0;
  if (flags & PAGE_WRITE_ORG) {
    give_copy_own_page(address);
  }
  const bool was_watched = note_write_after_vfork(address);
  return was_watched || (flags & PAGE_WRITE) ||
         __real_handle_sigsegv_accerr_write(cpu, mask, host_pc, address);
}

WRAP(abi_ulong, target_shmat, CPUArchState* env, int segment, abi_ulong start, int flags) {
  has_shared_memory = true;
  const abi_ulong address = __real_target_shmat(env, segment, start, flags);
  struct shmid_ds status;
  if (!is_error(address) && shmctl(segment, IPC_STAT, &status) == 0) {
    add_rewritable(address, status.shm_segsz);
  }
  return address;
}

WRAP(abi_long, target_mremap, abi_ulong old_start, abi_ulong old_size, abi_ulong size,
     unsigned long flags, abi_ulong start) {
  WITH_MMAP_LOCK_GUARD() {
    IntervalTreeRoot* host = flags & MREMAP_FIXED ? find_host_memory(start, size) : NULL;
    if (host) {
      free_self_maps(host);
      errno = ENOMEM;
      return -1;
    }
  }
  const abi_long address = __real_target_mremap(old_start, old_size, size, flags, start);
  if (address != -1 && is_rewritable(old_start, old_start + 1)) {
    add_rewritable((abi_ulong)address, size);
  }
  return after_protection_change(address);
}

WRAP(abi_long, target_shmdt, abi_ulong start) {
  return after_protection_change(__real_target_shmdt(start));
}

// A program may place a mapping in any hole of /proc/self/maps, so QEMU's memory is listed there
// too, as memory that is reserved.

/// The file in which QEMU makes up the answer for a name under /proc, while it does.
static __thread int made_up_file = -1;

struct listing {
  IntervalTreeRoot* host;
  /// The kernel gives out the highest hole that fits, so QEMU may get any hole above this.
  uint64_t crowded_from;
  uint64_t listed_up_to;
  walk_memory_regions_fn list_region;
  void* data;
};

static void list_reserved(uint64_t start, uint64_t end) {
  if (start < end) {
    // The target's pages may be larger than the host's.
    start &= TARGET_PAGE_MASK;
    end = TARGET_PAGE_ALIGN(end);
    dprintf(made_up_file, "%08" PRIx64 "-%08" PRIx64 " ---p 00000000 00:00 0 \n", start, end);
  }
}

/// Those parts of a hole that are QEMU's, or near to that.
static void list_host_memory(IntervalTreeRoot* host, uint64_t hole, uint64_t hole_end) {
  const uint64_t first = hole + guest_base, last = hole_end + guest_base - 1;
  uint64_t start = 0, end = 0;
  for (IntervalTreeNode* node = hole < hole_end ? interval_tree_iter_first(host, first, last)
                                                : NULL;
       node; node = interval_tree_iter_next(node, first, last)) {
    const uint64_t from = MAX(node->start, first + HOST_MARGIN) - HOST_MARGIN - guest_base;
    if (from > end + TARGET_PAGE_SIZE) {
      list_reserved(start, end);
      start = from;
    }
    // The highest is the stack, and addresses far above that are not the program's to use.
    const IntervalTreeNode* next = interval_tree_iter_next(node, 0, INT64_MAX);
    end = MIN(node->last + (next ? HOST_MARGIN : 0), last) + 1 - guest_base;
  }
  list_reserved(start, end);
}

static int list_after_hole(void* data, target_ulong start, target_ulong end, unsigned long flags) {
  struct listing* listing = data;
  if (listing->listed_up_to >= listing->crowded_from && start <= INT64_MAX) {
    list_reserved(listing->listed_up_to, start);
  } else {
    list_host_memory(listing->host, listing->listed_up_to, MIN(start, (uint64_t)INT64_MAX));
  }
  listing->listed_up_to = end;
  return listing->list_region(listing->data, start, end, flags);
}

WRAP(int, memfd_create, const char* name, unsigned flags) {
  const int file = __real_memfd_create(name, flags);
  made_up_file = events && strcmp(name, "qemu-open") == 0 ? file : -1;
  return file;
}

void forget_made_up_file(void) { made_up_file = -1; }

WRAP(int, walk_memory_regions, void* data, walk_memory_regions_fn visit) {
  if (made_up_file < 0 || reserved_va) {
    return __real_walk_memory_regions(data, visit);
  }
  void* next =
      mmap(NULL, HOST_MARGIN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  struct listing listing = {read_self_maps(), (uintptr_t)next - guest_base, 0, visit, data};
  munmap(next, HOST_MARGIN);
  if (!listing.host) {
    return __real_walk_memory_regions(data, visit);
  }
  const int result = __real_walk_memory_regions(&listing, list_after_hole);
  list_host_memory(listing.host, listing.listed_up_to,
                   MIN((uint64_t)GUEST_ADDR_MAX, (uint64_t)INT64_MAX));
  free_self_maps(listing.host);
  return result;
}

uintptr_t jitrig_qemu_memory_base(void) { return guest_base; }

/// A page past the end of a mapped file raises SIGBUS. The kernel reads a signal mask before it
/// looks at what is to be done with it, so a call that can only fail tells without any effect.
static bool is_backed(const void* page) {
  const int cause = errno;
  syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t));
  const bool was_read = errno != EFAULT;
  errno = cause;
  return was_read;
}

bool jitrig_qemu_is_readable(uint64_t start, uint64_t size) {
  const uint64_t last = start + size - 1;
  if (size == 0 || last < start || last > GUEST_ADDR_MAX) {
    return size == 0;
  }
  for (uint64_t page = start >> TARGET_PAGE_BITS; page <= last >> TARGET_PAGE_BITS; ++page) {
    const int flags = page_get_flags(page << TARGET_PAGE_BITS);
    if (!(flags & PAGE_RWX) ||
        (!(flags & PAGE_ANON) && !is_backed(g2h_untagged(page << TARGET_PAGE_BITS)))) {
      return false;
    }
  }
  return true;
}

bool jitrig_qemu_is_own_code(uint64_t address) {
  bool is_own = address >= KERNEL_HELPERS;
  for (size_t index = 0; index < early_mapping_count; ++index) {
    const uint64_t start = early_mappings[index].start;
    const uint64_t size = early_mappings[index].size;
    is_own |= address - start < size &&
              (vdso_address - start < size || default_rt_sigreturn - start < size);
  }
  return is_own;
}
