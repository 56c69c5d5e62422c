#include "emitters/guest/routine.hpp"

#include <fmt/format.h>

#include <utility>

namespace jitrig::guest {

namespace {

constexpr std::int32_t pool_stride = 8;

const jitrig::Register& register_of(const Abi& abi, DwarfRegister reg) {
  const Slot slot = abi.slot_of(reg);
  if (slot == no_slot) {
    throw std::invalid_argument(fmt::format("a guest cannot load {}", abi.register_name(reg)));
  }
  return abi.registers[slot];
}

} // namespace

bool is_floating(const Abi& abi, DwarfRegister reg) {
  return register_of(abi, reg).kind == RegisterClass::floating;
}

RegisterPool RegisterPool::create(Workshop& shop, const RegisterValues& values) {
  const RegisterPool pool{shop.data.begin_table(), values};
  for (const auto& [reg, value] : values) {
    shop.data.begin_table();
    shop.data.add_number(value, is_floating(shop.abi, reg) ? 8 : shop.abi.address_size);
  }
  return pool;
}

RegisterPool RegisterPool::distinct(Workshop& shop, const std::vector<DwarfRegister>& registers) {
  // In hex, 5PPPRR00: the pool and the register. The low byte is left for the depth of recursion.
  const std::uint64_t serial = (shop.units.size() + 1) & 0xfffU;
  RegisterValues values;
  for (const DwarfRegister reg : registers) {
    const std::uint64_t tag = serial << 8U | shop.abi.slot_of(reg);
    const std::uint64_t high = (is_floating(shop.abi, reg) ? 0x40f00000U : 0xc0d00000U) | tag;
    values[reg] = high << 32U | 0x50000000U | tag << 8U;
  }
  return create(shop, values);
}

Routine::Routine(Workshop& shop, const Target& target, std::string name, std::string file,
                 Address origin)
    : shop_(shop), code_(target.assembler(origin)) {
  function_.name = std::move(name);
  function_.file = std::move(file);
  function_.address = origin;
  function_.mode_bits = target.abi.mode_bits;
}

MemoryOperand Routine::word(DwarfRegister base, int index) const {
  return {base, index * abi().address_size};
}

MemoryOperand Routine::local(int index) const {
  const MemoryOperand first = code_->locals();
  return {first.base, first.offset + index * abi().address_size};
}

void Routine::line(std::uint32_t number, const std::string& text, const std::string& file) {
  std::vector<emit::Line>& lines = function_.lines;
  const bool starts_body = std::exchange(prologue_ended_, false);
  // The body's first row stays beside an empty prologue's: GDB takes a function's second row for
  // the end of its prologue.
  if (!starts_body && !lines.empty() && lines.back().at == code_->offset()) {
    lines.back().line = number;
    lines.back().file = file;
  } else if (starts_body || lines.empty() || lines.back().line != number ||
             lines.back().file != file) {
    lines.push_back({code_->offset(), number, file, starts_body});
  }
  std::string& listed = shop_.sources[file.empty() ? function_.file : file][number];
  if (listed.empty() || starts_body) {
    listed = text;
  }
}

void Routine::note(const std::string& text) {
  const auto& lines = shop_.sources[function_.file];
  line(lines.empty() ? 1 : lines.rbegin()->first + 1, text);
}

void Routine::end_prologue() {
  function_.body_offset = code_->offset();
  prologue_ended_ = true;
}

void Routine::mark(const std::string& name) {
  shop_.set_mark(name, code_->here() | abi().mode_bits);
}

Label Routine::skip_unless(Condition condition) {
  const Label skip = code_->new_label();
  if (condition == Condition::zero) {
    code_->branch_unless_zero(value(), skip);
  } else if (condition == Condition::nonzero) {
    code_->branch_if_zero(value(), skip);
  }
  return skip;
}

void Routine::change_value(std::optional<std::int64_t> set, std::int32_t add) {
  if (set) {
    code_->load_constant(value(), abi().wrap(static_cast<std::uint64_t>(*set)));
  }
  if (add != 0) {
    code_->add_constant(value(), value(), add);
  }
}

void Routine::enter(const FrameRequest& request) {
  code_->prologue(request);
  code_->receive_argument();
  function_.signs_return_address = request.sign_return_address;
}

void Routine::load_pool(const RegisterPool& pool) {
  if (pool.values.empty()) {
    return;
  }
  MemoryOperand from{temporary(), 0};
  code_->load_constant(from.base, pool.address);
  for (const auto& [reg, held] : pool.values) {
    if (is_floating(abi(), reg)) {
      code_->load_floating(reg, from);
    } else {
      code_->load_word(reg, from);
    }
    function_.register_values[reg] = held & low_bits(register_of(abi(), reg).size * 8U);
    from.offset += pool_stride;
  }
}

void Routine::call(std::string_view name) {
  code_->pass_argument();
  code_->call(shop_.address_of(name));
  code_->receive_result();
}

void Routine::call_register(DwarfRegister callee) {
  code_->pass_argument();
  code_->call_register(callee);
  code_->receive_result();
}

void Routine::call_with(std::string_view name, std::uint64_t argument) {
  code_->load_constant(value(), argument);
  call(name);
}

void Routine::return_value() {
  code_->pass_result();
  code_->leave_and_return();
}

Unit::Output Routine::finish() {
  AssembledCode assembled = code_->finish();
  function_.size = assembled.bytes.size();
  function_.code = assembled.bytes;
  function_.events = std::move(assembled.events);
  function_.instruction_offsets = std::move(assembled.instruction_offsets);
  return {std::move(assembled.bytes), {std::move(function_)}};
}

void add_host_routine(Workshop& shop, const std::string& name, Role role,
                      std::function<void(Routine&)> write) {
  shop.declare(name);
  const auto generate = [&shop, name, write = std::move(write)](Address origin) {
    Routine routine(shop, shop.target, name, std::string(host_file), origin);
    routine.note(name + ":");
    write(routine);
    return routine.finish();
  };
  shop.add_unit({.name = name, .role = role, .generate = generate});
}

} // namespace jitrig::guest
