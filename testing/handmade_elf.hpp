#pragma once

// ELF objects from hand-assembled bytes. It shares nothing with the emitter library, so that the
// reader and the writer cannot agree on a mistake. Fuzzers use it too, so it needs no library.

#include "harness/support/text.hpp"
#include "targets/abi.hpp"

#include <elf.h>

namespace jitrig::testing {

/// From hex digits, with spaces anywhere.
inline Bytes hex(std::string text) {
  std::erase(text, ' ');
  return from_hex(text).value();
}

struct HandmadeSection {
  std::string name{};
  Bytes bytes{};
  Address address = 0;
  std::uint64_t flags = 0;
  std::uint32_t type = SHT_PROGBITS;
  std::optional<std::uint64_t> size{}; ///< Where the header is to say another.
  std::uint32_t link = 0;
  std::uint32_t info = 0;
};

struct HandmadeSymbol {
  std::string name{};
  Address value = 0;
  std::uint64_t size = 0;
  std::uint16_t section = 1;
};

/// A relocatable object as JITs make them. Section 1 is a NOBITS .text.
struct HandmadeElf {
  const Abi* abi;
  ByteOrder order;
  std::uint16_t type = ET_REL;
  std::vector<HandmadeSection> sections;
  std::vector<HandmadeSymbol> functions{};

  HandmadeElf(std::string_view target, Address text, std::uint64_t size)
      : abi(find_abi(target)), order(abi->byte_order),
        sections{{.type = SHT_NULL},
                 {".text", {}, text, SHF_ALLOC | SHF_EXECINSTR, SHT_NOBITS, size}} {}

  HandmadeElf& add(HandmadeSection section) {
    sections.push_back(std::move(section));
    return *this;
  }

  void set_code(Bytes code) {
    sections[1].type = SHT_PROGBITS;
    sections[1].size = code.size();
    sections[1].bytes = std::move(code);
  }

  Bytes build() const {
    std::vector<HandmadeSection> all = sections;
    Bytes names{0};
    const auto number = static_cast<std::uint32_t>(all.size());
    all.push_back(
        {.name = ".symtab", .bytes = symbol_table(names), .type = SHT_SYMTAB, .link = number + 1});
    all.push_back({.name = ".strtab", .type = SHT_STRTAB});

    const std::size_t word = abi->address_size;
    Bytes contents;
    Bytes headers;
    for (HandmadeSection& section : all) {
      put(headers, {{add_name(names, section.name), 4}});
      if (&section == &all.back()) {
        section.bytes = names;
      }
      put(headers, {{section.type, 4},
                    {section.flags, word},
                    {section.address, word},
                    {section.type == SHT_NULL ? 0 : header_size() + contents.size(), word},
                    {section.size.value_or(section.bytes.size()), word},
                    {section.link, 4},
                    {section.info, 4},
                    {0, word},
                    {entry_size(section), word}});
      contents.insert(contents.end(), section.bytes.begin(), section.bytes.end());
      contents.resize(align_up(contents.size(), 8));
    }
    Bytes file{ELFMAG0, 'E', 'L', 'F'};
    put(file, {{word / 4, 1},
               {order == ByteOrder::big ? ELFDATA2MSB : ELFDATA2LSB, 1},
               {1, 1},
               {0, 1},
               {0, 8},
               {type, 2},
               {abi->elf_machine, 2},
               {1, 4},
               {0, word},
               {0, word},
               {header_size() + contents.size(), word},
               {abi->elf_flags, 4},
               {header_size(), 2},
               {0, 4},
               {headers.size() / all.size(), 2},
               {all.size(), 2},
               {all.size() - 1, 2}});
    file.insert(file.end(), contents.begin(), contents.end());
    file.insert(file.end(), headers.begin(), headers.end());
    return file;
  }

  /// Appends pairs of a value and its size.
  void put(Bytes& bytes,
           std::initializer_list<std::pair<std::uint64_t, std::size_t>> fields) const {
    for (const auto& [value, size] : fields) {
      append_unsigned(bytes, value, size, order);
    }
  }

private:
  std::size_t entry_size(const HandmadeSection& section) const {
    const std::size_t word = abi->address_size;
    return section.type == SHT_SYMTAB ? 8 + 2 * word
           : section.type == SHT_RELA ? 3 * word
           : section.type == SHT_REL  ? 2 * word
                                      : 0;
  }

  std::size_t header_size() const {
    return abi->address_size == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
  }

  static std::size_t add_name(Bytes& names, const std::string& name) {
    names.insert(names.end(), name.c_str(), name.c_str() + name.size() + 1);
    return names.size() - name.size() - 1;
  }

  Bytes symbol_table(Bytes& names) const {
    constexpr unsigned global_function = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC);
    Bytes table(abi->address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    for (const auto& [name, value, size, section] : functions) {
      put(table, {{add_name(names, name), 4}});
      if (abi->address_size == 8) {
        put(table, {{global_function, 1}, {0, 1}, {section, 2}, {value, 8}, {size, 8}});
      } else {
        put(table, {{value, 4}, {size, 4}, {global_function, 1}, {0, 1}, {section, 2}});
      }
    }
    return table;
  }
};

} // namespace jitrig::testing
