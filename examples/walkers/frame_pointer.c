// A walker that follows frame pointers from the signal's context, on x86-64 and AArch64. No chain
// is right in a prologue or an epilogue, and `--unwinder frame-pointer` has jitrig excuse those.
//
//   gcc -O2 -shared -fPIC frame_pointer.c -o chain-walker.so
//   jitrig check --walker walk --unwinder frame-pointer --env LD_PRELOAD=$PWD/chain-walker.so
//                --function 'GLOB' -- PROGRAM

#define _GNU_SOURCE
#include <stdint.h>
#include <ucontext.h>

#ifdef __x86_64__
#define PC(machine) (machine).gregs[REG_RIP]
#define SP(machine) (machine).gregs[REG_RSP]
#define FP(machine) (machine).gregs[REG_RBP]
#else
#define PC(machine) (machine).pc
#define SP(machine) (machine).sp
#define FP(machine) (machine).regs[29]
#endif

struct link {
  const struct link* next;
  void* return_address;
};

int walk(void** pcs, int max, void* ucontext) {
  const uintptr_t max_frame_size = 1 << 20;
  const ucontext_t* context = ucontext;
  uintptr_t below = SP(context->uc_mcontext);
  int count = 0;
  pcs[count++] = (void*)PC(context->uc_mcontext);
  // A link that is not a little further up the stack is something else.
  for (const struct link* link = (void*)FP(context->uc_mcontext);
       count < max && (uintptr_t)link - below < max_frame_size; link = link->next) {
    pcs[count++] = link->return_address;
    below = (uintptr_t)(link + 1);
  }
  return count;
}
