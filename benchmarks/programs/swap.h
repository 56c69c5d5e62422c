// A switch between stacks, for x86_64.
#pragma once

void swap(void** from, void* to);
__asm__(".text; .type swap, @function; swap: .cfi_startproc\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp; ret\n"
        ".cfi_endproc; .size swap, .-swap");

#define SWAP(from, to)                                                                             \
  do {                                                                                             \
    swap(from, to);                                                                                \
    __asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15", "memory");                   \
  } while (0)
