#pragma once

// An ELF file as plain data, and its serialisation. Nothing here judges whether the file is right,
// so a scenario can damage an image before it is written.

#include "targets/abi.hpp"

namespace jitrig::emit {

/// The constants that we need, under names that <elf.h>'s macros leave alone.
namespace elf {
constexpr std::uint16_t et_rel = 1, et_exec = 2, et_dyn = 3;
constexpr std::uint32_t sht_progbits = 1, sht_symtab = 2, sht_strtab = 3, sht_nobits = 8;
constexpr std::uint64_t shf_write = 1, shf_alloc = 2, shf_execinstr = 4;
constexpr std::uint8_t stt_notype = 0, stt_object = 1, stt_func = 2, stt_file = 4;
constexpr std::uint16_t shn_loreserve = 0xff00, shn_abs = 0xfff1;
constexpr std::uint32_t pt_load = 1, pf_x = 1, pf_w = 2, pf_r = 4;
} // namespace elf

struct ElfSection {
  std::string name{};
  std::uint32_t type = elf::sht_progbits;
  std::uint64_t flags = 0;
  Address address = 0;
  std::uint64_t alignment = 1;
  Bytes contents{};
  /// The size in the header, where it is not that of `contents`, as for NOBITS.
  std::optional<std::uint64_t> size{};
  /// Gives the section a PT_LOAD of its own, with the rights of its flags.
  bool is_segment = false;

  bool holds(Address place) const;
};

struct ElfSymbol {
  std::string name{};
  Address address = 0; ///< Absolute. A relocatable file stores it less its section's address.
  std::uint64_t size = 0;
  std::uint8_t type = elf::stt_func;
  bool is_global = true;
  std::uint8_t other = 0;
  std::uint16_t section = elf::shn_abs; ///< What `ElfImage::add` returned.
};

/// A program header that covers no section, such as PT_GNU_STACK or anonymous memory.
struct ElfSegment {
  std::uint32_t type = elf::pt_load;
  std::uint32_t flags = 0;
  Address address = 0;
  std::uint64_t memory_size = 0;
};

struct ElfImage {
  std::uint16_t type = elf::et_exec;
  Address entry = 0;
  /// Segments' file offsets and addresses agree modulo this. A file that is run needs the page
  /// size.
  std::uint64_t page_size = 1;
  std::vector<ElfSection> sections{}; ///< Without the null one, `.symtab` and the string tables.
  std::vector<ElfSymbol> symbols{};   ///< In any order.
  std::vector<ElfSegment> extra_segments{};

  /// Returns the section's index in the file.
  std::uint16_t add(ElfSection section);
  /// Null when there is none.
  ElfSection* find(std::string_view name);
  /// The index of the allocated section that holds `address`, or `elf::shn_abs`.
  std::uint16_t section_at(Address address, std::size_t among_first = elf::shn_loreserve) const;
};

/// Replaces `file`. The class, byte order, machine and flags are `abi`'s.
void write_elf(const Abi& abi, const ElfImage& image, Bytes& file);

} // namespace jitrig::emit
