#include "testing/oracle/mutants.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig::testing {
namespace {

/// Another register that a row could name in its place.
DwarfRegister another_register(const Abi& abi, DwarfRegister reg) {
  if (reg == abi.stack_pointer || reg == abi.frame_pointer) {
    return reg == abi.stack_pointer ? abi.frame_pointer : abi.stack_pointer;
  }
  const std::size_t count = abi.registers.size();
  const std::size_t slot = std::min<std::size_t>(abi.slot_of(reg), count);
  for (std::size_t step = 1;; ++step) {
    if (const Register& next = abi.registers[(slot + step) % count]; next.callee_saved) {
      return next.dwarf;
    }
  }
}

} // namespace

std::vector<Mutant> mutants_of(const Abi& abi, const guest::BuiltFunction& function) {
  using Kind = FrameEvent::Kind;
  std::vector<Mutant> mutants;
  const std::vector<std::uint64_t>& starts = function.instruction_offsets;
  for (std::size_t index = 0; index < function.events.size(); ++index) {
    const FrameEvent& event = function.events[index];
    const auto mutate = [&](std::string_view change, const auto& edit) {
      emit::Function changed = function;
      edit(changed.events[index], changed.events);
      std::ranges::stable_sort(changed.events, {}, &FrameEvent::at);
      if (Bytes object; !emit::write_object(abi.name, {&changed, 1}, {}, object)) {
        mutants.push_back({fmt::format("{} of event {} ({}) at {}", change, index,
                                       abi.register_name(event.reg), event.at),
                           std::move(changed.events)});
      }
    };
    const bool has_offset = event.kind == Kind::def_cfa || event.kind == Kind::def_cfa_offset ||
                            event.kind == Kind::offset || event.kind == Kind::val_offset;
    if (has_offset) {
      for (const int sign : {-1, 1}) {
        mutate("offset",
               [&](FrameEvent& changed, auto&) { changed.value += sign * abi.address_size; });
      }
    }
    if ((has_offset && event.kind != Kind::def_cfa_offset) ||
        event.kind == Kind::def_cfa_register || event.kind == Kind::restore ||
        event.kind == Kind::in_register) {
      mutate("register",
             [&](FrameEvent& changed, auto&) { changed.reg = another_register(abi, changed.reg); });
    }
    const auto start = std::ranges::lower_bound(starts, event.at);
    if (start != starts.begin()) {
      mutate("earlier place", [&](FrameEvent& changed, auto&) { changed.at = *std::prev(start); });
    }
    if (starts.end() - start > 1) {
      mutate("later place", [&](FrameEvent& changed, auto&) { changed.at = *std::next(start); });
    }
    mutate("removal", [&](FrameEvent&, std::vector<FrameEvent>& all) {
      all.erase(all.begin() + static_cast<std::ptrdiff_t>(index));
    });
  }
  return mutants;
}

} // namespace jitrig::testing
