#pragma once

#include "harness/unwind/unwinder.hpp"

namespace jitrig {

/// Real expressions take a few dozen steps, and a handful of stack entries.
constexpr std::size_t max_expression_steps = 10'000;
constexpr std::size_t max_expression_stack = 256;

/// Runs a DWARF expression, and gives the top of its stack at the width of an address.
/// `pushed_first` is the CFA for a register's rule, and nothing for the CFA's own. `pc` is the
/// value of the return column where that is no register, as in x86's PLT entries.
std::variant<std::uint64_t, UnwindStop>
evaluate_expression(const Abi& abi, ByteView expression, const RegisterSet& registers, Address pc,
                    Memory& memory, std::optional<std::uint64_t> pushed_first);

/// The registers that an expression may read.
SlotMask expression_inputs(const Abi& abi, ByteView expression);
/// Whether it reads a register that is not listed, such as the program counter.
bool reads_unlisted_register(const Abi& abi, ByteView expression);

/// Such as "DW_OP_breg7 (rsp): 8; DW_OP_deref".
std::string describe_expression(const Abi& abi, ByteView expression);

} // namespace jitrig
