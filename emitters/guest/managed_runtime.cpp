// The guest's half of the managed runtime: places at which the harness's half acts.

#include "emitters/guest/managed_writer.hpp"

#include <fmt/format.h>

namespace jitrig::guest {

namespace {

/// Goes where the runtime said, and for a throw to the stack pointer that it gave.
void write_resumption(const Workshop& shop, Routine& routine, bool switches_stack) {
  Assembler& code = routine.code();
  const DwarfRegister pc = routine.spare();
  const DwarfRegister cells = routine.temporary();
  const Label nowhere = code.new_label();
  code.prologue({});
  routine.end_prologue();
  routine.note("  go where the runtime says");
  code.load_constant(cells, shop.runtime->cells);
  code.load_word(pc, routine.word(cells, cell_resume_pc));
  code.branch_if_zero(pc, nowhere);
  if (switches_stack) {
    code.load_word(routine.temporary(), routine.word(cells, cell_resume_sp));
    code.frame_event(FrameEvent::Kind::remember_state);
    code.frame_event(FrameEvent::Kind::undefined, shop.abi.return_column);
    code.add_constant(shop.abi.stack_pointer, routine.temporary(), 0);
  }
  code.jump_register(pc);
  if (switches_stack) {
    code.frame_event(FrameEvent::Kind::restore_state);
  }
  code.bind(nowhere);
  code.jump(shop.address_of("wrong_result"));
  routine.function().has_rows = switches_stack;
}

} // namespace

void add_managed_runtime(Workshop& shop) {

  shop.runtime = {.cells = shop.data.begin_table(), .heap = managed_heap};
  for (int cell = 0; cell < runtime_cells; ++cell) {
    shop.data.add_word(cell == cell_heap_top ? managed_heap.begin : 0);
  }
  for (const std::string_view name : runtime_functions) {
    const bool throws = name == runtime_functions[static_cast<std::size_t>(RuntimeRequest::raise)];
    add_host_routine(shop, std::string(name), Role::host, [&shop, throws](Routine& routine) {
      if (throws) {
        write_resumption(shop, routine, true);
        return;
      }
      routine.code().prologue({});
      routine.end_prologue();
      routine.note("  return value  /* the runtime has done the work */");
      routine.code().nop();
      routine.code().leave_and_return();
    });
  }
  add_host_routine(shop, std::string(return_trap_function), Role::host,
                   [&shop](Routine& routine) { write_resumption(shop, routine, false); });
}

const ManagedCode* find_managed(Workshop& shop, std::string_view name) {
  const Unit* unit = shop.find_unit(name);
  return unit != nullptr && unit->source != nullptr ? std::get_if<ManagedCode>(&unit->source->code)
                                                    : nullptr;
}

void require_no_stack_arguments(Workshop& shop, std::string_view callee) {
  const ManagedCode* managed = find_managed(shop, callee);
  if (managed != nullptr && managed->arguments != 0) {
    throw std::invalid_argument(
        fmt::format("'{}' takes roots as arguments, which only managed code can pass", callee));
  }
}

} // namespace jitrig::guest
