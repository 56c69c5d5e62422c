// The guest's half of a throw. See `Thrower`.

#include "emitters/guest/host.hpp"

namespace jitrig::guest {
namespace {

constexpr std::int32_t thrower_cell_size = 8;

void write_thrower(Thrower& thrower, Routine& routine) {
  Assembler& code = routine.code();
  const Abi& abi = routine.abi();
  const auto cell = [&](std::size_t index) {
    return MemoryOperand{routine.temporary(), static_cast<std::int32_t>(index) * thrower_cell_size};
  };
  routine.enter({.calls = true});
  routine.end_prologue();
  routine.note("  land where the tables say");
  thrower.request = code.here();
  code.load_constant(routine.temporary(), thrower.cells);
  const Label has_pad = code.new_label();
  code.load_word(routine.spare(), cell(0));
  code.branch_unless_zero(routine.spare(), has_pad);
  routine.call("quit");
  code.bind(has_pad);
  code.frame_event(FrameEvent::Kind::undefined, abi.return_column);
  for (std::size_t index = 0; index < thrower.registers.size(); ++index) {
    const DwarfRegister reg = thrower.registers[index];
    is_floating(abi, reg) ? code.load_floating(reg, cell(index + 2))
                          : code.load_word(reg, cell(index + 2));
  }
  code.load_word(routine.temporary(), cell(1));
  code.add_constant(abi.stack_pointer, routine.temporary(), 0);
  code.jump_register(routine.spare());
}

} // namespace

void add_thrower(Workshop& shop) {
  Thrower& thrower = shop.thrower.emplace();
  thrower.registers = shop.target.assembler(text_base)->roles().floating_saves;
  for (const jitrig::Register& reg : shop.abi.registers) {
    if (reg.callee_saved && reg.kind == RegisterClass::integer) {
      thrower.registers.push_back(reg.dwarf);
    }
  }
  thrower.cells = shop.data.add(Bytes((thrower.registers.size() + 2) * thrower_cell_size));
  add_idle_function(shop, std::string(personality_name));
  add_host_routine(shop, std::string(thrower_name), Role::host,
                   [&thrower](Routine& routine) { write_thrower(thrower, routine); });
}

} // namespace jitrig::guest
