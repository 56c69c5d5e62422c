#include "harness/unwind/walk.hpp"

#include "harness/unwind/notation.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

#include <set>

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

std::variant<Frame, UnwindStop> Unwinder::step(const Frame& frame, Memory& memory) {
  auto found = find_row(frame.pc, memory);
  if (auto* stop = std::get_if<UnwindStop>(&found)) {
    return std::move(*stop);
  }
  const PreparedRow row(abi(), std::move(std::get<Row>(found)));
  Recovered recovered;
  row.evaluate(frame.registers, address_of(frame.pc), memory, recovered);
  trace_evaluation(abi(), row, frame.pc, frame.registers, recovered);
  if (recovered.stop) {
    return *recovered.stop;
  }
  const std::uint64_t stored = recovered.values.values[return_address_column];
  if (stored == 0) {
    return UnwindStop{UnwindStop::Reason::outermost_frame, "the return address is zero"};
  }

  Frame caller{.pc = ReturnAddress{row.resume_address(stored)}, .registers = frame.registers};
  if (row.row().signal_frame) {
    caller.pc = InterruptedPc{address_of(caller.pc)};
  }
  caller.registers.known &= carried_slots(abi()) & ~row.ruled() & row.row().claims;
  for_each_slot(recovered.values.known & low_bits(cfa_column),
                [&](Slot slot) { caller.registers.set(slot, recovered.values.values[slot]); });

  const Slot sp = abi().slot_of(abi().stack_pointer);
  if (address_of(caller.pc) == address_of(frame.pc) &&
      caller.registers.get(sp) == frame.registers.get(sp)) {
    return UnwindStop{UnwindStop::Reason::no_progress, "the caller is the frame itself"};
  }
  return caller;
}

Walk walk_stack(const Abi& abi, const Frame& innermost, Memory& memory, const UnwinderFinder& find,
                std::size_t depth_limit) {
  Walk walk{.frames = {innermost}};
  const Slot sp = abi.slot_of(abi.stack_pointer);
  std::set<std::pair<Address, std::optional<Address>>> seen;
  for (;;) {
    const Frame& frame = walk.frames.back();
    if (!seen.emplace(address_of(frame.pc), frame.registers.get(sp)).second) {
      walk.frames.pop_back();
      walk.end = {UnwindStop::Reason::no_progress, "the frames repeat"};
      return walk;
    }
    Unwinder* unwinder = find(lookup_address(abi, frame.pc));
    if (unwinder == nullptr) {
      walk.end = {UnwindStop::Reason::no_rows,
                  fmt::format("no object holds {:#x}", address_of(frame.pc))};
      return walk;
    }
    auto caller = unwinder->step(frame, memory);
    if (auto* stop = std::get_if<UnwindStop>(&caller)) {
      walk.end = std::move(*stop);
      return walk;
    }
    if (walk.frames.size() >= depth_limit) {
      walk.end = {UnwindStop::Reason::depth_limit, fmt::format("{} frames", depth_limit)};
      return walk;
    }
    walk.frames.push_back(std::get<Frame>(caller));
  }
}

std::string describe(const UnwindStop& stop) {
  constexpr std::array names{"outermost frame", "no rows",          "unreadable memory",
                             "no progress",     "unknown register", "malformed table",
                             "not known",       "depth limit"};
  const std::string name = names.at(static_cast<std::size_t>(stop.reason));
  return stop.detail.empty() ? name : name + ": " + stop.detail;
}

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
