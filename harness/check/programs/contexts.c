// Every way in which the C library leaves a stack or starts one.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <ucontext.h>

#define OPAQUE __attribute__((noipa))

static ucontext_t home, fiber;
static jmp_buf place;
static char stacks[3][1 << 18] __attribute__((aligned(16)));

OPAQUE static void own_leaf(void) {}

OPAQUE static void own_yield(void) {
  swapcontext(&fiber, &home);
  own_leaf();
}

OPAQUE static void own_fiber(void) {
  own_yield();
  own_yield();
  own_leaf();
}

OPAQUE static void* own_resumer(void* unused) {
  swapcontext(&home, &fiber);
  own_leaf();
  return unused;
}

OPAQUE static void own_jumper(void) {
  own_leaf();
  longjmp(place, 1);
}

OPAQUE static void own_handler(int signal) {
  own_leaf();
  own_leaf();
}

OPAQUE static int own_child(void* unused) {
  own_leaf();
  return 0;
}

int main(void) {
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stacks[0], .ss_size = sizeof stacks[0]};
  fiber.uc_link = &home;
  makecontext(&fiber, own_fiber, 0);
  own_resumer(NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, own_resumer, NULL);
  pthread_join(thread, NULL);

  if (setjmp(place) == 0) {
    own_jumper();
  }

  sigaltstack(&(stack_t){.ss_sp = stacks[1], .ss_size = sizeof stacks[1]}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = own_handler, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);

  clone(own_child, stacks[2] + sizeof stacks[2], SIGCHLD, NULL);
  wait(NULL);
  // Last, since on sparc64 under QEMU the end of a fiber ends the program.
  own_resumer(NULL);
  return 0;
}
