// A right function that takes a path for the first time after many calls, each of which has another
// value in a callee-saved register.
#include "function.h"

FUNCTION(late_path, "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16; mov $40, %ebx;"
                    "1: nop; dec %ebx; jnz 1b; cmp $9, %rdi; jne 2f; nop;"
                    "2: pop %rbx; .cfi_def_cfa_offset 8; .cfi_restore rbx; ret");

int main(void) {
  for (register long round __asm__("rbx") = 0; round < 10; ++round) {
    __asm__ volatile("" : "+r"(round));
    late_path(round);
  }
  return 0;
}
