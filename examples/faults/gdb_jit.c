// A JIT that tells GDB of two functions, and makes the mistake that its argument names.
//
//   cc examples/faults/gdb_jit.c -o jit && jitrig check -- ./jit broken-list

#define _GNU_SOURCE
#include "jit.h"

#include <elf.h>
#include <stddef.h>
#include <unistd.h>

enum { JIT_REGISTER_FN = 1, JIT_UNREGISTER_FN };

struct entry {
  struct entry *next, *prev;
  const void* symfile_addr;
  uint64_t symfile_size;
};

struct {
  uint32_t version, action_flag;
  struct entry *relevant_entry, *first_entry;
} __jit_debug_descriptor = {.version = 1};

__attribute__((noinline)) void __jit_debug_register_code(void) {
  __asm__ volatile("" ::: "memory");
}

static void notify(uint32_t action, struct entry* entry) {
  __jit_debug_descriptor.action_flag = action;
  __jit_debug_descriptor.relevant_entry = entry;
  __jit_debug_register_code();
}

// The debug object of one function.
struct object {
  Elf64_Ehdr header;
  Elf64_Shdr sections[5];
  Elf64_Sym symbols[2];
  struct eh_frame table;
  char strings[64];
};

#define PART(field)                                                                                \
  .sh_offset = offsetof(struct object, field), .sh_size = sizeof((struct object*)0)->field

static struct object* describe(const char* name, void* code, size_t size) {
  struct object* object = malloc(sizeof *object);
  *object = (struct object){
      .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 .e_type = ET_REL,
                 .e_machine = EM_X86_64,
                 .e_version = EV_CURRENT,
                 .e_shoff = offsetof(struct object, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = 5,
                 .e_shstrndx = 4},
      .sections = {{0},
                   {1, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, (uintptr_t)code, .sh_size = size},
                   {7, SHT_PROGBITS, PART(table)},
                   {17, SHT_SYMTAB, PART(symbols), 4, 1, .sh_entsize = sizeof(Elf64_Sym)},
                   {25, SHT_STRTAB, PART(strings)}},
      .symbols = {{0}, {33, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), .st_shndx = 1, .st_size = size}},
      .table = table_for(code, size),
      .strings = "\0.text\0.eh_frame\0.symtab\0.strtab",
  };
  strcpy(object->strings + 33, name);
  return object;
}

static struct entry* publish(const char* name, void* code) {
  size_t size = sizeof machine_code;
  if (fault("runs-past-end")) {
    size -= 1; // The size was taken before the `ret` was emitted.
  }

  struct object* object = describe(name, code, size);
  if (fault("wrong-target")) {
    object->header.e_machine = EM_AARCH64; // Copied from another port.
  }
  if (fault("breakpoint-missed")) {
    object->sections[1].sh_flags = SHF_ALLOC; // Without SHF_EXECINSTR, .text is data to GDB.
  }

  struct entry* entry = malloc(sizeof *entry);
  *entry = (struct entry){__jit_debug_descriptor.first_entry, NULL, object, sizeof *object};
  if (fault("bad-entry")) {
    entry->symfile_size = 0; // Never filled in.
  }
  if (fault("not-elf")) {
    entry->symfile_addr = code; // The code, in place of its debug object.
  }
  if (fault("malformed-elf")) {
    entry->symfile_size = sizeof object->header; // Only the header.
  }

  __jit_debug_descriptor.first_entry = entry;
  if (entry->next != NULL) {
    entry->next->prev = fault("broken-list") ? NULL : entry; // The old head must point back.
  }
  notify(JIT_REGISTER_FN, entry);
  return entry;
}

static void withdraw_newest(void) {
  struct entry* entry = __jit_debug_descriptor.first_entry;
  __jit_debug_descriptor.first_entry = entry->next;
  if (entry->next != NULL) {
    entry->next->prev = NULL;
  }
  notify(JIT_UNREGISTER_FN, entry);
}

// Code is written through one mapping of the memory, and runs in another.
static void run_from_second_mapping(void) {
  const int memory = memfd_create("code", 0);
  require(memory >= 0 && ftruncate(memory, 4096) == 0, "memfd");
  void* writable = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  void* executable = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, memory, 0);
  require(writable != MAP_FAILED && executable != MAP_FAILED, "mmap");
  memcpy(writable, machine_code, sizeof machine_code);
  publish("third", writable); // It should be `executable`.
  run(executable);
}

int main(int argc, char** argv) {
  void* first = generate();
  publish("first", first);
  run(first);

  choose_fault(argc, argv); // The mistakes start with the second function.
  if (fault("bad-descriptor")) {
    __jit_debug_descriptor.version = 0; // As if it had no initialiser.
  }
  void* second = generate();
  if (fault("overlapping-entries")) {
    second = first; // The memory is used again, while "first" is still registered.
  }
  struct entry* entry = publish("second", second);
  if (fault("registered-twice")) {
    notify(JIT_REGISTER_FN, entry); // publish() has done so already.
  }
  run(second);
  withdraw_newest();
  if (fault("unknown-entry")) {
    notify(JIT_UNREGISTER_FN, entry); // withdraw_newest() has done so already.
  }

  if (fault("unregistered-code")) {
    run(generate()); // A stub that nobody is told of.
  }
  if (fault("wrong-mapping")) {
    run_from_second_mapping();
  }
  return 0;
}
