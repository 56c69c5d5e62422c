// churn COUNT FLAGS: COUNT functions take turns at one address, published with jitrig_option_flags.
// For x86_64.
#include <jitrig/emit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char** argv) {
  const jitrig_options options = {.flags = atoi(argv[2])};
  char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int index = 0; index < atoi(argv[1]); ++index) {
    // sub rsp, size; mov eax, index; add rsp, size; ret
    const char size = 8 * (1 + index % 15);
    memcpy(code, "\x48\x83\xec_\xb8____\x48\x83\xc4_\xc3", 14);
    memcpy(code + 5, &index, 4);
    code[3] = code[12] = size;
    char name[32];
    snprintf(name, sizeof name, "f%d", index);
    const jitrig_event events[] = {{4, JITRIG_DEF_CFA_OFFSET, 0, 8 + size},
                                   {13, JITRIG_DEF_CFA_OFFSET, 0, 8}};
    const jitrig_function function = {
        .name = name, .address = (uintptr_t)code, .size = 14, .events = events, .event_count = 2};
    jitrig_registration* registration;
    if (jitrig_register(&function, 1, &options, &registration) != JITRIG_OK) {
      return 1;
    }
    ((void (*)(void))code)();
    jitrig_unregister(registration);
  }
  return 0;
}
