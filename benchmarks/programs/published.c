// published COUNT FLAGS: publishes and calls COUNT functions, with jitrig_option_flags. For x86_64.
#include <jitrig/emit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char** argv) {
  enum { room = 256 };
  const long count = atol(argv[1]);
  const jitrig_options options = {.flags = atoi(argv[2])};
  const jitrig_event events[] = {{1, JITRIG_DEF_CFA_OFFSET, 0, 16},
                                 {2, JITRIG_DEF_CFA_OFFSET, 0, 8}};
  char* code = mmap(NULL, count * room, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (long index = 0; index < count; ++index) {
    char name[32];
    snprintf(name, sizeof name, "f%ld", index);
    memcpy(code + index * room, "\x50\x58\xc3", 3); // push rax; pop rax; ret
    const jitrig_function function = {.name = name,
                                      .address = (uintptr_t)code + index * room,
                                      .size = 3,
                                      .events = events,
                                      .event_count = 2};
    jitrig_registration* registration;
    if (jitrig_register(&function, 1, &options, &registration) != JITRIG_OK) {
      return 1;
    }
  }
  for (long index = 0; index < count; ++index) {
    ((void (*)(void))(code + index * room))();
  }
  return 0;
}
