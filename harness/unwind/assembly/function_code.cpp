#include "harness/unwind/assembly/function_code.hpp"

#include "targets/target.hpp"

#include <algorithm>

namespace jitrig::assembly {
namespace {

/// The longest run of padding, or of conditional instructions, that is looked through.
constexpr unsigned max_look_ahead = 64;

bool writes_register(const Instruction& instruction, Slot slot) {
  return std::ranges::any_of(instruction.effects, [&](const Effect& effect) {
    return effect.kind != Effect::Kind::store && effect.to == slot;
  });
}

/// Whether a system call may be one whose child resumes on another stack.
bool may_be_clone(const FrameState& before) {
  const LinuxFacts& kernel = target_of(before.abi()).kernel;
  for (std::size_t slot = 0; slot < before.abi().registers.size(); ++slot) {
    const Value number = before.in(static_cast<Slot>(slot));
    if (number.base == Value::Base::zero &&
        (number.offset == kernel.clone || number.offset == kernel.clone3)) {
      return true;
    }
  }
  return false;
}

} // namespace

std::optional<Instruction> FunctionCode::decode(Offset offset) {
  std::optional<Instruction> instruction =
      decoder_.decode(function_.bytes.subspan(offset), function_.entry + offset);
  const Address address = abi_.without_mode(function_.entry) + offset;
  const auto relocation =
      std::ranges::lower_bound(function_.relocations, address, {}, &CodeRelocation::place);
  if (instruction && instruction->target && relocation != function_.relocations.end() &&
      relocation->place < address + instruction->size) {
    constexpr Address elsewhere = ~Address{0};
    instruction->target =
        relocation->label ? *relocation->label | (function_.entry & abi_.mode_mask) : elsewhere;
  }
  return instruction;
}

const Instruction* FunctionCode::at(Offset offset) {
  if (const std::optional<Instruction>* known = decoded_.find(offset)) {
    return *known ? &**known : nullptr;
  }
  if (offset >= size()) {
    return nullptr;
  }
  std::optional<Instruction>& instruction = decoded_.put(offset, {});
  const Address address = abi_.without_mode(function_.entry) + offset;
  if (std::ranges::none_of(function_.data,
                           [&](AddressRange data) { return data.contains(address); })) {
    instruction = decode(offset);
    if (instruction && instruction->flow == Flow::call && offset_of(instruction->target)) {
      called_.insert(*offset_of(instruction->target));
    }
    Offset next = instruction ? offset + instruction->size : 0;
    for (unsigned count = instruction ? instruction->predicates : 0; count != 0 && next < size();
         --count) {
      std::optional<Instruction>& predicated = decoded_.put(next, decode(next));
      if (!predicated) {
        break;
      }
      predicated->conditional = true;
      next += predicated->size;
    }
  }
  return instruction ? &*instruction : nullptr;
}

std::optional<Offset> FunctionCode::offset_of(std::optional<Address> address) const {
  if (!address || ((*address ^ function_.entry) & abi_.mode_mask) != 0 ||
      *address - function_.entry >= size()) {
    return std::nullopt;
  }
  return static_cast<Offset>(*address - function_.entry);
}

Offset FunctionCode::skip_padding(Offset offset) {
  const auto changes_nothing = [](const Effect& effect) {
    return effect.kind == Effect::Kind::add_constant && effect.to == effect.from &&
           effect.value == 0;
  };
  for (unsigned count = 0; count < max_look_ahead; ++count) {
    const Instruction* instruction = at(offset);
    if (instruction == nullptr || instruction->flow != Flow::next || !instruction->effects_known ||
        !std::ranges::all_of(instruction->effects, changes_nothing)) {
      break;
    }
    offset += instruction->size;
  }
  return offset;
}

Offset FunctionCode::skip_block(Offset offset, const std::function<bool(Offset)>& is_reached) {
  while (offset < size() && !is_reached(offset)) {
    const Instruction* instruction = at(offset);
    if (instruction == nullptr) {
      return offset + abi_.instruction_alignment;
    }
    offset += instruction->size;
    if (instruction->flow != Flow::next && !instruction->conditional) {
      const Instruction* slot = instruction->delay_slot == DelaySlot::always ? at(offset) : nullptr;
      return offset + (slot != nullptr ? slot->size : 0);
    }
  }
  return offset;
}

SharedState FunctionCode::share_scratch(const SharedState& likely) const {
  return scratch_ == *likely ? likely : std::make_shared<FrameState>(scratch_);
}

SharedState FunctionCode::execute(const SharedState& state, const Instruction& instruction,
                                  Offset offset, Value* loaded_pc) {
  if (loaded_pc == nullptr && state->is_unaffected_by(instruction)) {
    return state;
  }
  scratch_ = *state;
  const Value loaded = scratch_.execute(instruction, offset, *state);
  if (loaded_pc != nullptr) {
    *loaded_pc = loaded;
  }
  return share_scratch(state);
}

SharedState FunctionCode::execute_perhaps(const SharedState& state, const Instruction& instruction,
                                          Offset offset) {
  const SharedState executed = execute(state, instruction, offset);
  scratch_ = *state;
  scratch_.meet(*executed);
  return share_scratch(state);
}

void FunctionCode::go_to(Successors& out, Offset to, SharedState state) const {
  out.add({to < size() ? Edge::Kind::flows : Edge::Kind::leaves, std::move(state), to});
}

Successors FunctionCode::successors(Offset offset, const SharedState& state) {
  Successors out;
  out.end = offset;
  const Instruction* instruction = at(offset);
  if (instruction == nullptr) {
    return out;
  }
  out.end += instruction->size;
  if (!instruction->effects_known ||
      (instruction->flow == Flow::system_call && may_be_clone(*state))) {
    out.add({Edge::Kind::obscure, state});
  } else if (instruction->flow == Flow::next) {
    follow_plain(out, offset, *instruction, state);
  } else {
    follow_transfer(out, offset, *instruction, state);
  }
  return out;
}

void FunctionCode::follow_plain(Successors& out, Offset offset, const Instruction& instruction,
                                const SharedState& state) {
  if (!instruction.conditional) {
    go_to(out, out.end, execute(state, instruction, offset));
  } else if (!writes_register(instruction, state->sp_slot()) ||
             !follow_conditional_exit(out, offset, state)) {
    go_to(out, out.end, execute_perhaps(state, instruction, offset));
  }
}

/// An epilogue that is conditional from start to end either leaves or changes nothing. The rows
/// within it depend on the flags, so they stay unknown.
bool FunctionCode::follow_conditional_exit(Successors& out, Offset offset, SharedState state) {
  for (unsigned count = 0; count < max_look_ahead; ++count) {
    const Instruction* instruction = at(offset);
    if (instruction == nullptr || !instruction->effects_known ||
        (!instruction->conditional && instruction->predicates == 0)) {
      break;
    }
    if (instruction->flow == Flow::ret || instruction->flow == Flow::jump) {
      go_to(out, offset + instruction->size, std::move(state));
      return true;
    }
    if (!writes_register(*instruction, state->sp_slot())) {
      state = execute_perhaps(state, *instruction, offset);
    }
    offset += instruction->size;
  }
  return false;
}

void FunctionCode::follow_transfer(Successors& out, Offset offset, const Instruction& instruction,
                                   const SharedState& state) {
  Value loaded_pc;
  SharedState taken =
      execute(state, instruction, offset, instruction.flow == Flow::ret ? &loaded_pc : nullptr);
  SharedState not_taken = state;
  const Offset slot_offset = out.end;
  if (instruction.delay_slot != DelaySlot::none) {
    const Instruction* slot = at(slot_offset);
    const bool runs = instruction.delay_slot != DelaySlot::never;
    out.end += slot != nullptr ? slot->size : 0;
    if (runs && (slot == nullptr || !slot->effects_known || slot->flow != Flow::next)) {
      out.add({Edge::Kind::obscure, state});
      return;
    }
    if (runs) {
      out.in_delay_slot = taken;
      taken = execute(taken, *slot, slot_offset);
    }
    if (instruction.delay_slot == DelaySlot::always) {
      not_taken = taken;
    }
  }
  if (instruction.conditional) {
    go_to(out, out.end, std::move(not_taken));
  }

  const std::optional<Offset> target = offset_of(instruction.target);
  if (instruction.flow == Flow::call && target != out.end) {
    follow_call(out, instruction, state, taken);
  } else if (instruction.flow == Flow::system_call) {
    out.add({Edge::Kind::resumes, std::move(taken), out.end});
  } else if (instruction.flow == Flow::ret) {
    const Value return_to = loaded_pc.is_known() ? loaded_pc : taken->in(taken->link_slot());
    out.add({Edge::Kind::returns, std::move(taken), 0, return_to});
  } else if (target) { // A call of the next instruction only reads the program counter.
    go_to(out, *target, std::move(taken));
  } else if (instruction.flow == Flow::jump) {
    out.add({instruction.target ? Edge::Kind::leaves : Edge::Kind::dispatches, std::move(taken)});
  }
}

/// A call may come with a nop, or a reload of the global pointer, even if it never returns.
Offset FunctionCode::skip_call_tail(Offset offset) {
  const Instruction* first = at(offset);
  const bool is_reload = abi_.link_register && first != nullptr && first->effects.size() == 1 &&
                         first->effects[0].kind == Effect::Kind::load && first->flow == Flow::next;
  const Slot loaded = is_reload ? first->effects[0].to : no_slot;
  const bool is_scratch = loaded != no_slot && !abi_.registers[loaded].callee_saved &&
                          abi_.registers[loaded].dwarf != abi_.link_register &&
                          abi_.registers[loaded].dwarf != abi_.stack_pointer;
  return skip_padding(offset + (is_scratch ? first->size : 0));
}

void FunctionCode::follow_call(Successors& out, const Instruction& instruction,
                               const SharedState& before, const SharedState& taken) {
  const Slot link = taken->link_slot();
  const Slot sp = taken->sp_slot();
  if (link != no_slot && !writes_register(instruction, link)) {
    // Such a callee follows a private convention, and may well build the caller's frame.
    out.add({Edge::Kind::obscure, before});
    return;
  }
  if (taken->in(link).is_return_address()) { // Its delay slot has turned it into a tail call.
    out.add({Edge::Kind::leaves, taken});
    return;
  }
  scratch_ = *taken;
  if (link == no_slot) {
    scratch_.set(sp, before->in(sp));
  }
  scratch_.enter_callee();
  out.in_callee = share_scratch(before);
  const std::int64_t popped =
      instruction.target && function_.popped_by ? function_.popped_by(*instruction.target) : 0;
  scratch_.set(sp, scratch_.plus(scratch_.in(sp), popped));
  SharedState resumed = popped == 0 ? out.in_callee : share_scratch(before);
  const Address start = abi_.without_mode(function_.entry);
  if (popped == 0 && function_.may_not_return &&
      function_.may_not_return(start + out.end, start + skip_call_tail(out.end))) {
    return;
  }
  out.add({Edge::Kind::resumes, std::move(resumed), out.end});
}

} // namespace jitrig::assembly
