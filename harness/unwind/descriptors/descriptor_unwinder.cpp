#include "harness/unwind/descriptors/descriptor_unwinder.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/unwind/descriptors/managed_stack.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

namespace jitrig {

void restate_for_descriptors(std::vector<Finding>& findings) {
  for (Finding& finding : findings) {
    if (finding.code == "missing-rows") {
      finding.code = missing_descriptor_code;
      finding.message = "no stack descriptor has the return address of these calls";
    } else if (finding.code == "wrong-cfa") {
      finding.code = wrong_frame_size_code;
      finding.message = "by the descriptor's size, " + finding.message;
    } else if (finding.code == "unusable-rule") {
      finding.code = malformed_descriptors_code;
    }
  }
}

DescriptorUnwinder::DescriptorUnwinder(ObjectFile object,
                                       std::shared_ptr<const DescriptorFile> file)
    : Unwinder(object.abi()), object_(std::move(object)), file_(std::move(file)) {}

std::variant<DescriptorTable, UnwindStop> DescriptorUnwinder::read_table() const {
  try {
    if (file_) {
      return file_->table_for(object_);
    }
    if (const ObjectSection* section = object_.find_section(descriptor_section)) {
      return DescriptorTable::read(section->bytes, object_.byte_order(), object_.load_bias());
    }
  } catch (const MalformedData& error) {
    return UnwindStop{UnwindStop::Reason::malformed,
                      fmt::format("the stack descriptors: {}", error.what())};
  }
  return UnwindStop{UnwindStop::Reason::not_known, "its object has no stack descriptors"};
}

std::variant<Row, UnwindStop> DescriptorUnwinder::find_row(const FrameAddress& pc,
                                                           Memory& /*memory*/) {
  if (!table_) {
    table_ = read_table();
  }
  const auto* stop = std::get_if<UnwindStop>(&*table_);
  if (std::holds_alternative<InterruptedPc>(pc) &&
      (stop == nullptr || stop->reason != UnwindStop::Reason::not_known)) {
    return UnwindStop{UnwindStop::Reason::not_known, "stack descriptors hold at call sites only"};
  }
  if (stop != nullptr) {
    return *stop;
  }
  const auto& table = std::get<DescriptorTable>(*table_);
  const Address key = abi().without_mode(address_of(pc));
  const StackDescriptor* descriptor = table.find(key);
  if (descriptor == nullptr) {
    return UnwindStop{UnwindStop::Reason::no_rows, "no stack descriptor has its return address"};
  }
  const FrameGeometry geometry{abi(), table.layout(), *descriptor};
  const std::int64_t cfa = geometry.caller_sp() + abi().cfa_above_caller_sp;
  Row row{.range = {key - 1, key},
          .cfa = {abi().stack_pointer, cfa},
          .rules = {{abi().return_column, RegisterRule::Kind::offset,
                     geometry.slot(descriptor->return_slot) - cfa}},
          .return_column = abi().return_column,
          .claims = slot_bit(abi().slot_of(abi().stack_pointer))};
  if (tracing(Trace::row_building)) {
    trace(Trace::row_building,
          fmt::format("{:#x}: {} gives {}", key, describe(*descriptor, key), notation(abi(), row)));
  }
  return row;
}

} // namespace jitrig
