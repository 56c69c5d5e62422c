#include "harness/unwind/exidx/exidx_program.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/support/machine_state.hpp"
#include "harness/support/text.hpp"

#include <dwarf.h>
#include <fmt/format.h>

#include <map>

namespace jitrig {
namespace {

using ExidxAction = ExidxInstruction::Action;

// The format numbers the core registers as DWARF does.
constexpr DwarfRegister core_sp = 13;
constexpr DwarfRegister core_lr = 14;
constexpr DwarfRegister core_pc = 15;
constexpr DwarfRegister first_double = 256;

[[noreturn]] void throw_reserved(std::uint8_t opcode) {
  throw MalformedData(fmt::format("the instruction that starts with {:#04x} is reserved", opcode));
}

ExidxInstruction pop_doubles(unsigned first, unsigned count, std::int64_t padding) {
  if (first + count > 32) {
    throw MalformedData("it pops a register beyond d31");
  }
  return {ExidxAction::pop_doubles, padding, static_cast<std::uint32_t>(low_bits(count) << first)};
}

/// Those from 0xb0, most of which have a second byte.
ExidxInstruction decode_extended(std::uint8_t opcode, ByteReader& reader) {
  const auto four_bit_mask = [&] {
    const std::uint8_t mask = reader.byte();
    if (mask == 0 || mask > 0xf) {
      throw_reserved(opcode);
    }
    return mask;
  };
  const auto span_of_doubles = [&](unsigned base, std::int64_t padding) {
    const std::uint8_t span = reader.byte();
    return pop_doubles(base + (span >> 4U), (span & 0xfU) + 1, padding);
  };
  const auto skip = [](std::int64_t bytes) {
    return ExidxInstruction{ExidxAction::add_to_vsp, bytes};
  };
  // clang-format off
  switch (opcode) {
  case 0xb0: return {ExidxAction::finish};
  case 0xb1: return {ExidxAction::pop_core, 0, four_bit_mask()};
  case 0xb2: return skip(0x204 + static_cast<std::uint32_t>(reader.uleb() << 2U));
  case 0xb3: return span_of_doubles(0, 4);                   // Saved by FSTMX, with a spare word
  case 0xb4: return skip(4);                                 // The return address's signature
  case 0xb5: return skip(0);                                 // vsp modifies that signature
  case 0xc6: return skip(((reader.byte() & 0xf) + 1) * 8);   // iWMMXt data registers
  case 0xc7: return skip(std::popcount(four_bit_mask()) * 4); // iWMMXt control registers
  case 0xc8: return span_of_doubles(16, 0);
  case 0xc9: return span_of_doubles(0, 0);
  default:   break;
  }
  const unsigned count = (opcode & 7U) + 1;
  switch (opcode & 0xf8U) {
  case 0xb8: return pop_doubles(8, count, 4);
  case 0xc0: return skip(count * 8);                         // iWMMXt data registers
  case 0xd0: return pop_doubles(8, count, 0);
  default:   throw_reserved(opcode);
  }
  // clang-format on
}

ExidxInstruction decode_exidx_instruction(ByteReader& reader) {
  const std::uint8_t opcode = reader.byte();
  const unsigned low = opcode & 0xfU;
  if (opcode < 0x80) {
    const std::int64_t amount = (opcode & 0x3f) * 4 + 4;
    return {ExidxAction::add_to_vsp, opcode < 0x40 ? amount : -amount};
  }
  if (opcode < 0x90) {
    const std::uint32_t mask = (low << 8U | reader.byte()) << 4U;
    return {mask == 0 ? ExidxAction::refuse : ExidxAction::pop_core, 0, mask};
  }
  if (opcode < 0xa0) {
    if (low == core_sp || low == core_pc) {
      throw_reserved(opcode);
    }
    return {ExidxAction::set_vsp, 0, 1U << low};
  }
  if (opcode < 0xb0) {
    const auto from_r4 = static_cast<std::uint32_t>(low_bits((low & 7U) + 1) << 4U);
    return {ExidxAction::pop_core, 0, from_r4 | (low >= 8 ? 1U << core_lr : 0)};
  }
  return decode_extended(opcode, reader);
}

/// An address: a register of the frame, followed through words in memory, plus an offset.
struct StackPlace {
  DwarfRegister reg = core_sp;
  std::vector<std::int64_t> loads{}; ///< The offset of each word that is followed.
  std::int64_t offset = 0;

  bool has_base_of(const StackPlace& other) const {
    return reg == other.reg && loads == other.loads;
  }

  StackPlace loaded() const {
    StackPlace value{reg, loads, 0};
    value.loads.push_back(offset);
    return value;
  }

  Bytes as_expression(ByteOrder order) const {
    Bytes bytes{static_cast<std::uint8_t>(DW_OP_breg0 + reg), 0};
    const auto add = [&](std::int64_t amount) {
      bytes.push_back(DW_OP_const4s);
      append_unsigned(bytes, amount, 4, order);
      bytes.push_back(DW_OP_plus);
    };
    for (const std::int64_t load : loads) {
      add(load);
      bytes.push_back(DW_OP_deref);
    }
    add(offset);
    return bytes;
  }
};

struct VirtualFrame {
  StackPlace vsp{};
  std::map<DwarfRegister, StackPlace> saved{};

  void pop(std::uint32_t registers, DwarfRegister first, std::int64_t size) {
    for_each_slot(registers, [&](Slot number) {
      saved[first + number] = vsp;
      vsp.offset += size;
    });
  }

  void set_vsp(DwarfRegister reg) {
    const auto place = saved.find(reg);
    vsp = place != saved.end() ? place->second.loaded() : StackPlace{reg};
  }
};

Row row_of_frame(const VirtualFrame& frame, const Abi& abi) {
  const bool restores_pc = frame.saved.contains(core_pc);
  Row row{.cfa = {frame.vsp.reg, frame.vsp.offset},
          .return_column = restores_pc ? core_pc : core_lr,
          // Only a signal's context holds both.
          .signal_frame = restores_pc && frame.saved.contains(core_sp),
          .claims = abi.callee_saved_slots() | slot_bit(abi.slot_of(core_sp))};
  if (!frame.vsp.loads.empty()) {
    row.cfa = {.expression = frame.vsp.as_expression(abi.byte_order)};
  }
  for (const auto& [reg, place] : frame.saved) {
    if (reg == core_sp) {
      continue; // The CFA is its value.
    }
    row.rules.push_back(
        place.has_base_of(frame.vsp)
            ? RegisterRule{reg, RegisterRule::Kind::offset, place.offset - frame.vsp.offset}
            : RegisterRule{reg, RegisterRule::Kind::expression, 0,
                           place.as_expression(abi.byte_order)});
  }
  return row;
}

} // namespace

std::vector<ExidxInstruction> decode_exidx_program(ByteView bytes) {
  std::vector<ExidxInstruction> program;
  for (ByteReader reader(bytes, ByteOrder::big); !reader.at_end();) {
    const std::size_t start = reader.position();
    ExidxInstruction& instruction = program.emplace_back(decode_exidx_instruction(reader));
    instruction.bytes = reader.since(start);
    if (instruction.action == ExidxAction::finish || instruction.action == ExidxAction::refuse) {
      break;
    }
  }
  return program;
}

std::string describe(const ExidxInstruction& instruction, const Abi& abi) {
  std::vector<std::string> names;
  const DwarfRegister first = instruction.action == ExidxAction::pop_doubles ? first_double : 0;
  for_each_slot(instruction.registers,
                [&](Slot number) { names.push_back(abi.register_name(first + number)); });
  switch (instruction.action) {
  case ExidxAction::add_to_vsp:
    return fmt::format("vsp = vsp{:+}", instruction.amount);
  case ExidxAction::set_vsp:
    return "vsp = " + names.front();
  case ExidxAction::finish:
    return "finish";
  case ExidxAction::refuse:
    return "refuse to unwind";
  default:
    return fmt::format("pop {{{}}}{}", join(names, ", "),
                       instruction.amount != 0 ? " and a spare word" : "");
  }
}

std::optional<Row> run_exidx_program(const std::vector<ExidxInstruction>& program, const Abi& abi) {
  VirtualFrame frame;
  for (const ExidxInstruction& instruction : program) {
    switch (instruction.action) {
    case ExidxAction::refuse:
      return std::nullopt;
    case ExidxAction::set_vsp:
      frame.set_vsp(std::countr_zero(instruction.registers));
      break;
    case ExidxAction::pop_doubles:
      frame.pop(instruction.registers, first_double, 8);
      break;
    case ExidxAction::pop_core:
      frame.pop(instruction.registers, 0, 4);
      if (bit_field(instruction.registers, core_sp, 1) != 0) {
        frame.set_vsp(core_sp);
      }
      break;
    default:
      break;
    }
    frame.vsp.offset += instruction.amount;
  }
  return row_of_frame(frame, abi);
}

} // namespace jitrig
