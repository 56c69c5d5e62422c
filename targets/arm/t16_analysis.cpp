#include "targets/arm/analysis.hpp"

#include <array>
#include <bit>

namespace jitrig::arm {
namespace {

class T16Analysis : Analysis {
public:
  using Analysis::Analysis;

  Instruction run() {
    const unsigned group = field(12, 4);
    if (group < 4) {
      group < 2 ? shift_add_or_subtract() : with_byte();
    } else if (is(0xfc00, 0x4000)) {
      data_processing();
    } else if (is(0xfc00, 0x4400)) {
      any_registers();
    } else if (group < 10) {
      load_or_store();
    } else if (group == 10) { // adr, or an address on the stack.
      process(Operation::add, low(8), bit(11) ? sp : pc, {.constant = field(0, 8) * 4});
    } else if (group == 11) {
      miscellaneous();
    } else if (group == 12) {
      transfer_many(bit(11), field(0, 8), {.base = low(8), .before = false, .write_back = true});
    } else if (group == 14) {
      branch(sign_extend(field(0, 11), 11) * 2);
    } else if (field(9, 3) != 7) {
      branch(sign_extend(field(0, 8), 8) * 2, true);
    } else {
      bit(8) ? supervisor_call() : transfer(Flow::trap);
    }
    return std::move(instruction);
  }

private:
  void shift_add_or_subtract() {
    if (field(11, 2) == 3) {
      process(bit(9) ? Operation::subtract : Operation::add, low(0), low(3),
              bit(10) ? Operand{.constant = low(6)} : Operand{.reg = low(6)});
    } else {
      process(Operation::move, low(0), 0, field(6, 7) == 0 ? Operand{.reg = low(3)} : Operand{});
    }
  }

  void with_byte() {
    using enum Operation;
    constexpr std::array operations{move, compare, add, subtract};
    process(operations.at(field(11, 2)), low(8), low(8), {.constant = field(0, 8)});
  }

  void data_processing() {
    const unsigned operation = field(6, 4);
    if (operation == 5 || operation == 6) { // adc and sbc
      opaque(slot(low(0)));
    } else if (operation != 8 && operation != 10 && operation != 11) { // tst, cmp and cmn
      compute(slot(low(0)));
    }
  }

  void any_registers() {
    using enum Operation;
    constexpr std::array operations{add, compare, move};
    const unsigned rd = field(7, 1) * 8 + low(0);
    if (field(8, 2) == 3) {
      exchange(bit(7), reg(3));
    } else {
      process(operations.at(field(8, 2)), rd, rd, {.reg = reg(3)});
    }
  }

  void load_or_store() {
    const unsigned group = field(12, 4);
    if (group == 4) { // A literal.
      opaque(slot(low(8)));
    } else if (group == 5) {
      constexpr std::array<unsigned, 8> sizes{4, 2, 1, 1, 4, 2, 1, 2};
      const unsigned kind = field(9, 3);
      transfer_one({.loads = kind >= 3, .size = sizes.at(kind), .sign_extends = kind % 4 == 3},
                   low(0), {low(3), {.reg = low(6)}});
    } else if (group == 9) {
      transfer_one({.loads = bit(11)}, low(8), {sp, {.constant = field(0, 8) * 4}});
    } else {
      constexpr std::array<unsigned, 3> sizes{4, 1, 2};
      const unsigned size = sizes.at(group - 6);
      transfer_one({.loads = bit(11), .size = size}, low(0),
                   {low(3), {.constant = field(6, 5) * size}});
    }
  }

  void miscellaneous() {
    if (is(0x0f00, 0x0000)) {
      process(bit(7) ? Operation::subtract : Operation::add, sp, sp, {.constant = field(0, 7) * 4});
    } else if (is(0x0500, 0x0100)) { // cbz and cbnz
      branch(field(9, 1) * 64 + field(3, 5) * 2, true);
    } else if (is(0x0600, 0x0400)) { // push and pop
      const bool pop = bit(11);
      transfer_many(pop, field(0, 8) | field(8, 1) << (pop ? pc : lr),
                    {.base = sp, .up = pop, .before = !pop, .write_back = true});
    } else if (is(0x0f00, 0x0e00) || is(0x0fc0, 0x0a80)) { // bkpt and hlt
      transfer(Flow::trap);
    } else if (is(0x0700, 0x0200)) { // Extensions and reversals.
      compute(slot(low(0)));
    } else if (is(0x0f00, 0x0f00)) { // it; with an empty mask, a hint.
      instruction.predicates = static_cast<std::uint8_t>(4 - std::countr_zero(field(0, 4) | 16U));
    } else {
      instruction.effects_known = false;
    }
  }

  unsigned low(unsigned first) const { return field(first, 3); }
};

} // namespace

Instruction analyse_t16(const Abi& abi, std::uint32_t word, Address address) {
  return T16Analysis(abi, word, address, 2).run();
}

} // namespace jitrig::arm
