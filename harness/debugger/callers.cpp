#include "harness/debugger/callers.hpp"

#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Room for signal trampolines and inlined calls, which are frames only to a debugger.
constexpr std::size_t extra_debugger_frames = 64;

const RemoteRegister* find_remote_register(const Target& target, DwarfRegister dwarf) {
  const std::vector<RemoteRegister>& all = target.engines().registers;
  const auto found = std::ranges::find(all, std::optional(dwarf), &RemoteRegister::dwarf);
  return found == all.end() ? nullptr : &*found;
}

/// The first of the register's names that the debugger knows, or empty.
std::string name_in(Debugger& debugger, const Register& reg, const RemoteRegister& remote) {
  std::vector<std::string> names{remote.name, reg.name};
  names.insert(names.end(), reg.aliases.begin(), reg.aliases.end());
  const auto known =
      std::ranges::find_if(names, [&](const auto& name) { return debugger.has_register(name); });
  return known == names.end() ? std::string() : *known;
}

struct TrueValue {
  const Register* reg = nullptr;
  std::string debugger_name{};
  std::string vector_name{}; ///< Debuggers unwind either this one or the register itself.
  std::size_t size = 0;      ///< The bytes that are saved, and that the debugger shows.
  std::uint64_t value = 0;

  std::uint64_t significant(std::uint64_t bits) const {
    return bits & reg->preserved_bits & low_bits(static_cast<unsigned>(size) * 8U);
  }
  bool agrees(std::uint64_t found) const { return significant(found ^ value) == 0; }
  /// GDB reads a whole vector from the slot, which puts the saved bytes first in either byte order.
  bool agrees(const std::optional<RegisterValue>& found) const {
    return found && (agrees(found->low) || (found->high && agrees(*found->high)));
  }
};

std::vector<TrueValue> true_values(Debugger& debugger, const Target& target,
                                   const TrueCaller& caller) {
  const Abi& abi = target.abi;
  const SlotMask compared = abi.callee_saved_slots() | slot_bit(abi.slot_of(abi.stack_pointer));
  std::vector<TrueValue> values;
  for_each_slot(caller.registers.known & compared, [&](Slot slot) {
    const Register& reg = abi.registers[slot];
    if (const RemoteRegister* remote = find_remote_register(target, reg.dwarf)) {
      const std::string& vector = remote->enclosing_vector;
      values.push_back({&reg, name_in(debugger, reg, *remote),
                        !vector.empty() && debugger.has_register(vector) ? vector : "",
                        std::min<std::size_t>(reg.size, remote->bits / 8U),
                        caller.registers.values[slot]});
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
    // Each frame takes the debugger time, and most often there are no extra ones.
    frames_ = debugger_.backtrace(callers.size() + 1);
    const auto is_caller = [&](const TrueCaller& caller, const StackFrame& frame) {
      return same_code(frame.pc, caller.return_address);
    };
    if (frames_.empty() || !std::ranges::equal(callers, std::span(frames_).subspan(1), is_caller)) {
      frames_ = debugger_.backtrace(callers.size() + extra_debugger_frames);
    }
    std::size_t level = 0;
    for (const TrueCaller& caller : callers) {
      CallerMismatch mismatch{.level = level,
                              .caller = static_cast<std::size_t>(&caller - callers.data()),
                              .pc = frames_.empty() ? 0 : frames_[level].pc};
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

  /// A trampoline, the function that a call was inlined into, or one that made a tail call.
  bool is_artificial(std::size_t level, const TrueCaller& caller) const {
    const StackFrame& frame = frames_[level];
    const StackFrame& inner = frames_[level - 1];
    const bool is_other_code = !same_code(frame.pc, caller.return_address);
    // GDB gives such a function the pc of the call in it, and LLDB that call's first address.
    const bool may_hold_inlined =
        frame.function != inner.function && (is_other_code || frame.pc == inner.pc);
    return (is_other_code && frame.is_signal_trampoline) ||
           (may_hold_inlined && debugger_.is_inlined(level - 1)) ||
           (is_other_code && debugger_.is_tail_call(level));
  }

  void compare_frame(std::size_t level, const TrueCaller& caller, CallerMismatch& mismatch) {
    if (level >= frames_.size() || !same_code(frames_[level].pc, caller.return_address)) {
      add_difference(mismatch, "pc", target_.abi.without_mode(caller.return_address),
                     level >= frames_.size() ? "is missing: the backtrace ends"
                                             : fmt::format("= {:#x}", frames_[level].pc));
      return;
    }
    const std::vector<TrueValue> values = true_values(debugger_, target_, caller);
    compare_values(level, values, mismatch);
    if (with_slots_ && mismatch.registers.empty() && !frames_[level - 1].is_signal_trampoline) {
      compare_slots(level - 1, values, mismatch);
    }
  }

  void compare_values(std::size_t level, const std::vector<TrueValue>& values,
                      CallerMismatch& mismatch) {
    std::vector<std::string> names;
    names.reserve(2 * values.size());
    for (const TrueValue& value : values) {
      names.insert(names.end(), {value.debugger_name, value.vector_name});
    }
    std::vector<std::optional<RegisterValue>> found(names.size());
    std::string why = "is unavailable";
    try {
      found = debugger_.registers(level, names);
    } catch (const Refusal& refusal) {
      why += fmt::format(" ({})", refusal.what());
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::optional<RegisterValue>& plain = found[2 * i];
      if (!plain && values[i].reg->kind != RegisterClass::integer &&
          debugger_.why_lacking(DebuggerFeature::all_saved_registers)) {
        continue;
      }
      // GDB unwinds the vector alone. Where it gives that up, the register shows a callee's value.
      if (plain && !values[i].vector_name.empty() && !found[2 * i + 1]) {
        debugger_.lost_registers.insert(values[i].reg->name);
        continue;
      }
      if (!values[i].agrees(plain) && !values[i].agrees(found[2 * i + 1])) {
        add_difference(mismatch, values[i].reg->name, values[i].significant(values[i].value),
                       plain ? fmt::format("= {:#x}", values[i].significant(plain->low)) : why);
      }
    }
  }

  void compare_slots(std::size_t level, const std::vector<TrueValue>& values,
                     CallerMismatch& mismatch) {
    for (const SavedRegister& slot :
         debugger_.saved_registers(level).value_or(std::vector<SavedRegister>())) {
      const auto value = std::ranges::find_if(values, [&](const TrueValue& candidate) {
        return candidate.debugger_name == slot.name || candidate.vector_name == slot.name;
      });
      if (value == values.end()) {
        continue;
      }
      const std::uint64_t held =
          load_unsigned(debugger_.read_memory({slot.address, slot.address + value->size}),
                        target_.abi.byte_order);
      if (!value->agrees(held)) {
        add_difference(mismatch, value->reg->name, value->significant(value->value),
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

std::optional<std::uint64_t> read_register(Debugger& debugger, const Target& target,
                                           DwarfRegister dwarf) {
  const RemoteRegister* remote = find_remote_register(target, dwarf);
  if (remote == nullptr) {
    return std::nullopt;
  }
  const Register& reg = target.abi.registers.at(target.abi.slot_of(dwarf));
  const auto value = debugger.registers(0, {name_in(debugger, reg, *remote)}).at(0);
  return value ? std::optional(value->low) : std::nullopt;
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
