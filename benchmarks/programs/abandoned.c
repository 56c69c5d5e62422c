// abandoned COUNT HOW: starts COUNT fibers, and never resumes one. With HOW as "unmapped" each has
// a new address, and with "reused" they take turns in a pool. For x86_64.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "swap.h"

static void *home, *parked;

static void fiber(void) { SWAP(&parked, home); }

int main(int argc, char** argv) {
  enum { size = 4096, pool = 100 };
  const long count = atol(argv[1]);
  const int unmaps = strcmp(argv[2], "unmapped") == 0;
  char* stacks = mmap(NULL, (unmaps ? count : pool) * size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (long index = 0; index < count; ++index) {
    char* stack = stacks + (unmaps ? index : index % pool) * size;
    void** top = (void**)(stack + size) - 2;
    *top = fiber;
    SWAP(&home, top);
    if (unmaps) {
      munmap(stack, size);
    }
  }
  return 0;
}
