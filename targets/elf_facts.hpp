#pragma once

// What reading a family's ELF objects takes, beyond the ABI.

#include "targets/abi.hpp"

namespace jitrig {

class Decoder;

/// A relocation that unwind tables or debug information may use.
struct DataRelocation {
  enum class Kind : std::uint8_t { absolute, pc_relative, truncating, add, subtract, hint };

  std::uint32_t type = 0;
  Kind kind = Kind::absolute;
  std::uint8_t bits = 32; ///< The low bits of as many bytes as hold them.
};

/// How the kernel gives perf a thread's registers.
struct PerfRegisters {
  std::string machine{}; ///< As `uname` has it. Empty where we do not know the layout.
  /// By perf's numbers. `pc` stands for the program counter, and `unlisted` for one with no slot.
  std::vector<DwarfRegister> order{};

  static constexpr DwarfRegister pc = 0xfffe;
  static constexpr DwarfRegister unlisted = 0xffff;
};

struct ElfFacts {
  std::vector<DataRelocation> relocations{};
  /// Whether `r_info` is a 32-bit symbol followed by four bytes, the first type last (64-bit MIPS).
  bool has_compound_relocations = false;
  /// Whether the machine also exists in the other byte order.
  bool is_bi_endian = false;
  /// Whether objects may carry the unwind tables of ARM's exception-handling ABI.
  bool has_exidx = false;
  /// Whether `st_other` gives a function a second entry point (PowerPC ELFv2).
  bool has_local_entries = false;
  /// Whether compilers write a table for every function unless they are told not to.
  bool has_tables_by_default = false;
  /// Where an extension gives old encodings a new meaning: the section that says whether an object
  /// uses it, and this thread's decoder for that section's contents, which is null for the usual.
  std::string_view attributes_section{};
  Decoder* (*decoder_for_attributes)(const Abi& abi, std::string_view attributes) = nullptr;
  PerfRegisters perf{};
};

const ElfFacts& elf_facts(const Abi& abi);

} // namespace jitrig
