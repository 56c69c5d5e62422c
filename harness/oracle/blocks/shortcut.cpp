#include "harness/oracle/blocks/shortcut.hpp"

namespace jitrig {

bool ShortcutTester::has_right_slots(const Shortcut& shortcut, const Activation& frame,
                                     std::size_t end) {
  const Address begin = frame.caller_sp + static_cast<Address>(shortcut.slots_begin);
  const std::uint8_t* slots = machine_.view({begin, begin + shortcut.slots_size});
  if (slots == nullptr) {
    return false;
  }
  const auto compare = [&](auto value_of) {
    std::uint64_t difference = 0;
    for (const ValueCheck& check :
         std::span(shortcut.checks, end).subspan(shortcut.register_checks_end)) {
      difference |= (value_of(check, slots + (check.offset - shortcut.slots_begin)) ^
                     frame.entry[check.column]) &
                    check.bits;
    }
    return difference == 0;
  };
  if (shortcut.has_only_words && order_ == ByteOrder::little) {
    return compare([](const ValueCheck& /*check*/, const std::uint8_t* slot) {
      return load_in_place(slot, 8, ByteOrder::little);
    });
  }
  return compare([&](const ValueCheck& check, const std::uint8_t* slot) {
    return load_in_place(slot, check.size, order_) << check.shift;
  });
}

bool ShortcutTester::passes(const RowCheck& check, const Activation& frame,
                            const RegisterSet& registers) {
  check.row->evaluate(registers, check.pc, machine_, recovered_);
  const RegisterSet& found = recovered_.values;
  bool is_right =
      (check.columns & ~found.known) == 0 &&
      (!check.lowest_read || recovered_.lowest_read >= registers.values[sp_] + *check.lowest_read);
  for_each_slot(check.columns & found.known & ~slot_bit(cfa_column), [&](Column column) {
    is_right &= column == return_address_column
                    ? check.row->resume_address(found.values[column]) == frame.return_address
                    : ((found.values[column] ^ frame.entry[column]) &
                       abi_.registers[column].preserved_bits &
                       low_bits(abi_.registers[column].size * 8U)) == 0;
  });
  return is_right;
}

} // namespace jitrig
