#include "harness/oracle/checks/throws.hpp"

#include "harness/object/range_index.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/exidx_table.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>

#include <ranges>

namespace jitrig {
namespace {

constexpr Readers exceptions_only = reader_bit(Reader::exceptions);

bool is_thrower(const Site* site) {
  constexpr std::array<std::string_view, 7> names{"__cxa_throw",
                                                  "__cxa_rethrow",
                                                  "_Unwind_RaiseException",
                                                  "_Unwind_Resume",
                                                  "_Unwind_Resume_or_Rethrow",
                                                  "_Unwind_ForcedUnwind",
                                                  "__cxa_end_cleanup"};
  return site != nullptr && site->instance != nullptr && site->instance->name.starts_with('_') &&
         std::ranges::count(names, site->instance->name) != 0;
}

} // namespace

/// What the personality routine has for the call, if that is one of the standard ones.
std::optional<Lsda> Throws::find_lsda(const Site& call, Memory& memory) {
  constexpr std::uint64_t max_lsda_size = 1U << 20U;
  const Address address = abi_.without_mode(call.after()) - 1;
  try {
    if (const CodeUnit* unit = code_.unit_at(address, Origin::registered_frames)) {
      const Fde* fde = unit->object.cfi().find(address);
      if (fde == nullptr || fde->lsda == 0 || !fde->cie->personality) {
        return std::nullopt;
      }
      const EncodedPointer& pointer = *fde->cie->personality;
      const Address routine =
          pointer.is_indirect
              ? memory.read_unsigned(pointer.address, abi_.address_size, abi_.byte_order)
                    .value_or(0)
              : pointer.address;
      const Instance* personality = instances_.at(routine);
      if (personality == nullptr || !is_standard_personality(personality->name)) {
        return std::nullopt;
      }
      return read_lsda(abi_, fde->lsda, read_readable(memory, range_from(fde->lsda, max_lsda_size)),
                       fde->range.begin);
    }
    const CodeUnit* file = code_.unit_at(address, Origin::file);
    return file != nullptr ? lsda_at(file->object, address) : std::nullopt;
  } catch (const MalformedData&) {
    return std::nullopt; // `dump --lint` says what is wrong with it.
  }
}

/// Null where exceptions have no table.
const FoundRow* Throws::row_at_call(const Site& call, Memory& memory) const {
  const FoundRow* found = rows_.find(call, View::from_callee, memory);
  while (found != nullptr &&
         ((found->readers & exceptions_only) == 0 || (!found->row && found->missing.empty()))) {
    found = found->other.get();
  }
  return found;
}

bool Throws::crosses_chosen_code(const CallStack& stack, std::size_t depth,
                                 const Site& from) const {
  const auto has_call = [&](auto test) {
    return std::ranges::any_of(std::views::iota(depth + 1, stack.depth()),
                               [&](std::size_t above) { return test(stack.at(above).call_site); });
  };
  const auto is_published = [](const Site* call) {
    return call != nullptr && call->is_chosen && !call->is_unpublished;
  };
  return has_call(is_published) && (is_thrower(&from) || has_call(is_thrower)) &&
         stack.at(depth + 1).call_site != nullptr && rows_.kind() == UnwinderKind::cfi;
}

void Throws::check_landing(const CallStack& stack, std::size_t depth, const Site& to,
                           Machine& machine) {
  const Activation& callee = stack.at(depth + 1);
  const Slot sp_slot = abi_.slot_of(abi_.stack_pointer);
  for (std::size_t above = depth + 2; above < stack.depth(); ++above) {
    Site* call = stack.at(above).call_site;
    if (call != nullptr && call->is_chosen && call->has_body() && call->body().needs_judge) {
      scribe_.report(
          "scratch-across-call", call->instance,
          "an exception crosses a call whose row reads a scratch register, which an unwinder "
          "does not have",
          exceptions_only);
    }
  }
  Site& call = *callee.call_site;
  const FoundRow* at_call = row_at_call(call, machine);
  if (at_call == nullptr || !at_call->row || !find_lsda(call, machine)) {
    return;
  }
  const Address sp = machine.value(sp_slot);
  const auto popped = static_cast<std::int64_t>(at_call->row->row().args_size);
  SlotMask changed = judge_.changed_registers(call.instance->preserved, callee, machine) &
                     ~call.instance->clobbered;
  for (const DwarfRegister reg : abi_.exception_registers) {
    changed &= ~slot_bit(abi_.slot_of(reg));
  }
  if (changed != 0 || sp != callee.caller_sp + static_cast<Address>(popped)) {
    scribe_.report(
        "wrong-landing", call.instance,
        fmt::format("an exception lands with {} not as at the call, so the table of a frame "
                    "that it crossed is wrong",
                    name_registers(abi_, changed != 0 ? changed : slot_bit(sp_slot))),
        exceptions_only);
  }
  const FoundRow* at_pad = rows_.find(to, View::interrupted, machine);
  if (at_pad == nullptr || !at_pad->row || abi_.link_register) {
    return;
  }
  const CfaRule& before = at_call->row->row().cfa;
  const CfaRule& after = at_pad->row->row().cfa;
  if (before.reg == abi_.stack_pointer && after.reg == before.reg && before.expression.empty() &&
      after.expression.empty() && before.offset - after.offset > popped) {
    scribe_.report(
        "wrong-landing", call.instance,
        fmt::format("its landing pad's row expects {} bytes of arguments to be gone, but "
                    "DW_CFA_GNU_args_size at the call is {}",
                    before.offset - after.offset, popped),
        exceptions_only);
  }
}

/// For the frame that made the call. Empty if an exception can pass it.
std::string Throws::why_throw_stops(const Activation& callee, Activation& frame, Machine& machine) {
  Site& call = *callee.call_site;
  const FoundRow* found = row_at_call(call, machine);
  if (found == nullptr) {
    return "it has no table that exceptions read";
  }
  if (!found->row) {
    return found->missing;
  }
  const RegisterSet registers = callee.entry.unpack();
  const Subject subject{call.pc, View::from_callee, false,  call.instance->preserved, registers,
                        frame,   frame.knowledge(), machine};
  const SlotMask fatal = slot_bit(cfa_column) | slot_bit(return_address_column) |
                         slot_bit(abi_.slot_of(abi_.stack_pointer));
  const SlotMask wrong = judge_.compare(subject, found->row.get());
  if (((wrong | judge_.recovered().lack_register) & fatal) != 0) {
    return "its row at the call is wrong";
  }
  const std::optional<Lsda> lsda = find_lsda(call, machine);
  return lsda && lsda->find(abi_.without_mode(call.after()) - 1) == nullptr
             ? "no call-site entry of its LSDA covers the call, as in a noexcept function"
             : "";
}

void Throws::check_backtrace(const CallStack& stack, Memory& memory) {
  for (std::size_t depth = stack.depth() - 1; depth > 1 && stack.at(depth - 1).has_truth();
       --depth) {
    const Site* call = stack.at(depth).call_site;
    if (call == nullptr || call->instance == nullptr) {
      return;
    }
    const ExidxEntry* entry =
        call->instance->unit->object.exidx().find(abi_.without_mode(call->after()) - 1);
    if (entry != nullptr && entry->cannot_unwind() && call->is_chosen) {
      scribe_.report("backtrace-stopped", call->instance,
                     "the program takes a backtrace that ends here, since .ARM.exidx says that "
                     "this function cannot be unwound",
                     exceptions_only);
    }
    if (row_at_call(*call, memory) == nullptr) {
      return;
    }
  }
}

void Throws::explain_failure(CallStack& stack, Machine& machine) {
  std::size_t depth = stack.depth() - 1;
  while (depth > 0 && !is_thrower(stack.at(depth).call_site)) {
    --depth;
  }
  const Site* obstacle = nullptr;
  std::string cause;
  for (; depth > 1 && stack.at(depth - 1).has_truth() && rows_.kind() == UnwinderKind::cfi;
       --depth) {
    const Site* call = stack.at(depth).call_site;
    if (call == nullptr) {
      continue;
    }
    if (cause.empty()) {
      cause = why_throw_stops(stack.at(depth), stack.at(depth - 1), machine);
      obstacle = call;
      continue;
    }
    const std::optional<Lsda> lsda = find_lsda(*call, machine);
    const Lsda::CallSite* entry = lsda ? lsda->find(abi_.without_mode(call->after()) - 1) : nullptr;
    if (entry != nullptr && entry->catches) {
      // A compiler leaves a call out on purpose, and that is the program's own affair.
      const bool may_be_meant =
          cause.starts_with("no call-site") && !obstacle->instance->unit->is_generated();
      scribe_.report(
          "exception-stopped", obstacle->instance,
          fmt::format("an exception ends the program here, although {} has a handler above: {}",
                      call->instance != nullptr ? call->instance->name : "a frame", cause),
          exceptions_only, may_be_meant ? Severity::warning : Severity::call_site);
      return;
    }
  }
}

} // namespace jitrig
