// Registers and runs so many functions that the oracle sheds them, and then runs a few again. The
// table of each is right only while its argument is zero. For x86_64.
#include <jitrig/emit.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { count = 9000, room = 16 };
static char* code;

static void call(int index, long argument) { ((void (*)(long))(code + index * room))(argument); }

int main(void) {
  code = mmap(NULL, count * room, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
              -1, 0);
  for (int index = 0; index < count; ++index) {
    char name[32];
    snprintf(name, sizeof name, "f%d", index);
    memcpy(code + index * room, "\x48\x29\xfc\x48\x01\xfc\xc3",
           7); // sub rsp, rdi; add rsp, rdi; ret
    const jitrig_function function = {
        .name = name, .address = (uintptr_t)code + index * room, .size = 7};
    jitrig_registration* registration;
    if (jitrig_register(&function, 1, &(jitrig_options){0}, &registration) != JITRIG_OK) {
      return 1;
    }
  }
  for (int index = 0; index < count; ++index) {
    call(index, index == 3 ? 16 : 0);
  }
  call(3, 0);
  call(5, 0);
  call(5, 16);
  call(5000, 0);
  return 0;
}
