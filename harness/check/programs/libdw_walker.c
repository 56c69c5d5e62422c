// libdw as a walker for x86-64: it unwinds this very process from the signal's context.
#define _GNU_SOURCE
#include <elfutils/libdwfl.h>
#include <ucontext.h>
#include <unistd.h>

static Dwfl* session;
static const greg_t* interrupted;

struct trace {
  void** pcs;
  int count, max;
};

static pid_t next_thread(Dwfl* unused, void* argument, void** thread) {
  const int is_first = *thread == NULL;
  *thread = &session;
  return is_first;
}

static bool read_word(Dwfl* unused, Dwarf_Addr address, Dwarf_Word* word, void* argument) {
  *word = *(Dwarf_Word*)address;
  return true;
}

static bool give_registers(Dwfl_Thread* thread, void* argument) {
  static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                              REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  Dwarf_Word values[17];
  for (int index = 0; index < 17; ++index) {
    values[index] = interrupted[order[index]];
  }
  return dwfl_thread_state_registers(thread, 0, 17, values);
}

static int add_frame(Dwfl_Frame* frame, void* opaque) {
  struct trace* trace = opaque;
  Dwarf_Addr pc = 0;
  dwfl_frame_pc(frame, &pc, NULL);
  trace->pcs[trace->count++] = (void*)pc;
  return trace->count == trace->max;
}

static int find_no_debug_file() { return -1; }

int walk(void** pcs, int max, void* ucontext) {
  struct trace trace = {pcs, 0, max};
  interrupted = ((ucontext_t*)ucontext)->uc_mcontext.gregs;
  dwfl_getthread_frames(session, 1, add_frame, &trace);
  return trace.count;
}

__attribute__((constructor)) static void read_files(void) {
  static const Dwfl_Callbacks files = {.find_elf = dwfl_linux_proc_find_elf,
                                       .find_debuginfo = find_no_debug_file};
  static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                .memory_read = read_word,
                                                .set_initial_registers = give_registers};
  void* pcs[16];
  ucontext_t here;
  session = dwfl_begin(&files);
  dwfl_linux_proc_report(session, getpid());
  dwfl_report_end(session, NULL, NULL);
  dwfl_attach_state(session, NULL, 1, &threads, NULL);
  getcontext(&here);
  walk(pcs, 16, &here);
}
