// fibers COUNT SWITCHES: parks COUNT fibers, and then switches to and from the first. For x86_64.
#include <stdlib.h>

#include "swap.h"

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
