#include "targets/arm/analysis.hpp"

#include <bit>

namespace jitrig::arm {

void Analysis::process(Operation operation, unsigned rd, unsigned rn, Operand operand) {
  if (operation == Operation::compare) {
    return;
  }
  if (operand.reg == pc) {
    operand = {.constant = pc_value()};
  }
  if (rd == pc) {
    transfer(operation == Operation::move && operand.reg == lr ? Flow::ret : Flow::jump);
  } else if (operation == Operation::with_carry) {
    opaque(slot(rd));
  } else if (operand.constant) {
    process_constant(operation, slot(rd), rn, *operand.constant);
  } else if (operand.reg) {
    process_register(operation, slot(rd), rn, *operand.reg);
  } else {
    compute(slot(rd));
  }
}

void Analysis::process_constant(Operation operation, Slot to, unsigned rn, std::uint32_t value) {
  switch (operation) {
  case Operation::add:
  case Operation::subtract:
    value = operation == Operation::add ? value : -value;
    rn == pc ? set_constant(to, (pc_value() & ~3U) + value)
             : add_constant(to, slot(rn), sign_extend(value, 32));
    break;
  case Operation::move:
  case Operation::move_not:
    set_constant(to, operation == Operation::move ? value : ~value);
    break;
  case Operation::bitwise_and:
  case Operation::bit_clear:
    set_bits(to, slot(rn), operation == Operation::bitwise_and ? value : ~value, 0);
    break;
  case Operation::bitwise_or:
    set_bits(to, slot(rn), low_bits(32), value);
    break;
  default:
    compute(to);
  }
}

void Analysis::process_register(Operation operation, Slot to, unsigned rn, unsigned rm) {
  if (operation == Operation::move) {
    copy(to, slot(rm));
  } else if (operation == Operation::add && rn == pc) {
    add_constant(to, slot(rm), sign_extend(pc_value(), 32));
  } else if (operation == Operation::add || operation == Operation::subtract) {
    add_or_subtract(operation == Operation::subtract, to, slot(rn), slot(rm));
  } else {
    compute(to);
  }
}

void Analysis::move_top(unsigned rd, std::uint32_t value) {
  set_bits(slot(rd), slot(rd), low_bits(16), value << 16U);
}

InstructionBuilder::Place Analysis::resolve(const Addressing& addressing) {
  const auto& [base, offset, up, before, write_back] = addressing;
  if (write_back && base != pc) {
    process(up ? Operation::add : Operation::subtract, base, base, offset);
  }
  if (!before) {
    return {slot(base)};
  }
  if (offset.constant) {
    return {slot(base), std::int64_t{*offset.constant} * (up ? 1 : -1)};
  }
  return offset.reg && *offset.reg != pc && up ? Place{slot(base), 0, slot(*offset.reg)} : Place{};
}

void Analysis::transfer_one(Data data, unsigned rt, const Addressing& addressing) {
  const Place place = resolve(addressing);
  if (!data.loads) {
    store(slot(rt), data.size, place);
  } else if (rt != pc) {
    data.sign_extends ? opaque(slot(rt)) : load(slot(rt), data.size, place);
  } else if (data.size == 4 && addressing.base == sp) {
    transfer(Flow::ret);
    load_pc(4, place);
  } else if (data.size == 4) { // Narrower loads into pc are prefetches.
    transfer(Flow::jump);
  }
}

void Analysis::transfer_two(bool loads, unsigned rt, unsigned rt2, const Addressing& addressing) {
  Place place = resolve(addressing);
  for (const unsigned number : {rt, rt2}) {
    loads ? load(slot(number), 4, place) : store(slot(number), 4, place);
    place = place.plus(4);
  }
}

void Analysis::transfer_many(bool loads, std::uint32_t registers, Addressing addressing) {
  const std::int64_t size = std::int64_t{4} * std::popcount(registers);
  const Slot base = slot(addressing.base);
  Place place{base, (addressing.up ? 0 : -size) + (addressing.up == addressing.before ? 4 : 0)};
  for (unsigned number = 0; number <= pc; ++number) {
    if (bit_field(registers, number, 1) == 0) {
      continue;
    }
    if (!loads) {
      store(slot(number), 4, place);
    } else if (number != pc) {
      load(slot(number), 4, place);
    } else if (addressing.base == sp || bit_field(registers, sp, 1) != 0) {
      transfer(Flow::ret);
      load_pc(4, place);
    } else {
      transfer(Flow::jump);
    }
    place = place.plus(4);
  }
  // A base that was loaded keeps the loaded value, because its first write wins.
  if (addressing.write_back) {
    add_constant(base, base, addressing.up ? size : -size);
  }
}

void Analysis::load_or_store_multiple() {
  transfer_many(bit(20), field(0, 16),
                {.base = reg(16), .up = bit(23), .before = bit(24), .write_back = bit(21)});
}

void Analysis::branch(std::int64_t distance, bool conditional) {
  transfer(Flow::jump, abi_.wrap(pc_value() + static_cast<Address>(distance)) | address_ % 2);
  instruction.conditional = conditional;
}

void Analysis::call(std::optional<Address> target) {
  transfer(Flow::call, target ? std::optional(abi_.wrap(*target)) : std::nullopt);
  set_constant(lr, abi_.wrap(address_ + instruction.size));
}

void Analysis::exchange(bool links, unsigned rm) {
  if (links) {
    call(std::nullopt);
  } else if (rm == pc) { // How a Thumb veneer enters the ARM code after it.
    transfer(Flow::jump, pc_value() & ~3U);
  } else {
    transfer(rm == lr ? Flow::ret : Flow::jump);
  }
}

void Analysis::supervisor_call() {
  transfer(Flow::system_call);
  opaque(0);
}

} // namespace jitrig::arm
