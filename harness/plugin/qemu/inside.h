#pragma once

// What the files of the bridge share. ci/build-qemu compiles them as one, bridge.c first.

// QEMU's headers depend on their order.
// clang-format off
#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/exec-all.h"
#include "qemu.h"
#include "loader.h"
#include "user-internals.h"
#include "user-mmap.h"
#include "user/page-protection.h"
#include "user/signal.h"
#include "signal-common.h"
#include "qemu/plugin.h"
#include "plugins/plugin.h"
#include "qemu/selfmap.h"
#include "tcg/tcg-op.h"
// clang-format on

#include "bridge.h"

#include <sys/syscall.h>

// WRAP declares what may have been declared below.
#pragma GCC diagnostic ignored "-Wredundant-decls"

/// ci/build-qemu has the linker send each call of `name` from another file here.
#define WRAP(result, name, ...)                                                                    \
  result __real_##name(__VA_ARGS__);                                                               \
  result __wrap_##name(__VA_ARGS__);                                                               \
  result __wrap_##name(__VA_ARGS__)

extern struct qemu_plugin_state plugin;

// Generated code needs two words within reach of the CPU's state. These count instructions in
// system emulation only.
#define MARK_FIELD icount_extra
#define THREAD_FIELD icount_budget

// QEMU keeps the blocks of each cluster of CPUs apart, so an address can be translated in several
// ways.
#define HANDLER_CLUSTER (1U << CF_CLUSTER_SHIFT) ///< A copy's, in a signal's handler.
#define PROGRAM_CLUSTER (2U << CF_CLUSTER_SHIFT) ///< A copy's, in the program.
#define MARKED_CLUSTER (4U << CF_CLUSTER_SHIFT)  ///< Entered by a thread that has a mark.

// bridge.c

/// Null when QEMU runs without the plugin, and in a copy.
extern const struct jitrig_events* events;
extern __thread void* this_thread;
/// Whether the first instruction is about to run, or has.
extern bool has_started;
/// Whether this thread's latest fault was in an instruction that had been translated.
extern __thread bool was_rewound;
void stop_events(void);
/// Fills in what depends on the family of the CPU.
void describe_block(struct jitrig_block* block);

// copy.c

/// Null except in a copy, in which no other event happens.
extern const struct jitrig_copy_events* copy_events;
/// Whether the program has ever mapped memory that a copy could write to and it could read.
extern bool has_shared_memory;
/// Whether the block that is being translated is one for copies.
bool is_block_of_copy(void);
void instrument_block_of_copy(const uint64_t* addresses, size_t count);
void give_copy_own_page(abi_ptr address);
void tell_copy_of_restorer(const struct target_sigaction* action, abi_ulong argument);

// forks.c

/// Before a system call, when no part of QEMU holds a pointer to what it has retired.
void free_retired_memory(void);
/// Stands around QEMU's own `clone`, for which it takes out the flags that QEMU would refuse.
abi_ulong before_clone(abi_ulong flags);
void after_clone(abi_long result);
/// Returns whether the write failed only because the child of a `vfork` watches that page.
bool note_write_after_vfork(abi_ptr address);
void report_to_vfork_parent(void);
void stop_reporting_to_vfork_parent(void);

// hidden.c

bool is_hidden(int file);
long close_all_but_hidden(unsigned first, unsigned last, int flags);

// launch.c

extern struct jitrig_launch launch;
extern bool has_copied_environment;
void name_program(void);
/// `path` itself, unless it stands for /proc/self/exe and that file has no name.
const char* reach_program(const char* path);
long execute(int* pending, struct jitrig_exec call);

// memory.c

extern bool has_mapped;
extern uint64_t vdso_address;
void forget_made_up_file(void);

// rewritable.c

void note_mapping(uint64_t start, uint64_t size, int flags, int file);
void add_rewritable(uint64_t start, uint64_t size);
void forget_rewritable(uint64_t start, uint64_t size);
bool is_rewritable(uint64_t start, uint64_t end);
void guard_rewritable_block(uint64_t start, uint64_t end);
void note_memory_file(const char* path, int file);
bool is_memory_file(int file);
/// For a call that reads or writes one, by the host's number.
long use_memory_file(long number, int file, long data, long size, uint64_t offset);

// signals.c

/// What QEMU has the host deliver in place of SIGABRT.
int abort_stand_in(void);
/// In a child, where the thread that was changing one is gone.
void free_signal_actions(void);
/// Gives the host thread the program's blocked and ignored signals for an `execve`, or undoes that.
void pass_on_signals(void);
void take_back_signals(void);

// stack.c

extern uint64_t stack_top;
/// Asks for room for the stack to grow in; then, once it is mapped, closes what is past the limit.
void reserve_stack(void);
void limit_stack(struct image_info* image);
abi_long set_stack_limit(pid_t process, uint64_t soft, uint64_t hard);

abi_long __real_target_mmap(abi_ulong, abi_ulong, int, int, int, off_t);
int __real_target_munmap(abi_ulong, abi_ulong);
int __real_walk_memory_regions(void*, walk_memory_regions_fn);
bool __real_page_check_range(target_ulong, target_ulong, int);
bool __real_cpu_restore_state(CPUState*, uintptr_t);
int __real_do_sigaction(int, const struct target_sigaction*, struct target_sigaction*, abi_ulong);
long __real_safe_syscall_base(int*, long, long, long, long, long, long, long);
long __real_syscall(long, long, long, long, long, long, long);
