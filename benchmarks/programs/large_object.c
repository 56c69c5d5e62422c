// large_object SHAPE COUNT [STEM]: registers one large object with debuggers, and runs all of its
// code. With STEM it writes STEM.elf instead, and for one function STEM.text.bin too.
// For x86_64. The shapes are:
//
//   sections   COUNT functions, each in a section of its own
//   rows       one function whose FDE has COUNT rows
#include <jitrig/emit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { push_rax = 0x50, pop_rax = 0x58, ret = 0xc3, section_room = 64 };

// Writes pushes and pops in turn, and a return. Each instruction has a row of its own.
static jitrig_function generate(unsigned char* code, long pairs, long number) {
  jitrig_event* events = calloc(2 * pairs, sizeof *events);
  for (long at = 0; at < 2 * pairs; ++at) {
    code[at] = at % 2 == 0 ? push_rax : pop_rax;
    events[at] = (jitrig_event){at + 1, JITRIG_DEF_CFA_OFFSET, 0, at % 2 == 0 ? 16 : 8};
  }
  code[2 * pairs] = ret;
  char name[32];
  snprintf(name, sizeof name, "f%ld", number);
  static const jitrig_line line = {0, 1};
  return (jitrig_function){.name = strdup(name),
                           .address = (uintptr_t)code,
                           .size = 2 * pairs + 1,
                           .file = "large.js",
                           .lines = &line,
                           .line_count = 1,
                           .events = events,
                           .event_count = 2 * pairs};
}

static int save(const char* stem, const char* extension, const void* bytes, size_t size) {
  char path[4096];
  snprintf(path, sizeof path, "%s.%s", stem, extension);
  FILE* file = fopen(path, "wb");
  return file == NULL || fwrite(bytes, 1, size, file) != size || fclose(file) != 0;
}

int main(int argc, char** argv) {
  const long count = atol(argv[2]);
  const int has_sections = strcmp(argv[1], "sections") == 0;
  const long function_count = has_sections ? count : 1;
  unsigned char* code = mmap(NULL, count * section_room, PROT_READ | PROT_WRITE | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  jitrig_function* functions = calloc(function_count, sizeof *functions);
  for (long index = 0; index < function_count; ++index) {
    functions[index] = generate(code + index * section_room, has_sections ? 1 : count / 2, index);
  }
  if (argc > 3) {
    void* object;
    size_t size;
    return jitrig_write_object(NULL, functions, function_count, NULL, &object, &size) !=
               JITRIG_OK ||
           save(argv[3], "elf", object, size) ||
           (!has_sections && save(argv[3], "text.bin", code, functions->size));
  }
  jitrig_registration* registration;
  if (jitrig_register(functions, function_count, NULL, &registration) != JITRIG_OK) {
    return 1;
  }
  for (long index = 0; index < function_count; ++index) {
    ((void (*)(void))(code + index * section_room))();
  }
  return 0;
}
