#pragma once

// Helps an ABI whose DWARF numbers follow the machine's own to list its registers.

#include "targets/abi.hpp"

#include <algorithm>

namespace jitrig {

/// The set of register numbers from `first` to `last`, one bit each.
constexpr std::uint64_t register_range(unsigned first, unsigned last) {
  return low_bits(last + 1) & ~low_bits(first);
}

/// Registers that are numbered consecutively, by the machine and by DWARF.
struct RegisterBank {
  std::string_view names{}; ///< Separated by spaces. When empty, the prefix and the number serve.
  std::string_view prefix{};
  DwarfRegister first_dwarf = 0;
  std::uint8_t size = 0;
  RegisterClass kind = RegisterClass::integer;
  std::uint64_t callee_saved = 0;         ///< By the machine's numbers.
  std::uint64_t read = ~std::uint64_t{0}; ///< Those whose values matter; the rest are only named.
};

inline void add_bank_of_32(Abi& abi, const RegisterBank& bank) {
  std::string_view names = bank.names;
  for (unsigned number = 0; number < 32; ++number) {
    const std::string numbered = std::string(bank.prefix) + std::to_string(number);
    const std::string name =
        names.empty() ? numbered : std::string(names.substr(0, names.find(' ')));
    names.remove_prefix(std::min(names.size(), name.size() + 1));
    const DwarfRegister dwarf = bank.first_dwarf + number;
    const bool callee_saved = bit_field(bank.callee_saved, number, 1) != 0;
    if (bit_field(bank.read, number, 1) == 0) {
      abi.other_registers.push_back({.name = name, .dwarf = dwarf, .callee_saved = callee_saved});
      continue;
    }
    abi.registers.push_back({.name = name,
                             .dwarf = dwarf,
                             .size = bank.size,
                             .kind = bank.kind,
                             .callee_saved = callee_saved});
    if (name != numbered) {
      abi.registers.back().aliases.push_back(numbered);
    }
  }
}

} // namespace jitrig
