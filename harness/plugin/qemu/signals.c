// Signals as other processes know them. QEMU keeps SIGSEGV and SIGBUS for itself, and takes the
// program's SIGABRT under another number, so the host does not know what the program does with
// them.

#include "inside.h"

/// Real-time signals keep their numbers, except for four that few programs use: the C library's two
/// travel as 53 and 54, and QEMU takes 55 and 56.
#define REAL_TIME_SIGNALS "34 34 19,32 53 2,57 57 8"

static const int withheld_signals[] = {SIGSEGV, SIGBUS, SIGABRT};
/// Of those, by the host's numbers.
static sigset_t ignored_signals;
static __thread struct sigaction handlers_before_exec[ARRAY_SIZE(withheld_signals)];
static __thread sigset_t blocked_before_exec;

/// QEMU reads a signal's action twice as it delivers it, so no thread may change one meanwhile.
static pthread_mutex_t actions_lock = PTHREAD_MUTEX_INITIALIZER;

void free_signal_actions(void) { pthread_mutex_init(&actions_lock, NULL); }

WRAP(void, process_pending_signals, CPUArchState* env) {
  TaskState* task = get_task_state(env_cpu(env));
  if (qatomic_read(&task->signal_pending) || task->in_sigsuspend) {
    pthread_mutex_lock(&actions_lock);
    __real_process_pending_signals(env);
    pthread_mutex_unlock(&actions_lock);
  }
}

int abort_stand_in(void) { return target_to_host_signal(TARGET_SIGABRT); }

static int delivered_as(int signal) { return signal == SIGABRT ? abort_stand_in() : signal; }

static void forward_abort(int signal, siginfo_t* info, void* context) {
  const bool is_qemus_own = info->si_code == SI_TKILL && info->si_pid == getpid();
  if (!is_qemus_own) {
    kill(getpid(), abort_stand_in());
  }
}

WRAP(void, signal_init, const char* map) {
  if (!events) {
    __real_signal_init(map);
    return;
  }
  // QEMU catches those that dump core even if they are ignored, which would interrupt system calls.
  static const int caught[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGQUIT, SIGTRAP};
  struct sigaction inherited[ARRAY_SIZE(caught)];
  for (size_t index = 0; index < ARRAY_SIZE(caught); ++index) {
    sigaction(caught[index], NULL, &inherited[index]);
  }
  __real_signal_init(map ? map : REAL_TIME_SIGNALS);
  for (size_t index = 0; index < ARRAY_SIZE(caught); ++index) {
    if (inherited[index].sa_handler == SIG_IGN) {
      sigaddset(&ignored_signals, caught[index]);
      if (caught[index] != SIGSEGV && caught[index] != SIGBUS) {
        signal(delivered_as(caught[index]), SIG_IGN);
      }
    }
  }
  sigaction(SIGABRT,
            &(struct sigaction){.sa_sigaction = forward_abort, .sa_flags = SA_SIGINFO | SA_RESTART},
            NULL);
  sigset_t* blocked = &get_task_state(thread_cpu)->signal_mask;
  if (sigismember(blocked, SIGABRT)) {
    sigdelset(blocked, SIGABRT);
    sigaddset(blocked, abort_stand_in());
  }
  sigset_t on_host = *blocked;
  sigdelset(&on_host, SIGSEGV);
  sigdelset(&on_host, SIGBUS);
  sigprocmask(SIG_SETMASK, &on_host, NULL);
}

/// QEMU leaves out the flags that say which children the kernel reports.
static void choose_reported_children(abi_ulong flags) {
  struct sigaction on_host;
  sigaction(SIGCHLD, NULL, &on_host);
  on_host.sa_flags |= (flags & TARGET_SA_NOCLDSTOP ? SA_NOCLDSTOP : 0) |
                      (flags & TARGET_SA_NOCLDWAIT ? SA_NOCLDWAIT : 0);
  sigaction(SIGCHLD, &on_host, NULL);
}

WRAP(int, do_sigaction, int signal, const struct target_sigaction* action,
     struct target_sigaction* old, abi_ulong argument) {
  if (!action) {
    return __real_do_sigaction(signal, action, old, argument);
  }
  if (copy_events) {
    tell_copy_of_restorer(action, argument);
  }
  // The old action may be given the same place.
  const struct target_sigaction wanted = *action;
  pthread_mutex_lock(&actions_lock);
  const int result = __real_do_sigaction(signal, &wanted, old, argument);
  pthread_mutex_unlock(&actions_lock);
  if (result == 0 && events) {
    abi_ulong handler, flags;
    __get_user(handler, &wanted._sa_handler);
    __get_user(flags, &wanted.sa_flags);
    const int on_host = signal == TARGET_SIGABRT ? SIGABRT : target_to_host_signal(signal);
    (handler == TARGET_SIG_IGN ? sigaddset : sigdelset)(&ignored_signals, on_host);
    if (on_host == SIGCHLD) {
      choose_reported_children(flags);
    }
  }
  return result;
}

void pass_on_signals(void) {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (size_t index = 0; index < ARRAY_SIZE(withheld_signals); ++index) {
    const int number = withheld_signals[index];
    const struct sigaction ignore = {.sa_handler = SIG_IGN};
    sigaction(number, sigismember(&ignored_signals, number) ? &ignore : NULL,
              &handlers_before_exec[index]);
    if (sigismember(&get_task_state(thread_cpu)->signal_mask, delivered_as(number))) {
      sigaddset(&blocked, number);
    }
  }
  sigprocmask(SIG_BLOCK, &blocked, &blocked_before_exec);
}

void take_back_signals(void) {
  for (size_t index = 0; index < ARRAY_SIZE(withheld_signals); ++index) {
    const int number = withheld_signals[index];
    sigaction(number, &handlers_before_exec[index], NULL);
    // A signal may have come meanwhile, for which QEMU has blocked all the others.
    if (!sigismember(&blocked_before_exec, number)) {
      sigset_t one;
      sigemptyset(&one);
      sigaddset(&one, number);
      sigprocmask(SIG_UNBLOCK, &one, NULL);
    }
  }
}
