#include "emitters/library/exidx_writer.hpp"

#include "emitters/library/lsda_writer.hpp"
#include "emitters/library/refusal.hpp"

#include <map>

namespace jitrig::emit {
namespace {

namespace ehabi {
constexpr std::uint8_t add_to_sp = 0x00, subtract_from_sp = 0x40, pop_from_r4 = 0x80, set_sp = 0x90,
                       finish = 0xb0, pop_below_r4 = 0xb1, add_much_to_sp = 0xb2,
                       pop_from_d16 = 0xc8, pop_below_d16 = 0xc9;
constexpr std::int64_t max_step = 0x100, least_long_step = 0x204;
constexpr std::uint32_t cannot_unwind = 1;
/// The header of the runtime's own routine for longer entries, which needs no address.
constexpr std::uint8_t compact_model = 0x81;
constexpr std::size_t max_opcodes = 1020;
constexpr DwarfRegister sp = 13, pc = 15, first_single = 64, first_double = 256, floats = 32;
} // namespace ehabi

struct ArmRow {
  DwarfRegister cfa_register = ehabi::sp;
  std::int64_t cfa_offset = 0;
  std::map<DwarfRegister, std::int64_t> slots{}; ///< From the CFA.
  bool ends_stack = false;
};

/// Follows a function's events.
class ArmRowBuilder {
public:
  explicit ArmRowBuilder(const Abi& abi) : abi_(abi) {}

  const ArmRow& row() const { return row_; }

  /// False for one that the tables cannot express.
  bool apply(const FrameEvent& event) {
    using Kind = FrameEvent::Kind;
    switch (event.kind) {
    case Kind::def_cfa:
      row_.cfa_offset = event.value;
      [[fallthrough]];
    case Kind::def_cfa_register:
      row_.cfa_register = event.reg;
      return event.reg < ehabi::pc;
    case Kind::def_cfa_offset:
      row_.cfa_offset = event.value;
      return true;
    case Kind::offset:
    case Kind::restore:
    case Kind::same_value:
    case Kind::undefined:
      return apply_rule(event);
    case Kind::remember_state:
      remembered_.push_back(row_);
      return true;
    case Kind::restore_state:
      row_ = remembered_.back();
      remembered_.pop_back();
      return true;
    default:
      return event.kind == Kind::args_size && event.value == 0;
    }
  }

private:
  bool apply_rule(const FrameEvent& event) {
    // Older tables give a double by its two halves, of which the first says all.
    const bool is_single = event.reg - ehabi::first_single < ehabi::floats;
    const DwarfRegister reg =
        is_single ? ehabi::first_double + (event.reg - ehabi::first_single) / 2 : event.reg;
    if (is_single && event.reg % 2 != 0) {
      return true;
    }
    if (reg == abi_.return_column) {
      row_.ends_stack = event.kind == FrameEvent::Kind::undefined;
    }
    if (event.kind != FrameEvent::Kind::offset) {
      row_.slots.erase(reg);
      return true;
    }
    row_.slots[reg] = event.value;
    return (reg <= ehabi::pc && reg != ehabi::sp) || reg - ehabi::first_double < ehabi::floats;
  }

  const Abi& abi_;
  ArmRow row_;
  std::vector<ArmRow> remembered_;
};

void move_virtual_sp(ByteWriter& out, std::int64_t bytes) {
  if (bytes >= ehabi::least_long_step) {
    out.u8(ehabi::add_much_to_sp);
    out.uleb(static_cast<std::uint64_t>(bytes - ehabi::least_long_step) / 4);
    return;
  }
  while (bytes != 0 && out.size() <= ehabi::max_opcodes) {
    const std::int64_t step = std::clamp(bytes, -ehabi::max_step, ehabi::max_step);
    out.u8((step < 0 ? ehabi::subtract_from_sp : ehabi::add_to_sp) |
           static_cast<std::uint64_t>(std::max(step, -step) / 4 - 1));
    bytes -= step;
  }
}

/// Returns the register's size.
std::int64_t pop_register(ByteWriter& out, DwarfRegister reg) {
  if (reg >= ehabi::first_double) {
    const DwarfRegister number = reg - ehabi::first_double;
    out.u8(number < 16 ? ehabi::pop_below_d16 : ehabi::pop_from_d16);
    out.u8(number % 16 << 4U);
    return 8;
  }
  const std::uint32_t bit = 1U << reg;
  out.u8(reg < 4 ? ehabi::pop_below_r4 : ehabi::pop_from_r4 | bit >> 12U);
  out.u8(reg < 4 ? bit : bit >> 4U);
  return 4;
}

/// The unwinder has a virtual stack pointer, which visits each slot and ends at the CFA.
Bytes opcodes_for(const Abi& abi, const ArmRow& row) {
  std::multimap<std::int64_t, DwarfRegister> by_slot;
  for (const auto& [reg, slot] : row.slots) {
    by_slot.emplace(slot, reg);
  }
  Bytes opcodes;
  {
    ByteWriter out(abi, opcodes, 32);
    if (row.cfa_register != ehabi::sp) {
      out.u8(ehabi::set_sp | row.cfa_register);
    }
    std::int64_t position = -row.cfa_offset;
    for (const auto& [slot, reg] : by_slot) {
      move_virtual_sp(out, slot - position);
      position = slot + pop_register(out, reg);
    }
    move_virtual_sp(out, -position);
  }
  return opcodes;
}

/// `bytes` start with the header's, of which the last is to count the further words.
void write_opcode_words(ByteWriter& out, Bytes bytes, const Bytes& opcodes) {
  const std::size_t count_at = bytes.size() - 1;
  bytes.insert(bytes.end(), opcodes.begin(), opcodes.end());
  bytes.resize(static_cast<std::size_t>(align_up(bytes.size(), 4)), ehabi::finish);
  bytes[count_at] = static_cast<std::uint8_t>(bytes.size() / 4 - 1);
  for (std::size_t at = 0; at < bytes.size(); at += 4) {
    out.u32(load_unsigned(ByteView(bytes).subspan(at, 4), ByteOrder::big));
  }
}

std::uint64_t distance_in_31_bits(Address from, Address to) { return (to - from) & low_bits(31); }

} // namespace

Error write_exidx_rows(const Abi& abi, const Function& function, std::vector<ExidxRow>& rows) {
  constexpr const char* too_plain = "ARM's unwinder knows only a CFA that counts from a core "
                                    "register, and registers that are saved in whole words";
  if (function.is_signal_frame ||
      function.return_column.value_or(abi.return_column) != abi.return_column) {
    return refuse(ErrorCode::unsupported, function,
                  "ARM's unwinder knows no signal frame and no other return column");
  }
  ArmRowBuilder builder(abi);
  rows.assign(1, {});
  for (const FrameEvent& event : function.events) {
    if (event.value % 4 != 0 || !builder.apply(event)) {
      return refuse(ErrorCode::unsupported, function, event.at, too_plain);
    }
    if (rows.back().at != event.at) {
      rows.emplace_back();
    }
    rows.back() = {event.at, opcodes_for(abi, builder.row()), builder.row().ends_stack};
    if (rows.back().opcodes.size() > ehabi::max_opcodes) {
      return refuse(ErrorCode::unsupported, function, event.at,
                    "a slot is too far below the CFA's register for ARM's unwinder");
    }
  }
  return {};
}

Bytes write_exidx_table(const Abi& abi, const Function& function, std::span<const ExidxRow> rows,
                        Address address, Address personality) {
  Bytes table;
  {
    ByteWriter out(abi, table, 32 * rows.size());
    out.zeros(rows.size() * exidx_entry_size);
    for (std::size_t index = 0; index < rows.size(); ++index) {
      const std::size_t entry = index * exidx_entry_size;
      const ExidxRow& row = rows[index];
      out.patch_u32(entry,
                    distance_in_31_bits(address + entry, abi.without_mode(function.address)));
      out.patch_u32(entry + 4, row.ends_stack ? ehabi::cannot_unwind : out.size() - (entry + 4));
      const std::uint64_t end = index + 1 < rows.size() ? rows[index + 1].at : function.size;
      const auto is_in_row = [&](const ExceptionHandler& handler) {
        return handler.calls.begin < end && row.at < handler.calls.end;
      };
      if (std::ranges::any_of(function.handlers, is_in_row)) {
        out.u32(distance_in_31_bits(address + out.size(), personality));
        write_opcode_words(out, {0}, row.opcodes);
        write_lsda(abi, function, out);
      } else {
        write_opcode_words(out, {ehabi::compact_model, 0}, row.opcodes);
        out.u32(0); // It has none of that routine's own handlers.
      }
    }
  }
  return table;
}

} // namespace jitrig::emit
