// A JIT that tells perf of two functions, and makes the mistake that its argument names.
//
//   cc examples/faults/perf_jit.c -o jit && jitrig check -- ./jit lost-record

#include "jit.h"

#include <elf.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

struct jitdump_header {
  uint32_t magic, version, total_size, elf_mach, padding, pid;
  uint64_t timestamp, flags;
};

// The function's name and its code follow.
struct code_load {
  uint32_t id, total_size;
  uint64_t timestamp;
  uint32_t pid, tid;
  uint64_t vma, code_addr, code_size, code_index;
};

static uint64_t now(void) {
  struct timespec time;
  // `perf record -k mono` stamps its samples with CLOCK_MONOTONIC.
  clock_gettime(fault("lost-record") ? CLOCK_REALTIME : CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void put(int file, const void* bytes, size_t size) {
  require(write(file, bytes, size) == (ssize_t)size, "write");
}

static int open_jitdump(void) {
  char path[32];
  snprintf(path, sizeof path, "jit-%d.dump", getpid());
  const int file = open(path, O_CREAT | O_TRUNC | O_RDWR, 0666);
  require(file >= 0, path);
  const struct jitdump_header header = {0x4a695444, 1,        sizeof header, EM_X86_64,
                                        0,          getpid(), now(),         0};
  put(file, &header, sizeof header);
  if (!fault("jitdump-not-mapped")) { // perf learns of the file only from this mapping.
    require(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED, "mmap");
  }
  return file;
}

static void* publish(int file, const char* name, void* code) {
  static uint64_t next_index;
  struct code_load load = {.total_size = sizeof load + strlen(name) + 1 + sizeof machine_code,
                           .timestamp = now(),
                           .pid = getpid(),
                           .tid = getpid(),
                           .vma = (uintptr_t)code,
                           .code_addr = (uintptr_t)code,
                           .code_size = sizeof machine_code,
                           .code_index = next_index++};
  if (fault("malformed-jitdump")) {
    load.total_size -= sizeof machine_code; // The size leaves out the code.
  }
  if (fault("repeated-code-index")) {
    load.code_index = 0; // The same for every function.
  }
  put(file, &load, sizeof load);
  put(file, name, strlen(name) + 1);
  put(file, code, sizeof machine_code);
  return code;
}

static void run_with_perf_map(void* code) {
  char path[32];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  const int file = open(path, O_CREAT | O_TRUNC | O_WRONLY, 0666);
  require(file >= 0, path);
  dprintf(file, "%lx first\n", (uintptr_t)code); // The size is missing: START SIZE NAME.
  run(code);
  unlink(path); // A real JIT leaves it for perf.
}

int main(int argc, char** argv) {
  choose_fault(argc, argv);
  if (fault("malformed-perf-map")) {
    run_with_perf_map(generate());
    return 0;
  }
  const int file = open_jitdump();
  run(publish(file, "first", generate()));
  run(publish(file, "second", generate()));
  return 0;
}
