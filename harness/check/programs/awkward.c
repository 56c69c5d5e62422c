// Programs that make it hard to prove anything, for x86_64. The arguments name what to do, in
// order.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "function.h"

FUNCTION(right, "ret");
FUNCTION(wrong_at_times, "test %rdi, %rdi; jz 1f; push %rax; pop %rax; 1: ret");
// One path gives up r12. The other keeps it, with no rule.
FUNCTION(two_paths, "test %rdi, %rdi; jz 1f; inc %r12; ret; 1: push %r12; .cfi_def_cfa_offset 16;"
                    "inc %r12; nop; pop %r12; .cfi_def_cfa_offset 8; ret");
// Its rows end the walk, as a stack's first frame may.
FUNCTION(vast, "sub $0x300000, %rsp; .cfi_undefined rip; nop; add $0x300000, %rsp;"
               ".cfi_offset rip, -8; ret");

// A call that is known for one only when it returns.
FUNCTION(call_by_jump,
         "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp; "
         ".cfi_def_cfa_register rbp;"
         "lea 1f(%rip), %rax; push %rax; jmp *%rdi; 1: pop %rbp; .cfi_def_cfa rsp, 8; ret");

// It has no table, and keeps no chain.
void builtin(void (*)(long));
__asm__(".text; .type builtin, @function; builtin: push %rax; call *%rdi; pop %rax; ret;"
        ".size builtin, .-builtin");

// No record is about the callee, so the caller's wrong row is nobody's business.
__asm__(".type bare, @function; bare: push %rax; call right; pop %rax; ret; .size bare, .-bare");
FUNCTION(bystander, "push %rax; call bare; pop %rax; ret");

typedef void Code(long);
enum { page = 4096, code_rights = PROT_READ | PROT_WRITE | PROT_EXEC };
// push rbp; then mov rbp, rsp, a nop or xor rbp, rbp; pop rbp; ret
static const char linked[] = "\x55\x48\x89\xe5\x5d\xc3";
static const char unlinked[] = "\x55\x90\x90\x90\x5d\xc3";
static const char astray[] = "\x55\x48\x31\xed\x90\x5d\xc3";

static char* generate(char* at, const char* code) {
  at = at != NULL ? at : mmap(NULL, page, code_rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memcpy(at, code, strlen(code));
}

static char* name_in_map(char* code, const char* name) {
  static int map;
  char path[32];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  if (map == 0) {
    map = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    unlink(path);
  }
  dprintf(map, "%lx 8 %s\n", (unsigned long)code, name);
  return code;
}

/// The record is written only after the code has run.
static void run_builtin(void) {
  char path[32];
  snprintf(path, sizeof path, "jit-%d.dump", getpid());
  const int dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
  builtin(right);
  bystander(0);
  struct {
    unsigned magic, version, header_size, machine, unused, pid;
    unsigned long stamp_and_flags[2];
    unsigned kind, record_size;
    unsigned long stamp, thread, address, code_address, code_size, index;
    char name[11], code[5];
  } file = {0x4a695444, 1, 40, 62, .record_size = 72, .code_size = 5, .name = "Builtin:Go"};
  file.address = file.code_address = (unsigned long)builtin;
  memcpy(file.code, builtin, 5);
  write(dump, &file, sizeof file);
}

static void call_in_library(long argument) {
  void* library = dlopen("./awkward.so", RTLD_NOW);
  ((Code*)dlsym(library, "wrong_at_times"))(argument);
  dlclose(library);
}

static void run_at_end_of_file(void) {
  const int file = memfd_create("code", 0);
  if (pwrite(file, linked, 6, page - 6) == 6) {
    ((Code*)((char*)mmap(NULL, 2 * page, code_rights, MAP_SHARED, file, 0) + page - 6))(0);
  }
}

/// As ThreadSanitizer does, where the program has nothing and QEMU may have much.
static void map_over_holes(void) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  mmap((char*)0x550000000000, 0x20000000000, PROT_NONE, flags, -1, 0);
}

int main(int count, char** words) {
  for (int index = 1; index < count; ++index) {
    const char* word = words[index];
    right(0);
    if (!strcmp(word, "wrong")) {
      wrong_at_times(1);
    } else if (!strcmp(word, "paths")) {
      two_paths(0);
      __asm__ volatile("mov $1, %%edi; call two_paths" ::: "rdi", "r12");
    } else if (!strcmp(word, "vast")) {
      vast(0);
    } else if (!strcmp(word, "published")) {
      ((Code*)name_in_map(generate(NULL, linked), "linked"))(0);
    } else if (!strcmp(word, "unpublished")) {
      ((Code*)generate(NULL, linked))(0);
    } else if (!strcmp(word, "unlinked")) {
      ((Code*)name_in_map(generate(NULL, unlinked), "unlinked"))(0);
    } else if (!strcmp(word, "jump-to-linked")) {
      call_by_jump((long)name_in_map(generate(NULL, linked), "linked"));
    } else if (!strcmp(word, "jump-to-unlinked")) {
      call_by_jump((long)name_in_map(generate(NULL, unlinked), "unlinked"));
    } else if (!strcmp(word, "renamed")) {
      char* code = name_in_map(generate(NULL, astray), "first");
      ((Code*)code)(0);
      ((Code*)name_in_map(generate(code, linked), "second"))(0);
    } else if (!strcmp(word, "builtin")) {
      run_builtin();
    } else if (!strcmp(word, "reloaded")) {
      call_in_library(1);
      call_in_library(0);
    } else if (!strcmp(word, "end-of-file")) {
      run_at_end_of_file();
    } else if (!strcmp(word, "holes")) {
      map_over_holes();
    } else if (!strcmp(word, "no-descriptors")) {
      name_in_map(generate(NULL, linked), "opens the map");
      setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32});
      while (dup(2) >= 0) {
      }
    } else if (!strcmp(word, "crashing-child")) {
      setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
      fork() == 0 ? raise(SIGSEGV) : wait(NULL);
    }
  }
  return 0;
}
