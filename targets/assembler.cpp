#include "targets/assembler.hpp"

#include <stdexcept>

namespace jitrig {

void Assembler::inherit_frame(const FrameRequest& request, std::uint32_t grown) {
  // Assembling the parent's prologue and dropping its code leaves its layout and its last row.
  prologue(request);
  if (grown != 0) {
    grow_frame(static_cast<std::int32_t>(grown));
  }
  code_.bytes.clear();
  code_.instruction_offsets.clear();
  references_.clear();
  for (FrameEvent& event : code_.events) {
    event.at = 0;
  }
}

void Assembler::leave_and_return() { leave_keeping_rows(std::nullopt); }

void Assembler::leave_and_jump(Address callee) { leave_keeping_rows(callee); }

void Assembler::leave_keeping_rows(std::optional<Address> callee) {
  frame_event(FrameEvent::Kind::remember_state);
  const std::size_t count = code_.events.size();
  leave(callee);
  if (code_.events.size() == count) {
    code_.events.pop_back();
  } else {
    frame_event(FrameEvent::Kind::restore_state);
  }
}

Label Assembler::new_label() {
  labels_.emplace_back();
  return {labels_.size() - 1};
}

void Assembler::bind(Label label) { labels_.at(label.index) = offset(); }

void Assembler::frame_event(FrameEvent::Kind kind, DwarfRegister reg, std::int64_t value,
                            Bytes expression) {
  code_.events.push_back({offset(), kind, reg, value, std::move(expression)});
}

AssembledCode Assembler::finish() {
  for (const Reference& reference : references_) {
    const std::optional<std::uint64_t> bound = labels_.at(reference.label.index);
    if (!bound) {
      throw std::logic_error("a branch refers to a label that was never bound");
    }
    reference.patch(abi_, std::span(code_.bytes).subspan(reference.at), origin_ + reference.at,
                    origin_ + *bound);
  }
  // A change after the last instruction describes no code.
  std::erase_if(code_.events, [&](const FrameEvent& event) { return event.at >= offset(); });
  return std::move(code_);
}

void Assembler::emit(ByteView instruction) {
  code_.instruction_offsets.push_back(offset());
  code_.bytes.insert(code_.bytes.end(), instruction.begin(), instruction.end());
}

void Assembler::emit(std::uint64_t instruction, std::size_t size, ByteOrder order) {
  code_.instruction_offsets.push_back(offset());
  append_unsigned(code_.bytes, instruction, size, order);
}

void Assembler::refer_to(Label label, Patch patch) {
  references_.push_back({offset(), label, patch});
}

} // namespace jitrig
