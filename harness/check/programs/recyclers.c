// recyclers COUNT FLAGS: four threads each put COUNT functions at an address of their own, publish
// them with jitrig_option_flags, and call them and one that all share, as a timer's handler does
// too. For x86_64.
#include <jitrig/emit.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

typedef void Code(void*);
static int count;
static jitrig_options options;
static Code* shared;

static void leaf(void) {}

static void on_tick(int signal) { shared(leaf); }

static jitrig_registration* publish(char* code, char size) {
  memcpy(code, "\x48\x83\xec_\xff\xd7\x48\x83\xc4_\xc3", 11); // sub rsp; call rdi; add rsp; ret
  code[3] = code[9] = size;
  const jitrig_event events[] = {{4, JITRIG_DEF_CFA_OFFSET, 0, 8 + size},
                                 {10, JITRIG_DEF_CFA_OFFSET, 0, 8}};
  const jitrig_function function = {
      .name = "f", .address = (uintptr_t)code, .size = 11, .events = events, .event_count = 2};
  jitrig_registration* registration;
  if (jitrig_register(&function, 1, &options, &registration) != JITRIG_OK) {
    abort();
  }
  return registration;
}

static char* new_page(void) {
  return mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void* recycle(void* page) {
  for (int index = 0; index < count; ++index) {
    jitrig_registration* registration = publish(page, (char)(8 + 16 * (index % 7)));
    ((Code*)page)(leaf);
    shared(leaf);
    jitrig_unregister(registration);
  }
  return NULL;
}

int main(int argc, char** argv) {
  count = atoi(argv[1]);
  options.flags = atoi(argv[2]);
  shared = (Code*)new_page();
  publish((char*)shared, 8);
  sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
  pthread_t threads[4];
  for (int index = 0; index < 4; ++index) {
    pthread_create(&threads[index], NULL, recycle, new_page());
  }
  for (int index = 0; index < 4; ++index) {
    pthread_join(threads[index], NULL);
  }
  return 0;
}
