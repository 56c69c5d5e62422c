// The judge of whether a mutant matters is the small interpreter in this file, which reads frame
// events directly and shares nothing with the object writer, the reader or the oracle.

#include "testing/catch.hpp"
#include "testing/oracle/mutants.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/recording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

using EventKind = FrameEvent::Kind;

struct PlainRow {
  DwarfRegister cfa_register = 0;
  std::int64_t cfa_offset = 0;
  std::map<DwarfRegister, std::pair<EventKind, std::int64_t>> rules{};
  bool is_signed = false;

  bool operator==(const PlainRow&) const = default;
};

/// The row of each of the function's instructions, by offset.
using PlainTable = std::map<std::uint64_t, PlainRow>;

PlainTable plain_table(const Abi& abi, const guest::BuiltFunction& function,
                       const std::vector<FrameEvent>& events) {
  PlainRow row;
  PlainRow entry;
  std::vector<PlainRow> remembered;
  const auto apply = [&](const FrameEvent& event) {
    if (event.kind == EventKind::def_cfa || event.kind == EventKind::def_cfa_register) {
      row.cfa_register = event.reg;
    }
    if (event.kind == EventKind::def_cfa || event.kind == EventKind::def_cfa_offset) {
      row.cfa_offset = event.value;
    } else if (event.kind == EventKind::offset || event.kind == EventKind::val_offset ||
               event.kind == EventKind::in_register) {
      row.rules[event.reg] = {event.kind, event.value};
    } else if (event.kind == EventKind::restore && entry.rules.contains(event.reg)) {
      row.rules[event.reg] = entry.rules[event.reg];
    } else if (event.kind == EventKind::restore || event.kind == EventKind::same_value) {
      row.rules.erase(event.reg);
    } else if (event.kind == EventKind::val_expression) {
      // The stubs' only expression takes the bias off the CFA.
      row.rules[event.reg] = {EventKind::val_offset, -abi.cfa_above_caller_sp};
    } else if (event.kind == EventKind::remember_state) {
      remembered.push_back(row);
    } else if (event.kind == EventKind::restore_state) {
      row = remembered.at(remembered.size() - 1);
      remembered.pop_back();
    } else if (event.kind == EventKind::negate_ra_state) {
      row.is_signed = !row.is_signed;
    } else if (event.kind == EventKind::window_save) {
      for (DwarfRegister reg = 16; reg < 32; ++reg) {
        row.rules[reg] = {EventKind::offset, (reg - 16) * abi.address_size};
      }
    }
  };
  std::ranges::for_each(abi.entry_events(), apply);
  entry = row;
  PlainTable table;
  auto next = events.begin();
  for (const std::uint64_t offset : function.instruction_offsets) {
    for (; next != events.end() && next->at <= offset; ++next) {
      apply(*next);
    }
    table[offset] = row;
  }
  return table;
}

/// The caller's stack pointer, return address and callee-saved registers.
std::vector<std::optional<std::uint64_t>> plain_caller(const Abi& abi, const PlainRow& row,
                                                       Machine& machine) {
  const RegisterSet& registers = machine.registers(all_slots);
  const Address cfa =
      abi.wrap(registers.get(abi.slot_of(row.cfa_register)).value_or(0) + row.cfa_offset);
  const auto recover = [&](DwarfRegister reg, std::size_t size,
                           std::optional<std::uint64_t> unruled) {
    const auto rule = row.rules.find(reg);
    if (rule == row.rules.end()) {
      return unruled;
    }
    const auto [kind, value] = rule->second;
    return kind == EventKind::offset
               ? machine.read_unsigned(abi.wrap(cfa + value), size, abi.byte_order)
           : kind == EventKind::val_offset
               ? std::optional(abi.wrap(cfa + value))
               : registers.get(abi.slot_of(static_cast<DwarfRegister>(value)));
  };
  const auto masked = [](std::optional<std::uint64_t> value, std::uint64_t bits) {
    return value ? std::optional(*value & bits) : value;
  };
  std::vector values{recover(abi.stack_pointer, abi.address_size, cfa - abi.cfa_above_caller_sp),
                     masked(recover(abi.return_column, abi.address_size,
                                    registers.get(abi.slot_of(abi.return_column))),
                            ~(abi.ignored_return_bits | (row.is_signed ? abi.signature_bits : 0)))};
  for_each_slot(abi.callee_saved_slots(), [&](Slot slot) {
    const Register& reg = abi.registers[slot];
    values.push_back(masked(recover(reg.dwarf, reg.size, registers.get(slot)), reg.preserved_bits));
  });
  return values;
}

enum class Difference : std::uint8_t { none, in_rows_only, in_values };

Difference compare_tables(const Abi& abi, Decoder& decoder, const testing::Recording& recording,
                          const guest::BuiltFunction& function, const PlainTable& right_table,
                          const PlainTable& mutated_table) {
  Difference difference = Difference::none;
  std::set<std::uint64_t> changed;
  for (const auto& [offset, row] : right_table) {
    if (row != mutated_table.at(offset)) {
      changed.insert(offset);
    }
  }
  for (std::size_t index = 0; index + 1 < recording.size(); ++index) {
    const Address pc = recording[index]->pc();
    if (!function.range().contains(abi.without_mode(pc))) {
      continue;
    }
    std::uint64_t offset = abi.without_mode(pc) - function.address;
    const auto differs = [&](Machine* machine) {
      if (!changed.contains(offset)) {
        return false;
      }
      difference = Difference::in_rows_only;
      return machine != nullptr && plain_caller(abi, right_table.at(offset), *machine) !=
                                       plain_caller(abi, mutated_table.at(offset), *machine);
    };
    if (differs(recording[index].get())) {
      return Difference::in_values;
    }
    if (const Instruction instruction =
            decoder.decode(ByteView(function.code).subspan(offset), pc).value();
        instruction.delay_slot != DelaySlot::none) {
      // A call's delay slot has the row that its callee sees, and an engine may show no slot at
      // all.
      offset += instruction.size;
      const bool is_shown = recording[index + 1]->pc() == pc + instruction.size;
      const bool is_call = instruction.flow == Flow::call;
      index += is_shown && is_call ? 1 : 0;
      if (differs(is_call ? recording.at(index + 1).get() : nullptr)) {
        return Difference::in_values;
      }
    }
  }
  return difference;
}

} // namespace

TEST_CASE("the oracle catches every mutant that changes a recovered value", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const Abi& abi = target->abi;
  const std::optional<EngineKind> engine = testing::quickest_engine(*target);
  if (!engine) {
    SKIP_TEST("no engine runs " + abi.name);
  }
  const std::unique_ptr<Decoder> decoder = target->decoder();
  std::map<Difference, std::pair<unsigned, unsigned>> made_and_caught;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    const guest::Guest guest = guest::build_guest(testing::random_program(seed), *target);
    const testing::Recording recording = testing::record_guest(guest, *engine);
    for (const guest::BuiltFunction& function : guest.functions) {
      if (function.role != guest::Role::jit) {
        continue;
      }
      INFO(abi.name << " seed " << seed << " " << function.name);
      REQUIRE(testing::describe_findings(testing::replay_with_rows(recording, guest, function)) ==
              "");
      const PlainTable right = plain_table(abi, function, function.events);
      for (const testing::Mutant& mutant : testing::mutants_of(abi, function)) {
        const Difference difference = compare_tables(abi, *decoder, recording, function, right,
                                                     plain_table(abi, function, mutant.events));
        emit::Function mutated = function;
        mutated.events = mutant.events;
        const Result result = testing::replay_with_rows(recording, guest, mutated);
        const bool is_caught = std::ranges::any_of(result.findings, [](const Finding& finding) {
          return finding.severity != Severity::warning;
        });
        ++made_and_caught[difference].first;
        made_and_caught[difference].second += is_caught ? 1 : 0;
        if (difference != Difference::in_rows_only) {
          INFO(mutant.change << "\n" << testing::describe_findings(result));
          CHECK(is_caught == (difference == Difference::in_values));
        }
      }
    }
  }
  const auto [changing, caught] = made_and_caught[Difference::in_values];
  const auto [same_values, refuted] = made_and_caught[Difference::in_rows_only];
  CHECK(changing > 20);
  fmt::print("{}: {} of {} value-changing mutants caught; {} of {} that change only a rule; {} "
             "change nothing that ran\n",
             abi.name, caught, changing, refuted, same_values,
             made_and_caught[Difference::none].first);
}

} // namespace jitrig
