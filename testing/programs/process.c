// Uses what Linux offers a process. The first argument picks a part, whose output never varies.
#define _GNU_SOURCE
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __i386__
// QEMU 7.2 loses the x87 registers when it delivers a signal to a 32-bit program.
#pragma GCC target("sse2,fpmath=sse")
typedef double Wide;
#else
typedef long double Wide;
#endif

static volatile long counter;
static __thread long own_counter;
static sigjmp_buf escape;

// The tests count its calls.
__attribute__((noinline)) void marker(void) { __atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST); }

static void handle(int signal, void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, NULL);
}

// Keeps flags and floating-point values alive wherever a signal may strike.
static void churn(long rounds, volatile double* result) {
  Wide wide = 1;
  double narrow = 3;
  unsigned long long state = 88172645463325252ULL;
  for (long i = 0; i < rounds; ++i) {
    state ^= state << 13, state ^= state >> 7, state += state * 17;
    narrow = state % 3 != 0 ? narrow / 1.0000003 : narrow + 0.1;
    wide += (state & 64) != 0 ? narrow : -1;
  }
  *result = (double)wide + (int)(state & 0xffff);
}

static void on_count(int signal) {
  static volatile double sink;
  churn(signal / 8, &sink);
  marker();
}

static void on_fault(int signal) {
  marker();
  siglongjmp(escape, signal);
}

static void signals(void) {
  handle(SIGUSR1, on_count);
  handle(SIGSEGV, on_fault);
  raise(SIGUSR1);
  raise(SIGWINCH);
  for (volatile int i = 0; i < 3; ++i) {
    if (sigsetjmp(escape, 1) == 0) {
      *(volatile int*)16 = 1;
    }
  }
  signal(SIGUSR2, SIG_IGN);
  raise(SIGUSR2);
  marker();
}

static volatile long ticks;
static void on_tick(int signal) {
  static volatile double sink;
  churn(signal / 8, &sink);
  ticks = ticks + 1;
}

static void compute(long rounds) {
  double result = 0;
  fesetround(FE_UPWARD);
  churn(rounds, &result);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  printf("%a\n", result);
}

static void timer(long rounds) {
  handle(SIGALRM, on_tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  while (ticks < 3) {
  }
  compute(rounds);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long locked_counter;
static volatile int started;

static void* work(void* rounds) {
  while (!started) {
  }
  for (long i = 0; i < (long)rounds; ++i) {
    marker();
    ++own_counter;
    pthread_mutex_lock(&lock);
    ++locked_counter;
    pthread_mutex_unlock(&lock);
  }
  return (void*)own_counter;
}

static void threads(long rounds) {
  pthread_t workers[4];
  for (int i = 0; i < 4; ++i) {
    pthread_create(&workers[i], NULL, work, (void*)rounds);
  }
  started = 1;
  for (int i = 0; i < 4; ++i) {
    void* result = NULL;
    pthread_join(workers[i], &result);
    printf("%ld ", (long)result);
  }
  printf("%ld\n", locked_counter);
}

static void* mark_forever(void* unused) {
  for (;;) {
    marker();
  }
  return unused;
}

static void exit_among_threads(void) {
  for (int i = 0; i < 3; ++i) {
    pthread_create(&(pthread_t){0}, NULL, mark_forever, NULL);
  }
  while (counter < 10) {
    usleep(100);
  }
  _exit(6);
}

static void children(void) {
  int status = 0;
  pid_t child = fork();
  if (child == 0) {
    marker();
    _exit(3);
  }
  waitpid(child, &status, 0);
  printf("%x ", status);
  posix_spawn(&child, "/bin/sh", NULL, NULL, (char*[]){"sh", "-c", "exit 4", NULL}, environ);
  waitpid(child, &status, 0);
  printf("%x\n", status);
  marker();
}

static ucontext_t outer, inner;
static void visit(void) {
  marker();
  swapcontext(&inner, &outer);
}

static void contexts(void) {
  static char stack[65536];
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&inner, visit, 0);
  swapcontext(&outer, &inner);
  marker();
}

static int one(void) { return 1; }
static int two(void) { return 2; }

// Copies `one` or `two`, whose address may carry a mode bit, and runs the copy.
static void run_copy(int (*function)(void), char* to, char* code, int through_pipe) {
  const long mode = (long)function & 1;
  const char* bytes = (const char*)function - mode;
  int ends[2];
  if (!through_pipe) {
    memcpy(to, bytes, 32);
  } else if (pipe(ends) != 0 || write(ends[1], bytes, 32) != 32 || read(ends[0], to, 32) != 32) {
    abort();
  }
  __builtin___clear_cache(code, code + 32);
  printf("%d ", ((int (*)(void))(code + mode))());
}

static void generated_code(void) {
  const int all = PROT_READ | PROT_WRITE | PROT_EXEC;
  char* code = mmap(NULL, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  run_copy(one, code, code, 0);
  run_copy(two, code, code, 0);
  run_copy(one, code, code, 1);
  munmap(code, 4096);
  code = mmap(code, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  run_copy(two, code, code, 0);

  // Plain QEMU misses a store through a second mapping, so that it needs a fresh place each time.
  const int file = memfd_create("code", 0);
  if (ftruncate(file, 4096) != 0) {
    abort();
  }
  char* alias = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  run_copy(one, alias, code, 0);
  run_copy(two, alias + 64, code + 64, 0);
}

int main(int count, char** words) {
  const char* part = words[1];
  const long rounds = count > 2 ? atol(words[2]) : 0;
  if (strcmp(part, "signals") == 0) {
    signals();
  } else if (strcmp(part, "compute") == 0) {
    compute(rounds);
  } else if (strcmp(part, "timer") == 0) {
    timer(rounds);
  } else if (strcmp(part, "threads") == 0) {
    threads(rounds);
  } else if (strcmp(part, "exit-among-threads") == 0) {
    exit_among_threads();
  } else if (strcmp(part, "children") == 0) {
    children();
  } else if (strcmp(part, "contexts") == 0) {
    contexts();
  } else if (strcmp(part, "generated-code") == 0) {
    generated_code();
  } else if (strcmp(part, "exec") == 0) {
    execl("/bin/sh", "sh", "-c", "echo replaced; exit 7", NULL);
  } else if (strcmp(part, "raise") == 0) {
    raise((int)rounds);
  }
  printf("%ld\n", counter);
  return 5;
}
