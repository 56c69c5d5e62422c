// fibers COUNT SWITCHES: parks COUNT fibers, and then switches to and from the first. For x86_64.
#include <stdlib.h>

void swap(void** from, void* to);
__asm__(".text; .type swap, @function; swap: .cfi_startproc\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp; ret\n"
        ".cfi_endproc; .size swap, .-swap");

#define SWAP(from, to)                                                                             \
  do {                                                                                             \
    swap(from, to);                                                                                \
    __asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15", "memory");                   \
  } while (0)

static void* home;
static void** parked;
static long count, current, left;

static void fiber(void) {
  for (;;) {
    SWAP(&parked[current], home);
  }
}

int main(int argc, char** argv) {
  enum { words = 32 };
  count = atol(argv[1]);
  left = atol(argv[2]);
  parked = calloc(count, sizeof *parked);
  void** stacks = calloc(count, words * sizeof *stacks);
  for (current = 0; current < count; ++current) {
    parked[current] = &stacks[(current + 1) * words - 2];
    *(void**)parked[current] = fiber;
  }
  for (current = 0; current < count; ++current) {
    SWAP(&home, parked[current]);
  }
  for (current = 0; left > 0; left -= 2) {
    SWAP(&home, parked[current]);
  }
  return 0;
}
