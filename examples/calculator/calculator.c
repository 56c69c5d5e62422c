/* A small JIT that debuggers, profilers and backtrace() can see through.
 *
 * Each argument is a line of the program: a number to add, or "double", which calls back into C.
 *
 *   $ ./calculator 20 double 2
 *   42
 */

#define _DEFAULT_SOURCE

#include <jitrig/emit.h>

#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { max_lines = 100, max_events = 16, max_addend = 2047, code_capacity = 4096, max_frames = 16 };

typedef long (*helper)(long);
typedef long (*program)(long start, helper callback);

static unsigned char* code;
static size_t code_size;
static jitrig_line lines[max_lines + 1];
static size_t line_count;
static jitrig_event events[max_events];
static size_t event_count;

static void fail(const char* message) {
  fprintf(stderr, "calculator: %s\n", message);
  exit(1);
}

static void require(jitrig_status status) {
  if (status != JITRIG_OK) {
    fail(jitrig_error_message());
  }
}

/* Appends the low `size` bytes, least significant first. */
static void emit(uint32_t bits, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    code[code_size++] = (unsigned char)(bits >> (8 * i));
  }
}

/* Records what the instruction just emitted did to the frame. */
static void event(jitrig_event_kind kind, const char* register_name, int64_t value) {
  jitrig_event* next = &events[event_count++];
  *next = (jitrig_event){.at = code_size, .kind = kind, .value = value};
  if (register_name != NULL) {
    require(jitrig_find_register(NULL, register_name, &next->reg));
  }
}

/* The running total lives in a callee-saved register, and the callback on the stack. */
#if defined(__x86_64__)

static void emit_prologue(void) {
  emit(0x53, 1); /* push rbx */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 16);
  event(JITRIG_OFFSET, "rbx", -16);
  emit(0x10ec8348, 4); /* sub rsp, 16 */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 32);
  emit(0x24348948, 4); /* mov [rsp], rsi */
  emit(0xfb8948, 3);   /* mov rbx, rdi */
}

static void emit_add(uint32_t addend) {
  emit(0xc38148, 3); /* add rbx, addend */
  emit(addend, 4);
}

static void emit_call(void) {
  emit(0xdf8948, 3); /* mov rdi, rbx */
  emit(0x2414ff, 3); /* call [rsp] */
  emit(0xc38948, 3); /* mov rbx, rax */
}

static void emit_epilogue(void) {
  emit(0xd88948, 3);   /* mov rax, rbx */
  emit(0x10c48348, 4); /* add rsp, 16 */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 16);
  emit(0x5b, 1); /* pop rbx */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 8);
  event(JITRIG_RESTORE, "rbx", 0);
  emit(0xc3, 1); /* ret */
}

#elif defined(__aarch64__)

static void emit_prologue(void) {
  emit(0xa9be7bf3, 4); /* stp x19, x30, [sp, #-32]! */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 32);
  event(JITRIG_OFFSET, "x19", -32);
  event(JITRIG_OFFSET, "x30", -24);
  emit(0xf9000be1, 4); /* str x1, [sp, #16] */
  emit(0xaa0003f3, 4); /* mov x19, x0 */
}

static void emit_add(uint32_t addend) {
  emit(0x91000273 | addend << 10, 4); /* add x19, x19, #addend */
}

static void emit_call(void) {
  emit(0xaa1303e0, 4); /* mov x0, x19 */
  emit(0xf9400be1, 4); /* ldr x1, [sp, #16] */
  emit(0xd63f0020, 4); /* blr x1 */
  emit(0xaa0003f3, 4); /* mov x19, x0 */
}

static void emit_epilogue(void) {
  emit(0xaa1303e0, 4); /* mov x0, x19 */
  emit(0xa8c27bf3, 4); /* ldp x19, x30, [sp], #32 */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 0);
  event(JITRIG_RESTORE, "x19", 0);
  event(JITRIG_RESTORE, "x30", 0);
  emit(0xd65f03c0, 4); /* ret */
}

#elif defined(__riscv) && __riscv_xlen == 64

static void emit_prologue(void) {
  emit(0xfe010113, 4); /* addi sp, sp, -32 */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 32);
  emit(0x00113c23, 4); /* sd ra, 24(sp) */
  event(JITRIG_OFFSET, "ra", -8);
  emit(0x00913823, 4); /* sd s1, 16(sp) */
  event(JITRIG_OFFSET, "s1", -16);
  emit(0x00b13423, 4); /* sd a1, 8(sp) */
  emit(0x00050493, 4); /* mv s1, a0 */
}

static void emit_add(uint32_t addend) {
  emit(0x00048493 | addend << 20, 4); /* addi s1, s1, addend */
}

static void emit_call(void) {
  emit(0x00048513, 4); /* mv a0, s1 */
  emit(0x00813583, 4); /* ld a1, 8(sp) */
  emit(0x000580e7, 4); /* jalr a1 */
  emit(0x00050493, 4); /* mv s1, a0 */
}

static void emit_epilogue(void) {
  emit(0x00048513, 4); /* mv a0, s1 */
  emit(0x01013483, 4); /* ld s1, 16(sp) */
  event(JITRIG_RESTORE, "s1", 0);
  emit(0x01813083, 4); /* ld ra, 24(sp) */
  event(JITRIG_RESTORE, "ra", 0);
  emit(0x02010113, 4); /* addi sp, sp, 32 */
  event(JITRIG_DEF_CFA_OFFSET, NULL, 0);
  emit(0x00008067, 4); /* ret */
}

#else
#error "this example generates code for x86_64, aarch64 and riscv64"
#endif

static void start_line(void) {
  lines[line_count] = (jitrig_line){.at = code_size, .line = (uint32_t)line_count + 1};
  ++line_count;
}

static void compile(int count, char** words) {
  if (count < 1 || count > max_lines) {
    fail("give from 1 to 100 arguments, such as: 20 double 2");
  }
  for (int i = 0; i < count; ++i) {
    start_line();
    if (i == 0) {
      emit_prologue();
    }
    char* end = NULL;
    const unsigned long addend = strtoul(words[i], &end, 10);
    if (strcmp(words[i], "double") == 0) {
      emit_call();
    } else if (end != words[i] && *end == '\0' && addend <= max_addend) {
      emit_add((uint32_t)addend);
    } else {
      fail("a line is 'double' or a number from 0 to 2047");
    }
  }
  start_line();
  emit_epilogue();
}

static void* caller_of_main;

static long twice(long value) {
  void* frames[max_frames];
  for (int i = backtrace(frames, max_frames); i-- > 0;) {
    if (frames[i] == caller_of_main) {
      return (long)(2 * (unsigned long)value);
    }
  }
  fail("backtrace() did not get past the generated code");
  return 0;
}

int main(int argc, char** argv) {
  caller_of_main = __builtin_return_address(0);
  code = mmap(NULL, code_capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (code == MAP_FAILED) {
    fail("no memory for code");
  }
  compile(argc - 1, argv + 1);
  __builtin___clear_cache((char*)code, (char*)code + code_size);
  if (mprotect(code, code_capacity, PROT_READ | PROT_EXEC) != 0) {
    fail("cannot make the code executable");
  }

  const jitrig_function function = {.name = "calculate",
                                    .address = (uintptr_t)code,
                                    .size = code_size,
                                    .file = "program.calc",
                                    .lines = lines,
                                    .line_count = line_count,
                                    .events = events,
                                    .event_count = event_count};
  const jitrig_options options = {.flags = JITRIG_IN_PROCESS};
  jitrig_registration* registration = NULL;
  require(jitrig_register(&function, 1, &options, &registration));

  printf("%ld\n", ((program)(uintptr_t)code)(0, twice));

  jitrig_unregister(registration);
  munmap(code, code_capacity);
  return 0;
}
