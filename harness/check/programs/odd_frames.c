// Unusual frames with right rows, for x86-64. The arguments name what to run. With -DSLIP=8, one
// row of each is wrong by that much.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "function.h"

#ifndef SLIP
#define SLIP 0
#endif
#define QUOTE(value) #value
#define TEXT(value) QUOTE(value)
#define SLIPPED "+" TEXT(SLIP)

#define LINK                                                                                       \
  "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp;"                       \
  ".cfi_def_cfa_register rbp;"
#define UNLINK "leave; .cfi_def_cfa rsp, 8; .cfi_restore rbp; ret;"
#define PUSH_RBX "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16;"
#define POP_RBX "pop %rbx; .cfi_def_cfa_offset 8; .cfi_restore rbx; ret;"

FUNCTION(leaf, "ret");

// As in libffi, the callee moves into space that its caller has set aside.
FUNCTION(lender, LINK "sub $64, %rsp; lea 32(%rsp), %rdi; call borrower;" UNLINK);
FUNCTION(borrower, "mov (%rsp), %rax; mov %rax, 8(%rdi); mov %rbp, (%rdi); mov %rdi, %rbp;"
                   ".cfi_def_cfa rbp, 16" SLIPPED "; .cfi_offset rbp, -16; mov %rdi, %rsp;"
                   "call leaf;" UNLINK);

// The subroutine keeps its function's rows.
FUNCTION(finally, LINK "push %rbx; .cfi_offset rbx, -24; inc %rbx; call 1f; call 1f; pop %rbx;"
                       ".cfi_remember_state; .cfi_restore rbx;" UNLINK ".cfi_restore_state;"
                       "1: .cfi_offset rbx, -24" SLIPPED "; call leaf; ret");

// As Guile's code does, it jumps with `push` and `ret`.
FUNCTION(pusher, PUSH_RBX "call leaf; push %rdi; .cfi_def_cfa_offset 24; ret");
FUNCTION(pushed_to, ".cfi_def_cfa_offset 16" SLIPPED "; .cfi_offset rbx, -16; nop;" POP_RBX);

FUNCTION(by_vector,
         "movq %rbx, %xmm0; movq %r12, %xmm1; punpcklqdq %xmm1, %xmm0;"
         "sub $24, %rsp; .cfi_def_cfa_offset 32; movups %xmm0, (%rsp);"
         ".cfi_offset rbx, -32" SLIPPED "; .cfi_offset r12, -24; inc %rbx; inc %r12;"
         "call leaf; movups (%rsp), %xmm0; movq %xmm0, %rbx; pextrq $1, %xmm0, %r12;"
         "add $24, %rsp; .cfi_def_cfa_offset 8; .cfi_restore rbx; .cfi_restore r12; ret");

// `grow` goes on with a copy of the stack, and mends the one link in it. Its rows end the walk.
enum { stack_size = 1 << 14 };
char stacks[3][stack_size] __attribute__((aligned(16)));
FUNCTION(on_small_stack, LINK "lea stacks+16384(%rip), %rsp; call outer;" UNLINK);
FUNCTION(outer, LINK "call inner; call inner; .cfi_def_cfa_offset 16" SLIPPED "; nop;"
                     ".cfi_def_cfa_offset 16;" UNLINK);
FUNCTION(inner, LINK "call grow;" UNLINK);
FUNCTION(grow,
         ".cfi_undefined rip; mov %rsp, %rsi; lea 16384(%rsp), %rdi; mov %rdi, %rax;"
         "mov $40, %ecx; rep movsb; add $16384, %rbp; addq $16384, (%rbp); mov %rax, %rsp; ret");

// A coroutine's first frame leads to the frame that started it, whose pushed rbx it takes as its
// own.
FUNCTION(parent, LINK "push %rbx; .cfi_offset rbx, -24; push %rbx; call child; ud2");
FUNCTION(child,
         ".cfi_signal_frame; mov %rsp, %rbx; lea stacks+49152(%rip), %rsp; .cfi_def_cfa rbx, 16;"
         ".cfi_offset rip, -16" SLIPPED "; .cfi_offset rbx, -8; lea 1f(%rip), %rax; push %rax;"
         "jmp *%rdi; 1: ud2");

// A handler leaves for a frame that it has built on the faulting stack, as .NET's does.
FUNCTION(wrapper, LINK "call leaf; .globl after_wrapper; after_wrapper:" UNLINK);
FUNCTION(resume_at,
         ".cfi_undefined rip; mov %ss, %eax; push %rax; push %rdi; pushfq; mov %cs, %eax;"
         "push %rax; lea worker(%rip), %rax; push %rax; iretq");
FUNCTION(worker, PUSH_RBX ".cfi_def_cfa_offset 16" SLIPPED "; call leaf; call finish; ud2");
// Or it makes the faulting code seem to have called, as Go's does to preempt.
FUNCTION(injected, "ret");
FUNCTION(faulting,
         PUSH_RBX "int3; .cfi_def_cfa_offset 16" SLIPPED "; nop; .cfi_def_cfa_offset 16;" POP_RBX);

// It has no prologue, and the rows of the shim that calls it.
FUNCTION(shim, LINK "call *%rdi;" UNLINK);
FUNCTION(folded, ".cfi_def_cfa rbp, 16; .cfi_offset rbp, -16; push %rax; call leaf; pop %rax; ret");
FUNCTION(bare_shim, PUSH_RBX "call *%rdi;" POP_RBX);

// These two have a convention that gives up rbx, but only the first shows it.
FUNCTION(clobberer, "inc %rbx; ret");
FUNCTION(guard, PUSH_RBX "call *%rdi;" POP_RBX);
FUNCTION(spiller, "push %rbx; .cfi_def_cfa_offset 16; inc %rbx; call finish; ud2");
FUNCTION(restorer, "push %rbx; .cfi_def_cfa_offset 16; inc %rbx; call finish; pop %rbx;"
                   ".cfi_def_cfa_offset 8; ret");
// The first leaves rbx in a slot that the second uses for data of its own.
FUNCTION(trampoline, PUSH_RBX "inc %rbx; pop %rax; .cfi_def_cfa_offset 8; jmp reuser");
FUNCTION(reuser, "nop; push %rbp; .cfi_def_cfa_offset 16; pop %rbx; .cfi_def_cfa_offset 8; ret");

// As in deoptimisation, the callee drops its own frame and its caller's, and builds two others. Its
// old return address lies between them.
FUNCTION(optimised, LINK "sub $64, %rsp; call rebuilder; ud2");
FUNCTION(rebuilder, LINK "mov (%rbp), %rbp; mov %rbp, %rsp; sub $128, %rsp; push $0; push %rbp;"
                         "mov %rsp, %rbp; nop; call finish; ud2");

// As in SBCL, the caller makes the link, and the callee moves its return address there.
#define MOVED_ADDRESS "8-3*" TEXT(SLIP) "(%rbp)"
FUNCTION(link_maker,
         LINK "sub $16, %rsp; mov %rbp, (%rsp); mov %rsp, %rbp; call link_taker;" UNLINK);
FUNCTION(link_taker, "pop " MOVED_ADDRESS "; sub $32, %rsp; jmp link_user");
FUNCTION(link_user, "call leaf; mov " MOVED_ADDRESS ", %rax; mov %rax, 8(%rbp); mov %rbp, %rsp;"
                    "pop %rbp; ret");

// The second runs with its return address in a register.
FUNCTION(popper, "pop %rax; push $0; push $0; jmp unstacked");
FUNCTION(unstacked, "add $16, %rsp; jmp *%rax");

static sigjmp_buf done;
extern char after_wrapper[];

void finish(void) { siglongjmp(done, 1); }

static void coroutine(void) {
  leaf(0);
  finish();
}

static void build_frame(int signal, siginfo_t* about, void* context) {
  const greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  char** sp = (char**)((registers[REG_RSP] - 256) & -16) - 1;
  *sp = after_wrapper;
  resume_at((long)sp);
}

static void inject_call(int signal, siginfo_t* about, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  registers[REG_RSP] -= 8;
  *(greg_t*)registers[REG_RSP] = registers[REG_RIP];
  registers[REG_RIP] = (greg_t)injected;
}

static void fault_into(void (*handler)(int, siginfo_t*, void*)) {
  char signal_stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  sigaction(SIGTRAP,
            &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
  faulting(0);
}

static void run(const char* word) {
  const struct {
    const char* word;
    void (*function)(long);
    void* argument;
  } ways[] = {{"borrow", lender},
              {"finally", finally},
              {"push", pusher, pushed_to},
              {"vector", by_vector},
              {"move", on_small_stack},
              {"coroutine", parent, coroutine},
              {"build", (void (*)(long))fault_into, build_frame},
              {"inject", (void (*)(long))fault_into, inject_call},
              {"fold", shim, folded},
              {"misfold", bare_shim, folded},
              {"clobber", guard, clobberer},
              {"reuse", guard, trampoline},
              {"rebuild", optimised},
              {"link", link_maker},
              {"pop", popper},
              {"spill", guard, spiller},
              {"restore", guard, restorer}};
  for (size_t way = 0; way < sizeof ways / sizeof *ways; ++way) {
    if (strcmp(word, ways[way].word) == 0) {
      ways[way].function((long)ways[way].argument);
    }
  }
}

int main(int count, char** words) {
  for (volatile int i = 1; i < count; ++i) {
    for (volatile int round = 0; round < 5; ++round) {
      if (sigsetjmp(done, 1) == 0) {
        run(words[i]);
      }
    }
  }
  return 0;
}
