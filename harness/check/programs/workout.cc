// What real programs do to a stack. Its first argument names the parts to run, by their initials.

#include <alloca.h>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define WORK extern "C" __attribute__((noinline))

static volatile long sink = 3;
static std::jmp_buf landing;
static sigjmp_buf signal_landing;

WORK long work_leaf(long value) { return value + sink; }

WORK long work_registers(long value) {
  const long a = work_leaf(value), b = work_leaf(a), c = work_leaf(b), d = work_leaf(c);
  const double x = static_cast<double>(a) / 4, y = static_cast<double>(work_leaf(d)) / 8;
  return static_cast<long>(x * y + static_cast<double>(work_leaf(0)) * x) + a * b + c * d;
}

WORK int work_compare(const void* left, const void* right) {
  return static_cast<int>(work_leaf(*static_cast<const int*>(left)) -
                          work_leaf(*static_cast<const int*>(right)));
}

WORK long work_qsort() {
  int values[] = {5, 3, 9, 1};
  std::qsort(values, 4, sizeof(int), work_compare);
  return values[0] * 10 + values[3];
}

WORK long work_alloca(long size) {
  auto* bytes = static_cast<volatile char*>(alloca(static_cast<std::size_t>(size)));
  bytes[0] = 1;
  return size > 32 ? work_alloca(size - 48) + bytes[0] : work_registers(bytes[0]);
}

WORK long work_switch(long value) {
  switch (value) {
  case 0:
    return work_leaf(7);
  case 1:
    return work_leaf(9) * 3;
  case 2:
    return sink - 4;
  case 3:
    return work_switch(sink - 2) + 1;
  case 4:
    return sink * sink;
  default:
    return 0;
  }
}

WORK void work_jump(long depth) {
  if (depth == 0) {
    std::longjmp(landing, 1);
  }
  work_jump(depth - 1);
  sink = sink + 1;
}

WORK long work_longjmp() {
  if (setjmp(landing) == 0) {
    work_jump(2);
  }
  return work_leaf(1);
}

struct Guard {
  ~Guard() { work_leaf(2); }
};

WORK void work_throw(long depth) {
  const Guard guard;
  if (depth == 0) {
    throw work_leaf(4);
  }
  work_throw(depth - 1);
}

WORK long work_exceptions() {
  try {
    work_throw(2);
  } catch (const long thrown) {
    return work_leaf(thrown);
  }
  return 0;
}

WORK void work_handler(int signal) {
  work_leaf(signal);
  if (signal == SIGUSR2) {
    siglongjmp(signal_landing, 1);
  }
}

WORK long work_signals() {
  struct sigaction action = {};
  action.sa_handler = work_handler;
  sigfillset(&action.sa_mask);
  sigaction(SIGUSR1, &action, nullptr);
  std::signal(SIGUSR2, work_handler);
  std::raise(SIGUSR1);
  if (sigsetjmp(signal_landing, 1) == 0) {
    std::raise(SIGUSR2);
  }
  return work_leaf(5);
}

static ucontext_t home, away;

WORK void work_coroutine() {
  work_leaf(1);
  swapcontext(&away, &home);
  work_leaf(2);
}

WORK long work_contexts() {
  alignas(16) static char stack[65536];
  getcontext(&away);
  away.uc_stack.ss_sp = stack;
  away.uc_stack.ss_size = sizeof stack;
  away.uc_link = &home;
  makecontext(&away, work_coroutine, 0);
  swapcontext(&home, &away);
  work_leaf(3);
  swapcontext(&home, &away);
  return work_leaf(6);
}

WORK long work_fork() {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    _exit(static_cast<int>(work_leaf(4)));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

WORK void* work_thread(void* result) {
  *static_cast<long*>(result) = work_registers(2);
  return nullptr;
}

WORK long work_threads() {
  pthread_t threads[2];
  long results[2];
  for (int index = 0; index < 2; ++index) {
    pthread_create(&threads[index], nullptr, work_thread, &results[index]);
  }
  const long own = work_registers(3);
  for (const pthread_t thread : threads) {
    pthread_join(thread, nullptr);
  }
  return own + results[0] + results[1];
}

WORK void* work_crowd_member(void* result) {
  for (int round = 0; round < 3; ++round) {
    __atomic_fetch_add(static_cast<long*>(result), work_registers(round), __ATOMIC_SEQ_CST);
    sched_yield();
  }
  return nullptr;
}

// Threads that start, end and run the same instructions all at once.
WORK long work_crowd() {
  long total = 0;
  for (int wave = 0; wave < 3; ++wave) {
    pthread_t threads[6];
    for (pthread_t& thread : threads) {
      pthread_create(&thread, nullptr, work_crowd_member, &total);
    }
    for (const pthread_t thread : threads) {
      pthread_join(thread, nullptr);
    }
  }
  return total;
}

int main(int argc, char** argv) {
  for (const char* part = argc > 1 ? argv[1] : ""; *part != 0; ++part) {
    const long result = *part == 'q'   ? work_qsort()
                        : *part == 'a' ? work_alloca(100)
                        : *part == 'w' ? work_switch(3) + work_switch(0) + work_switch(4)
                        : *part == 'l' ? work_longjmp()
                        : *part == 'e' ? work_exceptions()
                        : *part == 's' ? work_signals()
                        : *part == 'c' ? work_contexts()
                        : *part == 'f' ? work_fork()
                        : *part == 't' ? work_threads()
                        : *part == 'm' ? work_crowd()
                                       : std::raise(SIGABRT);
    std::printf("%c %ld\n", *part, result);
  }
  return argc > 2 ? std::atoi(argv[2]) : 0;
}
