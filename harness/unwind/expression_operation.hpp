#pragma once

// The DWARF operations that call-frame information may use, decoded.

#include "harness/object/byte_reader.hpp"
#include "targets/abi.hpp"

namespace jitrig {

struct ExpressionOperation {
  std::string_view name{}; ///< Without "DW_OP_", or the number of a literal or a register.
  std::uint8_t opcode = 0;
  /// A constant, a branch's distance, a size, a stack index or a register's offset.
  std::optional<std::int64_t> operand{};
  bool pushes_operand = false;
  std::optional<DwarfRegister> reg{}; ///< It pushes this register, plus the operand.
};

/// Throws `MalformedData`.
ExpressionOperation read_operation(ByteReader& reader, const Abi& abi);

/// Why an expression cannot be decoded; empty when it can.
std::string expression_problem(const Abi& abi, ByteView expression);

} // namespace jitrig
