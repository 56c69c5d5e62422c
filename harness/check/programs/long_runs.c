// Code that is right for long enough to be checked at speed, for x86_64. The first argument names
// it. With a second, it then goes wrong for a moment.
#include <jitrig/emit.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "function.h"

enum { turns = 200000, first_r12 = 7, dwarf_rbx = 3, dwarf_rbp = 6, dwarf_rsp = 7 };
long values[turns + 1];
long* volatile saved_rbx;
volatile int is_done;

// Both rbx and r12 are loaded at each turn, but only rbx is saved.
extern const char loop[], loop_end[];
__asm__(".section .rodata; loop: push %rbx;"
        "1: mov (%rdx,%rsi,8), %rbx; add $1, %rbx; mov (%rdx,%rsi,8), %r12; nop; mov $7, %r12d;"
        "dec %rsi; jnz 1b; pop %rbx; ret; loop_end:");

// The frame pointer is worked out at each turn.
extern const char linked[], linked_end[];
__asm__(".section .rodata; linked: push %rbp; mov %rsp, %rbp;"
        "1: mov (%rdx,%rsi,8), %rax; lea -7(%rsp,%rax), %rbp; nop; mov %rsp, %rbp;"
        "dec %rsi; jnz 1b; pop %rbp; ret; linked_end:");

FUNCTION(call_loop, "push %r12; .cfi_def_cfa_offset 16; .cfi_offset r12, -16; mov $7, %r12d;"
                    "mov $200000, %esi; lea values(%rip), %rdx; call *%rdi;"
                    "pop %r12; .cfi_def_cfa_offset 8; ret");

FUNCTION(spin, "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16; mov %rsp, saved_rbx(%rip);"
               "1: cmpl $0, is_done(%rip); je 1b; pop %rbx; .cfi_def_cfa_offset 8; ret");

/// Its table comes when it has run.
static int run_late(jitrig_function function, const char* text, int slips) {
  for (int turn = 0; turn <= turns; ++turn) {
    values[turn] = first_r12 + (slips && turn == 5);
  }
  char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  call_loop((long)memcpy(code, text, function.size));
  function.address = (uintptr_t)code;
  jitrig_registration* registration;
  return jitrig_register(&function, 1, &(jitrig_options){.flags = JITRIG_JITDUMP}, &registration);
}

static int run_loop(int slips) {
  const size_t size = loop_end - loop;
  const jitrig_event events[] = {{1, JITRIG_DEF_CFA_OFFSET, 0, 16},
                                 {1, JITRIG_OFFSET, dwarf_rbx, -16},
                                 {size - 1, JITRIG_DEF_CFA_OFFSET, 0, 8},
                                 {size - 1, JITRIG_RESTORE, dwarf_rbx}};
  return run_late(
      (jitrig_function){.name = "loop", .size = size, .events = events, .event_count = 4}, loop,
      slips);
}

static int run_linked(int slips) {
  const size_t size = linked_end - linked;
  const jitrig_event events[] = {{1, JITRIG_DEF_CFA_OFFSET, 0, 16},
                                 {1, JITRIG_OFFSET, dwarf_rbp, -16},
                                 {4, JITRIG_DEF_CFA, dwarf_rbp, 16},
                                 {size - 1, JITRIG_DEF_CFA, dwarf_rsp, 8},
                                 {size - 1, JITRIG_RESTORE, dwarf_rbp}};
  return run_late(
      (jitrig_function){.name = "linked", .size = size, .events = events, .event_count = 5}, linked,
      slips);
}

/// It is in the kernel before and after each write.
static void* meddle(void* slips) {
  do {
    usleep(50000);
  } while (saved_rbx == NULL);
  for (int time = 0; time < 2; ++time) {
    *saved_rbx ^= slips != NULL;
    usleep(300000);
  }
  is_done = 1;
  return NULL;
}

int main(int count, char** words) {
  if (strcmp(words[1], "loop") == 0) {
    return run_loop(count > 2);
  }
  if (strcmp(words[1], "linked") == 0) {
    return run_linked(count > 2);
  }
  pthread_t thread;
  pthread_create(&thread, NULL, meddle, words[2]);
  spin(0);
  return pthread_join(thread, NULL);
}
