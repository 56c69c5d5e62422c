// A program with walkers of many kinds. `subject` has a right table, unless WRONG_TABLE is defined.
// The program prints all that a walker could have disturbed.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#define KEEP __attribute__((noipa))

struct trace {
  void** pcs;
  int count, max;
};

static int private_count;
static int* shared_count;
static volatile sig_atomic_t signals;
static int own_file;
static void* caller_of_main;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int spin_lock, is_done;

static _Unwind_Reason_Code add(struct _Unwind_Context* frame, void* opaque) {
  struct trace* trace = opaque;
  trace->pcs[trace->count++] = (void*)_Unwind_GetIP(frame);
  return trace->count < trace->max ? _URC_NO_REASON : _URC_END_OF_STACK;
}

KEEP int right(void** pcs, int max) {
  struct trace trace = {pcs, 0, max};
  _Unwind_Backtrace(add, &trace);
  return trace.count;
}

// The walk is: right, the walker, the signal's stub, the interrupted function, its caller.
enum { CALLER = 4 };

int drops(void** pcs, int max) {
  const int count = right(pcs, max);
  memmove(pcs + CALLER, pcs + CALLER + 1, sizeof *pcs * (count - CALLER - 1));
  return count - 1;
}

int invents(void** pcs, int max) {
  const int count = right(pcs, max - 1);
  memmove(pcs + CALLER + 1, pcs + CALLER, sizeof *pcs * (count - CALLER));
  pcs[CALLER] = &private_count;
  return count + 1;
}

int garbles(void** pcs, int max) {
  const int count = right(pcs, max);
  pcs[CALLER] = (char*)pcs[CALLER] + 64;
  return count;
}

// As one does that cannot cross the signal's frame.
int stops(void** pcs, int max) { return right(pcs, max < 3 ? max : 3); }

int overreads(void) {
  return *(volatile int*)mmap(0, 1, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
}
int crashes(void) { return *(volatile int*)(long)private_count; }
int aborts(void) { abort(); }
int exits(void) { exit(3); }

int hangs(void) {
  for (;;) {
    __asm__ volatile("");
  }
}

int circles(void) {
  static void* volatile link = (void*)&link;
  for (void* volatile* frame = &link; frame != NULL; frame = *frame) {
  }
  return 0;
}

int counts(void) {
  for (volatile unsigned long steps = 1; steps != 0;
       __atomic_add_fetch(&steps, 1, __ATOMIC_RELAXED)) {
  }
  return 0;
}

int locks(void** pcs, int max) {
  pthread_mutex_lock(&lock);
  const int count = right(pcs, max);
  pthread_mutex_unlock(&lock);
  return count;
}

int spins(void** pcs, int max) {
  while (atomic_load(&spin_lock)) {
  }
  return right(pcs, max);
}

int meddles(void** pcs, int max) {
  sigset_t all;
  char byte;
  ++private_count;
  ++*shared_count;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  errno = write(STDOUT_FILENO, "from the walker\n", 16) + read(own_file, &byte, 1);
  return right(pcs, max);
}

#ifdef WRONG_TABLE
void* caller_of_subject;
KEEP long subject(long n) {
  caller_of_subject = __builtin_return_address(0);
  __asm__ volatile("push %rax; push %rax; pop %rax; pop %rax");
  return n + 1;
}

// It needs no table, once the program has told it the answer.
int knows(void** pcs) {
  pcs[0] = caller_of_subject;
  pcs[1] = caller_of_main;
  return 2;
}
#else
KEEP long subject_leaf(volatile long* room) { return room[0] + 1; }
KEEP long subject(long n) {
  volatile long room[n + 1];
  room[0] = n;
  return subject_leaf(room) + 1;
}
#endif

static void count_signal(int signal) { signals += signal != 0; }
static void in_handler(int signal) { subject(signal); }

static void* hold_lock_at_times(void* unused) {
  while (!is_done) {
    pthread_mutex_lock(&lock);
    usleep(200);
    pthread_mutex_unlock(&lock);
    usleep(2000);
  }
  return unused;
}

int main(int count, char** words) {
  const char* mode = count > 1 ? words[1] : "";
  pthread_t thread;
  sigset_t mask;
  shared_count = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  caller_of_main = __builtin_return_address(0);
  own_file = open(words[0], O_RDONLY);
  signal(SIGCHLD, count_signal);
  signal(SIGPROF, count_signal);
  if (strcmp(mode, "locked") == 0) {
    pthread_mutex_lock(&lock);
    spin_lock = 1;
  } else if (strcmp(mode, "threads") == 0) {
    pthread_create(&thread, NULL, hold_lock_at_times, NULL);
  } else if (strcmp(mode, "signal") == 0) {
    signal(SIGUSR1, in_handler);
    raise(SIGUSR1);
  }
  const long result = subject(1) + subject(100);
  is_done = 1;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  printf("result %ld, counts %d %d, signals %d, blocked %d, position %ld, children %d\n", result,
         private_count, *shared_count, signals, sigismember(&mask, SIGINT),
         (long)lseek(own_file, 0, SEEK_CUR), wait(NULL) >= 0);
  return 0;
}
