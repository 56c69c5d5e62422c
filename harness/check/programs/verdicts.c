// Right and wrong functions for x86-64, and ways to end. The arguments name what to run, in order.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "function.h"

FUNCTION(right, "ret");
#ifdef MENDED
FUNCTION(wrong, "push %rbx; .cfi_def_cfa_offset 16; pop %rbx; .cfi_def_cfa_offset 8; ret");
#else
FUNCTION(wrong, "push %rbx; pop %rbx; ret");
#endif
FUNCTION(leave_copy, "mov %rbx, -24(%rsp); ret");
FUNCTION(trust_copy, "movq %rbx, %xmm5; xor %ebx, %ebx; .cfi_offset rbx, -32; nop;"
                     "movq %xmm5, %rbx; .cfi_restore rbx; ret");
FUNCTION(save_by_vector, "movq %rbx, %xmm5; movq %xmm5, -24(%rsp); xor %ebx, %ebx;"
                         ".cfi_offset rbx, -32; mov -24(%rsp), %rbx; .cfi_restore rbx; ret");
FUNCTION(own_convention, "mov %rbx, %rax; inc %rbx; nop; ret");
FUNCTION(use_convention, "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16;"
                         "call own_convention; pop %rbx; .cfi_def_cfa_offset 8; ret");
FUNCTION(helper, "test %rdi, %rdi; cmovnz %rdi, %r11; ret");
FUNCTION(in_scratch, "pop %r11; .cfi_def_cfa_offset 0; .cfi_register rip, r11; mov %r11, %r10;"
                     "call helper; .cfi_register rip, r10; push %r10; .cfi_def_cfa_offset 8;"
                     ".cfi_offset rip, -8; ret");
FUNCTION(avx512, ".byte 0x62, 0xf1, 0xfd, 0x48, 0xef, 0xc0; ret");
FUNCTION(trap, "ud2; ret");

static void skip_trap(int signal, siginfo_t* about, void* context) {
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

int main(int count, char** words) {
  for (int i = 1; i < count; ++i) {
    const char* word = words[i];
    right(0);
    if (strcmp(word, "wrong") == 0) {
      wrong(0);
    } else if (strcmp(word, "stale") == 0) {
      leave_copy(0);
      trust_copy(0);
      save_by_vector(0);
    } else if (strcmp(word, "convention") == 0) {
      use_convention(0);
    } else if (strcmp(word, "spared") == 0 || strcmp(word, "spoilt") == 0) {
      for (int round = 0; round < 100; ++round) {
        in_scratch(round == 99 && word[2] == 'o');
      }
    } else if (strcmp(word, "avx512") == 0) {
      avx512(0);
    } else if (strcmp(word, "trap") == 0) {
      trap(0);
    } else if (strcmp(word, "handle") == 0) {
      sigaction(SIGILL, &(struct sigaction){.sa_sigaction = skip_trap, .sa_flags = SA_SIGINFO},
                NULL);
    } else if (strcmp(word, "raise") == 0) {
      raise(SIGILL);
    } else if (strcmp(word, "abort") == 0) {
      abort();
    } else if (strcmp(word, "exit") == 0) {
      exit(3);
    } else {
      puts(word);
    }
  }
  return 0;
}
