// A JIT that takes its code and tables from files, and what to do with them from its arguments:
//
//   load=X      copy X.code into place, as pieces of an address, a size and the bytes; and the
//               segments of X.guest, which hold its constants
//   unmap       give up the memory of all code
//   gdb=X       register X.elf with GDB; ungdb takes it back
//   frames=X    give X.frames to __register_frame; unframes takes it back
//   dump=X      stamp the jitdump records of X.records, and buffer them; flush writes the buffer
//   fork        go on in a child. The parent waits for it, and then flushes.
//   call=N      call the first piece with N; thread=N does on a new thread, and fiber=N on the heap
//   race        call it with 0 and with 1, on two threads at once
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

struct entry {
  struct entry *next, *previous;
  const void* object;
  uint64_t size;
} entry;
struct {
  uint32_t version, action;
  struct entry *relevant, *first;
} __jit_debug_descriptor = {1};
__attribute__((noinline)) void __jit_debug_register_code(void) {
  __asm__ volatile("" ::: "memory");
}
#ifdef __arm__ // Its libgcc reads another kind of table.
#define __register_frame(table) abort()
#define __deregister_frame(table) abort()
#else
void __register_frame(void*);
void __deregister_frame(void*);
#endif

enum { page = 1 << 16, capacity = 1 << 20 };
static void (*first_function)(long);
static char* pages[64];
static int page_count;
static char buffer[capacity];
static size_t buffered;
static int jitdump = -1;

static char* read_input(const char* name, const char* suffix, size_t* size) {
  char path[256];
  snprintf(path, sizeof path, "%s.%s", name, suffix);
  FILE* file = fopen(path, "r");
  char* bytes = calloc(1, capacity);
  *size = fread(bytes, 1, capacity, file);
  fclose(file);
  return bytes;
}

static void map_page(char* start) {
  for (int index = 0; index < page_count; ++index) {
    if (pages[index] == start) {
      return;
    }
  }
  pages[page_count++] = mmap(start, page, PROT_READ | PROT_WRITE | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

static char* place(uintptr_t address, const char* bytes, size_t size) {
  for (uintptr_t start = address & -page; start < address + size; start += page) {
    map_page((char*)start);
  }
  memcpy((char*)address, bytes, size);
  __builtin___clear_cache((char*)address, (char*)address + size);
  return (char*)address;
}

static void load(const char* name) {
  size_t size;
  const char* guest = read_input(name, "guest", &size);
  const ElfW(Ehdr)* header = (const void*)guest;
  for (int index = 0; index < header->e_phnum; ++index) {
    const ElfW(Phdr)* segment = (const ElfW(Phdr)*)(guest + header->e_phoff) + index;
    if (segment->p_type == PT_LOAD) {
      place(segment->p_vaddr, guest + segment->p_offset, segment->p_filesz);
    }
  }
  const char* pieces = read_input(name, "code", &size);
  uint64_t range[2];
  for (size_t at = 0; at < size; at += sizeof range + range[1]) {
    memcpy(range, pieces + at, sizeof range);
    char* start = place(range[0], pieces + at + sizeof range, range[1]);
    first_function = at == 0 ? (void (*)(long))start : first_function;
  }
}

static void tell_gdb(uint32_t action) {
  __jit_debug_descriptor.action = action;
  __jit_debug_descriptor.relevant = &entry;
  __jit_debug_descriptor.first = action == 1 ? &entry : NULL;
  __jit_debug_register_code();
}

static void dump(const char* name) {
  size_t size;
  if (jitdump < 0) {
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    jitdump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
    const char* header = read_input(name, "header", &size);
    if (write(jitdump, header, size) < 0) {
      abort();
    }
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, jitdump, 0);
  }
  char* records = read_input(name, "records", &size);
  uint32_t record_size;
  for (size_t at = 0; at < size; at += record_size) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const uint64_t stamp = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
    memcpy(&record_size, records + at + 4, sizeof record_size);
    memcpy(records + at + 8, &stamp, sizeof stamp);
    if (memcmp(records + at, &(uint32_t){0}, sizeof(uint32_t)) == 0) { // A load
      memcpy(records + at + 16, &(uint32_t){getpid()}, sizeof(uint32_t));
    }
  }
  memcpy(buffer + buffered, records, size);
  buffered += size;
}

static void flush(void) {
  if (buffered != 0 && write(jitdump, buffer, buffered) < 0) {
    abort();
  }
  buffered = 0;
}

static void go_on_in_child(void) {
  const pid_t child = fork();
  if (child != 0) {
    int status;
    waitpid(child, &status, 0);
    flush();
    exit(status != 0);
  }
  buffered = 0;
}

static void* call(void* argument) {
  first_function((long)argument);
  return NULL;
}

static long fiber_argument;
static ucontext_t home, fiber;

/// Under QEMU for SPARC, a return to `uc_link` ends the process.
static void start_fiber(void) {
  call((void*)fiber_argument);
  swapcontext(&fiber, &home);
}

static void call_on_fiber(long argument) {
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = malloc(8 << 20), .ss_size = 8 << 20};
  fiber_argument = argument;
  makecontext(&fiber, start_fiber, 0);
  swapcontext(&home, &fiber);
}

static void call_on_threads(long first, long last) {
  pthread_t threads[2];
  for (long argument = first; argument <= last; ++argument) {
    pthread_create(&threads[argument], NULL, call, (void*)argument);
  }
  for (long argument = first; argument <= last; ++argument) {
    pthread_join(threads[argument], NULL);
  }
}

int main(int argc, char** argv) {
  char* frames = NULL;
  for (int index = 1; index < argc; ++index) {
    const char* step = strtok(argv[index], "=");
    const char* value = strtok(NULL, "");
    size_t size;
    if (!strcmp(step, "load")) {
      load(value);
    } else if (!strcmp(step, "unmap")) {
      while (page_count > 0) {
        munmap(pages[--page_count], page);
      }
    } else if (!strcmp(step, "gdb")) {
      entry.object = read_input(value, "elf", &size);
      entry.size = size;
      tell_gdb(1);
    } else if (!strcmp(step, "ungdb")) {
      tell_gdb(2);
    } else if (!strcmp(step, "frames")) {
      frames = read_input(value, "frames", &size);
      __register_frame(frames);
    } else if (!strcmp(step, "unframes")) {
      __deregister_frame(frames);
    } else if (!strcmp(step, "dump")) {
      dump(value);
    } else if (!strcmp(step, "flush")) {
      flush();
    } else if (!strcmp(step, "fork")) {
      go_on_in_child();
    } else if (!strcmp(step, "call")) {
      call((void*)atol(value));
    } else if (!strcmp(step, "thread")) {
      call_on_threads(atol(value), atol(value));
    } else if (!strcmp(step, "race")) {
      call_on_threads(0, 1);
    } else if (!strcmp(step, "fiber")) {
      call_on_fiber(atol(value));
    } else {
      abort();
    }
  }
  flush();
  return 0;
}
