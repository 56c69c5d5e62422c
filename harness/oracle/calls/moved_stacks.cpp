#include "harness/oracle/calls/moved_stacks.hpp"

namespace jitrig {
namespace {

/// The depth of the outermost frame that lies on one stack with that at `depth`.
std::size_t outermost_beside(const CallStack& stack, std::size_t depth) {
  for (; depth > 1; --depth) {
    const Activation& caller = stack.at(depth - 1);
    if (!caller.has_truth() || caller.kind == Truth::Kind::interrupted || caller.is_away()) {
      break;
    }
  }
  return depth;
}

/// `range` is of stack pointers. A signature on the word is ignored.
bool holds_word(const Abi& abi, AddressRange range, Address wanted, Memory& memory) {
  for (Address slot = range.begin; slot < range.end; slot += abi.address_size) {
    const std::optional<Address> stored = memory.read_unsigned(
        abi.wrap(slot + static_cast<Address>(abi.stack_bias)), abi.address_size, abi.byte_order);
    if (!stored || (*stored & ~abi.signature_bits) == wanted) {
      return stored.has_value();
    }
  }
  return false;
}

/// `bottom` is the frame's lowest address. A call that pushes leaves just one place to look.
bool holds_return_address(const Abi& abi, const Activation& frame, Address bottom, Address distance,
                          Memory& memory) {
  const Address first = abi.link_register ? bottom : frame.caller_sp - abi.address_size;
  return holds_word(abi, {first + distance, frame.caller_sp + abi.linkage_size + distance},
                    frame.return_address - abi.return_address_offset, memory);
}

} // namespace

bool has_moved(const Abi& abi, const CallStack& stack, StackMove move, Memory& memory) {
  if (!stack.at(move.depth).has_truth()) {
    return false;
  }
  const std::size_t outermost = outermost_beside(stack, move.depth);
  Address bottom = move.from;
  for (std::size_t depth = move.depth; depth >= outermost; --depth) {
    const Activation& frame = stack.at(depth);
    // One that has asked for room before it built its frame still has the address in a register.
    const bool has_no_frame = abi.link_register && frame.caller_sp == bottom;
    if (!has_no_frame && !holds_return_address(abi, frame, bottom, move.distance, memory)) {
      return false;
    }
    bottom = frame.caller_sp;
  }
  return true;
}

void move_frames(const Abi& abi, CallStack& stack, StackMove move, Memory& memory) {
  const std::size_t outermost = outermost_beside(stack, move.depth);
  const Address top = stack.at(outermost).caller_sp;
  const auto shift = [&](Address& address) {
    address = address != 0 ? abi.wrap(address + move.distance) : 0;
  };
  const Slot fp = abi.slot_of(abi.frame_pointer);
  const Slot sp = abi.slot_of(abi.stack_pointer);
  // Frames that are not known may lie above, and have moved too. The copy then links to their new
  // place.
  const Address last_link = stack.at(outermost).entry[fp];
  const bool has_last_link_moved =
      holds_word(abi, {move.from + move.distance, top + move.distance + abi.linkage_size},
                 abi.wrap(last_link + move.distance), memory);
  for (std::size_t depth = outermost; depth <= move.depth; ++depth) {
    Activation& frame = stack.at(depth);
    Knowledge& known = frame.knowledge();
    known.provenance.move_homes(move.distance);
    // The runtime mends the chain of frames. What it does to other saved values is its own affair.
    known.waived |= abi.callee_saved_slots() & ~slot_bit(fp);
    if (Address& link = frame.entry[fp];
        link == last_link ? has_last_link_moved : AddressRange{move.from, top}.contains(link)) {
      shift(link);
    }
    for (Address* address : {&frame.caller_sp, &frame.lowest_level, &frame.highest_level,
                             &frame.departure, &frame.entry[sp]}) {
      shift(*address);
    }
    for (Activation::PossibleCall& call : frame.possible_calls) {
      shift(call.caller_sp);
    }
  }
  if (Activation& starter = stack.at(outermost - 1); starter.is_away()) {
    shift(starter.arrival);
  }
}

} // namespace jitrig
