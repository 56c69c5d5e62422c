#pragma once

// What a function's bytes alone say of its frame, at each instruction.

#include "harness/unwind/assembly/function_code.hpp"
#include "harness/unwind/row.hpp"

#include <memory>

namespace jitrig::assembly {

struct ProfilePoint {
  SharedState state{};
  AddressRange
      range{}; ///< The instruction. For a callee's view, the byte before its return address.
  /// False where the state rests on a guess that only the function's own consistency supports.
  bool is_certain = false;
  /// True for a call that has a delay slot, and for that slot. One row must serve them and the
  /// callee, so a table is held only to the callee's view.
  bool is_delayed_call = false;
  Offset returns_to = 0; ///< For a call, its key in `Profile::calls`.
};

class Profile {
public:
  Profile(const Abi& abi, Decoder& decoder, const FunctionBytes& function);

  /// Empty unless nothing at all is known.
  const std::string& why_unknown() const { return why_unknown_; }
  /// Whether some path returns with everything as the caller left it, which only the start of a
  /// function that is called can do.
  bool returns_intact() const { return returns_intact_; }
  /// The callee-saved registers that it may return with changed, and so owes no rule for.
  SlotMask waived() const { return waived_; }
  void waive(SlotMask slots) { waived_ |= slots; }
  /// Of those, the ones that it overwrites while it has no copy of the caller's value.
  SlotMask destroyed() const { return waived_ & destroyed_; }
  /// The callee-saved registers that it gives their caller's value back before it returns.
  SlotMask restored() const { return restored_ & ~waived_; }
  /// Whether some path ends at an instruction that is not understood.
  bool meets_obscure_code() const { return meets_obscure_code_; }
  /// Where its direct calls and jumps lead outside it, without the mode bit.
  const std::vector<Address>& callees() const { return callees_; }
  /// The offset of the first instruction that is not padding.
  Offset first_work() const { return first_work_; }
  void discard(std::string reason);

  /// Before each instruction that was reached.
  const OffsetList<ProfilePoint>& instructions() const { return instructions_; }
  /// While each callee runs, by the offset that it returns to.
  const OffsetList<ProfilePoint>& calls() const { return calls_; }

  /// Nothing when the CFA or the return address is lost. It claims the registers that are not.
  std::optional<Row> row(const ProfilePoint& point) const;

private:
  void note_habits(const FrameState& state, const Instruction& instruction);
  std::optional<CfaRule> cfa_rule(const FrameState& state) const;
  std::optional<RegisterRule> rule_for(const FrameState& state, Slot home,
                                       const Value& value) const;

  const Abi* abi_;
  Slot frame_pointer_;
  std::string why_unknown_;
  bool returns_intact_ = false;
  bool meets_obscure_code_ = false;
  std::vector<Address> callees_;
  SlotMask written_ = 0;
  SlotMask destroyed_ = 0;
  SlotMask restored_ = 0;
  SlotMask waived_ = 0;
  Offset first_work_ = 0;
  bool keeps_frame_pointer_ = true; ///< Whether the frame pointer is never used for anything else.
  OffsetList<ProfilePoint> instructions_;
  OffsetList<ProfilePoint> calls_;
};

} // namespace jitrig::assembly
