#include "harness/unwind/descriptors/managed_stack.hpp"

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {

std::int64_t FrameGeometry::caller_sp() const {
  const std::int64_t bytes = layout.reserved + std::int64_t{descriptor.size} * abi.address_size;
  return layout.grows_up ? -bytes : bytes;
}

std::int64_t FrameGeometry::slot(std::uint32_t index) const {
  const std::int64_t distance = layout.reserved + std::int64_t{index} * abi.address_size;
  // A stack that grows up ends just below its pointer, and one that grows down at it.
  return abi.stack_bias + (layout.grows_up ? -distance - abi.address_size : distance);
}

std::int64_t FrameGeometry::word_of_bit(std::uint32_t bit) const {
  return bit < descriptor.size ? slot(bit) : caller_sp() + slot(bit - descriptor.size);
}

ManagedStack::ManagedStack(const Abi& abi, Memory& memory, TableFinder find, WordWriter write,
                           Address trap_code)
    : abi_(abi), memory_(memory), find_(std::move(find)), write_(std::move(write)),
      trap_code_(trap_code) {}

std::variant<ManagedFrame, UnwindStop> ManagedStack::frame_at(CallSite site,
                                                              std::uint32_t lent) const {
  const DescriptorTable* table = find_(lookup_address(abi_, ReturnAddress{site.return_address}));
  if (table == nullptr) {
    return UnwindStop{UnwindStop::Reason::outermost_frame, "the caller is not managed"};
  }
  const StackDescriptor* descriptor = table->find(abi_.without_mode(site.return_address));
  if (descriptor == nullptr) {
    return UnwindStop{UnwindStop::Reason::no_rows,
                      fmt::format("no descriptor is for {:#x}", site.return_address)};
  }
  const FrameGeometry geometry{abi_, table->layout(), *descriptor};
  const auto at = [&](std::int64_t offset) {
    return abi_.wrap(site.sp + static_cast<Address>(offset));
  };
  ManagedFrame frame{.site = site,
                     .descriptor = descriptor,
                     .return_slot = at(geometry.slot(descriptor->return_slot))};
  const auto stored = memory_.read_unsigned(frame.return_slot, abi_.address_size, abi_.byte_order);
  if (!stored) {
    return UnwindStop{UnwindStop::Reason::unreadable_memory,
                      fmt::format("{:#x}", frame.return_slot)};
  }
  frame.is_trapped = trap_ && trap_->slot == frame.return_slot;
  frame.caller = {(frame.is_trapped ? trap_->displaced : *stored) + abi_.return_address_offset,
                  at(geometry.caller_sp())};
  for (std::uint32_t bit = 0; bit < descriptor->live.size(); ++bit) {
    if (bit >= descriptor->size || (bit >= lent && bit != descriptor->return_slot)) {
      frame.slots.push_back({bit, at(geometry.word_of_bit(bit)), descriptor->live[bit]});
    }
  }
  if (tracing(Trace::steps)) {
    trace(Trace::steps,
          fmt::format("return address {:#x} with sp {:#x}: caller {:#x} with sp {:#x}{}",
                      site.return_address, site.sp, frame.caller.return_address, frame.caller.sp,
                      frame.is_trapped ? ", behind the trap" : ""));
  }
  return frame;
}

StackScan ManagedStack::scan(CallSite newest, std::size_t max_frames, bool stops_at_trap) const {
  StackScan found;
  for (CallSite site = newest;; site = found.frames.back().caller) {
    const bool is_first = found.frames.empty();
    if (stops_at_trap && !is_first && found.frames.back().is_trapped) {
      found.end = {UnwindStop::Reason::depth_limit, "the return trap"};
      return found;
    }
    auto next = frame_at(site, is_first ? 0 : found.frames.back().descriptor->arguments);
    if (auto* stop = std::get_if<UnwindStop>(&next)) {
      found.end = std::move(*stop);
      return found;
    }
    if (found.frames.size() == max_frames) {
      found.end = {UnwindStop::Reason::depth_limit, counted(max_frames, "frame")};
      return found;
    }
    found.frames.push_back(std::get<ManagedFrame>(std::move(next)));
  }
}

StackScan ManagedStack::walk(CallSite newest, std::size_t max_frames) const {
  return scan(newest, max_frames, false);
}

StackScan ManagedStack::walk_new_frames(CallSite newest) const {
  return scan(newest, max_managed_depth, true);
}

std::optional<CallSite> ManagedStack::unwind_to_handler(const StackScan& scan) {
  bool passes_trap = false;
  for (const ManagedFrame& frame : scan.frames) {
    if (const std::optional<Address> handler = frame.descriptor->handler) {
      if (passes_trap) {
        set_trap(frame);
      }
      return CallSite{*handler | (frame.site.return_address & abi_.mode_mask), frame.site.sp};
    }
    passes_trap |= frame.is_trapped;
  }
  return std::nullopt;
}

void ManagedStack::remove_trap() {
  if (const std::optional<Trap> old = std::exchange(trap_, std::nullopt)) {
    write_(old->slot, old->displaced);
  }
}

void ManagedStack::set_trap(const ManagedFrame& frame) {
  remove_trap();
  trap_ = {frame.return_slot, frame.caller.return_address - abi_.return_address_offset};
  write_(frame.return_slot, trap_word());
}

Address ManagedStack::pass_trap(Address sp) {
  if (!trap_) {
    throw Error("the guest returned to the trap, which is not set");
  }
  const Address resume = std::exchange(trap_, std::nullopt)->displaced + abi_.return_address_offset;
  const auto frame = frame_at({resume, sp}, 0);
  if (const auto* running = std::get_if<ManagedFrame>(&frame)) {
    set_trap(*running);
  }
  return resume;
}

std::string ManagedStack::print(const StackScan& scan,
                                const std::function<std::string(Address)>& name_of) const {
  std::string text;
  for (const ManagedFrame& frame : scan.frames) {
    const StackDescriptor& descriptor = *frame.descriptor;
    text += fmt::format("#{} {}, sp {:#x}{}\n", &frame - scan.frames.data(),
                        name_of(frame.site.return_address), frame.site.sp,
                        descriptor.handler ? ", handler " + name_of(*descriptor.handler) : "");
    for (const StackSlot& slot : frame.slots) {
      const auto word = memory_.read_unsigned(slot.address, abi_.address_size, abi_.byte_order);
      text += fmt::format("     {:#x}  {:<12} {}  {}\n", slot.address,
                          slot_name(descriptor, slot.bit), slot.live ? "live" : "dead",
                          word ? fmt::format("{:#x}", *word) : "unreadable");
    }
    text += fmt::format("     {:#x}  returns to {}{}\n", frame.return_slot,
                        name_of(frame.caller.return_address),
                        frame.is_trapped ? ", through the trap" : "");
  }
  return text + fmt::format("end: {}\n", describe(scan.end));
}

std::string slot_name(const StackDescriptor& descriptor, std::uint32_t bit) {
  return bit < descriptor.size ? fmt::format("slot {}", bit)
                               : fmt::format("argument {}", bit - descriptor.size);
}

} // namespace jitrig
