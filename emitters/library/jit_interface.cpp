// This file is a member of the archive by itself. So it is left out of a program in which another
// JIT has already defined the two symbols, and they are weak in case one does so later.

#include "emitters/library/jit_interface.hpp"

#include <cstring>
#include <link.h>
#include <span>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

extern "C" {

[[gnu::weak, gnu::used]] constinit jitrig::emit::JitDescriptor __jit_debug_descriptor{};

[[gnu::weak, gnu::used, gnu::noinline]] void __jit_debug_register_code() {
  // The debugger's breakpoint is here. Mentioning the descriptor keeps a linker from folding this
  // into some other empty function.
  asm volatile("" : : "r"(&__jit_debug_descriptor) : "memory");
}
}

namespace jitrig::emit {
namespace {

/// What the loader knows of one library.
struct LoadedLibrary {
  explicit LoadedLibrary(const dl_phdr_info& info) : bias(info.dlpi_addr) {
    for (const ElfW(Phdr) & header : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      const std::uintptr_t start = bias + header.p_vaddr;
      if (header.p_type == PT_DYNAMIC) {
        dynamic = reinterpret_cast<const ElfW(Dyn)*>(start);
      } else if (header.p_type == PT_GNU_RELRO) {
        read_only_begin = page_of(start);
        read_only_end = page_of(start + header.p_memsz);
      } else if (header.p_type == PT_LOAD) {
        holds_descriptor |=
            reinterpret_cast<std::uintptr_t>(&__jit_debug_descriptor) - start < header.p_memsz;
      }
    }
  }

  static std::uintptr_t page_of(std::uintptr_t address) {
    return address - address % static_cast<std::uintptr_t>(getpagesize());
  }

  std::uintptr_t value(long tag) const {
    const ElfW(Dyn)* entry = dynamic;
    for (; entry != nullptr && entry->d_tag != DT_NULL && entry->d_tag != tag; ++entry) {
    }
    return entry != nullptr ? entry->d_un.d_val : 0;
  }

  /// Some loaders relocate these entries, and some leave them.
  template <typename Item> const Item* table(long tag) const {
    return reinterpret_cast<const Item*>(value(tag) + (value(tag) < bias ? bias : 0));
  }

  /// Visits the place and the symbol of each relocation that names a symbol of the library's own.
  template <typename Visitor> void for_each_reference(Visitor visit) const {
    const auto visit_table = [&](long tag, long size_tag, bool has_addends) {
      const std::size_t step = has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
      const auto* symbols = table<ElfW(Sym)>(DT_SYMTAB);
      const char* names = table<char>(DT_STRTAB);
      const char* first = table<char>(tag);
      for (std::size_t at = 0, size = value(size_tag); at + step <= size; at += step) {
        const auto& relocation = *reinterpret_cast<const ElfW(Rel)*>(first + at);
        const ElfW(Sym)& symbol = symbols[relocation.r_info >> (sizeof(void*) == 8 ? 32U : 8U)];
        if (symbol.st_shndx != SHN_UNDEF) {
          visit(reinterpret_cast<std::uintptr_t*>(bias + relocation.r_offset),
                names + symbol.st_name, bias + symbol.st_value);
        }
      }
    };
    visit_table(DT_RELA, DT_RELASZ, true);
    visit_table(DT_REL, DT_RELSZ, false);
    visit_table(DT_JMPREL, DT_PLTRELSZ, value(DT_PLTREL) == DT_RELA);
  }

  std::uintptr_t bias;
  const ElfW(Dyn) * dynamic = nullptr;
  std::uintptr_t read_only_begin = 0;
  std::uintptr_t read_only_end = 0;
  bool holds_descriptor = false;
};

/// A library such as libLLVM calls its own `__jit_debug_register_code` directly, but lets the
/// loader choose its descriptor. If that chose ours, a debugger would stop in the library and read
/// the descriptor there, which nothing uses. So the library gets its own back.
void give_back_descriptor(const LoadedLibrary& library) {
  std::uintptr_t* place = nullptr;
  std::uintptr_t own = 0;
  bool calls_ours = false;
  library.for_each_reference([&](std::uintptr_t* at, const char* name, std::uintptr_t address) {
    calls_ours |= std::strcmp(name, "__jit_debug_register_code") == 0;
    if (std::strcmp(name, "__jit_debug_descriptor") == 0 &&
        *at == reinterpret_cast<std::uintptr_t>(&__jit_debug_descriptor)) {
      place = at;
      own = address;
    }
  });
  if (place == nullptr || calls_ours) {
    return;
  }
  const std::uintptr_t page = LoadedLibrary::page_of(reinterpret_cast<std::uintptr_t>(place));
  const bool is_read_only = page >= library.read_only_begin && page < library.read_only_end;
  if (!is_read_only) {
    *place = own;
  } else if (mprotect(reinterpret_cast<void*>(page), 1, PROT_READ | PROT_WRITE) == 0) {
    *place = own;
    mprotect(reinterpret_cast<void*>(page), 1, PROT_READ);
  }
}

[[gnu::constructor]] void give_back_descriptors() {
  // Only those after it can have bound to it. Debuggers do follow a binding to the program's own.
  struct Search {
    bool is_program = true;
    bool is_past_descriptor = false;
  } search;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* context) {
        Search& state = *static_cast<Search*>(context);
        const LoadedLibrary library(*info);
        if (state.is_past_descriptor) {
          give_back_descriptor(library);
        }
        state.is_past_descriptor |= library.holds_descriptor;
        return (std::exchange(state.is_program, false) && library.holds_descriptor) ||
                       __jit_debug_descriptor.first != nullptr
                   ? 1
                   : 0;
      },
      &search);
}

} // namespace
} // namespace jitrig::emit
