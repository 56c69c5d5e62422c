// Preloaded into an x86-64 runtime, it generates one faulty function, publishes it in the way that
// the runtime publishes its own, and runs it. PLANT is "jitdump" or "perf-map".
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// sub rsp, 8; mov [rsp], rbp; xor ebp, ebp; call rdi; pop rbp; ret
static const uint8_t planted[] = {0x48, 0x83, 0xec, 8,    0x48, 0x89, 0x2c,
                                  0x24, 0x31, 0xed, 0xff, 0xd7, 0x5d, 0xc3};

static void write_perf_map(const void* code) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "a");
  fprintf(map, "%lx %zx planted\n", (unsigned long)code, sizeof planted);
  fclose(map);
}

/// The FDE says nothing of the first instruction.
static void write_jitdump(const void* code) {
  // The table lies 16 bytes after the code, and its header after that.
  const int32_t cie[] = {20, 0, 0x00527a01, 0x01107801, 0x08070c1b, 0x00000190};
  const int32_t fde[] = {16, 28, -48, sizeof planted, 0, 0};
  const int32_t search[] = {0x3b031b01, -52, 1, -64, -24};
  const uint32_t pid = getpid();
  const uint32_t header[] = {0x4a695444, 1, 40, 62, 0, pid, 0, 0, 0, 0};
  const uint32_t table_size = sizeof cie + sizeof fde + sizeof search;
  const uint32_t unwinding[] = {4, 40 + table_size, 0, 0,          table_size,
                                0, sizeof search,   0, table_size, 0};
  const uint32_t load[] = {0, 56 + sizeof "planted" + sizeof planted, 0, 0, pid, pid};
  const uint64_t place[] = {(uintptr_t)code, (uintptr_t)code, sizeof planted, 1};
  char path[64];
  mkdir("planted", 0700);
  snprintf(path, sizeof path, "planted/jit-%u.dump", pid);
  FILE* dump = fopen(path, "w+");
#define PUT(data) fwrite(data, sizeof(data), 1, dump)
  PUT(header), PUT(unwinding), PUT(cie), PUT(fde), PUT(search);
  PUT(load), PUT(place), PUT("planted"), PUT(planted);
  fflush(dump);
  mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
}

__attribute__((constructor)) static void plant(void) {
  const char* way = getenv("PLANT");
  void* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, planted, sizeof planted);
  (strcmp(way, "jitdump") == 0 ? write_jitdump : write_perf_map)(code);
  ((void (*)(pid_t (*)(void)))code)(getpid);
}
