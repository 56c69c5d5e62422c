#include "harness/unwind/reader_profiles.hpp"

#include "harness/unwind/expression_operation.hpp"

#include <dwarf.h>
#include <elf.h>

#include <algorithm>

namespace jitrig {
namespace {

/// As Debian 12 and 13 ship them.
std::vector<ReaderProfile> make_profiles() {
  using enum Dialect;
  constexpr std::string_view wider_copy = "perf record --call-graph dwarf,65528";
  return {{.name = "libgcc",
           .role = Reader::exceptions,
           .keeps_one_range = true,
           .lands_by_columns = true,
           .refuses = {restored_cie_rule, pick_of_deepest, signing_with_pc}},
          {.name = "LLVM's libunwind",
           .role = Reader::exceptions,
           .marks = {"__unw_add_dynamic_fde", "unw_iterate_dwarf_unwind_cache"},
           .refuses = {vector_rule, val_offset, restored_cie_rule, undefined_but_kept,
                       nop_operation, signing_with_pc}},
          {.name = "nongnu libunwind",
           .role = Reader::exceptions,
           .marks = {"_U_dyn_register"},
           .refuses = {vector_rule, undefined_but_kept, register_operation, signing_with_pc}},
          {.name = "GDB",
           .role = Reader::debugger,
           .debug_frame = DebugFrameUse::first,
           .refuses = {register_operation, signing_with_pc},
           .needs_rising_stack = true},
          {.name = "LLDB",
           .role = Reader::debugger,
           .debug_frame = DebugFrameUse::first,
           .refuses = {register_after_formula}},
          {.name = "perf with libunwind",
           .role = Reader::perf,
           .needs_search_table = true,
           .refuses = {vector_rule, register_operation, signing_with_pc},
           .stack_bytes = 8192,
           .wider_option = wider_copy,
           .max_stack_bytes = 65528,
           .needs_rising_stack = true},
          {.name = "perf with libdw",
           .role = Reader::perf,
           .debug_frame = DebugFrameUse::as_last_resort,
           .refuses = {register_after_formula, signing_with_pc},
           .stack_bytes = 8192,
           .wider_option = wider_copy,
           .max_stack_bytes = 65528,
           .needs_rising_stack = true},
          {.name = "libdw",
           .role = Reader::debugger,
           .debug_frame = DebugFrameUse::as_last_resort,
           .refuses = {register_after_formula, signing_with_pc}}};
}

/// How many more entries the operation leaves on the stack than it found.
int growth_of(const ExpressionOperation& operation) {
  constexpr std::array<std::uint8_t, 10> neutral{
      DW_OP_deref, DW_OP_deref_size, DW_OP_swap,        DW_OP_rot,  DW_OP_abs,
      DW_OP_neg,   DW_OP_not,        DW_OP_plus_uconst, DW_OP_skip, DW_OP_nop};
  const bool copies = operation.opcode == DW_OP_dup || operation.opcode == DW_OP_over ||
                      operation.opcode == DW_OP_pick;
  if (operation.pushes_operand || operation.reg || copies) {
    return 1;
  }
  return std::ranges::count(neutral, operation.opcode) != 0 ? 0 : -1;
}

/// `depth` is how many entries the stack starts with.
bool uses_in_expression(Dialect dialect, const Abi& abi, ByteView expression, int depth) {
  try {
    bool has_branched = false;
    for (ByteReader reader(expression, abi.byte_order); !reader.at_end();) {
      const ExpressionOperation operation = read_operation(reader, abi);
      const bool is_deepest = !has_branched && operation.operand == depth - 1;
      const bool names_register = operation.reg && !operation.operand;
      if ((dialect == Dialect::register_operation && names_register && !reader.at_end()) ||
          (dialect == Dialect::nop_operation && operation.opcode == DW_OP_nop) ||
          (dialect == Dialect::pick_of_deepest && operation.opcode == DW_OP_pick && is_deepest)) {
        return true;
      }
      has_branched |= operation.opcode == DW_OP_bra || operation.opcode == DW_OP_skip;
      depth += growth_of(operation);
    }
  } catch (const MalformedData&) {
    return false; // It is wrong for every reader, which the oracle says.
  }
  return false;
}

bool uses_in_rule(Dialect dialect, const Abi& abi, const RegisterRule& rule) {
  constexpr DwarfRegister xmm0 = 17;
  constexpr DwarfRegister xmm15 = 32;
  if (dialect == Dialect::vector_rule) {
    return abi.elf_machine == EM_X86_64 && xmm0 <= rule.reg && rule.reg <= xmm15;
  }
  return dialect == Dialect::val_offset
             ? rule.kind == RegisterRule::Kind::val_offset && !abi.stack_pointer_needs_rule
             : uses_in_expression(dialect, abi, rule.expression, 1);
}

bool uses(Dialect dialect, const Abi& abi, const Row& row) {
  switch (dialect) {
  case Dialect::restored_cie_rule:
    return row.made.restores_return_rule;
  case Dialect::register_after_formula:
    return row.made.has_register_after_formula;
  case Dialect::signing_with_pc:
    return row.made.signs_with_pc;
  default:
    return uses_in_expression(dialect, abi, row.cfa.expression, 0) ||
           std::ranges::any_of(row.rules, [&](const RegisterRule& rule) {
             return uses_in_rule(dialect, abi, rule);
           });
  }
}

} // namespace

bool ReaderProfile::takes(Dialect dialect) const {
  return std::ranges::count(refuses, dialect) == 0;
}

std::span<const ReaderProfile> reader_profiles() {
  // Threads of a checked program may still ask while it exits.
  static const auto& profiles = *new std::vector<ReaderProfile>(make_profiles());
  return profiles;
}

const ReaderProfile& usual_profile(Reader role) {
  return *std::ranges::find(reader_profiles(), role, &ReaderProfile::role);
}

std::string refused_dialect(const ReaderProfile& profile, const Abi& abi, const Row& row) {
  constexpr std::array<std::string_view, 9> descriptions{
      "a rule for an xmm register",
      "DW_CFA_val_offset",
      "DW_CFA_restore of the return address",
      "",
      "DW_OP_reg with more operations after it",
      "DW_OP_pick of the deepest entry",
      "DW_OP_nop",
      "DW_CFA_def_cfa_register after an expression",
      "DW_CFA_AARCH64_negate_ra_state_with_pc"};
  const auto used = std::ranges::find_if(profile.refuses,
                                         [&](Dialect dialect) { return uses(dialect, abi, row); });
  return used != profile.refuses.end()
             ? std::string(descriptions.at(static_cast<std::size_t>(*used)))
             : "";
}

} // namespace jitrig
