#include "harness/debugger/callers.hpp"

#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Room for signal trampolines and inlined calls, which are frames only to a debugger.
constexpr std::size_t extra_debugger_frames = 32;

const RemoteRegister* find_remote_register(const Target& target, DwarfRegister dwarf) {
  const std::vector<RemoteRegister>& all = target.engines().registers;
  const auto found = std::ranges::find(all, std::optional(dwarf), &RemoteRegister::dwarf);
  return found == all.end() ? nullptr : &*found;
}

struct TrueValue {
  const Register* reg = nullptr;
  std::string debugger_name{};
  std::uint64_t value = 0;
  std::uint64_t bits = 0; ///< Those that are preserved, and that the debugger shows.

  bool agrees(std::uint64_t found) const { return ((found ^ value) & bits) == 0; }
};

std::vector<TrueValue> true_values(const Target& target, const TrueCaller& caller) {
  const Abi& abi = target.abi;
  const SlotMask compared = abi.callee_saved_slots() | slot_bit(abi.slot_of(abi.stack_pointer));
  std::vector<TrueValue> values;
  for_each_slot(caller.registers.known & compared, [&](Slot slot) {
    const Register& reg = abi.registers[slot];
    if (const RemoteRegister* remote = find_remote_register(target, reg.dwarf)) {
      values.push_back({&reg, remote->name, caller.registers.values[slot],
                        reg.preserved_bits & low_bits(reg.size * 8U) & low_bits(remote->bits)});
    }
  });
  return values;
}

void add_difference(CallerMismatch& mismatch, const std::string& name, std::uint64_t expected,
                    const std::string& found) {
  const std::string_view separator = mismatch.registers.empty() ? "" : ", ";
  mismatch.registers.push_back(name);
  mismatch.expected += fmt::format("{}{} = {:#x}", separator, name, expected);
  mismatch.found += fmt::format("{}{} {}", separator, name, found);
}

class CallerComparison {
public:
  CallerComparison(Debugger& debugger, const Target& target, bool with_slots)
      : debugger_(debugger), target_(target), with_slots_(with_slots) {}

  std::optional<CallerMismatch> compare(const std::vector<TrueCaller>& callers) {
    frames_ = debugger_.backtrace(callers.size() + extra_debugger_frames);
    std::size_t level = 0;
    for (const TrueCaller& caller : callers) {
      CallerMismatch mismatch{.level = level, .pc = frames_.empty() ? 0 : frames_[level].pc};
      do {
        ++level;
      } while (level < frames_.size() && is_artificial(level, caller));
      compare_frame(level, caller, mismatch);
      if (!mismatch.registers.empty()) {
        return mismatch;
      }
    }
    return std::nullopt;
  }

private:
  bool same_code(Address left, Address right) const {
    return target_.abi.wrap(target_.abi.without_mode(left ^ right)) == 0;
  }

  /// A trampoline, or the function that a call was inlined into.
  bool is_artificial(std::size_t level, const TrueCaller& caller) const {
    const StackFrame& frame = frames_[level];
    return !same_code(frame.pc, caller.return_address) &&
           (frame.is_signal_trampoline ||
            (frame.pc == frames_[level - 1].pc && frame.function != frames_[level - 1].function));
  }

  void compare_frame(std::size_t level, const TrueCaller& caller, CallerMismatch& mismatch) {
    if (level >= frames_.size() || !same_code(frames_[level].pc, caller.return_address)) {
      add_difference(mismatch, "pc", target_.abi.without_mode(caller.return_address),
                     level >= frames_.size() ? "is missing: the backtrace ends"
                                             : fmt::format("= {:#x}", frames_[level].pc));
      return;
    }
    const std::vector<TrueValue> values = true_values(target_, caller);
    compare_values(level, values, mismatch);
    if (with_slots_ && mismatch.registers.empty() && !frames_[level - 1].is_signal_trampoline) {
      compare_slots(level - 1, values, mismatch);
    }
  }

  void compare_values(std::size_t level, const std::vector<TrueValue>& values,
                      CallerMismatch& mismatch) {
    std::vector<std::string> names;
    names.reserve(values.size());
    for (const TrueValue& value : values) {
      names.push_back(value.debugger_name);
    }
    std::vector<std::optional<std::uint64_t>> found(names.size());
    std::string why = "is unavailable";
    try {
      found = debugger_.registers(level, names);
    } catch (const Refusal& refusal) {
      why += fmt::format(" ({})", refusal.what());
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!found[i] || !values[i].agrees(*found[i])) {
        add_difference(mismatch, values[i].reg->name, values[i].value & values[i].bits,
                       found[i] ? fmt::format("= {:#x}", *found[i] & values[i].bits) : why);
      }
    }
  }

  void compare_slots(std::size_t level, const std::vector<TrueValue>& values,
                     CallerMismatch& mismatch) {
    for (const SavedRegister& slot :
         debugger_.saved_registers(level).value_or(std::vector<SavedRegister>())) {
      const auto value = std::ranges::find(values, slot.name, &TrueValue::debugger_name);
      if (value == values.end()) {
        continue;
      }
      const std::size_t size = std::min<std::size_t>(
          value->reg->size, find_remote_register(target_, value->reg->dwarf)->bits / 8U);
      const std::uint64_t held = load_unsigned(
          debugger_.read_memory({slot.address, slot.address + size}), target_.abi.byte_order);
      if (!value->agrees(held)) {
        add_difference(mismatch, value->reg->name, value->value & value->bits,
                       fmt::format("saved at {:#x}, which holds {:#x}", slot.address, held));
      }
    }
  }

  Debugger& debugger_;
  const Target& target_;
  bool with_slots_;
  std::vector<StackFrame> frames_;
};

} // namespace

std::string debugger_register_name(const Target& target, DwarfRegister dwarf) {
  const RemoteRegister* remote = find_remote_register(target, dwarf);
  return remote == nullptr ? std::string() : remote->name;
}

std::optional<CallerMismatch> compare_callers(Debugger& debugger, const Target& target,
                                              const std::vector<TrueCaller>& callers) {
  return CallerComparison(debugger, target, false).compare(callers);
}

std::optional<CallerMismatch> compare_callers_and_slots(Debugger& debugger, const Target& target,
                                                        const std::vector<TrueCaller>& callers) {
  return CallerComparison(debugger, target, true).compare(callers);
}

} // namespace jitrig
