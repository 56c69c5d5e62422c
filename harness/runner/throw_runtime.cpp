#include "harness/runner/throw_runtime.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/lsda.hpp"
#include "harness/unwind/row_evaluator.hpp"

namespace jitrig {
namespace {

/// Zero where the exception passes.
Address landing_pad_at(const Abi& abi, const CodeUnit& unit, Address call, Memory& memory) {
  constexpr std::uint64_t max_lsda_size = 1U << 16U;
  const Fde* fde = unit.object.cfi().find(call);
  if (fde == nullptr || fde->lsda == 0) {
    return 0;
  }
  const Lsda lsda =
      read_lsda(abi, fde->lsda, read_readable(memory, range_from(fde->lsda, max_lsda_size)),
                fde->range.begin);
  const Lsda::CallSite* entry = lsda.find(call);
  return entry != nullptr ? entry->landing_pad : 0;
}

} // namespace

Pace ThrowRuntime::on_instruction(Machine& machine, Address pc) {
  const Pace pace = next_observer().on_instruction(machine, pc);
  if (abi_.without_mode(pc) == guest_.thrower->request) {
    serve(machine, pc);
  }
  return pace;
}

std::optional<ThrowRuntime::Frame> ThrowRuntime::caller_of(const Frame& frame, CodeUnit& unit,
                                                           Memory& memory) const {
  auto found = unit.unwinder({})->find_row(frame.pc, memory);
  if (!std::holds_alternative<Row>(found)) {
    return std::nullopt;
  }
  const PreparedRow row(abi_, std::get<Row>(std::move(found)));
  Recovered recovered;
  row.evaluate(frame.registers, address_of(frame.pc), memory, recovered);
  if (recovered.stop) {
    return std::nullopt;
  }
  Frame caller{ReturnAddress{row.resume_address(recovered.values.values[return_address_column])},
               frame.registers};
  for_each_slot(recovered.values.known,
                [&](Slot slot) { caller.registers.set(slot, recovered.values.values[slot]); });
  return caller;
}

void ThrowRuntime::serve(Machine& machine, Address pc) {
  constexpr int max_frames = 100'000;
  const RegisterSet thrower = machine.registers(all_slots);
  std::optional<Frame> frame = Frame{InterruptedPc{pc}, thrower};
  Finding uncaught{.code = "exception-stopped",
                   .severity = Severity::call_site,
                   .message = "an exception finds no handler"};
  for (int depth = 0; frame && depth < max_frames; ++depth) {
    const Address call = lookup_address(abi_, frame->pc);
    CodeUnit* unit = code_.unit_at(call, Origin::registered_frames);
    for (const guest::BuiltFunction& function : guest_.functions) {
      if (function.role == guest::Role::jit && function.range().contains(call)) {
        uncaught.function = function.name;
      }
    }
    if (const Address pad = unit != nullptr ? landing_pad_at(abi_, *unit, call, machine) : 0) {
      land(pad | (address_of(frame->pc) & abi_.mode_mask), frame->registers);
      return;
    }
    unit = unit != nullptr ? unit : code_.unit_at(call, Origin::file);
    if (unit == nullptr) {
      uncaught.message = "an exception ends here, since `__register_frame` has no table for it";
    }
    frame = unit != nullptr ? caller_of(*frame, *unit, machine) : std::nullopt;
  }
  uncaught_ = std::move(uncaught);
  land(0, thrower);
}

void ThrowRuntime::land(Address pad, const RegisterSet& registers) {
  Bytes cells;
  const auto add = [&](std::uint64_t value, std::size_t size) {
    // Where a double is a pair of registers, only its low word is followed, and either may be that.
    for (std::size_t filled = 0; filled < 8; filled += size) {
      append_unsigned(cells, value, size, abi_.byte_order);
    }
  };
  add(pad, abi_.address_size);
  add(registers.values[abi_.slot_of(abi_.stack_pointer)], abi_.address_size);
  for (const DwarfRegister reg : guest_.thrower->registers) {
    const Slot slot = abi_.slot_of(reg);
    add(registers.values[slot], abi_.registers[slot].size);
  }
  if (!engine_.write(guest_.thrower->cells, cells)) {
    throw Error("cannot give the guest its landing pad");
  }
}

void ThrowRuntime::report(Result& result) const {
  if (uncaught_) {
    result.findings.push_back(*uncaught_);
  }
}

} // namespace jitrig
