// Enters a function in a recorded state, by a real call, so that an observer learns who its caller
// is in the usual way.

#include "emitters/guest/host.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::guest {

namespace {

constexpr std::uint8_t dw_op_const8u = 0x0e;
constexpr std::int64_t max_stack_step = 992;
constexpr std::uint64_t max_recorded_frame = 1U << 20U;

Bytes constant_expression(const Abi& abi, std::uint64_t value) {
  Bytes expression{dw_op_const8u};
  append_unsigned(expression, value, 8, abi.byte_order);
  return expression;
}

/// Sets any registers, the scratch ones and the stack pointer too.
class StateLoader {
public:
  StateLoader(Workshop& shop, RegisterValues values) : values_(std::move(values)) {
    RegisterValues floating;
    for (const auto& [reg, value] : values_) {
      if (is_floating(shop.abi, reg)) {
        floating[reg] = value;
      } else if (reg != shop.abi.link_register &&
                 shop.abi.registers[shop.abi.slot_of(reg)].kind != RegisterClass::integer) {
        throw std::invalid_argument(
            fmt::format("a guest cannot load {}", shop.abi.register_name(reg)));
      }
    }
    floating_ = RegisterPool::create(shop, floating);
  }

  void write(Routine& routine) const {
    Assembler& code = routine.code();
    const Abi& abi = routine.abi();
    const auto needs_scratch = [&](DwarfRegister reg) {
      return reg == abi.stack_pointer || reg == abi.link_register;
    };
    routine.load_pool(floating_);
    for (const auto& [reg, value] : values_) {
      if (needs_scratch(reg)) {
        code.load_constant(routine.temporary(), abi.wrap(value));
        if (reg == abi.stack_pointer) {
          code.add_constant(reg, routine.temporary(), 0);
        } else {
          code.write_link(routine.temporary());
        }
      }
    }
    for (const auto& [reg, value] : values_) {
      if (!needs_scratch(reg) && !is_floating(abi, reg)) {
        code.load_constant(reg, abi.wrap(value));
      }
    }
  }

private:
  RegisterValues values_;
  RegisterPool floating_;
};

/// The caller needs a known value in every preserved register that the recorded state changes.
RegisterValues complete_caller(Workshop& shop, const Replay& replay) {
  const Abi& abi = shop.abi;
  if (replay.registers.contains(abi.stack_pointer) && !replay.caller.contains(abi.stack_pointer)) {
    throw std::invalid_argument("a replay that sets the stack pointer needs the caller's too");
  }
  std::vector<DwarfRegister> changed;
  for (const auto& [reg, value] : replay.registers) {
    if ((abi.callee_saved_slots() & slot_bit(abi.slot_of(reg))) != 0) {
      changed.push_back(reg);
    }
  }
  RegisterValues caller = replay.caller;
  caller.merge(RegisterPool::distinct(shop, changed).values);
  return caller;
}

/// The caller's state is constant, so rows that say so hold at every instruction.
void describe_caller(Assembler& code, const RegisterValues& caller, Address return_address) {
  const Abi& abi = code.abi();
  code.frame_event(FrameEvent::Kind::val_expression, abi.return_column, 0,
                   constant_expression(abi, return_address));
  for (const auto& [reg, value] : caller) {
    if (reg == abi.stack_pointer) {
      code.frame_event(
          FrameEvent::Kind::def_cfa_expression, 0, 0,
          constant_expression(abi, value + static_cast<std::uint64_t>(abi.cfa_above_caller_sp)));
      code.frame_event(FrameEvent::Kind::val_expression, reg, 0, constant_expression(abi, value));
    } else if ((abi.callee_saved_slots() & slot_bit(abi.slot_of(reg))) != 0) {
      code.frame_event(FrameEvent::Kind::val_expression, reg, 0, constant_expression(abi, value));
    }
  }
}

/// Builds the frame in steps, as a prologue would: loading the stack pointer would look like a
/// switch to another stack.
void lower_stack_pointer(Assembler& code, std::int64_t bytes) {
  const DwarfRegister sp = code.abi().stack_pointer;
  for (; bytes > 0; bytes -= max_stack_step) {
    code.add_constant(sp, sp, -static_cast<std::int32_t>(std::min(bytes, max_stack_step)));
  }
}

std::int64_t recorded_frame_size(const Abi& abi, const Replay& replay) {
  if (!replay.registers.contains(abi.stack_pointer)) {
    return 0;
  }
  const std::uint64_t size = replay.caller.at(abi.stack_pointer) -
                             static_cast<std::uint64_t>(abi.pushed_by_call()) -
                             replay.registers.at(abi.stack_pointer);
  if (size > max_recorded_frame) {
    throw std::invalid_argument(fmt::format(
        "the stack pointer must be below the caller's, by at most {} bytes", max_recorded_frame));
  }
  return static_cast<std::int64_t>(size);
}

void jump_keeping_state(Assembler& code, const RegisterValues& state, Address to) {
  for (const DwarfRegister scratch : code.roles().scratch) {
    if (!state.contains(scratch)) {
      code.load_constant(scratch, to);
      code.jump_register(scratch);
      return;
    }
  }
  code.jump(to);
}

} // namespace

std::string add_replay(Workshop& shop, const Replay& replay, std::size_t action) {
  std::string outer = fmt::format("replay_{}", action + 1);
  const std::string inner = outer + "_entry";
  const RegisterValues caller = complete_caller(shop, replay);

  add_host_routine(shop, outer, Role::recorded_caller,
                   [&shop, inner, state = StateLoader(shop, caller)](Routine& routine) {
                     routine.code().prologue({});
                     routine.function().has_rows = false;
                     state.write(routine);
                     routine.code().call(shop.address_of(inner));
                     routine.mark(inner);
                     routine.code().call(shop.address_of("quit"));
                     routine.code().illegal_instruction();
                   });

  RegisterValues others = replay.registers;
  others.erase(shop.abi.stack_pointer);
  const auto write_entry = [&shop, &replay, inner, caller,
                            size = recorded_frame_size(shop.abi, replay),
                            state = StateLoader(shop, others)](Routine& routine) {
    Assembler& code = routine.code();
    const Address return_address = shop.mark(inner) - shop.abi.return_address_offset;
    code.prologue({});
    describe_caller(code, caller, return_address);
    lower_stack_pointer(code, size);
    if (replay.return_address_at) {
      code.load_constant(routine.temporary(), return_address);
      code.load_constant(routine.spare(), *replay.return_address_at);
      code.store_word(routine.temporary(), {routine.spare(), 0});
    }
    state.write(routine);
    RegisterValues loaded = replay.registers;
    for (const DwarfRegister reg : replay.return_address_in) {
      code.load_constant(reg, loaded[reg] = return_address);
    }
    jump_keeping_state(code, loaded, shop.address_of(replay.function) + replay.offset);
  };
  add_host_routine(shop, inner, Role::host, write_entry);
  return outer;
}

} // namespace jitrig::guest
