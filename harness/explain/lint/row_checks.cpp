#include "harness/explain/lint/code_reader.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/cfi/row_builder.hpp"
#include "harness/unwind/expression_operation.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

struct RowSurvey {
  std::vector<Address> starts{}; ///< Of every row that differs from the one before.
  /// Where each register that no call preserves is first said to be saved.
  std::map<DwarfRegister, Address> scratch{};
  std::map<DwarfRegister, Address> nonexistent{};
  Address last_change = 0;
};

enum class RegisterRole : std::uint8_t { preserved, scratch, nonexistent };

RegisterRole role_of(const Abi& abi, DwarfRegister reg) {
  if (reg == abi.stack_pointer || reg == abi.return_column || reg == abi.link_register) {
    return RegisterRole::preserved;
  }
  if (const Slot slot = abi.slot_of(reg); slot != no_slot) {
    return abi.registers[slot].callee_saved ? RegisterRole::preserved : RegisterRole::scratch;
  }
  const OtherRegister* other = abi.find_other_register(reg);
  if (other == nullptr) {
    return RegisterRole::nonexistent;
  }
  return other->callee_saved ? RegisterRole::preserved : RegisterRole::scratch;
}

void require_decodable(const Abi& abi, const Row& row, ByteView expression) {
  const std::string problem = expression.empty() ? "" : expression_problem(abi, expression);
  if (!problem.empty()) {
    throw MalformedData(
        fmt::format("an expression of the row at {:#x}: {}", row.range.begin, problem));
  }
}

void survey_row(const Abi& abi, const Row& row, RowSurvey& survey) {
  require_decodable(abi, row, row.cfa.expression);
  if (row.cfa.expression.empty() && role_of(abi, row.cfa.reg) == RegisterRole::nonexistent) {
    survey.nonexistent.emplace(row.cfa.reg, row.range.begin);
  }
  // Otherwise the CFA is a saved context, as in setcontext, which may hold any register.
  const bool is_on_stack = row.cfa.reg == abi.stack_pointer || row.cfa.reg == abi.frame_pointer;
  for (const RegisterRule& rule : row.rules) {
    require_decodable(abi, row, rule.expression);
    // A signal's context holds every register, and a rule may always say that one is lost.
    if (row.signal_frame || rule.reg == row.return_column ||
        rule.kind == RegisterRule::Kind::undefined || rule.kind == RegisterRule::Kind::same_value) {
      continue;
    }
    const RegisterRole role = role_of(abi, rule.reg);
    if (role == RegisterRole::nonexistent) {
      survey.nonexistent.emplace(rule.reg, row.range.begin);
    } else if (role == RegisterRole::scratch && rule.kind == RegisterRule::Kind::offset &&
               is_on_stack) {
      survey.scratch.emplace(rule.reg, row.range.begin);
    }
  }
}

RowSurvey survey_rows(Linter& linter, const Fde& fde) {
  RowSurvey survey;
  RowBuilder builder(fde);
  Address reached = fde.range.begin;
  Row previous;
  try {
    while (builder.next()) {
      const Row& row = builder.row();
      if (!builder.has_cfa()) {
        throw MalformedData(fmt::format("it defines no CFA at {:#x}", row.range.begin));
      }
      survey_row(linter.abi(), row, survey);
      // Go repeats a function's last row at its last byte.
      previous.range = row.range;
      if (row.range.begin != fde.range.begin && row != previous) {
        survey.starts.push_back(row.range.begin);
      }
      previous = row;
      reached = std::min(row.range.end, fde.range.end - 1);
    }
  } catch (const MalformedData& error) {
    linter.report("malformed-cfi", Severity::object,
                  fmt::format("in the FDE at {}, {}", fde.place(), error.what()), {reached});
  }
  survey.last_change = builder.last_change();
  return survey;
}

void report_registers(Linter& linter, const std::map<DwarfRegister, Address>& registers,
                      Severity severity, std::string_view complaint) {
  std::vector<std::string> names;
  Address first = ~Address{0};
  for (const auto& [reg, address] : registers) {
    names.push_back(linter.abi().register_name(reg));
    first = std::min(first, address);
  }
  if (!names.empty()) {
    linter.report("not-callee-saved", severity,
                  fmt::format("{} cannot be callee-saved: {}", join_as_prose(names), complaint),
                  {first}, names);
  }
}

void lint_registers(Linter& linter, const Fde& fde, RowSurvey& survey, CodeReader& code) {
  if (!survey.nonexistent.empty()) {
    // Their neighbours are most likely misnumbered as well.
    survey.nonexistent.merge(survey.scratch);
    report_registers(
        linter, survey.nonexistent, Severity::object,
        fmt::format("the rows use DWARF numbers that {} does not have", linter.abi().name));
    return;
  }
  // Compilers do save scratch registers: exception data, variable arguments and padding. A part
  // that was split off a function starts with the saves of the rest.
  std::erase_if(survey.scratch, [&](const auto& saved) {
    const bool inherited = saved.second == fde.range.begin && linter.object().is_from_toolchain();
    return inherited || (code.load() ? code.may_have_slot(saved.first) : code.is_over_budget());
  });
  report_registers(linter, survey.scratch, Severity::warning,
                   "a rule says where it is saved, but no instruction is seen to save it");
}

void lint_row_starts(Linter& linter, const Fde& fde, const std::vector<Address>& starts,
                     CodeReader& code) {
  const std::vector<Address> inside = code.misaligned_or_inside(starts, !fde.cie->signal_frame);
  if (inside.empty()) {
    return;
  }
  // LuaJIT and its heirs advance by one byte to mean "after the first instruction", which works.
  const bool is_idiom = inside == std::vector{fde.range.begin + 1};
  linter.report("row-inside-instruction", is_idiom ? Severity::warning : Severity::object,
                fmt::format("the row at {:#x} starts inside an instruction{}", inside.front(),
                            is_idiom ? ", and takes effect after it" : ""),
                inside);
}

} // namespace

void lint_rows(Linter& linter) {
  // Enough for all that the file holds, but not for FDEs that cover it many times over.
  const std::uint64_t limit = max_decoded_code + 2 * linter.object().bytes().size();
  std::uint64_t budget = limit;
  std::size_t without_code = 0;
  std::size_t over_budget = 0;
  for (const Fde& fde : linter.object().cfi().fdes()) {
    if (fde.discarded || fde.range.size() == 0) {
      continue;
    }
    linter.object().note_done_with(fde.range);
    RowSurvey survey = survey_rows(linter, fde);
    CodeReader code(linter, fde.range, budget);
    const bool can_decode = !linter.options().is_from_record || linter.abi().mode_mask == 0;
    if (!can_decode) {
      survey.scratch.clear();
    }
    lint_registers(linter, fde, survey, code);
    if (!survey.starts.empty() && can_decode) {
      lint_row_starts(linter, fde, survey.starts, code);
    }
    if (survey.last_change > fde.range.end) {
      linter.report("row-outside-fde", Severity::warning,
                    fmt::format("the FDE at {} has a row at {:#x}, past its end at {:#x}",
                                fde.place(), survey.last_change, fde.range.end),
                    {fde.range.begin});
    }
    if (code.was_needed_in_vain()) {
      ++(code.is_over_budget() ? over_budget : without_code);
    }
  }
  if (without_code != 0) {
    linter.leave_unchecked(fmt::format("the rows of {} against the code, which is not at hand",
                                       counted(without_code, "FDE")));
  }
  if (over_budget != 0) {
    linter.leave_unchecked(
        fmt::format("the rows of {} against the code, past the limit of {} decoded bytes",
                    counted(over_budget, "FDE"), limit));
  }
}

} // namespace jitrig
