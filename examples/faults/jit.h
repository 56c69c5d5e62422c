// What the x86-64 JITs here share: one generated function, and its unwind table. It has no fault.

#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// The code of the finding to earn. With none, the program makes no mistake.
static const char* chosen_fault = "";

static inline void choose_fault(int argc, char** argv) { chosen_fault = argc > 1 ? argv[1] : ""; }

static inline bool fault(const char* code) { return strcmp(chosen_fault, code) == 0; }

static inline void require(bool succeeded, const char* what) {
  if (!succeeded) {
    perror(what);
    exit(1);
  }
}

static const uint8_t machine_code[] = {
    0xb8, 40,   0, 0, 0, // mov $40, %eax
    0x83, 0xc0, 2,       // add $2, %eax
    0xc3,                // ret
};

static inline void* generate(void) {
  void* page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(page != MAP_FAILED, "mmap");
  return memcpy(page, machine_code, sizeof machine_code);
}

static inline void run(void* code) { ((int (*)(void))code)(); }

// An .eh_frame for one function that leaves the stack alone.
struct eh_frame {
  uint32_t cie_length, cie_id;
  uint8_t cie[16];
  uint32_t fde_length, distance_to_cie;
  uint64_t address, size;
  uint32_t terminator;
};

static inline struct eh_frame table_for(void* code, size_t size) {
  return (struct eh_frame){
      .cie_length = 20,
      .cie = {1, 0, 1, 0x78, 16, // Version, no augmentation, the two factors, and rip
              0x0c, 7, 8,        // The CFA is rsp + 8
              0x90, 1},          // rip is at CFA - 8
      .fde_length = 20,
      .distance_to_cie = 28,
      .address = (uintptr_t)code,
      .size = size,
  };
}
