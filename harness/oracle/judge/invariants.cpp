#include "harness/oracle/judge/invariants.hpp"

#include "harness/unwind/expression.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// That `column` is in a register, or with `no_slot` at `offset`.
ValueCheck place_of(const Abi& abi, Column column, Slot source, std::int64_t offset) {
  const bool is_return_address = column == return_address_column;
  const std::uint8_t size = is_return_address ? abi.address_size : abi.registers[column].size;
  return {.bits = is_return_address ? abi.wrap(~(abi.ignored_return_bits | abi.signature_bits))
                                    : unchanged(abi, column).bits,
          .offset = static_cast<std::int32_t>(offset),
          .source = source,
          .column = column,
          .size = source == no_slot ? size : std::uint8_t{0}};
}

bool holds(const Abi& abi, const Subject& subject, const ValueCheck& place) {
  // What a callee changed under the frame is no fault of its table.
  if (place.source == place.column && (subject.known.waived & slot_bit(place.column)) != 0) {
    return true;
  }
  const Address address = abi.wrap(subject.frame.caller_sp + static_cast<Address>(place.offset));
  const bool is_saved = place.source == no_slot;
  const std::optional<std::uint64_t> value =
      is_saved ? subject.machine.read_unsigned(address, place.size, abi.byte_order)
               : subject.registers.get(place.source);
  const Place where{is_saved ? Place::Kind::memory : Place::Kind::in_register, place.source,
                    address};
  return value && ((*value ^ subject.frame.entry[place.column]) & place.bits) == 0 &&
         !subject.known.provenance.refutes(place.column, where);
}

bool holds(const Abi& abi, const Subject& subject, const Invariants::Pointer& pointer) {
  return subject.registers.get(pointer.slot) == abi.wrap(subject.frame.caller_sp - pointer.depth);
}

/// A visit that does not know whether the return address is signed breaks nothing.
bool holds_signing(const Knowledge& known, std::optional<bool> is_signed) {
  return !is_signed || !known.signed_known || *is_signed == known.is_signed;
}

std::optional<bool> signed_state(const Knowledge& known) {
  return known.signed_known ? std::optional(known.is_signed) : std::nullopt;
}

} // namespace

AddressRange top_of_frame(const Abi& abi, const Subject& subject) {
  constexpr Address max_size = 512;
  const Truth& frame = subject.frame;
  const Address sp =
      frame.is_away() ? frame.departure : subject.registers.values[abi.slot_of(abi.stack_pointer)];
  const Address top = frame.caller_sp + static_cast<Address>(abi.stack_bias);
  const Address size = frame.caller_sp - std::min(sp, frame.caller_sp) + abi.red_zone;
  return {top - std::min(size, max_size), top + abi.linkage_size};
}

void Invariants::start(const Abi& abi, const Subject& subject) {
  const Truth& frame = subject.frame;
  const RegisterSet& registers = subject.registers;
  const Provenance& provenance = subject.known.provenance;
  const Slot sp = abi.slot_of(abi.stack_pointer);
  const Address lowest = frame.is_away() ? frame.departure : registers.values[sp];
  pointers.clear();
  places.clear();
  is_signed = signed_state(subject.known);
  for_each_slot(registers.known, [&](Slot slot) {
    // A scratch register stands for the CFA only while a prologue or an epilogue moves the stack.
    const Address value = registers.values[slot];
    const Address low = (subject.preserved & slot_bit(slot)) != 0 ? lowest : frame.caller_sp;
    if (slot == sp || (low <= value && value <= frame.caller_sp)) {
      pointers.push_back({slot, abi.wrap(frame.caller_sp - value)});
    }
  });

  const auto add = [&](Column column, Slot source, std::int64_t offset) {
    const ValueCheck place = place_of(abi, column, source, offset);
    if (place.offset == offset && holds(abi, subject, place)) {
      places.push_back(place);
    }
  };
  const auto add_slot = [&](Column column, Address address) {
    add(column, no_slot, sign_extend(address - frame.caller_sp, abi.address_size * 8U));
  };
  const Slot link = abi.slot_of(abi.link_register);
  const SlotMask if_ruled = slot_bit(sp) | slot_bit(abi.slot_of(abi.restored_if_ruled));
  const SlotMask columns =
      ((subject.preserved | if_ruled) & frame.entry.known) | slot_bit(return_address_column);
  const AddressRange top = top_of_frame(abi, subject);
  // One read serves to rule out nearly all of the slots that are searched.
  const AddressRange searched{std::max(top.begin, lowest + static_cast<Address>(abi.stack_bias)),
                              top.end};
  std::array<std::uint8_t, 1024> bytes;
  const bool has_searched =
      searched.size() <= bytes.size() &&
      subject.machine.read(searched.begin, std::span(bytes).first(searched.size()));
  const auto word_at = [&](Address at) {
    return load_unsigned({&bytes[at - searched.begin], abi.address_size}, abi.byte_order);
  };
  for_each_slot(columns, [&](Column column) {
    const Slot own = column == return_address_column ? link : column;
    for_each_slot((provenance.holders() | slot_bit(own)) & registers.known, [&](Slot slot) {
      if (slot == own || provenance.holds(slot, column)) {
        add(column, slot, 0);
      }
    });
    // A value as common as zero could be anywhere, so that is not looked for.
    if (provenance.may_be_saved_unseen(column) && frame.entry[column] != 0) {
      const ValueCheck saved = place_of(abi, column, no_slot, 0);
      const bool is_word = has_searched && saved.size == abi.address_size;
      for (Address at = searched.begin; at + abi.address_size <= top.end; at += abi.address_size) {
        if (!is_word || ((word_at(at) ^ frame.entry[column]) & saved.bits) == 0) {
          add_slot(column, at);
        }
      }
    }
  });
  // A rule may still name a slot that has been popped. A copy in the heap is at no lasting
  // distance.
  constexpr Address max_popped = 4096;
  const AddressRange whole{lowest + static_cast<Address>(abi.stack_bias) - max_popped, top.end};
  for (const Provenance::Home& home : provenance.homes()) {
    if ((columns & slot_bit(home.origin)) != 0 && whole.contains(home.address)) {
      add_slot(home.origin, home.address);
    }
  }
}

bool Invariants::hold(const Abi& abi, const Subject& subject) const {
  const auto is_true = [&](const auto& invariant) { return holds(abi, subject, invariant); };
  return std::ranges::all_of(pointers, is_true) && std::ranges::all_of(places, is_true) &&
         holds_signing(subject.known, is_signed);
}

void Invariants::narrow(const Abi& abi, const Subject& subject) {
  const auto is_broken = [&](const auto& invariant) { return !holds(abi, subject, invariant); };
  std::erase_if(pointers, is_broken);
  std::erase_if(places, is_broken);
  if (!holds_signing(subject.known, is_signed)) {
    is_signed.reset();
  }
}

bool Invariants::has_pointer(Slot slot) const {
  return std::ranges::count(pointers, slot, &Pointer::slot) != 0;
}

SlotMask Invariants::registers() const {
  SlotMask slots = 0;
  for (const Pointer& pointer : pointers) {
    slots |= slot_bit(pointer.slot);
  }
  for (const ValueCheck& place : places) {
    slots |= slot_bit(place.source);
  }
  return slots;
}

std::size_t Invariants::hash() const {
  std::size_t hash = is_chain_right ? 1 : 0;
  for (const Pointer& pointer : pointers) {
    hash = mix_hash(hash, pointer.depth * max_slots + pointer.slot);
  }
  for (const ValueCheck& place : places) {
    hash = mix_hash(hash, place.hash());
  }
  return hash;
}

bool Invariants::cover(const Abi& abi, const PreparedRow& row, SlotMask columns) const {
  const auto base = std::ranges::find(pointers, row.cfa_slot(), &Pointer::slot);
  if (base == pointers.end() || !row.row().cfa.expression.empty()) {
    return false;
  }
  const std::int64_t cfa = row.row().cfa.offset - sign_extend(base->depth, abi.address_size * 8U);
  const auto is_covered = [&](const PreparedRow::Step& step) {
    const bool is_saved = step.kind == RegisterRule::Kind::offset;
    if ((columns & slot_bit(step.column)) == 0 || step.kind == RegisterRule::Kind::val_offset) {
      return true;
    }
    if (step.kind == RegisterRule::Kind::val_expression) {
      // It may be sums on the CFA alone, as for SPARC's biased stack pointer.
      PieceMemory nothing({});
      return std::holds_alternative<std::uint64_t>(
          evaluate_expression(abi, row.rule_for(step.column)->expression, {}, 0, nothing, 0));
    }
    return !step.is_part && (is_saved || step.kind == RegisterRule::Kind::in_register) &&
           std::ranges::count(places, place_of(abi, step.column, is_saved ? no_slot : step.source,
                                               is_saved ? cfa + step.offset : 0)) != 0;
  };
  return std::ranges::all_of(row.saves().steps, is_covered) &&
         std::ranges::all_of(row.other_steps(), is_covered);
}

} // namespace jitrig
