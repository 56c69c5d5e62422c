// A JIT for x86-64. Its arguments are pairs: a kind of function, and how many of it to make and
// run.
#include <jitrig/emit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Only the first has no frame, and so needs no rows.
static const struct {
  const char* name;
  const char* code;
} kinds[] = {{"right", "\x90\xc3"},
             {"push", "\x50\x58\xc3"},
             {"late_push", "\x90\x90\x51\x59\xc3"},
             {"sub", "\x48\x83\xec\x08\x48\x83\xc4\x08\xc3"},
             // push rbp; 1: nop; xor ebp, ebp; dec edi; jg 1b; pop rbp; ret
             {"loop", "\x55\x90\x31\xed\xff\xcf\x7f\xf9\x5d\xc3"}};

int main(int count, char** words) {
  char* next =
      mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int made = 0;
  for (int word = 1; word + 1 < count; word += 2) {
    size_t kind = 0;
    while (strcmp(kinds[kind].name, words[word]) != 0) {
      ++kind;
    }
    for (int left = atoi(words[word + 1]); left != 0; --left, next += 64) {
      char name[64];
      snprintf(name, sizeof name, getenv("NAME") != NULL ? getenv("NAME") : "trace_%d", ++made);
      strcpy(next, kinds[kind].code);
      const jitrig_function function = {
          .name = name, .address = (uintptr_t)next, .size = strlen(next)};
      jitrig_registration* registration = NULL;
      jitrig_register(&function, 1, NULL, &registration);
      ((void (*)(int))next)(getenv("TURNS") != NULL ? atoi(getenv("TURNS")) : 1);
    }
  }
  return 0;
}
