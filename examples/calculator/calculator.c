/* A small JIT that debuggers, profilers, exceptions and backtrace() can see through.
 *
 * Each argument is a line of the program. A number is an inlined call of `add`. "double" calls back
 * into C, which throws if the result would be over 1000; the program then ends with what it has.
 *
 *   $ ./calculator 20 double 2
 *   42
 *   $ ./calculator 600 double 2
 *   600
 */

#define _DEFAULT_SOURCE

#include <jitrig/emit.h>

#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unwind.h>

enum {
  max_lines = 100,
  max_events = 16,
  max_addend = 2047,
  code_capacity = 4096,
  max_frames = 16,
  max_total = 1000
};

typedef long (*helper)(long);
typedef long (*program)(long start, helper callback);

static unsigned char* code;
static size_t code_size;
static jitrig_line lines[max_lines + 2];
static size_t line_count;
static jitrig_event events[max_events];
static size_t event_count;
static jitrig_scope scopes[max_lines];
static size_t scope_count;
static jitrig_variable variables[max_lines + 2];
static size_t variable_count;
static jitrig_handler handler;

static const jitrig_type long_type = {.kind = JITRIG_SIGNED, .name = "long", .size = sizeof(long)};
static const jitrig_type pointer_type = {.kind = JITRIG_POINTER};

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

static const char total_register[] = "rbx";
enum { callback_from_cfa = -32 };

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

static const char total_register[] = "x19";
enum { callback_from_cfa = -16 };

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

static const char total_register[] = "s1";
enum { callback_from_cfa = -24 };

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

static void start_line(const char* file, int line) {
  lines[line_count++] = (jitrig_line){.at = code_size, .line = (uint32_t)line, .file = file};
}

/* The addend is in the instruction, so the parameter is a constant. */
static void inline_add(int line, uint32_t addend) {
  static jitrig_range ranges[max_lines];
  static jitrig_location constants[max_lines];
  const size_t index = scope_count++;
  start_line("prelude.calc", 1);
  ranges[index].begin = code_size;
  emit_add(addend);
  ranges[index].end = code_size;
  scopes[index] = (jitrig_scope){
      .name = "add", .ranges = &ranges[index], .range_count = 1, .call_line = (uint32_t)line};
  constants[index] = (jitrig_location){.kind = JITRIG_CONSTANT, .value = addend};
  variables[variable_count++] = (jitrig_variable){.name = "addend",
                                                  .type = &long_type,
                                                  .locations = &constants[index],
                                                  .location_count = 1,
                                                  .scope = (uint32_t)scope_count,
                                                  .is_parameter = 1};
}

/* Both are in place from the end of the prologue to the start of the epilogue. */
static void describe_variables(jitrig_range body) {
  static jitrig_location total[2];
  static jitrig_location callback[2];
  total[0] = (jitrig_location){.at = body.begin, .kind = JITRIG_REGISTER};
  require(jitrig_find_register(NULL, total_register, &total[0].reg));
  callback[0] =
      (jitrig_location){.at = body.begin, .kind = JITRIG_FRAME, .value = callback_from_cfa};
  total[1] = callback[1] = (jitrig_location){.at = body.end, .kind = JITRIG_OPTIMIZED_OUT};
  variables[variable_count++] = (jitrig_variable){
      .name = "total", .type = &long_type, .locations = total, .location_count = 2};
  variables[variable_count++] = (jitrig_variable){.name = "callback",
                                                  .type = &pointer_type,
                                                  .locations = callback,
                                                  .location_count = 2,
                                                  .is_parameter = 1};
}

static void compile(int count, char** words) {
  if (count < 1 || count > max_lines) {
    fail("give from 1 to 100 arguments, such as: 20 double 2");
  }
  start_line(NULL, 1);
  emit_prologue();
  jitrig_range body = {.begin = code_size};
  for (int line = 1; line <= count; ++line) {
    const char* word = words[line - 1];
    char* end = NULL;
    const unsigned long addend = strtoul(word, &end, 10);
    if (strcmp(word, "double") == 0) {
      start_line(NULL, line);
      emit_call();
    } else if (end != word && *end == '\0' && addend <= max_addend) {
      inline_add(line, (uint32_t)addend);
    } else {
      fail("a line is 'double' or a number from 0 to 2047");
    }
  }
  body.end = code_size;
  start_line(NULL, count + 1);
  emit_epilogue();
  describe_variables(body);
  /* The unwinder brings back the total's register, so the epilogue serves as the landing pad. */
  handler = (jitrig_handler){.calls = body, .landing_pad = body.end, .kind = JITRIG_CATCH_ALL};
}

static void* caller_of_main;

static long twice(long value) {
  static struct _Unwind_Exception overflow;
  void* frames[max_frames];
  if (2 * value > max_total) {
    _Unwind_RaiseException(&overflow); /* What `throw` does in C++. */
    fail("the generated code did not catch the exception");
  }
  for (int i = backtrace(frames, max_frames); i-- > 0;) {
    if (frames[i] == caller_of_main) {
      return 2 * value;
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
  const jitrig_details details = {.scopes = scopes,
                                  .scope_count = scope_count,
                                  .variables = variables,
                                  .variable_count = variable_count,
                                  .handlers = &handler,
                                  .handler_count = 1};
  const jitrig_options options = {.flags = JITRIG_IN_PROCESS};
  jitrig_registration* registration = NULL;
  require(jitrig_register_detailed(&function, &details, 1, &options, &registration));

  printf("%ld\n", ((program)(uintptr_t)code)(0, twice));

  jitrig_unregister(registration);
  munmap(code, code_capacity);
  return 0;
}
