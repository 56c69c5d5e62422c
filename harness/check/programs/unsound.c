// A JIT whose memory is not to be trusted. Its first argument names what is wrong, and its second
// is an object to register.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Entry {
  struct Entry* next;
  struct Entry* previous;
  const void* object;
  uint64_t size;
};

struct {
  uint32_t version;
  uint32_t action;
  struct Entry* relevant;
  struct Entry* first;
} __jit_debug_descriptor = {1, 1, NULL, NULL};

__attribute__((noinline)) void __jit_debug_register_code(void) {
  __asm__ volatile("" ::: "memory");
}

void __register_frame_table(void*);

// The CFA is an expression that jumps to itself.
__attribute__((noinline)) void looping_expression(void) {
  __asm__ volatile(".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff\n nop");
}

// Eight bytes a frame, so that the limit on depth comes before the end of the stack.
void endless_recursion(void);
__asm__(".text; .type endless_recursion, @function; endless_recursion: .cfi_startproc;"
        "call endless_recursion; .cfi_endproc; .size endless_recursion, .-endless_recursion");

int main(int argc, char** argv) {
  static char object[1 << 16];
  static struct Entry entry;
  struct Entry* const wild = (struct Entry*)(UINTPTR_MAX - 7);
  FILE* file = argc == 3 ? fopen(argv[2], "rb") : NULL;
  if (file == NULL) {
    return 2;
  }
  entry.object = object;
  entry.size = fread(object, 1, sizeof object, file);
  __jit_debug_descriptor.relevant = __jit_debug_descriptor.first = &entry;

  const char* fault = argv[1];
  if (strcmp(fault, "cycle") == 0) {
    entry.next = &entry;
  } else if (strcmp(fault, "wild-link") == 0) {
    entry.next = wild;
  } else if (strcmp(fault, "wild-entry") == 0) {
    __jit_debug_descriptor.relevant = wild;
  } else if (strcmp(fault, "wild-object") == 0) {
    entry.object = wild;
  } else if (strcmp(fault, "wild-table") == 0) {
    static void* tables[] = {(void*)UINTPTR_MAX, NULL};
    __register_frame_table(tables);
  } else if (strcmp(fault, "absurd-size") == 0) {
    entry.size = UINT64_C(1) << 63;
  } else if (strcmp(fault, "overlong") == 0) {
    entry.size = 1 << 28;
  } else if (strcmp(fault, "truncated") == 0) {
    entry.size /= 2;
  } else if (strcmp(fault, "looping-expression") == 0) {
    looping_expression();
  } else if (strcmp(fault, "endless-recursion") == 0) {
    endless_recursion();
  }
  __jit_debug_register_code();
  return 0;
}
