// The guest's side of the GDB JIT interface.

#include "emitters/guest/host.hpp"

namespace jitrig::guest {

namespace {

/// A loop over an array that ends with a zero. `write_step` gets the element's address in a
/// callee-saved register, and may use one more.
template <typename WriteStep>
void write_array_service(Routine& routine, int element_words, bool calls, WriteStep write_step) {
  Assembler& code = routine.code();
  const DwarfRegister element = code.roles().integer_saves.at(0);
  const DwarfRegister kept = code.roles().integer_saves.at(1);
  const Label top = code.new_label();
  routine.enter({.calls = calls, .saves = {element, kept}});
  code.add_constant(element, routine.value(), 0);
  routine.end_prologue();
  code.bind(top);
  write_step(element, kept);
  routine.note("  while (*++next)");
  code.add_constant(element, element, element_words * routine.abi().address_size);
  code.load_word(routine.value(), routine.word(element, 0));
  code.branch_unless_zero(routine.value(), top);
  code.leave_and_return();
}

void write_copy(Routine& routine) {
  write_array_service(routine, copy_words, false, [&](DwarfRegister copy, DwarfRegister left) {
    Assembler& code = routine.code();
    const DwarfRegister to = routine.value();
    const DwarfRegister from = routine.temporary();
    const std::int32_t word = routine.abi().address_size;
    const Label top = code.new_label();
    routine.note("  do memcpy(next->to, next->from, next->size)");
    code.load_word(to, routine.word(copy, copy_to));
    code.load_word(from, routine.word(copy, copy_from));
    code.load_word(left, routine.word(copy, copy_size));
    code.bind(top);
    code.load_word(routine.spare(), {from, 0});
    code.store_word(routine.spare(), {to, 0});
    code.add_constant(from, from, word);
    code.add_constant(to, to, word);
    code.add_constant(left, left, -word);
    code.branch_unless_zero(left, top);
  });
}

void link_entry(Routine& routine, DwarfRegister entry, MemoryOperand first) {
  Assembler& code = routine.code();
  const DwarfRegister other = routine.temporary();
  const Label was_empty = code.new_label();
  routine.note("  do link next->entry at the head of the list,");
  code.load_constant(other, 0);
  code.store_word(other, routine.word(entry, entry_previous));
  code.load_word(other, first);
  code.store_word(other, routine.word(entry, entry_next));
  code.branch_if_zero(other, was_empty);
  code.store_word(entry, routine.word(other, entry_previous));
  code.bind(was_empty);
  code.store_word(entry, first);
}

void unlink_entry(Routine& routine, DwarfRegister entry, MemoryOperand first) {
  Assembler& code = routine.code();
  const DwarfRegister previous = routine.temporary();
  const DwarfRegister next = routine.spare();
  const Label was_last = code.new_label();
  const Label was_first = code.new_label();
  const Label done = code.new_label();
  routine.note("  do unlink next->entry,");
  code.load_word(previous, routine.word(entry, entry_previous));
  code.load_word(next, routine.word(entry, entry_next));
  code.branch_if_zero(next, was_last);
  code.store_word(previous, routine.word(next, entry_previous));
  code.bind(was_last);
  code.branch_if_zero(previous, was_first);
  code.store_word(next, routine.word(previous, entry_next));
  code.branch(done);
  code.bind(was_first);
  code.store_word(next, first);
  code.bind(done);
}

void write_list_change(Routine& routine, void (*edit)(Routine&, DwarfRegister, MemoryOperand)) {
  write_array_service(
      routine, change_words, true, [&](DwarfRegister change, DwarfRegister descriptor) {
        Assembler& code = routine.code();
        routine.note("  descriptor = next->descriptor");
        code.load_word(routine.value(), routine.word(change, change_entry));
        code.load_word(descriptor, routine.word(change, change_descriptor));
        edit(routine, routine.value(), {descriptor, descriptor_first_offset(routine.abi())});
        routine.note("     jit_notify(next)");
        code.add_constant(routine.value(), change, 0);
        routine.call("jit_notify");
      });
}

void write_notify(Routine& routine) {
  Assembler& code = routine.code();
  const DwarfRegister change = routine.value();
  const DwarfRegister function = routine.temporary();
  const DwarfRegister descriptor = routine.temporary();
  const Label quiet = code.new_label();
  routine.enter({.calls = true});
  routine.end_prologue();
  routine.note("  if (!change->function) return");
  code.load_word(function, routine.word(change, change_function));
  code.branch_if_zero(function, quiet);
  routine.note("  set the descriptor's relevant entry and its action");
  code.load_word(descriptor, routine.word(change, change_descriptor));
  code.load_word(routine.spare(), routine.word(change, change_entry));
  code.store_word(routine.spare(), {descriptor, descriptor_relevant_offset});
  code.load_word(routine.spare(), routine.word(change, change_action));
  code.store_32_bits(routine.spare(), {descriptor, descriptor_action_offset});
  routine.note("  change->function()");
  code.load_word(function, routine.word(change, change_function));
  code.call_register(function);
  code.bind(quiet);
  code.leave_and_return();
}

} // namespace

void add_jit_services(Workshop& shop) {
  add_host_routine(shop, "jit_copy", Role::service, write_copy);
  add_host_routine(shop, "jit_register", Role::service,
                   [](Routine& routine) { write_list_change(routine, link_entry); });
  add_host_routine(shop, "jit_unregister", Role::service,
                   [](Routine& routine) { write_list_change(routine, unlink_entry); });
  add_host_routine(shop, "jit_notify", Role::host, write_notify);
}

void add_jit_descriptor(Workshop& shop, std::string_view suffix) {
  shop.set_mark(std::string(descriptor_name).append(suffix), shop.data.begin_table());
  shop.data.add_number(1, 4);
  shop.data.add_number(0, 4);
  shop.data.add_word(0);
  shop.data.add_word(0);
  add_host_routine(shop, std::string(register_code_name).append(suffix), Role::host,
                   [](Routine& routine) {
                     routine.code().prologue({});
                     routine.end_prologue();
                     routine.note("  return  /* the debugger keeps a breakpoint here */");
                     routine.code().nop();
                     routine.code().leave_and_return();
                   });
}

} // namespace jitrig::guest
