#pragma once

// What the plugin needs of QEMU. The bridge, which is linked into our build of QEMU, supplies it,
// so the plugin itself compiles without QEMU's headers. Addresses are the guest's.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// One thread's CPU.
struct jitrig_cpu;

/// A run of instructions that QEMU is translating.
struct jitrig_block {
  size_t count;
  const uint64_t* addresses; ///< `count` of them, and then the block's end.
  bool is_marked;       ///< An address is translated apart for the threads that come with a mark.
  bool returns_at_once; ///< It is no code, but a helper that QEMU runs in the kernel's place.
  uint8_t mode;         ///< The mode bit of its addresses.
  uint8_t predicated; ///< At most this many of the first are conditional on an earlier instruction.
};

/// The arguments of `execveat`.
struct jitrig_exec {
  int directory;
  const char* path;
  char* const* arguments;
  char* const* environment;
  int flags;
};

/// Descriptors that the program can neither see nor close. It may make them move.
enum jitrig_hidden {
  JITRIG_HIDDEN_PROGRAM, ///< What /proc/self/exe stands for, where no name leads to that.
  JITRIG_HIDDEN_CHANNEL,
  JITRIG_HIDDEN_ROOT,
  JITRIG_HIDDEN_QEMU_FOLDER,
  JITRIG_HIDDEN_PLUGIN,
  JITRIG_HIDDEN_COUNT
};

/// QEMU's options follow the program's variables in its environment, after this string. So the
/// process has the program's own arguments, as `ps` shows them.
#define JITRIG_QEMU_OPTIONS "JITRIG_QEMU_OPTIONS"

/// What LeakSanitizer starts, to stop the program's threads and read their registers.
#define JITRIG_LACKS_OWN_TRACER "a process that shares its memory and traces it"

/// What QEMU is to run.
struct jitrig_launch {
  int file;              ///< QEMU closes it.
  const char* name;      ///< As it was given to `execve`, so perhaps a script's.
  const char* real_path; ///< What /proc/self/exe reads as.
  /// Changes each variable of the environment in place, now that QEMU has read its own.
  void (*restore_variable)(char* variable);
  int* hidden; ///< By `jitrig_hidden`; negative for none. It must last.
};

struct jitrig_end {
  int signal; ///< As the host numbers it; zero for an exit.
  /// It is for an instruction that the CPU has, but that failed or that a program may not use.
  bool is_earned;
};

/// `thread` is what `thread_started` returned.
struct jitrig_events {
  /// It is QEMU_CPU if this QEMU knows that, and otherwise the default.
  void (*cpu_chosen)(const char* name);
  /// Its first page may be changed.
  void (*vdso_loaded)(uint8_t* page, size_t size);
  void* (*thread_started)(struct jitrig_cpu* cpu);
  void (*thread_ended)(void* thread);
  /// With the lock held.
  void (*translating)(void* thread, const struct jitrig_block* block);
  /// `thread` is null for QEMU's own loader, and `file` is negative for anonymous memory.
  void (*mapped)(void* thread, uint64_t start, uint64_t size, bool executable, int file,
                 uint64_t offset);
  void (*unmapped)(uint64_t start, uint64_t size);
  void (*made_executable)(uint64_t start, uint64_t size);
  void (*protection_changed)(void);
  /// The program has opened a file for writing, under this name.
  void (*opened)(const char* path, int file);
  void (*wrote)(void* thread, int file);
  /// Around each system call. A thread that ends does not come back.
  void (*calling_kernel)(void);
  void (*back_from_kernel)(void);
  /// An instruction did not complete, and will run again unless a signal intervenes.
  void (*rewound)(void* thread);
  /// On both sides of the building of a signal handler's frame.
  void (*signal_arriving)(void* thread);
  void (*signal_delivered)(void* thread);
  void (*forking)(void* thread);
  /// In the child.
  void (*forked)(void* thread);
  /// The process may be about to lose its way to jitrig's files, as by `chroot` or `setuid`.
  void (*secluding)(void);
  /// The program has asked for what the kernel has and QEMU does not, such as "ptrace".
  void (*lacked)(const char* what);
  /// May replace the arguments, with some that last until `exec_failed`.
  void (*executing)(struct jitrig_exec* call);
  void (*exec_failed)(void);
  /// By a system call, or by a signal that QEMU handles.
  void (*exiting)(void* thread, const struct jitrig_end* how);
  /// See `jitrig_qemu_stop_all`.
  void (*all_stopped)(void);
  /// What QEMU has given the bridge makes no sense.
  void (*broken)(const char* how);
};

/// What the bridge has seen by the time that the first thread starts.
struct jitrig_fit {
  size_t events_size; ///< As the bridge was compiled.
  /// The first function that QEMU must have called by now and did not call through the bridge, or
  /// null. A linker wraps only the calls between files, and says nothing of the others.
  const char* unwrapped;
  uint64_t entry; ///< Where QEMU's loader says that the program starts.
  uint64_t stack; ///< Likewise.
};

struct jitrig_fit jitrig_qemu_fit(struct jitrig_cpu* cpu);

/// Call it from `qemu_plugin_install`. `events` must last.
void jitrig_qemu_connect(uint64_t plugin, const struct jitrig_events* events);
/// Likewise, but first.
void jitrig_qemu_launch(const struct jitrig_launch* given);

/// QEMU's own lock on the memory map, which translation and `fork` hold too. A thread may take it
/// again.
void jitrig_qemu_lock(void);
void jitrig_qemu_unlock(void);
/// Has `all_stopped` called soon, at a time when no thread is in a block.
void jitrig_qemu_stop_all(void);

/// A call that translated code makes before one of its instructions.
struct jitrig_call {
  size_t index;
  void (*callback)(void* thread, void* data, uint64_t first, uint64_t second);
  void* data;
  bool needs_mark; ///< It is skipped while the thread's is zero.
  /// It is given the first of these, and the sum of the others. A value with none is arbitrary.
  unsigned registers[3];
  size_t register_count;
};

// While a block is translated. Each acts before the instruction at `index`, in the order of asking.

void jitrig_qemu_call(const struct jitrig_call* call);
/// Whether a call can be given this register's value.
bool jitrig_qemu_can_pass(unsigned number);
/// Costs one store.
void jitrig_qemu_set_mark(size_t index, uintptr_t mark);

uintptr_t* jitrig_qemu_mark(struct jitrig_cpu* cpu);
/// Has the code there translated again before it next runs. Needs the lock.
void jitrig_qemu_forget_code(uint64_t start, uint64_t size);

enum jitrig_register_place {
  JITRIG_REGISTER_ABSENT,
  JITRIG_REGISTER_IN_CPU,    ///< At an offset from the `jitrig_cpu`, in the host's byte order.
  JITRIG_REGISTER_IN_WINDOW, ///< Likewise, from where `jitrig_qemu_window` points.
  JITRIG_REGISTER_COMPUTED,
};

/// Registers have DWARF's numbers.
enum jitrig_register_place jitrig_qemu_find_register(struct jitrig_cpu* cpu, unsigned number,
                                                     ptrdiff_t* offset);
/// For an integer register.
void jitrig_qemu_write_register(struct jitrig_cpu* cpu, unsigned number, uint64_t value);
uint64_t jitrig_qemu_compute_register(struct jitrig_cpu* cpu, unsigned number);
/// The bytes of a vector register, in the order in which a store leaves them. Returns their number,
/// which is zero for any other register.
size_t jitrig_qemu_read_vector(struct jitrig_cpu* cpu, unsigned number, uint8_t* into, size_t room);
const uint8_t* const* jitrig_qemu_window(struct jitrig_cpu* cpu);
/// With the mode bit. Only in events: generated code does not keep it up to date.
uint64_t jitrig_qemu_pc(struct jitrig_cpu* cpu);

/// Where a guest's address lies in the host's memory, less that address.
uintptr_t jitrig_qemu_memory_base(void);
bool jitrig_qemu_is_readable(uint64_t start, uint64_t size);
/// Lays the register windows that are not yet in memory over a copy of it, as a kernel's stop
/// would.
void jitrig_qemu_show_windows(struct jitrig_cpu* cpu, uint64_t start, uint8_t* copy, size_t size);
/// Whether QEMU supplies this code in the kernel's place, as it does the vDSO.
bool jitrig_qemu_is_own_code(uint64_t address);

const char* jitrig_qemu_real_program(void);
/// Empty for none.
const char* jitrig_qemu_sysroot(void);
/// Returns its address.
uint64_t jitrig_qemu_auxiliary_vector(struct jitrig_cpu* cpu, size_t* size);

// Copies. One is a fork of this thread alone, which shares no memory that it could write to.

/// What QEMU knows a block's translation by.
struct jitrig_block_key {
  uint64_t start, end, cs_base;
  uint32_t flags, cflags;
};

/// Where a C library has handlers return to; zeros for the kernel's own stub.
struct jitrig_restorer {
  uint64_t field;    ///< In `struct sigaction`.
  uint64_t argument; ///< Of the system call.
};

/// Signals and system calls have the host's numbers.
struct jitrig_copy_events {
  /// The frame for a signal has been built.
  void (*handler_entered)(void);
  /// Of a handler. Addresses have no mode bit.
  void (*block)(uint64_t start);
  /// Of the program, once it has been resumed.
  void (*instruction)(uint64_t address, uintptr_t host_pc);
  void (*translated)(const struct jitrig_block_key* key);
  void (*restorer_given)(const struct jitrig_restorer* restorer);
  void (*calling_system)(void);
  /// For a call that may block. Returns whether it has given the result in the kernel's place.
  bool (*answers)(long number, const long* arguments, long* result);
  void (*faulted)(int signal, uint64_t address);
  /// By a signal, or with zero by leaving the program. It must not return.
  void (*ended)(int signal);
};

/// From a callback of a block, with the lock held. Returns as `fork` does; the copy has no lock.
int jitrig_qemu_fork_copy(const struct jitrig_copy_events* events);
/// Spares later copies the work. From a callback of a block, with the lock held.
void jitrig_qemu_translate_for_copies(const struct jitrig_block_key* key);
/// Gives the CPU its exact state at the instruction whose callback returns to `host_pc`.
void jitrig_qemu_rewind_copy(uintptr_t host_pc);
/// Whether it is in a delay slot, where a kernel would interrupt the branch instead.
bool jitrig_qemu_in_delay_slot(void);
uint64_t jitrig_qemu_map_in_copy(size_t size);
/// Delivers SIGPROF to `handler`, and does not return. `stack` is the lowest byte in use.
void jitrig_qemu_raise_in_copy(uint64_t handler, const struct jitrig_restorer* restorer,
                               uint64_t stack);
/// As a handler returns.
void jitrig_qemu_resume_program_in_copy(void);
/// Serves GDB on a Unix socket, and returns when that lets the copy run.
bool jitrig_qemu_await_debugger(const char* socket);

#ifdef __cplusplus
}
#endif
