#include "harness/oracle/blocks/shortcut.hpp"

namespace jitrig {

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
