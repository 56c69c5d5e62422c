// A JIT on the emitter library, for x86-64. Its first argument is a function's name, and its second
// says what it gets wrong.
#define _GNU_SOURCE
#include <jitrig/emit.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char** words) {
  static const unsigned char code[] = {0x90, 0x90, 0x50, 0x58, 0xc3}; // nop, nop, push, pop, ret
  const char* fault = count > 2 ? words[2] : "";
  const int file = memfd_create("code", 0);
  if (count < 2 || ftruncate(file, 4096) != 0) {
    return 2;
  }
  char* writable = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  char* runnable = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  memcpy(writable, code, sizeof code);
  const jitrig_event events[] = {{.at = 3, .kind = JITRIG_DEF_CFA_OFFSET, .value = 16},
                                 {.at = 4, .kind = JITRIG_DEF_CFA_OFFSET, .value = 8}};
  const int is_short = strcmp(fault, "short") == 0;
  const jitrig_function function = {
      .name = words[1],
      .address = (uintptr_t)(strcmp(fault, "alias") == 0 ? writable : runnable),
      .size = is_short ? 2 : sizeof code,
      .events = events,
      .event_count = is_short || strcmp(fault, "rows") == 0 ? 0 : 2};
  jitrig_registration* registration = NULL;
  if (jitrig_register(&function, 1, NULL, &registration) != JITRIG_OK) {
    return 2;
  }
  ((void (*)(void))runnable)();
  return 0;
}
