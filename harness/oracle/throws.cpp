// What real exceptions show: where they land, and where they stop.

#include "harness/object/range_index.hpp"
#include "harness/object/tables/exidx_table.hpp"
#include "harness/object/tables/lsda.hpp"
#include "harness/oracle/inspector.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>
#include <mutex>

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
  return site != nullptr && site->function != nullptr && site->function->name.starts_with('_') &&
         std::ranges::count(names, site->function->name) != 0;
}

/// What the personality routine has for the call, if that is one of the standard ones.
std::optional<Lsda> find_lsda(Oracle& oracle, const Site& call, Memory& memory) {
  constexpr std::uint64_t max_lsda_size = 1U << 20U;
  const Address address = oracle.abi.without_mode(call.after()) - 1;
  try {
    if (const CodeUnit* unit = oracle.code.unit_at(address, Origin::registered_frames)) {
      const Fde* fde = unit->object.cfi().find(address);
      if (fde == nullptr || fde->lsda == 0 || !fde->cie->personality) {
        return std::nullopt;
      }
      const EncodedPointer& pointer = *fde->cie->personality;
      const Address routine =
          pointer.is_indirect
              ? memory
                    .read_unsigned(pointer.address, oracle.abi.address_size, oracle.abi.byte_order)
                    .value_or(0)
              : pointer.address;
      const RunningFunction* personality = oracle.sites.function_at(routine);
      if (personality == nullptr || !is_standard_personality(personality->name)) {
        return std::nullopt;
      }
      return read_lsda(oracle.abi, fde->lsda,
                       read_readable(memory, range_from(fde->lsda, max_lsda_size)),
                       fde->range.begin);
    }
    const CodeUnit* file = oracle.code.unit_at(address, Origin::file);
    return file != nullptr ? lsda_at(file->object, address) : std::nullopt;
  } catch (const MalformedData&) {
    return std::nullopt; // `dump --lint` says what is wrong with it.
  }
}

} // namespace

/// Null where they have no table.
const FoundRow* Inspector::row_for_exceptions(Site& site, View view, Machine& machine) {
  const FoundRow* found = site.function != nullptr
                              ? &find_rows(abi_, oracle_.options.unwinder, site, view, machine)
                              : nullptr;
  while (found != nullptr &&
         ((found->readers & exceptions_only) == 0 || (!found->row && found->missing.empty()))) {
    found = found->other.get();
  }
  return found;
}

void Inspector::on_landing(std::size_t depth, const Site& from, Site& to, Machine& machine) {
  CallStack& stack = tracker_.stack();
  bool is_thrown = is_thrower(&from);
  bool crosses_tested_code = false;
  for (std::size_t above = depth + 1; above < stack.depth(); ++above) {
    const Site* call = stack.at(above).call_site;
    is_thrown |= is_thrower(call);
    crosses_tested_code |= call != nullptr && call->under_test && !call->function->is_provisional;
  }
  const Activation& callee = stack.at(depth + 1);
  if (!is_thrown || !crosses_tested_code || callee.call_site == nullptr ||
      oracle_.options.unwinder.kind != UnwinderKind::cfi) {
    return;
  }
  const std::lock_guard lock(oracle_);
  for (std::size_t above = depth + 2; above < stack.depth(); ++above) {
    Site* call = stack.at(above).call_site;
    if (call != nullptr && call->under_test && call->has_body() && call->body().needs_judge) {
      report("scratch-across-call", call->function,
             "an exception crosses a call whose row reads a scratch register, which an unwinder "
             "does not have",
             exceptions_only);
    }
  }
  Site& call = *callee.call_site;
  const FoundRow* at_call = row_for_exceptions(call, View::from_callee, machine);
  if (at_call == nullptr || !at_call->row || !find_lsda(oracle_, call, machine)) {
    return;
  }
  const Address sp = machine.value(sp_);
  const auto popped = static_cast<std::int64_t>(at_call->row->row().args_size);
  SlotMask changed =
      changed_registers(callee, machine) & call.function->preserved & ~call.function->clobbered;
  for (const DwarfRegister reg : abi_.exception_registers) {
    changed &= ~slot_bit(abi_.slot_of(reg));
  }
  if (changed != 0 || sp != callee.caller_sp + static_cast<Address>(popped)) {
    report("wrong-landing", call.function,
           fmt::format("an exception lands with {} not as at the call, so the table of a frame "
                       "that it crossed is wrong",
                       name_registers(abi_, changed != 0 ? changed : slot_bit(sp_))),
           exceptions_only);
  }
  const FoundRow* at_pad = to.function != nullptr ? &find_rows(abi_, oracle_.options.unwinder, to,
                                                               View::interrupted, machine)
                                                  : nullptr;
  if (at_pad == nullptr || !at_pad->row || abi_.link_register || at_pad->row->row().follows_chain) {
    return;
  }
  const CfaRule& before = at_call->row->row().cfa;
  const CfaRule& after = at_pad->row->row().cfa;
  if (before.reg == abi_.stack_pointer && after.reg == before.reg && before.expression.empty() &&
      after.expression.empty() && before.offset - after.offset > popped) {
    report("wrong-landing", call.function,
           fmt::format("its landing pad's row expects {} bytes of arguments to be gone, but "
                       "DW_CFA_GNU_args_size at the call is {}",
                       before.offset - after.offset, popped),
           exceptions_only);
  }
}

/// For the frame that made the call at `depth`. Empty if an exception can pass it.
std::string Inspector::why_throw_stops(std::size_t depth, Machine& machine) {
  const Activation& callee = tracker_.stack().at(depth);
  Activation& frame = tracker_.stack().at(depth - 1);
  Site& call = *callee.call_site;
  const FoundRow* found = row_for_exceptions(call, View::from_callee, machine);
  if (found == nullptr) {
    return "it has no table that exceptions read";
  }
  if (!found->row) {
    return found->missing;
  }
  const RegisterSet registers = callee.entry.unpack();
  const Subject subject{call.pc, View::from_callee, false,  call.function->preserved, registers,
                        frame,   frame.knowledge(), machine};
  Judge& judge = notebook_.judge();
  const SlotMask fatal = slot_bit(cfa_column) | slot_bit(return_address_column) | slot_bit(sp_);
  if (((judge.compare(subject, found->row.get()) | judge.recovered().lack_register) & fatal) != 0) {
    return "its row at the call is wrong";
  }
  const std::optional<Lsda> lsda = find_lsda(oracle_, call, machine);
  return lsda && lsda->find(abi_.without_mode(call.after()) - 1) == nullptr
             ? "no call-site entry of its LSDA covers the call, as in a noexcept function"
             : "";
}

void Inspector::explain_failed_throw(Machine& machine) {
  CallStack& stack = tracker_.stack();
  std::size_t depth = stack.depth() - 1;
  while (depth > 0 && !is_thrower(stack.at(depth).call_site)) {
    --depth;
  }
  const Site* obstacle = nullptr;
  std::string cause;
  for (; depth > 1 && stack.at(depth - 1).has_truth() &&
         oracle_.options.unwinder.kind == UnwinderKind::cfi;
       --depth) {
    const Site* call = stack.at(depth).call_site;
    if (call == nullptr) {
      continue;
    }
    if (cause.empty()) {
      cause = why_throw_stops(depth, machine);
      obstacle = call;
      continue;
    }
    const std::optional<Lsda> lsda = find_lsda(oracle_, *call, machine);
    const Lsda::CallSite* entry = lsda ? lsda->find(abi_.without_mode(call->after()) - 1) : nullptr;
    if (entry != nullptr && entry->catches) {
      // A compiler leaves a call out on purpose, and that is the program's own affair.
      const bool may_be_meant =
          cause.starts_with("no call-site") && !obstacle->function->unit->is_generated();
      report("exception-stopped", obstacle->function,
             fmt::format("an exception ends the program here, although {} has a handler above: {}",
                         call->function != nullptr ? call->function->name : "a frame", cause),
             exceptions_only, may_be_meant ? Severity::warning : Severity::call_site);
      return;
    }
  }
}

} // namespace jitrig
