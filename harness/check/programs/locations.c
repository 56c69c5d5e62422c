// A JIT for x86-64 whose parameter is described rightly, or in the way that the argument names.

#include <jitrig/emit.h>

#include <string.h>
#include <sys/mman.h>

enum { rcx = 2 };

// It returns its first argument, and overwrites the register of its fourth.
long spoil(long value);
__asm__(".text; .type spoil, @function; spoil: .cfi_startproc\n"
        "mov %rdi, %rax; xor %ecx, %ecx; ret; .cfi_endproc; .size spoil, . - spoil");

__attribute__((noinline)) long changes_const(const long limit) {
  __asm__ volatile("mov %1, %0" : "=m"(*(long*)&limit) : "r"(limit + 1));
  return limit;
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  // sub rsp, 24; mov [rsp+8], rcx; call rsi; nop; add rsp, 24; ret
  static const unsigned char bytes[] = {0x48, 0x83, 0xec, 24,   0x48, 0x89, 0x4c, 0x24, 8,
                                        0xff, 0xd6, 0x90, 0x48, 0x83, 0xc4, 24,   0xc3};
  void* code =
      mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, bytes, sizeof bytes);
  const jitrig_event events[] = {{4, JITRIG_DEF_CFA_OFFSET, 0, 32},
                                 {16, JITRIG_DEF_CFA_OFFSET, 0, 8}};
  const jitrig_line lines[] = {{0, 1}, {9, 2, 1}, {strcmp(mode, "line") == 0 ? 13 : 11, 3}};
  const jitrig_type word = {.name = "long", .size = 8};
  const jitrig_location places[] = {{0, JITRIG_REGISTER, rcx},
                                    {9, JITRIG_FRAME, 0, strcmp(mode, "slot") == 0 ? -16 : -24}};
  const jitrig_variable parameter = {"fourth", &word, places, strcmp(mode, "register") == 0 ? 1 : 2,
                                     .is_parameter = 1};
  const jitrig_function function = {"f", (uintptr_t)code, sizeof bytes, "x.lua", lines, 3, events,
                                    2};
  const jitrig_details details = {.variables = &parameter, .variable_count = 1};
  jitrig_registration* registration;
  if (jitrig_register_detailed(&function, &details, 1, 0, &registration) != JITRIG_OK) {
    return 1;
  }
  // Long enough for the code to be translated again without the opening.
  for (long turn = 1; turn < 1000; ++turn) {
    ((long (*)(long, long (*)(long), long, long))code)(turn, spoil, 0, turn);
  }
  return changes_const(1) != 2;
}
