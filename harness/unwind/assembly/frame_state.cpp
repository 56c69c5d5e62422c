#include "harness/unwind/assembly/frame_state.hpp"

#include <algorithm>

namespace jitrig::assembly {
namespace {

/// Bounds the work for code that stores one register all over its frame.
constexpr std::size_t max_cells = 128;
/// A larger one copies a block. Compilers leave those on paths that the block's length rules out,
/// where they would run over the saves.
constexpr std::size_t max_exact_store = 64;

} // namespace

FrameState::FrameState(const Abi& abi)
    : abi_(&abi), sp_(abi.slot_of(abi.stack_pointer)), link_(abi.slot_of(abi.link_register)),
      callee_saved_(abi.callee_saved_slots()), registers_(abi.registers.size()) {
  for_each_slot(callee_saved_, [&](Slot slot) {
    registers_[slot] = Value::entry(slot);
    whole_ |= abi.registers[slot].preserved_bits == ~std::uint64_t{0} ? slot_bit(slot) : 0;
  });
  registers_[sp_] = Value::entry(sp_);
  const Value return_address{Value::Base::return_address};
  if (link_ != no_slot) {
    registers_[link_] = return_address;
  } else {
    cells_.push_back({registers_[sp_], abi.address_size, return_address});
  }
}

FrameState::FrameState(const Abi& abi, const Row& row) : FrameState(abi) {
  const Value return_address{row.return_address_signed ? Value::Base::signed_return_address
                                                       : Value::Base::return_address};
  cells_.clear();
  if (link_ != no_slot) {
    registers_[link_] = return_address;
  }
  for (const RegisterRule& rule : row.rules) {
    if (const Slot slot = abi.slot_of(rule.reg); slot != no_slot) {
      registers_[slot] = {};
    }
  }
  for (const RegisterRule& rule : row.rules) {
    const Slot slot = abi.slot_of(rule.reg);
    const bool is_return_address = rule.reg == row.return_column;
    const Value value = is_return_address ? return_address : Value::entry(slot);
    if (rule.kind == RegisterRule::Kind::offset) {
      store(plus(cfa(), rule.value),
            is_return_address ? abi.address_size : abi.registers.at(slot).size, value);
    } else if (rule.kind == RegisterRule::Kind::in_register) {
      set(abi.slot_of(static_cast<DwarfRegister>(rule.value)), value);
    }
  }
  set(abi.slot_of(row.cfa.reg), plus(cfa(), -row.cfa.offset));
}

Value FrameState::plus(Value value, std::int64_t amount) const {
  if (value.is_known()) {
    value.offset =
        sign_extend(static_cast<std::uint64_t>(value.offset) + static_cast<std::uint64_t>(amount),
                    abi_->address_size * 8U);
  }
  return value;
}

Value FrameState::sum(const Value& left, const Value& right) const {
  if (right.base == Value::Base::zero) {
    return plus(left, right.offset);
  }
  return left.base == Value::Base::zero ? plus(right, left.offset) : Value{};
}

Value FrameState::at(const Value& address, std::size_t size) const {
  const auto cell = std::ranges::find(cells_, address, &Cell::address);
  return cell != cells_.end() && cell->size == size ? cell->value : Value{};
}

std::optional<Slot> FrameState::register_near(const Value& value, Slot first) const {
  for (const Slot slot : {first, sp_, abi_->slot_of(abi_->frame_pointer)}) {
    if (in(slot).shares_base(value)) {
      return slot;
    }
  }
  const auto found =
      std::ranges::find_if(registers_, [&](const Value& held) { return held.shares_base(value); });
  return found == registers_.end() ? std::nullopt
                                   : std::optional(static_cast<Slot>(found - registers_.begin()));
}

bool FrameState::can_reach(const Cell& cell) const {
  return points_into_frame(cell.address) || register_near(cell.address);
}

bool FrameState::is_popped(const Cell& cell) const {
  return cell.address.shares_base(in(sp_)) &&
         distance(in(sp_), cell.address) < abi_->stack_bias - std::int64_t{abi_->red_zone};
}

const Cell* FrameState::cell_with_frame_address() const {
  const auto cell = std::ranges::find_if(cells_, [&](const Cell& candidate) {
    return points_into_frame(candidate.value) && register_near(candidate.address);
  });
  return cell != cells_.end() ? &*cell : nullptr;
}

bool FrameState::knows_cfa() const {
  return register_near(cfa()) || cell_with_frame_address() != nullptr;
}

SlotMask FrameState::recoverable() const {
  SlotMask mask = 0;
  const auto note = [&](const Value& value) {
    if (value.is_return_address()) {
      mask |= return_address_bit;
    } else if (value.base == Value::Base::entry && value.offset == 0) {
      mask |= slot_bit(static_cast<Slot>(value.id)) & whole_;
    }
  };
  std::ranges::for_each(registers_, note);
  for (const Cell& cell : cells_) {
    if (can_reach(cell)) {
      note(cell.value);
    }
  }
  return knows_cfa() ? mask | slot_bit(sp_) : mask;
}

bool FrameState::holds_only_copy(Slot slot) const {
  const Value value = Value::entry(slot);
  return in(slot) == value && std::ranges::find(cells_, value, &Cell::value) == cells_.end() &&
         std::ranges::count(registers_, value) == 1;
}

bool FrameState::registers_are_intact() const {
  bool intact = true;
  for_each_slot(whole_, [&](Slot slot) { intact = intact && in(slot) == Value::entry(slot); });
  return intact;
}

Value FrameState::address_of(const Effect& effect) const {
  const Value address = plus(in(effect.base), effect.value);
  return effect.index == no_slot ? address : sum(address, in(effect.index));
}

/// A shadow call stack has a register to itself, which no function saves or is passed.
bool FrameState::may_be_shadow_stack(Slot base) const {
  return link_ != no_slot && base < registers_.size() && !in(base).is_known() &&
         (callee_saved_ & slot_bit(base)) == 0 && base != sp_ &&
         std::ranges::count(abi_->argument_registers, abi_->registers[base].dwarf) == 0;
}

Value FrameState::result_of(const Effect& effect) const {
  const Value from = in(effect.from);
  const Value index = in(effect.index);
  const Value zero{Value::Base::zero};
  const std::int64_t difference = distance(index, from);
  switch (effect.kind) {
  case Effect::Kind::add_constant:
    return plus(from, effect.value);
  case Effect::Kind::set_constant:
    return plus(zero, effect.value);
  case Effect::Kind::add:
    return sum(from, index);
  case Effect::Kind::subtract:
    if (from.shares_base(index)) {
      return plus(zero, difference);
    }
    return from.is_known() && index.base == zero.base ? plus({from.base, from.id}, difference)
                                                      : Value{};
  case Effect::Kind::set_bits:
    return from.base == zero.base
               ? plus(zero, (from.offset & static_cast<std::int64_t>(effect.keep)) | effect.value)
               : Value{};
  case Effect::Kind::compute:
    return effect.size == 4 && from.base == zero.base
               ? plus(zero,
                      sign_extend(static_cast<std::uint64_t>(plus(from, effect.value).offset), 32))
               : Value{};
  case Effect::Kind::load:
    return at(effect.to == link_ && may_be_shadow_stack(effect.base)
                  ? Value{Value::Base::shadow_stack, effect.base}
                  : address_of(effect),
              effect.size);
  default:
    return {};
  }
}

bool FrameState::is_worth_keeping(const Cell& cell) const {
  const Value& value = cell.value;
  if (points_into_frame(value)) {
    // A pointer to a local is a variable, which a callee may change. A saved stack pointer is not.
    return cell.size == abi_->address_size &&
           (value.offset >= 0 || cell.address.base == Value::Base::anchor);
  }
  if (value.base == Value::Base::entry) {
    return value.offset == 0 && cell.size == abi_->registers[value.id].size;
  }
  return value.is_return_address() && cell.size == abi_->address_size;
}

void FrameState::store(const Value& address, std::uint16_t size, const Value& value) {
  const Cell stored{address, size, value};
  if ((!points_into_frame(address) && address.base != Value::Base::anchor &&
       address.base != Value::Base::shadow_stack) ||
      size > max_exact_store || std::ranges::find(cells_, stored) != cells_.end()) {
    return;
  }
  std::erase_if(cells_, [&](const Cell& cell) {
    const auto above = static_cast<std::uint64_t>(distance(address, cell.address));
    return cell.address.shares_base(address) && (above < size || -above < cell.size);
  });
  if (cells_.size() < max_cells && is_worth_keeping(stored)) {
    cells_.push_back(stored);
  }
}

bool FrameState::is_unaffected_by(const Instruction& instruction) const {
  return !instruction.toggles_signature &&
         std::ranges::all_of(instruction.effects, [&](const Effect& effect) {
           if (effect.kind == Effect::Kind::store) {
             return !in(effect.base).is_known() && restored_ == 0 &&
                    !in(effect.from).is_return_address();
           }
           return effect.to != sp_ && !in(effect.to).is_known() && !was_restored(effect.to) &&
                  !result_of(effect).is_known();
         });
}

Value FrameState::execute(const Instruction& instruction, std::uint32_t offset,
                          const FrameState& before) {
  Value loaded_pc;
  const Effect* sp_write = nullptr;
  for (const Effect& effect : instruction.effects) {
    if (effect.kind == Effect::Kind::store) {
      continue;
    }
    Value result = before.result_of(effect);
    if (effect.to >= registers_.size()) {
      loaded_pc = result;
      continue;
    }
    if (effect.to == sp_ && !result.is_known()) {
      result = {Value::Base::anchor, offset};
      sp_write = &effect;
    }
    registers_[effect.to] = result;
    const bool own =
        effect.to == link_ ? result.is_return_address() : result == Value::entry(effect.to);
    if (effect.to != effect.from) {
      restored_ = own ? restored_ | slot_bit(effect.to) : restored_ & ~slot_bit(effect.to);
    }
  }
  for (const Effect& effect : instruction.effects) {
    if (effect.kind != Effect::Kind::store) {
      continue;
    }
    // A store with update writes where the stack pointer goes, however far that is.
    const bool at_new_sp = sp_write != nullptr && sp_write->kind == Effect::Kind::add &&
                           sp_write->from == effect.base && sp_write->index == effect.index;
    const Value value = before.in(effect.from);
    store(at_new_sp ? plus(in(sp_), effect.value) : before.address_of(effect), effect.size, value);
    if (value.is_return_address() && before.may_be_shadow_stack(effect.base)) {
      store({Value::Base::shadow_stack, effect.base}, effect.size, value);
    } else if (value.is_return_address()) {
      restored_ &= ~slot_bit(link_);
    } else if (value == Value::entry(effect.from)) {
      restored_ &= ~slot_bit(effect.from);
    }
  }
  if (instruction.toggles_signature && in(link_).is_return_address()) {
    Value::Base& base = registers_[link_].base;
    base = base == Value::Base::return_address ? Value::Base::signed_return_address
                                               : Value::Base::return_address;
  }
  return loaded_pc;
}

void FrameState::enter_callee() {
  for (std::size_t slot = 0; slot < registers_.size(); ++slot) {
    if (slot != sp_ && (callee_saved_ & slot_bit(static_cast<Slot>(slot))) == 0) {
      registers_[slot] = {};
    }
  }
  restored_ &= callee_saved_;
  const Value bottom = plus(in(sp_), abi_->stack_bias);
  std::erase_if(cells_, [&](const Cell& cell) {
    return cell.address.shares_base(bottom) && cell.address.offset < bottom.offset;
  });
}

bool FrameState::is_implied_by(const FrameState& other) const {
  return this == &other ||
         ((restored_ & ~other.restored_) == 0 &&
          std::ranges::equal(registers_, other.registers_,
                             [](const Value& own, const Value& others) {
                               return !own.is_known() || own == others;
                             }) &&
          (cells_ == other.cells_ || std::ranges::all_of(cells_, [&](const Cell& cell) {
             return other.at(cell.address, cell.size) == cell.value;
           })));
}

void FrameState::meet(const FrameState& other) {
  for (std::size_t slot = 0; slot < registers_.size(); ++slot) {
    if (registers_[slot] != other.registers_[slot]) {
      registers_[slot] = {};
    }
  }
  restored_ &= other.restored_;
  std::erase_if(cells_,
                [&](const Cell& cell) { return other.at(cell.address, cell.size) != cell.value; });
}

} // namespace jitrig::assembly
