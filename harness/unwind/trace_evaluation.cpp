#include "harness/unwind/trace_evaluation.hpp"

#include "harness/unwind/notation.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

std::string describe_place(const Abi& abi, const Recovered& recovered, Column column) {
  if (!recovered.values.has(column)) {
    return "has no value";
  }
  const Place& place = recovered.places[column];
  const std::uint64_t value = recovered.values.values[column];
  switch (place.kind) {
  case Place::Kind::memory:
    return fmt::format("= {:#x}, at offset {:+} from the CFA", value,
                       sign_extend(place.address - recovered.cfa, abi.address_size * 8U));
  case Place::Kind::in_register:
    return fmt::format("= {:#x}, in register {}", value, abi.registers[place.slot].name);
  case Place::Kind::computed:
    break;
  }
  return fmt::format("= {:#x}, computed", value);
}

} // namespace

void trace_evaluation(const Abi& abi, const PreparedRow& row, const FrameAddress& pc,
                      const RegisterSet& registers, const Recovered& recovered) {
  if (tracing(Trace::steps)) {
    const std::string outcome =
        recovered.stop
            ? describe(*recovered.stop)
            : fmt::format("CFA {:#x}, caller {:#x}", recovered.cfa,
                          row.resume_address(recovered.values.values[return_address_column]));
    trace(Trace::steps,
          fmt::format("{} {:#x} with {}: {}",
                      std::holds_alternative<ReturnAddress>(pc) ? "return address" : "pc",
                      address_of(pc), notation(abi, row.row()), outcome));
  }
  if (tracing(Trace::context)) {
    std::string line = fmt::format("pc={:#x}", address_of(pc));
    for_each_slot(
        registers.known & low_bits(static_cast<unsigned>(abi.registers.size())), [&](Slot slot) {
          line += fmt::format(" {}={:#x}", abi.registers[slot].name, registers.values[slot]);
        });
    trace(Trace::context, line);
  }
  if (tracing(Trace::registers)) {
    trace(Trace::registers, "ra " + describe_place(abi, recovered, return_address_column));
    for_each_slot(abi.callee_saved_slots(), [&](Slot slot) {
      const bool ruled = (row.ruled() & slot_bit(slot)) != 0;
      trace(Trace::registers, abi.registers[slot].name + ' ' +
                                  (ruled ? describe_place(abi, recovered, slot) : "is unchanged"));
    });
  }
}

} // namespace jitrig
