// System calls, as the program makes them and as QEMU passes them on to the host.

#include "inside.h"

#include <linux/sched.h>
#include <sys/prctl.h>

// As the program makes them, with its own numbers.

/// Those that QEMU answers with ENOSYS, and without which a program may well fail.
static const char* name_of_missing_call(int number) {
  switch (number) {
  case TARGET_NR_ptrace:
    return "ptrace";
  case TARGET_NR_seccomp:
    return "seccomp";
  case TARGET_NR_userfaultfd:
    return "userfaultfd";
  case TARGET_NR_io_uring_setup:
    return "io_uring";
  case TARGET_NR_io_setup:
    return "io_setup";
  case TARGET_NR_perf_event_open:
    return "perf_event_open";
  case TARGET_NR_process_vm_readv:
    return "process_vm_readv";
  case TARGET_NR_process_vm_writev:
    return "process_vm_writev";
  case TARGET_NR_bpf:
    return "bpf";
  default:
    return NULL;
  }
}

static bool changes_memory_map(int number) {
  return number == TARGET_NR_brk || number == TARGET_NR_munmap || number == TARGET_NR_mremap ||
#ifdef TARGET_NR_mmap
         number == TARGET_NR_mmap ||
#endif
#ifdef TARGET_NR_mmap2
         number == TARGET_NR_mmap2 ||
#endif
         number == TARGET_NR_mprotect;
}

/// QEMU pretends to set the limits on memory, since they would bind it too.
static abi_long set_limit(pid_t process, int resource, uint64_t soft, uint64_t hard) {
  if (resource == TARGET_RLIMIT_STACK) {
    return set_stack_limit(process, soft, hard);
  }
  if ((resource == TARGET_RLIMIT_AS || resource == TARGET_RLIMIT_DATA) && soft != UINT64_MAX) {
    events->lacked("a limit on its memory");
  }
  return 0;
}

abi_long __real_do_syscall(CPUArchState*, int, abi_long, abi_long, abi_long, abi_long, abi_long,
                           abi_long, abi_long, abi_long);

static abi_long call_qemu(CPUArchState* env, int number, const abi_long* given) {
  return __real_do_syscall(env, number, given[0], given[1], given[2], given[3], given[4], given[5],
                           given[6], given[7]);
}

/// Reads the new limit first, since the old one may be written in its place.
static abi_long call_setting_limit(CPUArchState* env, int number, const abi_long* given) {
  const bool is_wide = number == TARGET_NR_prlimit64;
  const abi_ulong address = given[is_wide ? 2 : 1];
  const size_t size = is_wide ? 8 : sizeof(abi_ulong);
  uint8_t bytes[16];
  if (address == 0 || copy_from_user(bytes, address, 2 * size) != 0) {
    return call_qemu(env, number, given);
  }
  uint64_t limits[2];
  for (size_t index = 0; index < 2; ++index) {
    const uint64_t limit = ldn_p(bytes + index * size, size);
    limits[index] = !is_wide && limit == TARGET_RLIM_INFINITY ? UINT64_MAX : limit;
  }
  const abi_long result = call_qemu(env, number, given);
  return result != 0
             ? result
             : set_limit(is_wide ? given[0] : 0, given[is_wide ? 1 : 0], limits[0], limits[1]);
}

/// `flags` are among `given`, or else stand for those that the call implies.
static abi_long call_cloning(CPUArchState* env, int number, abi_long* given, abi_long* flags) {
  *flags = before_clone(*flags);
  const abi_long result = call_qemu(env, number, given);
  after_clone(result);
  return result;
}

static abi_long call_as_kernel(CPUArchState* env, int number, abi_long* given) {
  switch (number) {
  case TARGET_NR_clone:
#ifdef TARGET_CLONE_BACKWARDS2
    return call_cloning(env, number, given, &given[1]);
#else
    return call_cloning(env, number, given, &given[0]);
#endif
#ifdef TARGET_NR_fork
  case TARGET_NR_fork:
    return call_cloning(env, number, given, &(abi_long){0});
#endif
#ifdef TARGET_NR_vfork
  case TARGET_NR_vfork:
    return call_cloning(env, number, given, &(abi_long){CLONE_VFORK | CLONE_VM});
#endif
#ifdef TARGET_NR_setrlimit
  case TARGET_NR_setrlimit:
#endif
  case TARGET_NR_prlimit64:
    return call_setting_limit(env, number, given);
  default:
    return call_qemu(env, number, given);
  }
}

WRAP(abi_long, do_syscall, CPUArchState* env, int number, abi_long a, abi_long b, abi_long c,
     abi_long d, abi_long e, abi_long f, abi_long g, abi_long h) {
  abi_long given[] = {a, b, c, d, e, f, g, h};
  free_retired_memory();
  if (copy_events) {
    copy_events->calling_system();
  }
  if (!events) {
    return call_qemu(env, number, given);
  }
  if (changes_memory_map(number)) {
    stop_reporting_to_vfork_parent();
  }
  events->calling_kernel();
  const abi_long result = call_as_kernel(env, number, given);
  events->back_from_kernel();
  forget_made_up_file();
  if (result == -TARGET_ENOSYS && name_of_missing_call(number)) {
    events->lacked(name_of_missing_call(number));
  }
  return result;
}

// As QEMU passes them on, with the host's numbers.

static long after_file_call(long number, long a, long b, long c, long result) {
  if (this_thread && result >= 0) {
    const int cause = errno;
    if (number == SYS_openat) {
      note_memory_file((const char*)b, (int)result);
      if ((c & O_ACCMODE) != O_RDONLY) {
        events->opened((const char*)b, (int)result);
      }
    } else if (number == SYS_write || number == SYS_writev) {
      events->wrote(this_thread, (int)a);
    }
    errno = cause;
  }
  return result;
}

// Every system call that may block passes through here.
WRAP(long, safe_syscall_base, int* pending, long number, long a, long b, long c, long d, long e,
     long f) {
  if (copy_events && copy_events->answers(number, (const long[]){a, b, c, d}, &a)) {
    return a;
  }
  switch (events ? number : -1) {
  case SYS_execve:
    return execute(pending,
                   (struct jitrig_exec){AT_FDCWD, (const char*)a, (char**)b, (char**)c, 0});
  case SYS_execveat:
    return execute(pending,
                   (struct jitrig_exec){(int)a, (const char*)b, (char**)c, (char**)d, (int)e});
  case SYS_openat:
    b = (long)reach_program((const char*)b);
    break;
  case SYS_fcntl:
    a = is_hidden((int)a) ? -1 : a;
    break;
  case SYS_kill:
    b = (int)b == abort_stand_in() ? SIGABRT : b;
    break;
  case SYS_read:
  case SYS_readv:
  case SYS_preadv:
  case SYS_write:
  case SYS_writev:
  case SYS_pwritev:
    if (is_memory_file((int)a)) {
      return use_memory_file(number, (int)a, b, c, d);
    }
    break;
  }
  return after_file_call(number, a, b, c,
                         __real_safe_syscall_base(pending, number, a, b, c, d, e, f));
}

WRAP(ssize_t, pread64, int file, void* data, size_t size, off_t offset) {
  return is_memory_file(file) ? use_memory_file(SYS_pread64, file, (long)data, size, offset)
                              : __real_pread64(file, data, size, offset);
}

WRAP(ssize_t, pwrite64, int file, const void* data, size_t size, off_t offset) {
  return is_memory_file(file) ? use_memory_file(SYS_pwrite64, file, (long)data, size, offset)
                              : __real_pwrite64(file, data, size, offset);
}

static void seclude_if(bool condition) {
  if (events && condition) {
    events->secluding();
  }
}

/// `posix_spawn` sets them to what they are.
static bool has_other_id(const long* ids, size_t count, uid_t own) {
  return count != 0 && (((uid_t)*ids != own && (uid_t)*ids != (uid_t)-1) ||
                        has_other_id(ids + 1, count - 1, own));
}

WRAP(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
  const long ids[] = {a, b, c};
  switch (events ? number : -1) {
  case SYS_close_range:
    return close_all_but_hidden(a, b, c);
  case SYS_statx:
    a = is_hidden((int)a) ? -1 : a;
    break;
  case SYS_setuid:
  case SYS_setreuid:
  case SYS_setresuid:
    seclude_if(has_other_id(ids,
                            number == SYS_setuid     ? 1
                            : number == SYS_setreuid ? 2
                                                     : 3,
                            geteuid()));
    break;
  case SYS_setgid:
  case SYS_setregid:
  case SYS_setresgid:
    seclude_if(has_other_id(ids,
                            number == SYS_setgid     ? 1
                            : number == SYS_setregid ? 2
                                                     : 3,
                            getegid()));
    break;
  case SYS_capset:
  case SYS_pivot_root:
    seclude_if(true);
    break;
  }
  return __real_syscall(number, a, b, c, d, e, f);
}

WRAP(int, prctl, int option, long a, long b, long c, long d) {
  seclude_if(option == PR_CAPBSET_DROP || option == PR_SET_SECUREBITS);
  return __real_prctl(option, a, b, c, d);
}

WRAP(int, chroot, const char* path) {
  seclude_if(true);
  return __real_chroot(path);
}

WRAP(int, unshare, int flags) {
  seclude_if(flags & (CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID));
  return __real_unshare(flags);
}

WRAP(int, setns, int file, int kind) {
  seclude_if(true);
  return __real_setns(file, kind);
}
