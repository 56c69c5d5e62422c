// Throw-away copies of the process, in which a function is run as a signal's handler.

#include "inside.h"

#include "accel/tcg/internal-common.h"
#include "exec/gdbstub.h"
#include "gdbstub/user.h"
#include "qapi/error.h"

/// A handler gets a stack of its own where the thread's has less room than this.
#define HANDLER_STACK (256U << 10U)

const struct jitrig_copy_events* copy_events;
bool has_shared_memory;

static uint32_t cluster_of_block(void) { return tcg_ctx->gen_tb->cflags & CF_CLUSTER_MASK; }

bool is_block_of_copy(void) {
  return cluster_of_block() == HANDLER_CLUSTER || cluster_of_block() == PROGRAM_CLUSTER;
}

static void on_handler_block(void* unused, void* start, uint64_t first, uint64_t second) {
  copy_events->block((uintptr_t)start);
}

static void on_program_instruction(void* unused, void* address, uint64_t first, uint64_t second) {
  copy_events->instruction((uintptr_t)address, (uintptr_t)__builtin_return_address(0));
}

void instrument_block_of_copy(const uint64_t* addresses, size_t count) {
  const TranslationBlock* block = tcg_ctx->gen_tb;
  if (cluster_of_block() == HANDLER_CLUSTER) {
    jitrig_qemu_call(&(struct jitrig_call){0, on_handler_block, (void*)addresses[0]});
  } else {
    for (size_t index = 0; index < count; ++index) {
      jitrig_qemu_call(
          &(struct jitrig_call){index, on_program_instruction, (void*)addresses[index]});
    }
  }
  if (copy_events && block->cflags == thread_cpu->tcg_cflags && !jitrig_qemu_in_delay_slot()) {
    copy_events->translated(&(struct jitrig_block_key){
        addresses[0], addresses[count], block->cs_base, block->flags, block->cflags});
  }
}

/// Blocks are not chained, since that would write to pages which the copy could go on sharing.
static void enter_cluster(uint32_t cluster) {
  thread_cpu->MARK_FIELD = 0;
  thread_cpu->tcg_cflags =
      (thread_cpu->tcg_cflags & ~(CF_CLUSTER_MASK | CF_PARALLEL)) | cluster | CF_NO_GOTO_TB;
}

void jitrig_qemu_resume_program_in_copy(void) { enter_cluster(PROGRAM_CLUSTER); }

void jitrig_qemu_translate_for_copies(const struct jitrig_block_key* key) {
  // A full buffer would make QEMU leave the block that we are in.
  const size_t margin = 4U << 20U;
  if (tcg_code_size() + margin < tcg_code_capacity() &&
      page_check_range(key->start, key->end - key->start, PAGE_EXEC)) {
    tb_gen_code(thread_cpu, key->start, key->cs_base, key->flags, (int)key->cflags);
  }
}

static void forget_other_threads(void) {
  CPUState *cpu, *next;
  CPU_FOREACH_SAFE(cpu, next) {
    if (cpu != thread_cpu) {
      QTAILQ_REMOVE_RCU(&cpus_queue, cpu, node);
    }
  }
  qemu_init_cpu_list();
  thread_cpu->has_waiter = false;
  QSIMPLEQ_INIT(&thread_cpu->work_list);
}

static void protect_shared_memory(void) {
  IntervalTreeRoot* maps = read_self_maps();
  for (IntervalTreeNode* node = interval_tree_iter_first(maps, 0, -1); node;
       node = interval_tree_iter_next(node, 0, -1)) {
    const MapInfo* map = container_of(node, MapInfo, itree);
    if (!map->is_priv && map->is_write && h2g_valid(node->start) &&
        page_get_flags(h2g(node->start)) != 0) {
      mprotect((void*)node->start, node->last - node->start + 1, PROT_READ);
    }
  }
  free_self_maps(maps);
}

/// At a copy's first write to a page that may be shared.
void give_copy_own_page(abi_ptr address) {
  const size_t size = qemu_real_host_page_size();
  void* page = QEMU_ALIGN_PTR_DOWN(g2h_untagged(address), size);
  void* own = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mremap(memcpy(own, page, size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page);
}

int jitrig_qemu_fork_copy(const struct jitrig_copy_events* events) {
  // With no signal for its end, the program neither hears of it nor finds it with `wait`.
  const int child = (int)syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child != 0) {
    return child;
  }
  stop_events();
  free_signal_actions();
  stop_reporting_to_vfork_parent();
  copy_events = events;
  forget_other_threads();
  while (have_mmap_lock()) {
    mmap_unlock();
  }
  TaskState* task = get_task_state(thread_cpu);
  memset(task->sigtab, 0, sizeof task->sigtab);
  task->signal_pending = 0;
  if (has_shared_memory) {
    protect_shared_memory();
  }
  return 0;
}

uint64_t jitrig_qemu_map_in_copy(size_t size) {
  return (abi_ulong)target_mmap(0, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void jitrig_qemu_rewind_copy(uintptr_t host_pc) { cpu_restore_state(thread_cpu, host_pc); }

void tell_copy_of_restorer(const struct target_sigaction* action, abi_ulong argument) {
  struct jitrig_restorer restorer = {.argument = argument};
#ifdef TARGET_SA_RESTORER
  abi_ulong flags;
  __get_user(flags, &action->sa_flags);
  __get_user(restorer.field, &action->sa_restorer);
  restorer.field = flags & TARGET_SA_RESTORER ? (abi_ulong)restorer.field : 0;
#endif
  copy_events->restorer_given(&restorer);
}

void jitrig_qemu_raise_in_copy(uint64_t handler, const struct jitrig_restorer* restorer,
                               uint64_t stack) {
  TaskState* task = get_task_state(thread_cpu);
  struct target_sigaction action = {};
  abi_ulong flags = TARGET_SA_SIGINFO;
  if (!page_check_range(stack - HANDLER_STACK, HANDLER_STACK, PAGE_WRITE_ORG)) {
    static uint64_t own_stack;
    own_stack = own_stack != 0 ? own_stack : jitrig_qemu_map_in_copy(HANDLER_STACK);
    task->sigaltstack_used.ss_sp = own_stack;
    task->sigaltstack_used.ss_size = HANDLER_STACK;
    flags |= TARGET_SA_ONSTACK;
  }
#ifdef TARGET_SA_RESTORER
  flags |= restorer->field != 0 ? TARGET_SA_RESTORER : 0;
  __put_user(restorer->field, &action.sa_restorer);
#endif
  __put_user(handler, &action._sa_handler);
  __put_user(flags, &action.sa_flags);
  task->signal_pending = 0;
  __real_do_sigaction(TARGET_SIGPROF, &action, NULL, restorer->argument);
  sigdelset(&task->signal_mask, SIGPROF);
  queue_signal(cpu_env(thread_cpu), TARGET_SIGPROF, QEMU_SI_KILL,
               &(target_siginfo_t){.si_signo = TARGET_SIGPROF, .si_code = TARGET_SI_KERNEL});
  enter_cluster(HANDLER_CLUSTER);
  thread_cpu->exception_index = EXCP_INTERRUPT;
  cpu_loop_exit(thread_cpu);
}

bool jitrig_qemu_await_debugger(const char* socket) { return gdbserver_start(socket, NULL); }
