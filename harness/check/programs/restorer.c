// A signal stub with no table. With -DODD it starts with an instruction that unwinders do not
// expect. Exits 0 if libgcc's backtrace from the handler reaches main.
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#ifdef ODD
#define FIRST "nop\n"
#else
#define FIRST
#endif

#if defined(__x86_64__)
#define STUB "mov $15, %rax; syscall"
#elif defined(__i386__)
#define STUB "mov $173, %eax; int $0x80"
#elif defined(__aarch64__)
#define STUB "mov x8, #139; svc #0"
#elif defined(__s390x__)
#define STUB "svc 173"
#elif defined(__sparc__)
#define STUB "mov 101, %g1; ta 0x6d"
#endif

void own_stub(void);
__asm__(".text\n.skip 16\n.globl own_stub\n.type own_stub, %function\nown_stub: " FIRST STUB
        "\n.size own_stub, . - own_stub");

static volatile int reached;
int main(void);

static _Unwind_Reason_Code look(struct _Unwind_Context* context, void* unused) {
  reached |= _Unwind_GetRegionStart(context) == (_Unwind_Ptr)main;
  static int frames;
  return ++frames < 32 ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void own_handler(int signal) {
  _Unwind_Backtrace(look, 0);
  __asm__ volatile("");
}

int main(void) {
  enum { has_restorer = 0x04000000 };
  long action[6] = {(long)own_handler, SA_SIGINFO | has_restorer, (long)own_stub};
#ifdef __sparc__
  syscall(SYS_rt_sigaction, SIGUSR1, action, 0, (char*)own_stub - 8, 8);
#else
  syscall(SYS_rt_sigaction, SIGUSR1, action, 0, 8);
#endif
  kill(getpid(), SIGUSR1);
  return !reached;
}
