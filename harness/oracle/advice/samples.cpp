#include "harness/oracle/advice/samples.hpp"

#include "harness/oracle/row_checker.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// Saves lie near the two ends of a frame, or where provenance saw them go.
constexpr Address sampled_margin = 512;

} // namespace

Sample::Sample(const Abi& abi, const Site& site, View view, const RegisterSet& registers,
               const Activation& frame, Machine& machine)
    : abi_(abi), function_(*site.function), pc_(site.pc), view_(view),
      instruction_(site.instruction),
      registers_(view == View::interrupted ? machine.registers(all_slots) : registers),
      frame_(frame) {
  frame_.changes = {};
  const auto bias = static_cast<Address>(abi.stack_bias);
  const Address sp = registers_.values[abi.slot_of(abi.stack_pointer)] + bias;
  const Address top = frame.caller_sp + bias;
  keep(machine, {top - std::min(sampled_margin, top - sp + abi.red_zone), top + abi.linkage_size});
  for (const Provenance::Home& home : frame.provenance.homes()) {
    keep(machine, {home.address, home.address + home.size});
  }
  // A frame that was realigned keeps its link to the caller next to the frame pointer.
  const Address fp = registers_.values[abi.slot_of(abi.frame_pointer)] + bias;
  if (fp >= sp && fp < top) {
    keep(machine, {std::max(sp, fp - sampled_margin / 8), fp});
  }
  keep(machine, {sp, std::min(top, sp + sampled_margin / 8)});
}

void Sample::keep(Memory& memory, AddressRange range) {
  if (Bytes held(range.begin < range.end ? range.size() : 0); !read(range.begin, held)) {
    stack_[range.begin] = read_readable(memory, range);
  }
}

bool Sample::read(Address address, std::span<std::uint8_t> into) {
  for (const auto& [begin, bytes] : stack_) {
    if (address >= begin && address - begin <= bytes.size() &&
        into.size() <= bytes.size() - (address - begin)) {
      std::ranges::copy(ByteView(bytes).subspan(address - begin, into.size()), into.begin());
      return true;
    }
  }
  return into.empty();
}

Address Sample::frame_size() const {
  return frame_.caller_sp - registers_.values[abi_.slot_of(abi_.stack_pointer)];
}

bool Sample::accepts(const std::shared_ptr<Module>& module) {
  FunctionRecord trial;
  trial.module = module;
  trial.range = function_.range;
  trial.under_test = true;
  trial.preserved = function_.preserved;
  Site site{.pc = pc_, .under_test = true, .function = &trial, .instruction = instruction_};
  // The truth need not be recorded again.
  trial.evidence[{abi_.without_mode(pc_) - trial.range.begin, view_}].checked = true;
  Activation frame = frame_;
  CodeMap code;
  return RowChecker(abi_, code).check(site, view_, registers_, frame, *this) &&
         std::ranges::none_of(trial.evidence.begin()->second.mismatches, is_table_fault);
}

void Samples::offer(const Site& site, View view, const RegisterSet& registers,
                    const Activation& frame, Machine& machine) {
  if (!site.under_test || count_ == max_samples) {
    return;
  }
  auto& kept = by_evidence_[site.views[static_cast<std::size_t>(view)].evidence];
  const Address size = frame.caller_sp - registers.values[abi_.slot_of(abi_.stack_pointer)];
  const bool is_new =
      kept.size() < max_samples_per_instruction / 2 ||
      std::ranges::none_of(kept, [&](const auto& sample) { return sample->frame_size() == size; });
  if (is_new && kept.size() < max_samples_per_instruction) {
    kept.push_back(std::make_unique<Sample>(abi_, site, view, registers, frame, machine));
    ++count_;
  }
}

std::vector<Sample*> Samples::of(const FunctionRecord& function, std::uint64_t offset, View view) {
  std::vector<Sample*> list;
  const auto evidence = function.evidence.find({offset, view});
  if (evidence != function.evidence.end() && evidence->second.checked) {
    for (const auto& sample : by_evidence_[&evidence->second]) {
      list.push_back(sample.get());
    }
  }
  return list;
}

} // namespace jitrig
