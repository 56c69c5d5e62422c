// A JIT of one function for x86_64, which uses the emitter library.
//
//   publisher FLAGS [OFFSET SIZE VALUE]
//
// FLAGS are jitrig_option_flags. The rest changes one field of the debug object. With FLAGS as -1,
// the object goes to standard output.
#include <jitrig/emit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

__attribute__((weak, noinline)) void leaf(void) {
  for (volatile long left = getenv("SPIN") ? 300000000 : 0; left > 0; --left) {
  }
}

__attribute__((weak)) int guarded(void (*code)(void (*)(void))) {
  code(leaf);
  return 0;
}

int main(int argc, char** argv) {
  unsigned char* code = mmap((void*)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, "\x53\xff\xd7\x5b\xc3", 5); // push rbx; call rdi; pop rbx; ret
  const jitrig_event events[] = {{1, JITRIG_DEF_CFA_OFFSET, 0, 16},
                                 {1, JITRIG_OFFSET, 3, -16},
                                 {4, JITRIG_DEF_CFA_OFFSET, 0, 8},
                                 {4, JITRIG_RESTORE, 3}};
  const jitrig_line line = {0, 7};
  const jitrig_function function = {.name = "stub",
                                    .address = (uintptr_t)code,
                                    .size = 5,
                                    .file = "x.lua",
                                    .lines = &line,
                                    .line_count = 1,
                                    .events = events,
                                    .event_count = 4};
  const jitrig_options options = {.flags = atoi(argv[1])};
  jitrig_registration* registration;
  unsigned char* object;
  size_t size;
  jitrig_write_object(NULL, &function, 1, NULL, (void**)&object, &size);
  if (atoi(argv[1]) < 0) {
    return fwrite(object, 1, size, stdout) != size;
  }
  if (argc > 2) {
    const unsigned long value = strtoul(argv[4], NULL, 0);
    memcpy(object + atoi(argv[2]), &value, atoi(argv[3]));
  }
  if (argc > 2 ? jitrig_register_object(object, size, &registration)
               : jitrig_register(&function, 1, &options, &registration)) {
    fprintf(stderr, "%s\n", jitrig_error_message());
    return 2;
  }
  const int status = guarded((void (*)(void (*)(void)))code);
  jitrig_unregister(registration);
  return status;
}
