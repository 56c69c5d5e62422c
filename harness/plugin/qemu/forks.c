// New processes, with what QEMU's plain `fork` lacks: namespaces, and the shared memory of `vfork`.

#include "inside.h"

#include "qemu/rcu.h"

#include <linux/sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

#define NAMESPACE_FLAGS                                                                            \
  (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |    \
   CLONE_NEWNET)
#define WATCHED_PAGE_SIZE 4096
#define MAX_WRITTEN_PAGES 1024

// QEMU has a thread that frees what other threads may still read. A process with two threads cannot
// enter a user namespace, so that one starts only with the program's second.

static void* (*freeing_thread)(void*); ///< Null once it runs.
static struct rcu_head* retired;

WRAP(void, qemu_thread_create, QemuThread* thread, const char* name, void* (*run)(void*),
     void* data, int mode) {
  if (strcmp(name, "call_rcu") == 0) {
    freeing_thread = run;
  } else {
    __real_qemu_thread_create(thread, name, run, data, mode);
  }
}

WRAP(void, call_rcu1, struct rcu_head* node, RCUCBFunc* release) {
  if (freeing_thread) {
    *node = (struct rcu_head){.next = retired, .func = release};
    retired = node;
  } else {
    __real_call_rcu1(node, release);
  }
}

void free_retired_memory(void) {
  while (freeing_thread && retired) {
    struct rcu_head* node = retired;
    retired = node->next;
    node->func(node);
  }
}

WRAP(CPUArchState*, cpu_copy, CPUArchState* env) {
  if (freeing_thread) {
    QemuThread thread;
    __real_qemu_thread_create(&thread, "call_rcu", freeing_thread, NULL, QEMU_THREAD_DETACHED);
    freeing_thread = NULL;
  }
  return __real_cpu_copy(env);
}

static __thread unsigned long new_namespaces;

WRAP(pid_t, fork, void) {
  if (new_namespaces == 0) {
    return __real_fork();
  }
  // The C library keeps the thread's number and its list of locks, which the channel's need.
  int* thread_number = NULL;
  void* locks = NULL;
  size_t locks_size = 0;
  prctl(PR_GET_TID_ADDRESS, &thread_number);
  syscall(SYS_get_robust_list, 0, &locks, &locks_size);
  // Hosts differ in which of the last two arguments this is.
  const pid_t child = syscall(SYS_clone, new_namespaces | CLONE_CHILD_SETTID | SIGCHLD, 0, 0,
                              thread_number, thread_number);
  if (child == 0) {
    syscall(SYS_set_robust_list, locks, locks_size);
  }
  return child;
}

// The child of a `vfork` is a fork that notes the pages which it writes. When it calls `execve` or
// ends, the parent takes over the bytes that changed. That is how `posix_spawn` learns of an error.

struct vfork_report {
  /// The child holds it, and the kernel lets go of it at the child's `execve` or end.
  pthread_mutex_t running;
  sem_t has_started;
  size_t count; ///< Of the pages that are complete.
  struct {
    abi_ptr address;
    uint8_t before[WATCHED_PAGE_SIZE], after[WATCHED_PAGE_SIZE];
  } pages[MAX_WRITTEN_PAGES];
};

static __thread struct vfork_report* awaited_report;
/// In the child.
static struct vfork_report* own_report;
static size_t written_pages;

static int protect_region(void* protection, target_ulong start, target_ulong end,
                          unsigned long flags) {
  if (flags & PAGE_WRITE) {
    mprotect(g2h_untagged(start), end - start, (int)(intptr_t)protection);
  }
  return 0;
}

/// The parent could make no sense of the changes after one to the memory map, so it gets none.
void stop_reporting_to_vfork_parent(void) {
  if (own_report) {
    if (events) { // A copy leaves its original's report alone.
      own_report->count = 0;
    }
    own_report = NULL;
    __real_walk_memory_regions((void*)(PROT_READ | PROT_WRITE), protect_region);
  }
}

bool note_write_after_vfork(abi_ptr address) {
  const int flags = own_report ? page_get_flags(address) : 0;
  if (!(flags & PAGE_WRITE_ORG)) {
    return false;
  }
  const abi_ptr page = QEMU_ALIGN_DOWN(address, WATCHED_PAGE_SIZE);
  size_t index = 0;
  while (index < written_pages && own_report->pages[index].address != page) {
    ++index;
  }
  if (index == MAX_WRITTEN_PAGES) {
    stop_reporting_to_vfork_parent();
  } else if (index == written_pages) {
    own_report->pages[written_pages++].address = page;
    memcpy(own_report->pages[index].before, g2h_untagged(page), WATCHED_PAGE_SIZE);
  }
  // Any other holds code that has been translated, and is QEMU's to open.
  if (flags & PAGE_WRITE) {
    mprotect(g2h_untagged(page), WATCHED_PAGE_SIZE, PROT_READ | PROT_WRITE);
  }
  return flags & PAGE_WRITE;
}

// QEMU asks this before it has a system call write to the program's memory.
WRAP(bool, page_check_range, target_ulong start, target_ulong size, int flags) {
  for (uint64_t page = QEMU_ALIGN_DOWN(start, WATCHED_PAGE_SIZE);
       own_report && (flags & PAGE_WRITE) && page < (uint64_t)start + size && page_get_flags(page);
       page += WATCHED_PAGE_SIZE) {
    note_write_after_vfork(page);
  }
  return __real_page_check_range(start, size, flags);
}

void report_to_vfork_parent(void) {
  for (size_t index = 0; own_report && index < written_pages; ++index) {
    memcpy(own_report->pages[index].after, g2h_untagged(own_report->pages[index].address),
           WATCHED_PAGE_SIZE);
    own_report->count = MAX(own_report->count, index + 1);
  }
}

static struct vfork_report* make_report(void) {
  struct vfork_report* report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (report == MAP_FAILED) {
    return NULL;
  }
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&report->running, &attributes);
  sem_init(&report->has_started, 1, 0);
  return report;
}

static bool has_ended(pid_t child) {
  siginfo_t info = {};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static void wait_for_report(struct vfork_report* report, pid_t child) {
  // It may be killed before it has taken the lock.
  int waited = 0;
  do {
    struct timespec soon;
    clock_gettime(CLOCK_MONOTONIC, &soon);
    ++soon.tv_sec;
    waited = sem_clockwait(&report->has_started, CLOCK_MONOTONIC, &soon);
  } while (waited != 0 && !has_ended(child));
  pthread_mutex_lock(&report->running);
  pthread_mutex_unlock(&report->running);
  for (size_t index = 0; index < report->count; ++index) {
    const uint8_t *before = report->pages[index].before, *after = report->pages[index].after;
    const abi_ptr page = report->pages[index].address;
    const bool is_writable = page_check_range(page, WATCHED_PAGE_SIZE, PAGE_WRITE);
    // Other threads have gone on writing to the rest.
    for (size_t offset = 0; is_writable && offset < WATCHED_PAGE_SIZE; ++offset) {
      if (before[offset] != after[offset]) {
        *(uint8_t*)g2h_untagged(page + offset) = after[offset];
      }
    }
  }
}

abi_ulong before_clone(abi_ulong flags) {
  stop_reporting_to_vfork_parent();
  const bool is_process = (flags & CLONE_VFORK) || !(flags & CLONE_VM);
  new_namespaces = is_process ? flags & NAMESPACE_FLAGS : 0;
  if (new_namespaces != 0) {
    events->secluding();
  }
  if (!is_process && !(flags & CLONE_THREAD)) {
    events->lacked(flags & CLONE_UNTRACED ? JITRIG_LACKS_OWN_TRACER
                                          : "a process that shares its memory");
  }
  awaited_report = flags & CLONE_VFORK ? make_report() : NULL;
  return flags & ~new_namespaces;
}

void after_clone(abi_long result) {
  struct vfork_report* report = awaited_report;
  awaited_report = NULL;
  new_namespaces = 0;
  if (report && result == 0) {
    pthread_mutex_lock(&report->running);
    sem_post(&report->has_started);
    if (qemu_real_host_page_size() == WATCHED_PAGE_SIZE) {
      own_report = report;
      written_pages = 0;
      __real_walk_memory_regions((void*)PROT_READ, protect_region);
    }
  } else if (report) {
    if (!is_error(result)) {
      wait_for_report(report, (pid_t)result);
    }
    munmap(report, sizeof *report);
  }
}
