#include "harness/unwind/row_expressions.hpp"

#include "emitters/library/byte_writer.hpp"

#include <dwarf.h>

namespace jitrig {

Bytes register_plus(const Abi& abi, DwarfRegister reg, std::int64_t offset) {
  Bytes expression;
  {
    emit::ByteWriter out(abi, expression, 0);
    if (reg < 32) {
      out.u8(DW_OP_breg0 + reg);
    } else {
      out.u8(DW_OP_bregx);
      out.uleb(reg);
    }
    out.sleb(offset);
  }
  return expression;
}

Bytes word_at_register_plus(const Abi& abi, DwarfRegister reg, std::int64_t offset,
                            std::int64_t addend) {
  Bytes expression;
  {
    emit::ByteWriter out(abi, expression, 0);
    out.bytes(register_plus(abi, reg, offset));
    out.u8(DW_OP_deref);
    if (addend != 0) {
      out.u8(DW_OP_consts);
      out.sleb(addend);
      out.u8(DW_OP_plus);
    }
  }
  return expression;
}

} // namespace jitrig
