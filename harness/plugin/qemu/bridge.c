// Linked into QEMU by ci/build-qemu, which wraps each function that has a `__wrap_` twin here.
// QEMU's sources are not patched, but this file knows the insides of one release series.

#include "inside.h"

#include "qemu/accel.h"

_Static_assert(QEMU_VERSION_MAJOR == 10 && QEMU_VERSION_MINOR == 0,
               "the bridge is written for QEMU 10.0");

// The families' qemu_cpu.h files, of which one applies. It defines
//   const void* register_place(CPUArchState*, unsigned number)    null unless it is simply stored
//   uint64_t resume_pc(CPUArchState*)
// and those of the macros below that its CPU needs.
#include "families.h"

#ifndef COMPUTED_REGISTER
#define COMPUTED_REGISTER(env, number, value) false
#endif
#ifndef READ_VECTOR
#define READ_VECTOR(env, number, into, room) 0
#endif
#ifndef WINDOW_POINTER
#define WINDOW_POINTER(env) NULL
#define IS_IN_WINDOW(number) false
#define SHOW_WINDOWS(env, start, copy, size)
#endif
#ifndef MODE_BIT
#define MODE_BIT(env) 0
#define PREDICATED_INSTRUCTIONS(env) 0
#endif
#ifndef IN_DELAY_SLOT
#define IN_DELAY_SLOT(env) false
#endif
#ifndef KERNEL_HELPERS
#define KERNEL_HELPERS UINT64_MAX
#endif

const struct jitrig_events* events;
__thread void* this_thread;
bool has_started;

static const char* sysroot;
static bool has_chosen_cpu;

__thread bool was_rewound;
static __thread struct jitrig_end end;

static CPUArchState* state_of(struct jitrig_cpu* cpu) { return (CPUArchState*)cpu; }

void jitrig_qemu_forget_code(uint64_t start, uint64_t size) {
  if (size != 0 && start <= GUEST_ADDR_MAX) {
    tb_invalidate_phys_range(start, start + MIN(size - 1, GUEST_ADDR_MAX - start));
  }
}

void jitrig_qemu_lock(void) { mmap_lock(); }
void jitrig_qemu_unlock(void) { mmap_unlock(); }

static void on_all_stopped(CPUState* cpu, run_on_cpu_data unused) { events->all_stopped(); }

void jitrig_qemu_stop_all(void) {
  async_safe_run_on_cpu(thread_cpu, on_all_stopped, RUN_ON_CPU_NULL);
}

// Threads and processes.

static void offer_vdso(void) {
  if (vdso_address != 0) {
    target_mprotect(vdso_address, TARGET_PAGE_SIZE, PROT_READ | PROT_WRITE);
#ifdef SIGNAL_STUB_SIZE
    // The kernel's lies at a multiple of its size, and libunwind looks nowhere else.
    const abi_ulong aligned = ROUND_UP(default_rt_sigreturn, SIGNAL_STUB_SIZE);
    memmove(g2h_untagged(aligned), g2h_untagged(default_rt_sigreturn), SIGNAL_STUB_SIZE);
    default_rt_sigreturn = aligned;
#endif
    events->vdso_loaded(g2h_untagged(vdso_address), TARGET_PAGE_SIZE);
    target_mprotect(vdso_address, TARGET_PAGE_SIZE, PROT_READ | PROT_EXEC);
  }
}

static void on_thread_start(qemu_plugin_id_t id, unsigned index) {
  vdso_address = get_task_state(thread_cpu)->info->vdso;
  if (!has_started) {
    offer_vdso();
  }
  has_started = true;
  thread_cpu->MARK_FIELD = 0;
  this_thread = events->thread_started((struct jitrig_cpu*)cpu_env(thread_cpu));
  thread_cpu->THREAD_FIELD = (intptr_t)this_thread;
}

static void on_thread_end(qemu_plugin_id_t id, unsigned index) {
  if (copy_events) {
    copy_events->ended(0);
  }
  events->thread_ended(this_thread);
  this_thread = NULL;
}

static void on_process_end(qemu_plugin_id_t id, void* unused) {
  if (copy_events) {
    copy_events->ended(0);
  }
  events->exiting(this_thread, &end);
  report_to_vfork_parent();
  // The first process of a PID namespace would wait for ever for the signal that it sends itself.
  if (end.signal != 0 && getpid() == 1) {
    _exit(128 + end.signal);
  }
}

struct jitrig_fit jitrig_qemu_fit(struct jitrig_cpu* cpu) {
  const struct image_info* image = get_task_state(env_cpu(state_of(cpu)))->info;
  return (struct jitrig_fit){.events_size = sizeof(struct jitrig_events),
                             .unwrapped = !has_copied_environment ? "envlist_to_environ"
                                          : !has_chosen_cpu       ? "parse_cpu_option"
                                          : !sysroot              ? "init_paths"
                                          : !has_mapped           ? "target_mmap"
                                          : stack_top == 0        ? "loader_exec"
                                                                  : NULL,
                             .entry = image->entry,
                             .stack = image->start_stack};
}

void jitrig_qemu_connect(uint64_t id, const struct jitrig_events* given) {
  events = given;
  qemu_plugin_register_vcpu_init_cb(id, on_thread_start);
  qemu_plugin_register_vcpu_exit_cb(id, on_thread_end);
  qemu_plugin_register_atexit_cb(id, on_process_end, NULL);
}

void stop_events(void) {
  events = NULL;
  this_thread = NULL;
}

WRAP(void, fork_start, void) {
  if (copy_events) {
    copy_events->ended(0);
  }
  __real_fork_start();
  if (events) {
    events->forking(this_thread);
  }
}

static gboolean is_another_cpu(gpointer index, gpointer value, gpointer unused) {
  return index != &thread_cpu->cpu_index;
}

WRAP(void, fork_end, pid_t child) {
  __real_fork_end(child);
  if (child == 0) {
    free_signal_actions();
    // QEMU would remember the parent's other threads, and abort when one's number is reused.
    g_hash_table_foreach_remove(plugin.cpu_ht, is_another_cpu, NULL);
    if (events) {
      events->forked(this_thread);
    }
  }
}

/// Whether this QEMU has the model, and each property that is given a value.
static bool knows_cpu(const char* option) {
  g_auto(GStrv) parts = g_strsplit(option, ",", 0);
  ObjectClass* model = parts[0] ? cpu_class_by_name(CPU_RESOLVING_TYPE, parts[0]) : NULL;
  if (!model || !parts[1]) {
    return model != NULL;
  }
  accel_init_interfaces(ACCEL_GET_CLASS(current_accel())); // Some properties come with it.
  Object* trial = object_new_with_class(model);
  bool knows = true;
  for (char** part = parts + 1; *part; ++part) {
    char* value = strchr(*part, '=');
    if (value) {
      *value = '\0';
      knows &= object_property_find(trial, *part) ||
               object_property_find(trial, g_strdelimit(*part, "_", '-'));
    }
  }
  object_unref(trial);
  return knows;
}

// One run may have programs for several targets, and QEMU_CPU can suit only some.
WRAP(const char*, parse_cpu_option, const char* usual) {
  has_chosen_cpu = true;
  name_program();
  const char* requested = events ? getenv("QEMU_CPU") : NULL;
  const char* option = requested && knows_cpu(requested) ? requested : usual;
  if (events) {
    events->cpu_chosen(option);
  }
  return __real_parse_cpu_option(option);
}

WRAP(void, init_paths, const char* prefix) {
  sysroot = strcmp(prefix, CONFIG_QEMU_INTERP_PREFIX) != 0 ? prefix : "";
  __real_init_paths(prefix);
}

const char* jitrig_qemu_real_program(void) { return real_exec_path; }
const char* jitrig_qemu_sysroot(void) { return sysroot; }

uint64_t jitrig_qemu_auxiliary_vector(struct jitrig_cpu* cpu, size_t* size) {
  const struct image_info* image = get_task_state(env_cpu(state_of(cpu)))->info;
  *size = image->auxv_len;
  return image->saved_auxv;
}

// Signals and faults.

// QEMU refuses an instruction that it lacks as it translates it, so nothing has to be rewound.
WRAP(void, force_sig_fault, int signal, int code, abi_ulong address) {
  end.is_earned = signal == TARGET_SIGILL &&
                  (was_rewound || code == TARGET_ILL_PRVOPC || code == TARGET_ILL_PRVREG);
  was_rewound = false;
  if (copy_events) {
    copy_events->faulted(target_to_host_signal(signal), address);
  }
  __real_force_sig_fault(signal, code, address);
}

WRAP(void, gdb_signalled, CPUArchState* env, int signal) {
  end.signal = signal == TARGET_SIGABRT ? SIGABRT : target_to_host_signal(signal);
  if (copy_events) {
    copy_events->ended(end.signal);
  }
  __real_gdb_signalled(env, signal);
}

WRAP(void, setup_rt_frame, int signal, struct target_sigaction* action, target_siginfo_t* info,
     target_sigset_t* mask, CPUArchState* env) {
  if (this_thread) {
    events->signal_arriving(this_thread);
  }
  __real_setup_rt_frame(signal, action, info, mask, env);
  if (copy_events) {
    copy_events->handler_entered();
  }
  if (this_thread) {
    events->signal_delivered(this_thread);
  }
}

#ifdef TARGET_ARCH_HAS_SETUP_FRAME
WRAP(void, setup_frame, int signal, struct target_sigaction* action, target_sigset_t* mask,
     CPUArchState* env) {
  if (this_thread) {
    events->signal_arriving(this_thread);
  }
  __real_setup_frame(signal, action, mask, env);
  if (this_thread) {
    events->signal_delivered(this_thread);
  }
}
#endif

WRAP(bool, cpu_restore_state, CPUState* cpu, uintptr_t host_pc) {
  const bool was_in_block = __real_cpu_restore_state(cpu, host_pc);
  was_rewound = was_in_block;
  if (was_in_block && this_thread) {
    events->rewound(this_thread);
  }
  return was_in_block;
}

WRAP(void, cpu_restore_state_from_tb, CPUState* cpu, TranslationBlock* block, uintptr_t host_pc) {
  __real_cpu_restore_state_from_tb(cpu, block, host_pc);
  if (this_thread) {
    events->rewound(this_thread);
  }
}

// Registers.

enum jitrig_register_place jitrig_qemu_find_register(struct jitrig_cpu* cpu, unsigned number,
                                                     ptrdiff_t* offset) {
  uint64_t value G_GNUC_UNUSED;
  const uint8_t* place = register_place(state_of(cpu), number);
  if (!place) {
    return COMPUTED_REGISTER(state_of(cpu), number, &value) ? JITRIG_REGISTER_COMPUTED
                                                            : JITRIG_REGISTER_ABSENT;
  }
  *offset = place - (IS_IN_WINDOW(number) ? *jitrig_qemu_window(cpu) : (const uint8_t*)cpu);
  return IS_IN_WINDOW(number) ? JITRIG_REGISTER_IN_WINDOW : JITRIG_REGISTER_IN_CPU;
}

void jitrig_qemu_write_register(struct jitrig_cpu* cpu, unsigned number, uint64_t value) {
  *(target_ulong*)register_place(state_of(cpu), number) = value;
}

bool jitrig_qemu_in_delay_slot(void) { return IN_DELAY_SLOT(cpu_env(thread_cpu)); }

uint64_t jitrig_qemu_compute_register(struct jitrig_cpu* cpu, unsigned number) {
  uint64_t value = 0;
  return COMPUTED_REGISTER(state_of(cpu), number, &value) ? value : 0;
}

size_t jitrig_qemu_read_vector(struct jitrig_cpu* cpu, unsigned number, uint8_t* into,
                               size_t room) {
  return READ_VECTOR(state_of(cpu), number, into, room);
}

const uint8_t* const* jitrig_qemu_window(struct jitrig_cpu* cpu) {
  return (const uint8_t* const*)WINDOW_POINTER(state_of(cpu));
}

void jitrig_qemu_show_windows(struct jitrig_cpu* cpu, uint64_t start, uint8_t* copy, size_t size) {
  SHOW_WINDOWS(state_of(cpu), start, copy, size);
}

void describe_block(struct jitrig_block* block) {
  block->returns_at_once = block->addresses[0] >= KERNEL_HELPERS;
  block->mode = MODE_BIT(cpu_env(thread_cpu));
  block->predicated = PREDICATED_INSTRUCTIONS(cpu_env(thread_cpu));
}

uint64_t jitrig_qemu_pc(struct jitrig_cpu* cpu) {
  return resume_pc(state_of(cpu)) | MODE_BIT(state_of(cpu));
}
