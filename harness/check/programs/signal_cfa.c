// Exits with zero if libgcc, in a signal's handler, gives the interrupted frame the stack pointer
// that the signal's context holds.
#define _GNU_SOURCE
#include <signal.h>
#include <ucontext.h>
#include <unwind.h>

#if defined(__i386__)
#define SP(context) (context)->uc_mcontext.gregs[REG_ESP]
#elif defined(__powerpc64__)
#define SP(context) (context)->uc_mcontext.gp_regs[1]
#else
#define SP(context) (context)->uc_mcontext.uc_regs->gregs[1]
#endif

static volatile sig_atomic_t status = 1;

static _Unwind_Reason_Code look(struct _Unwind_Context* frame, void* context) {
  int is_interrupted = 0;
  _Unwind_GetIPInfo(frame, &is_interrupted);
  if (is_interrupted && _Unwind_GetCFA(frame) == (_Unwind_Word)SP((ucontext_t*)context)) {
    status = 0;
  }
  return is_interrupted ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void handle(int signal, siginfo_t* about, void* context) {
  _Unwind_Backtrace(look, context);
}

int main(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, 0);
  raise(SIGUSR1);
  return status;
}
