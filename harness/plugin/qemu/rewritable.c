// Code that changes with no store to its own address, which is all that QEMU looks out for.
//
// Shared memory and files can be written through a second mapping, by `write`, or by another
// process. So a block from such memory starts by comparing its bytes with those that were
// translated. A write to /proc/self/mem can reach any code, and says which.

#include "inside.h"

#include "accel/tcg/internal-common.h"
#include "exec/cpu-common.h"

#include <elf.h>

/// It may hold more than is mapped, which costs only time.
static IntervalTreeRoot rewritable;

/// The bytes from the block's start, taken before QEMU read them: a write that comes in between
/// must count as a change. A block lies in two pages at most. Translation holds the lock.
static uint8_t translated[2 * 65536];
static uint64_t translated_start, translated_end;

static dev_t memory_file_device;
static ino_t memory_file_inode;
static pid_t memory_file_owner;

void add_rewritable(uint64_t start, uint64_t size) {
  IntervalTreeNode* node = g_new0(IntervalTreeNode, 1);
  node->start = start;
  node->last = start + TARGET_PAGE_ALIGN(size) - 1;
  WITH_MMAP_LOCK_GUARD() { interval_tree_insert(node, &rewritable); }
}

void forget_rewritable(uint64_t start, uint64_t size) {
  const uint64_t last = start + TARGET_PAGE_ALIGN(size) - 1;
  IntervalTreeNode* next = interval_tree_iter_first(&rewritable, start, last);
  while (next) {
    IntervalTreeNode* node = next;
    next = interval_tree_iter_next(node, start, last);
    if (start <= node->start && node->last <= last) {
      interval_tree_remove(node, &rewritable);
      g_free(node);
    }
  }
}

bool is_rewritable(uint64_t start, uint64_t end) {
  mmap_lock();
  const bool is_found = interval_tree_iter_first(&rewritable, start, end - 1) != NULL;
  mmap_unlock();
  return is_found;
}

/// Nobody writes to one of these while it runs, and they hold nearly all code.
static bool is_program_or_library(int file) {
  char magic[SELFMAG];
  return (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY &&
         pread(file, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

void note_mapping(uint64_t start, uint64_t size, int flags, int file) {
  forget_rewritable(start, size);
  if ((flags & MAP_SHARED) || (!(flags & MAP_ANONYMOUS) && !is_program_or_library(file))) {
    add_rewritable(start, size);
  }
}

WRAP(TranslationBlock*, tb_gen_code, CPUState* cpu, vaddr pc, uint64_t cs_base, uint32_t flags,
     int cflags) {
  const uint64_t next_page = (pc | ~TARGET_PAGE_MASK) + 1;
  translated_start = translated_end = pc;
  if (is_rewritable(pc, next_page + 1) && jitrig_qemu_is_readable(pc, 1)) {
    translated_end = next_page + (jitrig_qemu_is_readable(next_page, 1) ? TARGET_PAGE_SIZE : 0);
    memcpy(translated, g2h_untagged(pc), translated_end - pc);
  }
  return __real_tb_gen_code(cpu, pc, cs_base, flags, cflags);
}

/// The rest of the page goes too, as it would after a store, so that the plugin sees the whole
/// change.
static void leave_stale_block(void* start) {
  WITH_MMAP_LOCK_GUARD() {
    jitrig_qemu_forget_code((uintptr_t)start & TARGET_PAGE_MASK, TARGET_PAGE_SIZE);
  }
  // No probe has run yet, so for the plugin there is nothing to rewind.
  __real_cpu_restore_state(thread_cpu, GETPC());
  cpu_loop_exit_noexc(thread_cpu);
}

void guard_rewritable_block(uint64_t start, uint64_t end) {
  static TCGHelperInfo signature = {.typemask = dh_typemask(void, 0) | dh_typemask(ptr, 1)};
  if (start != translated_start || end > translated_end || !is_rewritable(start, end)) {
    return;
  }
  const size_t size = end - start, step = size >= 8 ? 8 : 1;
  TCGv_ptr code = tcg_constant_ptr(g2h_untagged(start));
  TCGv_i64 differences = tcg_temp_ebb_new_i64(), word = tcg_temp_ebb_new_i64();
  tcg_gen_movi_i64(differences, 0);
  for (size_t done = 0; done < size; done += step) {
    const size_t offset = MIN(done, size - step);
    (step == 8 ? tcg_gen_ld_i64 : tcg_gen_ld8u_i64)(word, code, offset);
    tcg_gen_xori_i64(word, word, ldn_he_p(translated + offset, step));
    tcg_gen_or_i64(differences, differences, word);
  }
  TCGLabel* unchanged = gen_new_label();
  tcg_gen_brcondi_i64(TCG_COND_EQ, differences, 0, unchanged);
  tcg_temp_free_i64(word);
  tcg_temp_free_i64(differences);
  tcg_gen_call1(leave_stale_block, &signature, NULL, tcgv_ptr_temp(tcg_constant_ptr(start)));
  gen_set_label(unchanged);
}

void note_memory_file(const char* path, int file) {
  if (!g_str_has_suffix(path, "mem")) {
    return;
  }
  struct stat opened, own;
  const char* const names[] = {"/proc/self/mem", "/proc/thread-self/mem"};
  for (size_t index = 0; index < ARRAY_SIZE(names); ++index) {
    if (fstat(file, &opened) == 0 && stat(names[index], &own) == 0 && own.st_dev == opened.st_dev &&
        own.st_ino == opened.st_ino) {
      memory_file_device = own.st_dev;
      memory_file_inode = own.st_ino;
      memory_file_owner = getpid();
    }
  }
}

bool is_memory_file(int file) {
  struct stat status;
  return memory_file_owner != 0 && fstat(file, &status) == 0 &&
         status.st_ino == memory_file_inode && status.st_dev == memory_file_device &&
         memory_file_owner == getpid();
}

long use_memory_file(long number, int file, long data, long size, uint64_t offset) {
  static const struct {
    long number, at_offset;
    bool writes;
  } calls[] = {{SYS_read, SYS_pread64, false},  {SYS_pread64, SYS_pread64, false},
               {SYS_readv, SYS_preadv, false},  {SYS_preadv, SYS_preadv, false},
               {SYS_write, SYS_pwrite64, true}, {SYS_pwrite64, SYS_pwrite64, true},
               {SYS_writev, SYS_pwritev, true}, {SYS_pwritev, SYS_pwritev, true}};
  size_t index = 0;
  while (calls[index].number != number) {
    ++index;
  }
  const bool moves = number != calls[index].at_offset;
  const uint64_t address = moves ? lseek(file, 0, SEEK_CUR) : offset;
  mmap_lock();
  const long done =
      __real_syscall(calls[index].at_offset, file, data, size, address + guest_base, 0, 0);
  if (done > 0 && calls[index].writes) {
    jitrig_qemu_forget_code(address, done);
  }
  mmap_unlock();
  if (done > 0 && moves) {
    lseek(file, done, SEEK_CUR);
  }
  return done;
}
