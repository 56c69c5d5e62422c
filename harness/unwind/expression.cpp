#include "harness/unwind/expression.hpp"

#include "harness/unwind/expression_operation.hpp"

#include <dwarf.h>
#include <fmt/format.h>

namespace jitrig {
namespace {

/// Values are as wide as an address, and are kept zero-extended.
class ExpressionMachine {
public:
  ExpressionMachine(const Abi& abi, const RegisterSet& registers, Address pc, Memory& memory)
      : abi_(abi), registers_(registers), pc_(pc), memory_(memory), bits_(abi.address_size * 8U) {}

  void push(std::uint64_t value) {
    if (depth_ == stack_.size()) {
      throw MalformedData(fmt::format("its stack passes the limit of {} entries", stack_.size()));
    }
    stack_[depth_++] = abi_.wrap(value);
  }

  std::variant<std::uint64_t, UnwindStop> run(ByteView expression) {
    ByteReader reader(expression, abi_.byte_order);
    for (std::size_t steps = 0; !reader.at_end(); ++steps) {
      if (steps == max_expression_steps) {
        throw MalformedData(fmt::format("it passes the limit of {} steps", max_expression_steps));
      }
      const ExpressionOperation operation = read_operation(reader, abi_);
      if (operation.opcode != DW_OP_skip && operation.opcode != DW_OP_bra) {
        execute(operation);
      } else if (operation.opcode == DW_OP_skip || pop() != 0) {
        const std::uint64_t target = reader.position() + *operation.operand;
        if (target > expression.size()) {
          throw MalformedData("a branch leaves it");
        }
        reader = ByteReader(expression, abi_.byte_order);
        reader.take(target);
      }
      if (stop_) {
        return *stop_;
      }
    }
    return pop();
  }

private:
  std::uint64_t& from_top(std::size_t index) {
    if (index >= depth_) {
      throw MalformedData("it needs more entries than its stack has");
    }
    return stack_[depth_ - 1 - index];
  }

  std::uint64_t pop() {
    const std::uint64_t value = from_top(0);
    --depth_;
    return value;
  }

  std::uint64_t read_register(DwarfRegister reg) {
    const Slot slot = abi_.slot_of(reg);
    if (registers_.has(slot)) {
      return registers_.values[slot];
    }
    if (slot == no_slot && (reg == abi_.return_column || abi_.register_name(reg) == "pc")) {
      return abi_.without_mode(pc_);
    }
    stop_ = {UnwindStop::Reason::unknown_register,
             fmt::format("an expression reads {}, which has no value", abi_.register_name(reg))};
    return 0;
  }

  std::uint64_t load(Address address, std::uint64_t size) {
    if (size == 0 || size > abi_.address_size) {
      throw MalformedData(fmt::format("it reads {} bytes at once", size));
    }
    const std::optional<std::uint64_t> value =
        memory_.read_unsigned(address, size, abi_.byte_order);
    if (!value) {
      stop_ = {UnwindStop::Reason::unreadable_memory,
               fmt::format("an expression reads {:#x}, which is unreadable", address)};
    }
    return value.value_or(0);
  }

  void execute(const ExpressionOperation& operation) {
    const auto operand = static_cast<std::uint64_t>(operation.operand.value_or(0));
    if (operation.reg || operation.pushes_operand) {
      push((operation.reg ? read_register(*operation.reg) : 0) + operand);
      return;
    }
    switch (operation.opcode) {
    case DW_OP_nop:
      break;
    case DW_OP_drop:
      pop();
      break;
    case DW_OP_dup:
    case DW_OP_pick:
      push(from_top(operand));
      break;
    case DW_OP_over:
      push(from_top(1));
      break;
    case DW_OP_swap:
      std::swap(from_top(0), from_top(1));
      break;
    case DW_OP_rot:
      std::swap(from_top(0), from_top(1));
      std::swap(from_top(1), from_top(2));
      break;
    case DW_OP_deref:
      push(load(pop(), abi_.address_size));
      break;
    case DW_OP_deref_size:
      push(load(pop(), operand));
      break;
    case DW_OP_plus_uconst:
      push(pop() + operand);
      break;
    case DW_OP_neg:
      push(0 - pop());
      break;
    case DW_OP_not:
      push(~pop());
      break;
    case DW_OP_abs: {
      const std::uint64_t value = pop();
      push(sign_extend(value, bits_) < 0 ? 0 - value : value);
      break;
    }
    default: {
      const std::uint64_t right = pop();
      push(combine(operation.opcode, pop(), right));
    }
    }
  }

  std::uint64_t combine(std::uint8_t opcode, std::uint64_t left, std::uint64_t right) const {
    const std::int64_t a = sign_extend(left, bits_);
    const std::int64_t b = sign_extend(right, bits_);
    if (right == 0 && (opcode == DW_OP_div || opcode == DW_OP_mod)) {
      throw MalformedData("it divides by zero");
    }
    // clang-format off
    switch (opcode) {
    case DW_OP_and:   return left & right;
    case DW_OP_or:    return left | right;
    case DW_OP_xor:   return left ^ right;
    case DW_OP_plus:  return left + right;
    case DW_OP_minus: return left - right;
    case DW_OP_mul:   return left * right;
    case DW_OP_div:   return b == -1 ? 0 - left : a / b;
    case DW_OP_mod:   return left % right;
    case DW_OP_shl:   return right < bits_ ? left << right : 0;
    case DW_OP_shr:   return right < bits_ ? left >> right : 0;
    case DW_OP_shra:  return a >> std::min<std::uint64_t>(right, 63);
    case DW_OP_eq:    return a == b ? 1 : 0;
    case DW_OP_ge:    return a >= b ? 1 : 0;
    case DW_OP_gt:    return a > b ? 1 : 0;
    case DW_OP_le:    return a <= b ? 1 : 0;
    case DW_OP_lt:    return a < b ? 1 : 0;
    default:          return a != b ? 1 : 0;
    }
    // clang-format on
  }

  const Abi& abi_;
  const RegisterSet& registers_;
  Address pc_;
  Memory& memory_;
  unsigned bits_;
  std::array<std::uint64_t, max_expression_stack> stack_; // Written before it is read
  std::size_t depth_ = 0;
  std::optional<UnwindStop> stop_;
};

} // namespace

std::variant<std::uint64_t, UnwindStop>
evaluate_expression(const Abi& abi, ByteView expression, const RegisterSet& registers, Address pc,
                    Memory& memory, std::optional<std::uint64_t> pushed_first) {
  ExpressionMachine machine(abi, registers, pc, memory);
  try {
    if (pushed_first) {
      machine.push(*pushed_first);
    }
    return machine.run(expression);
  } catch (const MalformedData& error) {
    return UnwindStop{UnwindStop::Reason::malformed,
                      fmt::format("an expression is malformed: {}", error.what())};
  }
}

} // namespace jitrig
