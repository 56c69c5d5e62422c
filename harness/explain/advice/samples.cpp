#include "harness/explain/advice/samples.hpp"

#include "harness/oracle/judge/judge.hpp"

#include <algorithm>

namespace jitrig {
namespace {

Address pc_of(const FunctionRecord& function, const record::Sample& sample) {
  return (function.range.begin + sample.spot.offset) | sample.mode;
}

} // namespace

Samples samples_of(const FunctionRecord& function, std::uint64_t offset, View view) {
  Samples list;
  const auto evidence = function.evidence.find({offset, view});
  const auto samples = function.samples.find({offset, view});
  if (evidence != function.evidence.end() && evidence->second.checked &&
      samples != function.samples.end()) {
    for (const auto& sample : samples->second) {
      list.push_back(sample.get());
    }
  }
  return list;
}

FrameAddress frame_address(const FunctionRecord& function, const record::Sample& sample) {
  const Address pc = pc_of(function, sample);
  return sample.spot.view == View::interrupted
             ? FrameAddress(InterruptedPc{pc})
             : FrameAddress(ReturnAddress{pc + sample.return_distance});
}

bool accepts(const Abi& abi, const FunctionRecord& function, const record::Sample& sample,
             Row row) {
  const TrueCaller& caller = sample.caller;
  Activation frame{.kind = caller.interrupted ? Activation::Kind::interrupted
                                              : Activation::Kind::called,
                   .return_address = caller.return_address,
                   .caller_sp = caller.sp,
                   .entry = TargetRegisters(abi.registers.size())};
  frame.entry.assign(caller.registers);
  RecordedMachine machine(pc_of(function, sample), sample.registers, sample.stack);
  const Subject subject{machine.pc(),       sample.spot.view, true,
                        function.preserved, sample.registers, frame,
                        sample.knowledge,   machine};
  const FoundRow found{std::make_shared<PreparedRow>(abi, std::move(row))};
  Judge judge(abi);
  const SlotMask wrong = judge.compare(subject, found.row.get());
  return std::ranges::none_of(judge.describe_mismatches(subject, found, wrong, wrong),
                              is_table_fault);
}

} // namespace jitrig
