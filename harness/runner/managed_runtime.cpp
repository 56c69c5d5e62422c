#include "harness/runner/managed_runtime.hpp"

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include "harness/unwind/descriptors/descriptor_unwinder.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

using guest::RuntimeRequest;

/// The guest as it would be without the return trap.
class UntrappedMachine final : public Machine {
public:
  UntrappedMachine(const Abi& abi, Machine& real, const ManagedStack& stack)
      : abi_(abi), real_(real), trap_(*stack.trap()), trap_word_(stack.trap_word()) {}

  Address pc() override { return real_.pc(); }

  const RegisterSet& registers(SlotMask wanted) override {
    const RegisterSet& real = real_.registers(wanted);
    for_each_slot(real.known, [&](Slot slot) {
      registers_.set(slot, real.values[slot] == trap_word_ ? trap_.displaced : real.values[slot]);
    });
    return registers_;
  }

  bool read(Address address, std::span<std::uint8_t> into) override {
    Bytes word;
    append_unsigned(word, trap_.displaced, abi_.address_size, abi_.byte_order);
    const bool is_read = real_.read(address, into);
    for (std::size_t i = 0; i < word.size(); ++i) {
      if (const Address offset = trap_.slot + i - address; offset < into.size()) {
        into[offset] = word[i];
      }
    }
    return is_read;
  }

private:
  const Abi& abi_;
  Machine& real_;
  ManagedStack::Trap trap_;
  std::uint64_t trap_word_;
  RegisterSet registers_;
};

Address stack_pointer_of(const Abi& abi, Machine& machine) {
  const Slot sp = abi.slot_of(abi.stack_pointer);
  return machine.registers(slot_bit(sp)).values[sp];
}

} // namespace

ManagedRuntime::ManagedRuntime(Engine& engine, const Plan& plan, const Guest& guest,
                               const CallTracker& tracker, Observer& next)
    : ForwardingObserver(next), plan_(plan), guest_(guest), abi_(guest.target->abi),
      tracker_(tracker), decoder_(guest.target->decoder()), words_(engine, guest.runtime->cells),
      trap_function_(*guest.find_function(guest::return_trap_function)),
      stack_(
          abi_, engine, [this](Address address) { return table_at(address); },
          [this](Address address, std::uint64_t word) { words_.write(address, word); },
          trap_function_.entry()),
      collector_(words_, guest.runtime->heap) {
  for (std::size_t i = 0; i < guest::runtime_functions.size(); ++i) {
    entry_points_[guest.find_function(guest::runtime_functions.at(i))->address] =
        static_cast<RuntimeRequest>(i);
  }
  for (const guest::BuiltFunction& function : guest.functions) {
    if (function.is_managed) {
      managed_.emplace(function.address, &function);
    }
  }
}

const guest::BuiltFunction* ManagedRuntime::managed_function_at(Address address) const {
  const auto after = managed_.upper_bound(address);
  const guest::BuiltFunction* function =
      after == managed_.begin() ? nullptr : std::prev(after)->second;
  return function != nullptr && function->range().contains(address) ? function : nullptr;
}

const DescriptorTable* ManagedRuntime::table_at(Address address) {
  const guest::BuiltFunction* function = managed_function_at(address);
  if (function == nullptr) {
    return nullptr;
  }
  auto table = tables_.find(function->object);
  if (table == tables_.end()) {
    table = tables_.emplace(function->object, DescriptorTable({}, {})).first;
    try {
      const ObjectFile object(guest_.find_object(function->object)->bytes);
      if (const ObjectSection* section = object.find_section(descriptor_section)) {
        table->second = DescriptorTable::read(section->bytes, object.byte_order());
      }
    } catch (const Error& error) {
      findings_.push_back({.code = std::string(malformed_descriptors_code),
                           .severity = Severity::object,
                           .function = function->name,
                           .message = error.what()});
    }
  }
  return &table->second;
}

std::string ManagedRuntime::name_of(Address address) const {
  const Address before = lookup_address(abi_, ReturnAddress{address});
  for (const guest::BuiltFunction& function : guest_.functions) {
    if (function.range().contains(before)) {
      return fmt::format("{}+{}", function.name, before + 1 - function.address);
    }
  }
  return fmt::format("{:#x}", address);
}

Pace ManagedRuntime::on_instruction(Machine& machine, Address pc) {
  const Address address = abi_.without_mode(pc);
  if (trap_function_.range().contains(address)) {
    if (address == trap_function_.address) {
      words_.write(words_.cell(guest::cell_resume_pc),
                   stack_.pass_trap(stack_pointer_of(abi_, machine)));
    }
    return Pace::every_instruction;
  }
  std::optional<UntrappedMachine> untrapped;
  Machine& seen = stack_.trap() ? untrapped.emplace(abi_, machine, stack_) : machine;
  const Pace pace = next_observer().on_instruction(seen, pc);

  if (logs_.size() < guest_.actions.size() && address == guest_.actions[logs_.size()].begin) {
    logs_.emplace_back();
  } else if (const auto entry = entry_points_.find(address); entry != entry_points_.end()) {
    serve(entry->second, machine);
  } else {
    watch_loads(machine, pc);
  }
  return pace;
}

void ManagedRuntime::watch_loads(Machine& machine, Address pc) {
  const guest::BuiltFunction* function = managed_function_at(abi_.without_mode(pc));
  if (function == nullptr) {
    return;
  }
  const std::optional<Instruction> instruction = decoder_->decode(
      ByteView(function->code).subspan(abi_.without_mode(pc) - function->address), pc);
  for (const Effect& effect : instruction ? instruction->effects : std::vector<Effect>()) {
    if (effect.kind == Effect::Kind::load && effect.base == abi_.slot_of(abi_.stack_pointer) &&
        effect.index == no_slot) {
      collector_.before_load(
          abi_.wrap(stack_pointer_of(abi_, machine) + static_cast<Address>(effect.value)));
    }
  }
}

void ManagedRuntime::serve(RuntimeRequest request, Machine& machine) {
  // The function has only just been called, so its caller is where the ABI says.
  const Address sp = stack_pointer_of(abi_, machine);
  const Slot link = abi_.slot_of(abi_.link_register);
  const std::uint64_t stored =
      link == no_slot ? words_.read(sp) : machine.registers(slot_bit(link)).values[link];
  const CallSite newest{(stored & ~abi_.ignored_return_bits) + abi_.return_address_offset,
                        sp + static_cast<Address>(abi_.pushed_by_call())};
  const StackScan scan =
      request == RuntimeRequest::collect_young ? stack_.walk_new_frames(newest)
      : request == RuntimeRequest::trace
          ? stack_.walk(newest, words_.read(words_.cell(guest::cell_trace_depth)))
          : stack_.walk(newest);

  std::string outcome;
  if (!matches_execution(scan)) {
    // Acting on a wrong walk would only crash the guest. With no handler to be had, it ends here.
    words_.write(words_.cell(guest::cell_resume_pc), guest_.find_function("quit")->entry());
    words_.write(words_.cell(guest::cell_resume_sp), sp);
    outcome = "the walk failed";
  } else if (request == RuntimeRequest::raise) {
    outcome = raise(scan);
  } else if (request == RuntimeRequest::print_stack) {
    printed_ += stack_.print(scan, [this](Address address) { return name_of(address); });
    outcome = "stack: " + counted(scan.frames.size(), "frame");
  } else if (request == RuntimeRequest::trace) {
    std::vector<std::string> names;
    for (const ManagedFrame& frame : scan.frames) {
      names.push_back(caller_at(frame.site.return_address).name);
    }
    const bool is_cut = scan.end.reason == UnwindStop::Reason::depth_limit;
    outcome = "trace: " + join(names, ", ") + (is_cut ? ", ..." : "");
  } else {
    outcome = collect(scan, request == RuntimeRequest::collect_young);
  }
  if (!logs_.empty()) {
    logs_.back().push_back(std::move(outcome));
  }
}

const guest::BuiltFunction& ManagedRuntime::caller_at(Address return_address) const {
  return *managed_function_at(lookup_address(abi_, ReturnAddress{return_address}));
}

bool ManagedRuntime::matches_execution(const StackScan& scan) {
  const std::vector<TrueCaller> truth = tracker_.true_callers();
  if (truth.empty()) {
    throw Error("the managed runtime was entered, and execution does not show from where");
  }
  const auto true_site = [&](std::size_t depth) {
    return depth < truth.size() ? CallSite{truth[depth].return_address, truth[depth].sp}
                                : CallSite{};
  };
  for (std::size_t depth = 0; depth < scan.frames.size(); ++depth) {
    const ManagedFrame& frame = scan.frames[depth];
    if (frame.caller != true_site(depth + 1)) {
      add_finding(findings_, wrong_frame_size_code, frame.site.return_address,
                  "the descriptor does not lead to the true caller");
      return false;
    }
  }
  using Reason = UnwindStop::Reason;
  if (scan.end.reason == Reason::outermost_frame || scan.end.reason == Reason::depth_limit) {
    return !scan.frames.empty();
  }
  add_finding(findings_,
              scan.end.reason == Reason::no_rows ? missing_descriptor_code : wrong_frame_size_code,
              true_site(scan.frames.size()).return_address, describe(scan.end));
  return false;
}

std::string ManagedRuntime::collect(const StackScan& scan, bool young_only) {
  const std::size_t moved = collector_.collect(scan.frames, young_only);
  stack_.set_trap(scan.frames.front());
  return fmt::format("collect: {}, {}", counted(scan.frames.size(), "frame"),
                     counted(moved, "root"));
}

std::string ManagedRuntime::raise(const StackScan& scan) {
  const std::optional<CallSite> handler = stack_.unwind_to_handler(scan);
  words_.write(words_.cell(guest::cell_resume_pc), handler ? handler->return_address : 0);
  if (!handler) {
    return "throw: not caught";
  }
  words_.write(words_.cell(guest::cell_resume_sp), handler->sp);
  const auto frame = std::ranges::find(scan.frames, handler->sp,
                                       [](const ManagedFrame& each) { return each.site.sp; });
  return "throw: caught in " + caller_at(frame->site.return_address).name;
}

void ManagedRuntime::add_finding(std::vector<Finding>& findings, std::string_view code,
                                 Address return_address, const std::string& message) const {
  const guest::BuiltFunction& function = caller_at(return_address);
  // The call is the last instruction before its return address, or the last but a delay slot.
  const auto after = std::ranges::lower_bound(function.instruction_offsets,
                                              abi_.without_mode(return_address) - function.address);
  const std::uint64_t call = *(after - (abi_.has_delay_slots ? 2 : 1));
  auto same = std::ranges::find_if(findings, [&](const Finding& each) {
    return each.code == code && each.function == function.name && each.message == message;
  });
  if (same == findings.end()) {
    same = findings.insert(same, {.code = std::string(code),
                                  .severity = Severity::call_site,
                                  .function = function.name,
                                  .message = message});
  }
  if (!std::ranges::binary_search(same->offsets, call)) {
    same->offsets.insert(std::ranges::upper_bound(same->offsets, call), call);
  }
}

void ManagedRuntime::report(Result& result) const {
  for (const Finding& finding : findings_) {
    if (std::ranges::none_of(result.findings, [&](const Finding& each) {
          return each.code == finding.code && each.function == finding.function;
        })) {
      result.findings.push_back(finding);
    }
  }
  for (const Collector::WrongBit& bit : collector_.wrong_bits()) {
    add_finding(result.findings, "wrong-live-bit", bit.return_address, bit.message);
  }
  result.transcript += printed_;

  const auto lines = [](const std::vector<std::string>& log) {
    return log.empty() ? "nothing" : join(log, "\n");
  };
  for (const Step& step : plan_.steps) {
    if (!step.runtime) {
      continue;
    }
    const std::vector<std::string> log =
        *step.guest_action < logs_.size() ? logs_[*step.guest_action] : std::vector<std::string>();
    if (log != *step.runtime) {
      result.failures.push_back({.place = step.place,
                                 .what = "runtime",
                                 .expected = lines(*step.runtime),
                                 .found = lines(log)});
    }
  }
}

} // namespace jitrig
