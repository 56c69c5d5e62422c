// An exception crosses an x86-64 frame whose table forgets a saved register.
//
//   c++ examples/faults/landing.cc -o landing && jitrig check --function main -- ./landing

extern "C" void call_through(void (*callee)());

// `.cfi_offset %rbx, -16` is missing, so the handler in main gets this function's rbx.
asm(R"(
        .text
        .type   call_through, @function
call_through:
        .cfi_startproc
        push    %rbx
        .cfi_def_cfa_offset 16
        mov     %rdi, %rbx
        call    *%rbx
        pop     %rbx
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
        .size   call_through, . - call_through
)");

int main() {
  try {
    call_through([] { throw 1; });
  } catch (int) {
    return 0;
  }
  return 1;
}
