// An x86-64 JIT that registers its function in a format of its own: just where the code is.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

struct entry {
  struct entry *next, *previous;
  const void* object;
  uint64_t size;
};

struct {
  uint32_t version, action;
  struct entry *relevant, *first;
} __jit_debug_descriptor = {1};

uint8_t* generated;

__attribute__((noipa)) void __jit_debug_register_code(void) {}
__attribute__((noipa)) void helper(void) {}

int main(void) {
  // push rbx; mov rbx, rdi; call rbx; pop rbx; ret
  static const uint8_t code[] = {0x53, 0x48, 0x89, 0xfb, 0xff, 0xd3, 0x5b, 0xc3};
  static struct entry entry = {.object = &generated, .size = sizeof generated};
  generated = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(generated, code, sizeof code);
  __jit_debug_descriptor.action = 1;
  __jit_debug_descriptor.first = __jit_debug_descriptor.relevant = &entry;
  __jit_debug_register_code();
  ((void (*)(void (*)(void)))generated)(helper);
  return 0;
}
