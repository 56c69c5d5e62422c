#include "emitters/library/frame_writer.hpp"

#include "emitters/library/lsda_writer.hpp"
#include "emitters/library/refusal.hpp"

namespace jitrig::emit {
namespace {

using Kind = FrameEvent::Kind;

namespace cfa {
constexpr std::uint8_t advance_loc = 0x40, offset = 0x80, restore = 0xc0;
constexpr std::uint8_t advance_loc1 = 0x02, advance_loc2 = 0x03, advance_loc4 = 0x04,
                       offset_extended = 0x05, restore_extended = 0x06, undefined = 0x07,
                       same_value = 0x08, in_register = 0x09, remember_state = 0x0a,
                       restore_state = 0x0b, def_cfa = 0x0c, def_cfa_register = 0x0d,
                       def_cfa_offset = 0x0e, def_cfa_expression = 0x0f, expression = 0x10,
                       offset_extended_sf = 0x11, def_cfa_sf = 0x12, def_cfa_offset_sf = 0x13,
                       val_offset = 0x14, val_offset_sf = 0x15, val_expression = 0x16,
                       window_save = 0x2d, args_size = 0x2e;
/// The short forms hold their operand in the opcode's low bits.
constexpr std::uint8_t inline_limit = 0x40;
} // namespace cfa

namespace pointer {
constexpr std::uint8_t absolute = 0x00, udata4 = 0x03, udata8 = 0x04, sdata4 = 0x0b;
constexpr std::uint8_t pc_relative = 0x10, text_relative = 0x20;
} // namespace pointer

/// What functions must agree on to share a CIE.
struct CommonFacts {
  DwarfRegister return_column = 0;
  std::int64_t data_factor = 0;
  bool is_signal_frame = false;
  bool uses_second_key = false;
  bool has_handlers = false;

  friend bool operator==(const CommonFacts&, const CommonFacts&) = default;
};

bool is_factored(const FrameEvent& event) {
  const bool sets_cfa_offset = event.kind == Kind::def_cfa || event.kind == Kind::def_cfa_offset;
  return event.kind == Kind::offset || event.kind == Kind::val_offset ||
         (sets_cfa_offset && event.value < 0);
}

CommonFacts common_facts(const Abi& abi, const Function& function) {
  const bool needs_bytes = std::ranges::any_of(function.events, [&](const FrameEvent& event) {
    return is_factored(event) && (event.value & (abi.address_size - 1)) != 0;
  });
  return {function.return_column.value_or(abi.return_column), needs_bytes ? -1 : -abi.address_size,
          function.is_signal_frame, function.uses_second_key};
}

/// Follows a function's events, to refuse those that no unwinder could apply.
class EventChecker {
public:
  EventChecker(const Abi& abi, const CommonFacts& facts) : abi_(abi), facts_(facts) {}

  /// The cause, or null.
  const char* fault_in(const FrameEvent& event) {
    if (!fits_signed(event.value, std::min(abi_.address_size * 8U + 1, 63U))) {
      return "an event's value is too large for the target";
    }
    switch (event.kind) {
    case Kind::def_cfa:
      cfa_is_expression_ = false;
      return nullptr;
    case Kind::def_cfa_register:
    case Kind::def_cfa_offset:
      return cfa_is_expression_ ? "the CFA is an expression, so only def_cfa can change it"
                                : nullptr;
    case Kind::def_cfa_expression:
      cfa_is_expression_ = true;
      [[fallthrough]];
    case Kind::expression:
    case Kind::val_expression:
      return event.expression.empty() ? "an expression is empty" : nullptr;
    case Kind::in_register:
      return event.value < 0 || event.value > UINT32_MAX ? "in_register names no register"
                                                         : nullptr;
    case Kind::args_size:
      return event.value < 0 ? "args_size is negative" : nullptr;
    case Kind::remember_state:
      remembered_.push_back(cfa_is_expression_);
      return nullptr;
    case Kind::restore_state:
      return restore_state();
    case Kind::window_save:
      return abi_.has_register_windows ? nullptr : "the target has no register windows";
    case Kind::negate_ra_state:
      return abi_.signature_bits != 0 ? nullptr : "the target does not sign return addresses";
    case Kind::escape:
      has_escaped_ = true;
      cfa_is_expression_ = false;
      return facts_.data_factor == -1 ? "an escape needs every offset to be a whole number of words"
                                      : nullptr;
    case Kind::offset:
    case Kind::val_offset:
    case Kind::restore:
    case Kind::same_value:
    case Kind::undefined:
      return nullptr;
    }
    return "an event's kind is unknown";
  }

private:
  const char* restore_state() {
    if (remembered_.empty()) {
      return has_escaped_ ? nullptr : "restore_state has no remember_state before it";
    }
    cfa_is_expression_ = remembered_.back();
    remembered_.pop_back();
    return nullptr;
  }

  const Abi& abi_;
  const CommonFacts& facts_;
  bool cfa_is_expression_ = false;
  bool has_escaped_ = false;
  std::vector<bool> remembered_;
};

void write_advance(ByteWriter& out, std::uint64_t distance) {
  if (distance == 0) {
    return;
  }
  if (distance < cfa::inline_limit) {
    out.u8(cfa::advance_loc | distance);
  } else if (distance <= UINT8_MAX) {
    out.u8(cfa::advance_loc1);
    out.u8(distance);
  } else if (distance <= UINT16_MAX) {
    out.u8(cfa::advance_loc2);
    out.u16(distance);
  } else {
    out.u8(cfa::advance_loc4);
    out.u32(distance);
  }
}

void write_event(ByteWriter& out, const FrameEvent& event, std::int64_t data_factor) {
  const std::int64_t operand = is_factored(event) ? event.value / data_factor : event.value;
  const bool is_signed = event.value < 0
                             ? event.kind == Kind::def_cfa || event.kind == Kind::def_cfa_offset
                             : operand < 0;
  const auto with_register = [&](std::uint8_t opcode) {
    out.u8(opcode);
    out.uleb(event.reg);
  };
  const auto short_or_extended = [&](std::uint8_t short_form, std::uint8_t extended) {
    event.reg < cfa::inline_limit ? out.u8(short_form | event.reg) : with_register(extended);
  };
  const auto number = [&] {
    is_signed ? out.sleb(operand) : out.uleb(static_cast<std::uint64_t>(operand));
  };
  const auto block = [&] {
    out.uleb(event.expression.size());
    out.bytes(event.expression);
  };

  switch (event.kind) {
  case Kind::def_cfa:
    with_register(is_signed ? cfa::def_cfa_sf : cfa::def_cfa);
    return number();
  case Kind::def_cfa_register:
    return with_register(cfa::def_cfa_register);
  case Kind::def_cfa_offset:
    out.u8(is_signed ? cfa::def_cfa_offset_sf : cfa::def_cfa_offset);
    return number();
  case Kind::def_cfa_expression:
    out.u8(cfa::def_cfa_expression);
    return block();
  case Kind::offset:
    is_signed ? with_register(cfa::offset_extended_sf)
              : short_or_extended(cfa::offset, cfa::offset_extended);
    return number();
  case Kind::val_offset:
    with_register(is_signed ? cfa::val_offset_sf : cfa::val_offset);
    return number();
  case Kind::in_register:
    with_register(cfa::in_register);
    return number();
  case Kind::expression:
    with_register(cfa::expression);
    return block();
  case Kind::val_expression:
    with_register(cfa::val_expression);
    return block();
  case Kind::restore:
    return short_or_extended(cfa::restore, cfa::restore_extended);
  case Kind::same_value:
    return with_register(cfa::same_value);
  case Kind::undefined:
    return with_register(cfa::undefined);
  case Kind::remember_state:
    return out.u8(cfa::remember_state);
  case Kind::restore_state:
    return out.u8(cfa::restore_state);
  case Kind::window_save:
  case Kind::negate_ra_state:
    return out.u8(cfa::window_save);
  case Kind::args_size:
    out.u8(cfa::args_size);
    return number();
  case Kind::escape:
    return out.bytes(event.expression);
  }
}

class FrameTableWriter {
public:
  FrameTableWriter(const Abi& abi, std::span<const Function> functions, const FrameFormat& format,
                   Bytes& table)
      : abi_(abi), functions_(functions), format_(format),
        is_eh_(format.section == FrameSection::eh_frame), encoding_(choose_encoding()),
        out_(abi, table, 64 + 96 * functions.size()) {}

  Error write() {
    for (const Function& function : functions_) {
      if (!function.has_rows) {
        continue;
      }
      if (Error error = write_fde(function)) {
        return error;
      }
    }
    if (is_eh_) {
      out_.u32(0); // In-process unwinders stop at a length of zero.
    }
    for (const LsdaUse& use : lsda_uses_) {
      out_.align(abi_.address_size);
      out_.patch_u32(use.place, out_.size() - use.place);
      write_lsda(abi_, *use.function, out_);
    }
    if (out_.size() > max_dwarf_section_size) {
      return {ErrorCode::too_large, "the unwind table is over 4 GiB"};
    }
    return {};
  }

private:
  struct LsdaUse {
    const Function* function = nullptr;
    std::size_t place = 0; ///< Of its FDE's pointer.
  };

  std::uint8_t choose_encoding() const {
    if (!is_eh_ || format_.addressing == FrameAddressing::absolute) {
      return pointer::absolute;
    }
    if (format_.addressing == FrameAddressing::pc_relative) {
      return pointer::pc_relative | pointer::sdata4;
    }
    const bool is_near = std::ranges::all_of(functions_, [&](const Function& function) {
      return abi_.wrap(abi_.without_mode(function.address) - format_.base) <= UINT32_MAX;
    });
    return pointer::text_relative | (is_near ? pointer::udata4 : pointer::udata8);
  }

  std::uint8_t cie_version(const CommonFacts& facts) const {
    if (!is_eh_ && format_.dwarf_version >= 4) {
      return 4;
    }
    // Version 1 has a single byte for the return column, which some readers take for a LEB128.
    return facts.return_column >= 0x80 || (!is_eh_ && format_.dwarf_version == 3) ? 3 : 1;
  }

  /// Returns the offset of the CIE, which is written on its first use.
  std::size_t cie_for(const CommonFacts& facts) {
    for (const auto& [known, offset] : cies_) {
      if (known == facts) {
        return offset;
      }
    }
    cies_.emplace_back(facts, out_.size());
    write_cie(facts);
    return cies_.back().second;
  }

  void write_cie(const CommonFacts& facts) {
    const std::uint8_t version = cie_version(facts);
    const std::size_t mark = out_.begin_length();
    out_.u32(is_eh_ ? 0 : UINT32_MAX);
    out_.u8(version);
    if (is_eh_) {
      out_.c_string(std::string(facts.has_handlers ? "zPLR" : "zR") +
                    (facts.is_signal_frame ? "S" : "") + (facts.uses_second_key ? "B" : ""));
    } else {
      out_.c_string(facts.is_signal_frame ? "S" : "");
    }
    if (version == 4) {
      out_.u8(abi_.address_size);
      out_.u8(0); // No segment selectors.
    }
    out_.uleb(1);
    out_.sleb(facts.data_factor);
    out_.uleb(facts.return_column);
    if (is_eh_) {
      out_.uleb(facts.has_handlers ? abi_.address_size + 3U : 1);
      if (facts.has_handlers) {
        out_.u8(pointer::absolute);
        out_.address(format_.personality);
        out_.u8(pointer::pc_relative | pointer::sdata4);
      }
      out_.u8(encoding_);
    }
    for (FrameEvent& event : abi_.entry_events()) {
      if (event.kind == Kind::offset && event.reg == abi_.return_column) {
        event.reg = facts.return_column;
      }
      write_event(out_, event, facts.data_factor);
    }
    if (abi_.needs_same_value_rules) {
      write_same_value_rules(abi_.registers);
      write_same_value_rules(abi_.other_registers);
    }
    end_entry(mark);
  }

  template <typename Registers> void write_same_value_rules(const Registers& registers) {
    for (const auto& reg : registers) {
      if (reg.callee_saved) {
        out_.u8(cfa::same_value);
        out_.uleb(reg.dwarf);
      }
    }
  }

  Error write_range(const Function& function) {
    const Address start = abi_.without_mode(function.address);
    if (encoding_ == pointer::absolute) {
      out_.address(start);
      out_.address(function.size);
    } else if (encoding_ == (pointer::text_relative | pointer::udata8)) {
      out_.u64(start - format_.base);
      out_.u64(function.size);
    } else if (encoding_ == (pointer::text_relative | pointer::udata4)) {
      out_.u32(start - format_.base);
      out_.u32(function.size);
    } else {
      const std::uint64_t distance = start - (format_.base + out_.size());
      if (!fits_signed(sign_extend(distance, abi_.address_size * 8U), 32)) {
        return refuse(ErrorCode::too_large, function, "it is over 2 GiB from its unwind table");
      }
      out_.u32(distance);
      out_.u32(function.size);
    }
    return {};
  }

  FrameEvent implied_stack_pointer() const {
    return {
        .kind = Kind::val_offset, .reg = abi_.stack_pointer, .value = -abi_.cfa_above_caller_sp};
  }

  /// Whether the CFA ever moves while the stack pointer has no rule.
  bool needs_stack_pointer_rule(const Function& function) const {
    bool has_rule = false;
    bool has_moved = false;
    for (auto event = function.events.begin(); event != function.events.end(); ++event) {
      if (event->kind <= Kind::def_cfa_expression) {
        has_moved = event->kind == Kind::def_cfa_offset
                        ? event->value != abi_.entry_cfa_offset()
                        : event->kind != Kind::def_cfa || event->reg != abi_.stack_pointer ||
                              event->value != abi_.entry_cfa_offset();
      } else if (event->kind <= Kind::undefined && event->reg == abi_.stack_pointer) {
        has_rule = event->kind != Kind::restore;
      } else if (event->kind == Kind::restore_state) {
        has_rule = has_moved = false; // That row has been looked at, and may have had no rule.
      }
      if (has_moved && !has_rule &&
          (event + 1 == function.events.end() || event[1].at != event->at)) {
        return true;
      }
    }
    return false;
  }

  /// Spells an event so that libgcc and debuggers both take its meaning.
  void write_for_every_reader(const FrameEvent& event, const CommonFacts& facts,
                              bool spells_stack_pointer) {
    const bool is_rule = event.kind >= Kind::offset && event.kind <= Kind::undefined;
    const SplitColumn* split = is_rule && abi_.split_column ? &*abi_.split_column : nullptr;
    const auto write_for = [&](DwarfRegister reg) {
      FrameEvent renumbered = event;
      renumbered.reg = reg;
      write_event(out_, renumbered, facts.data_factor);
    };
    if (event.kind == Kind::restore && !abi_.link_register && event.reg == facts.return_column) {
      // libgcc would forget the CIE's rule.
      write_event(out_, {.kind = Kind::offset, .reg = event.reg, .value = -abi_.pushed_by_call()},
                  facts.data_factor);
    } else if (event.kind == Kind::restore && event.reg == abi_.stack_pointer &&
               spells_stack_pointer) {
      write_event(out_, implied_stack_pointer(), facts.data_factor);
    } else if (split != nullptr && is_eh_ && event.reg == split->in_debug_frame) {
      std::ranges::for_each(split->in_eh_frame, write_for);
    } else if (split != nullptr && !is_eh_ && split->in_eh_frame.size() == 1 &&
               event.reg == split->in_eh_frame[0]) {
      write_for(split->in_debug_frame);
    } else {
      write_event(out_, event, facts.data_factor);
    }
  }

  Error write_fde(const Function& function) {
    CommonFacts facts = common_facts(abi_, function);
    facts.has_handlers = format_.personality != 0 && !function.handlers.empty();
    const std::size_t cie = cie_for(facts);
    const std::size_t mark = out_.begin_length();
    out_.u32(is_eh_ ? mark - cie : cie);
    if (Error error = write_range(function)) {
      return error;
    }
    if (facts.has_handlers) {
      out_.uleb(4);
      lsda_uses_.push_back({&function, out_.size()});
      out_.u32(0);
    } else if (is_eh_) {
      out_.uleb(0); // No augmentation data.
    }
    // These readers would leave the stack pointer as it is.
    const bool spells_stack_pointer =
        abi_.stack_pointer_needs_rule && needs_stack_pointer_rule(function);
    if (spells_stack_pointer) {
      write_event(out_, implied_stack_pointer(), facts.data_factor);
    }
    EventChecker checker(abi_, facts);
    std::uint64_t position = 0;
    for (const FrameEvent& event : function.events) {
      const char* fault = event.at < position        ? "the events are out of order"
                          : event.at > function.size ? "an event lies past the function's end"
                                                     : checker.fault_in(event);
      if (fault != nullptr) {
        return refuse(ErrorCode::bad_event, function, event.at, fault);
      }
      write_advance(out_, event.at - position);
      write_for_every_reader(event, facts, spells_stack_pointer);
      position = event.at;
    }
    end_entry(mark);
    return {};
  }

  void end_entry(std::size_t mark) {
    out_.align(abi_.address_size); // Zero is DW_CFA_nop.
    out_.end_length(mark);
  }

  const Abi& abi_;
  std::span<const Function> functions_;
  const FrameFormat& format_;
  bool is_eh_;
  std::uint8_t encoding_;
  ByteWriter out_;
  std::vector<std::pair<CommonFacts, std::size_t>> cies_;
  std::vector<LsdaUse> lsda_uses_;
};

} // namespace

Error write_frame_table(const Abi& abi, std::span<const Function> functions,
                        const FrameFormat& format, Bytes& table) {
  return FrameTableWriter(abi, functions, format, table).write();
}

std::vector<std::size_t> find_fdes(const Abi& abi, ByteView table) {
  const auto word = [&](std::size_t at) {
    return static_cast<std::size_t>(load_unsigned(table.subspan(at, 4), abi.byte_order));
  };
  std::vector<std::size_t> offsets;
  for (std::size_t at = 0; word(at) != 0; at += 4 + word(at)) {
    if (word(at + 4) != 0) {
      offsets.push_back(at);
    }
  }
  return offsets;
}

} // namespace jitrig::emit
