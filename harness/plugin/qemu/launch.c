// How a program starts: as the kernel would have started it, whatever process it follows.

#include "inside.h"

#include "qemu/envlist.h"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/resource.h>

struct jitrig_launch launch = {.file = -1};
bool has_copied_environment;

static int (*dump_core)(int, const CPUArchState*);

WRAP(int, main, int count, char** arguments, char** environment) {
  char** mark = NULL;
  for (char** variable = environ; *variable; ++variable) {
    mark = strcmp(*variable, JITRIG_QEMU_OPTIONS) == 0 ? variable : mark;
  }
  if (!mark) {
    return __real_main(count, arguments, environment);
  }
  GPtrArray* words = g_ptr_array_new();
  g_ptr_array_add(words, g_strdup("qemu"));
  for (char** option = mark; *option; ++option) {
    if (option != mark) {
      g_ptr_array_add(words, g_strdup(*option));
    }
    memset(*option, 0, strlen(*option)); // From /proc/self/environ.
  }
  *mark = NULL;
  // The program comes as a descriptor, but QEMU wants a name that it can resolve.
  const char* program[] = {"-0", arguments[0], "--", "/"};
  for (size_t index = 0; index < ARRAY_SIZE(program); ++index) {
    g_ptr_array_add(words, g_strdup(program[index]));
  }
  for (int index = 1; index <= count; ++index) {
    g_ptr_array_add(words, arguments[index]);
  }
  return __real_main((int)words->len - 1, (char**)words->pdata, environ);
}

void jitrig_qemu_launch(const struct jitrig_launch* given) {
  launch = *given;
  launch.name = g_strdup(given->name);
  launch.real_path = g_strdup(given->real_path);
  for (char** variable = environ; *variable; ++variable) {
    launch.restore_variable(*variable);
  }
}

WRAP(unsigned long, qemu_getauxval, unsigned long type) {
  return type == AT_EXECFD && events ? launch.file : __real_qemu_getauxval(type);
}

void name_program(void) {
  if (events) {
    exec_path = (char*)launch.name;
    g_strlcpy(real_exec_path, launch.real_path, PATH_MAX);
    const char* slash = strrchr(launch.name, '/');
    prctl(PR_SET_NAME, slash ? slash + 1 : launch.name);
  }
}

const char* reach_program(const char* path) {
  static __thread char by_number[32];
  if (path != real_exec_path || launch.hidden[JITRIG_HIDDEN_PROGRAM] < 0) {
    return path;
  }
  snprintf(by_number, sizeof by_number, "/proc/self/fd/%d", launch.hidden[JITRIG_HIDDEN_PROGRAM]);
  return by_number;
}

// QEMU's list has dropped repeated names and strings with no `=`, and still has the disguises.
WRAP(char**, envlist_to_environ, const envlist_t* list, size_t* count) {
  has_copied_environment = true;
  if (events && !getenv("QEMU_SET_ENV") && !getenv("QEMU_UNSET_ENV")) {
    return g_strdupv(environ);
  }
  char** variables = __real_envlist_to_environ(list, count);
  for (char** variable = variables; events && *variable; ++variable) {
    launch.restore_variable(*variable);
  }
  return variables;
}

/// QEMU writes to standard error after a dump that did not fail, and dumps itself after any other.
static int dump_core_quietly(int signal, const CPUArchState* env) {
  if (dump_core(signal, env) == 0) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  }
  return -1;
}

WRAP(int, loader_exec, int file, const char* name, char** arguments, char** environment,
     struct target_pt_regs* registers, struct image_info* image, struct linux_binprm* program) {
  if (events) {
    reserve_stack();
  }
  const int result =
      __real_loader_exec(file, name, arguments, environment, registers, image, program);
  if (events && result == 0) {
    limit_stack(image);
    dump_core = program->core_dump;
    program->core_dump = dump_core ? dump_core_quietly : NULL;
  }
  return result;
}

long execute(int* pending, struct jitrig_exec call) {
  call.path = reach_program(call.path);
  events->executing(&call);
  report_to_vfork_parent();
  pass_on_signals();
  const long result =
      __real_safe_syscall_base(pending, SYS_execveat, call.directory, (long)call.path,
                               (long)call.arguments, (long)call.environment, call.flags, 0);
  const int cause = errno;
  take_back_signals();
  events->exec_failed();
  errno = cause;
  return result;
}
