// An x86-64 JIT that tells perf of two functions. Its argument names one thing to do otherwise.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// push rbp; mov rbp, rsp; nop; pop rbp; ret; and a byte of padding
static const uint8_t code[8] = {0x55, 0x48, 0x89, 0xe5, 0x90, 0x5d, 0xc3, 0xcc};
static const char* twist;
static FILE* file;

static int is(const char* name) { return strcmp(twist, name) == 0; }

static void begin_record(uint32_t kind, size_t size) {
  struct timespec now;
  clock_gettime(is("wall-clock") ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
  const uint64_t stamp = now.tv_sec * 1000000000ULL + now.tv_nsec;
  fwrite((uint32_t[]){kind, 16 + size}, 8, 1, file);
  fwrite(&stamp, 8, 1, file);
}

static void write_lines(uint8_t* at) {
  const struct {
    uint64_t address;
    uint32_t line, discriminator;
    char name[8];
  } lines[] = {{(uintptr_t)at, 10, 0, "abc.txt"},
               {(uintptr_t)at + 4, 11, 0, "abc.txt"},
               {(uintptr_t)at + 7, 12, 0, "abc.txt"}};
  begin_record(2, 16 + sizeof lines);
  fwrite((uint64_t[]){(uintptr_t)at, 3}, 16, 1, file);
  fwrite(lines, sizeof lines, 1, file);
}

static void write_table(void) {
  struct __attribute__((packed)) {
    uint8_t cie[24];
    int32_t length, cie_pointer, start, size;
    uint8_t rows[16];
    int32_t end;
    uint8_t encodings[4];
    int32_t table, count, function, fde;
  } all = {{20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1},
           28,
           28,
           -40,
           sizeof code,
           {0, 0x41, 0x0e, 16, 0x86, 2, 0x45, 0x0e, 8, 0xc6},
           0,
           {1, 0x1b, 3, 0x3b},
           -64,
           1,
           -68,
           -36};
  all.encodings[2] = is("no-search-table") ? 0xff : all.encodings[2];
  begin_record(4, 24 + sizeof all);
  fwrite((uint64_t[]){sizeof all, 20, is("table-unmapped") ? 0 : sizeof all}, 24, 1, file);
  fwrite(&all, sizeof all, 1, file);
}

static void write_load(uint8_t* at, const char* name) {
  const uint32_t pid = is("no-pid") ? 0 : getpid();
  begin_record(0, 40 + strlen(name) + 1 + sizeof code);
  fwrite((uint32_t[]){pid, pid}, 8, 1, file);
  fwrite((uint64_t[]){(uintptr_t)at, (uintptr_t)at, sizeof code, name[0]}, 32, 1, file);
  fwrite(name, strlen(name) + 1, 1, file);
  fwrite(code, sizeof code, 1, file);
}

static void write_jitdump(uint8_t* first, uint8_t* second) {
  char path[64];
  sprintf(path, "jit-%d.dump", is("other-name") ? 1 : getpid());
  file = fopen(path, "w+");
  fwrite((uint32_t[]){0x4a695444, 1, 40, 62, 0, getpid(), 0, 0, is("cycles-flag"), 0}, 40, 1, file);
  mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);
  write_lines(is("lines-of-another") ? second : first);
  write_table();
  write_load(first, "first");
  if (is("closed")) {
    begin_record(3, 0);
  }
  write_table();
  write_load(second, "second");
}

static void write_map(uint8_t* first, uint8_t* second) {
  char path[64];
  char draft[80];
  sprintf(path, "%s/perf-%d.map", is("map-elsewhere") ? "." : "/tmp", getpid());
  sprintf(draft, "%s%s", path, is("map-renamed") ? ".new" : "");
  file = is("map-elsewhere") ? fopen(draft, "w") : fdopen(creat(draft, 0600), "w");
  fprintf(file, "%p 8 first\n%p 8 %s\n", first, second, is("map-short-name") ? "f" : "second");
  fflush(file);
  rename(draft, path);
  puts(path);
}

int main(int count, char** words) {
  twist = count > 1 ? words[1] : "";
  const int memory = is("map-of-memfd") ? memfd_create("code", 0) : -1;
  const int flags =
      memory < 0 || ftruncate(memory, 4096) ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  uint8_t* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, memory, 0);
  uint8_t* first = page + 1024;
  uint8_t* second = first + (is("table-overlaid") ? 16 : is("code-overlaid") ? -16 : 256);
  memcpy(first, code, sizeof code);
  memcpy(second, code, sizeof code);
  (strncmp(twist, "map", 3) == 0 ? write_map : write_jitdump)(first, second);
  fflush(file);
  ((void (*)(void))first)();
  ((void (*)(void))second)();
  return 0;
}
