#include "harness/oracle/calls/knowledge.hpp"

namespace jitrig {

void Knowledge::start(const Abi& abi, SlotMask preserved, Slot link, Address caller_sp) {
  provenance.start(preserved & ~slot_bit(link), link);
  SlotMask integers = 0;
  for_each_slot(preserved, [&](Slot slot) {
    integers |= abi.registers[slot].kind == RegisterClass::integer ? slot_bit(slot) : 0;
  });
  provenance.trust_stores_of(integers | slot_bit(abi.slot_of(abi.stack_pointer)));
  if (link == no_slot) {
    provenance.add_home({caller_sp - abi.address_size, abi.address_size, return_address_column});
  }
  waived = 0;
  has_popped_return_address = is_signed = false;
  signed_known = true;
  signing = {};
  sight = Sight::exact;
}

void Knowledge::revise(const Abi& abi, const Revision& revision, Address caller_sp) {
  switch (revision.kind) {
  case Revision::Kind::tail_call:
    provenance.confirm(revision.slots, revision.link,
                       caller_sp - static_cast<Address>(abi.pushed_by_call() - abi.stack_bias));
    break;
  case Revision::Kind::callee_changed:
    waived |= revision.slots & ~provenance.homed();
    provenance.overwrite(revision.slots, 0);
    break;
  case Revision::Kind::callee_saved:
    provenance.allow_saves_by_callee(abi);
    break;
  case Revision::Kind::handed_over:
    provenance.trust_stores_of(0);
    break;
  case Revision::Kind::registers_lost:
    provenance.forget_registers();
    break;
  case Revision::Kind::rebuilt:
    sight = Sight::blind;
    break;
  case Revision::Kind::cut_short:
    provenance.give_up();
    signed_known = false;
    break;
  }
  lose_sight(sight);
}

void Knowledge::lose_sight(Sight lower) {
  sight = lower;
  if (sight >= Sight::blind) {
    provenance.start(0, no_slot);
    is_signed = signed_known = false;
  }
  if (sight != Sight::exact) {
    provenance.blur();
  }
}

} // namespace jitrig
