// An x86-64 program with six faulty walkers.
//
//   cc -O1 examples/faults/walkers.c -o walkers
//   jitrig check --function leaf --walker short_walk -- ./walkers

#define _GNU_SOURCE
#include <execinfo.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static greg_t* registers(void* context) { return ((ucontext_t*)context)->uc_mcontext.gregs; }

// A right walk, which starts at the interrupted instruction. The faulty ones are built on it.
int walk(void** pcs, int max, void* context) {
  int count = backtrace(pcs, max);
  while (count > 0 && pcs[0] != (void*)registers(context)[REG_RIP]) {
    memmove(pcs, pcs + 1, --count * sizeof *pcs);
  }
  return count;
}

// walker-lost-caller: it gives up after the interrupted frame.
int short_walk(void** pcs, int max, void* context) { return walk(pcs, max, context) > 0 ? 1 : 0; }

// walker-extra-caller: it takes the word on top of the stack for one more return address.
int padded_walk(void** pcs, int max, void* context) {
  const int count = walk(pcs + 1, max - 1, context);
  pcs[0] = pcs[1];
  pcs[1] = *(void**)registers(context)[REG_RSP];
  return count + 1;
}

// walker-wrong-caller: it takes that word for the return address, even after a `push`.
int naive_walk(void** pcs, int max, void* context) {
  const int count = walk(pcs, max, context);
  pcs[1] = *(void**)registers(context)[REG_RSP];
  return count;
}

// walker-crash: it follows rbp until that is null, and never checks that it points into the stack.
int trusting_walk(void** pcs, int max, void* context) {
  int count = 0;
  pcs[count++] = (void*)registers(context)[REG_RIP];
  for (void** frame = (void**)registers(context)[REG_RBP]; frame && count < max; frame = *frame) {
    pcs[count++] = frame[1];
  }
  return count;
}

// walker-hang: it follows rbp while that points into the stack, and never checks that a step moves
// up.
int endless_walk(void** pcs, int max, void* context) {
  const uintptr_t sp = registers(context)[REG_RSP];
  int count = 0;
  pcs[count++] = (void*)registers(context)[REG_RIP];
  for (void** frame = (void**)registers(context)[REG_RBP]; (uintptr_t)frame - sp < 4096;
       frame = *frame) {
    pcs[count++ % max] = frame[1];
  }
  return count;
}

// walker-deadlock: it takes a lock that the interrupted code may hold, as malloc would.
int locking_walk(void** pcs, int max, void* context) {
  pthread_mutex_lock(&lock);
  const int count = walk(pcs, max, context);
  pthread_mutex_unlock(&lock);
  return count;
}

// The code to walk from. Its table is right, and it keeps data in rbp.
void leaf(void* data);
__asm__(".text\n"
        ".type leaf, @function\n"
        "leaf: .cfi_startproc\n"
        "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov %rdi, %rbp\n"
        "  mov $42, %ebp\n"
        "  pop %rbp; .cfi_def_cfa_offset 8; .cfi_restore %rbp\n"
        "  ret\n"
        ".cfi_endproc\n"
        ".size leaf, . - leaf");

__attribute__((noinline)) void work(void) {
  void* ring = &ring; // An empty circular list
  pthread_mutex_lock(&lock);
  leaf(&ring);
  pthread_mutex_unlock(&lock);
}

int main(void) {
  void* pc;
  backtrace(&pc, 1); // Its first call loads libgcc, which is no job for a signal handler.
  work();
  return 0;
}
