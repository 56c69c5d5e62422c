// The first thread's stack, which grows as far as its limit is raised. QEMU's own has one size.

#include "inside.h"

#include "qemu/units.h"

#include <sys/resource.h>

/// The room that the stack has to grow in, if its limit is less, and the most that it gets.
#define LEAST_STACK_ROOM (TARGET_ABI_BITS == 64 ? 4 * GiB : 128 * MiB)
#define MOST_STACK_ROOM (TARGET_ABI_BITS == 64 ? 256 * GiB : 512 * MiB)

uint64_t stack_top;
static uint64_t stack_room_start;
static uint64_t stack_limit;

void reserve_stack(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  stack_limit = getenv("QEMU_STACK_SIZE") ? guest_stack_size : limit.rlim_cur;
  guest_stack_size = TARGET_PAGE_ALIGN(CLAMP(stack_limit, LEAST_STACK_ROOM, MOST_STACK_ROOM));
  // Room that is never used counts against this limit all the same.
  getrlimit(RLIMIT_AS, &limit);
  guest_stack_size = MIN(guest_stack_size, MAX(limit.rlim_cur / 16, 8 * MiB) & TARGET_PAGE_MASK);
}

static uint64_t lowest_within(uint64_t limit) {
  return TARGET_PAGE_ALIGN(stack_top - MIN(limit, stack_top - stack_room_start));
}

void limit_stack(struct image_info* image) {
  stack_room_start = image->stack_limit;
  stack_top = stack_room_start + guest_stack_size;
  image->stack_limit = MIN(lowest_within(stack_limit), image->start_stack & TARGET_PAGE_MASK);
  target_mprotect(stack_room_start, image->stack_limit - stack_room_start, PROT_NONE);
}

abi_long set_stack_limit(pid_t process, uint64_t soft, uint64_t hard) {
  if (prlimit(process, RLIMIT_STACK, &(struct rlimit){soft, hard}, NULL) != 0) {
    return get_errno(-1);
  }
  struct image_info* image = get_task_state(thread_cpu)->info;
  const uint64_t lowest = lowest_within(soft);
  if ((process == 0 || process == getpid()) && lowest < image->stack_limit) {
    target_mprotect(lowest, image->stack_limit - lowest,
                    PROT_READ | PROT_WRITE | (image->exec_stack ? PROT_EXEC : 0));
    image->stack_limit = lowest;
  }
  return 0;
}
