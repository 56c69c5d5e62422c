#pragma once

// One function's instructions, and where each leads.

#include "harness/object/object_file.hpp"
#include "harness/unwind/assembly/frame_state.hpp"

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

namespace jitrig::assembly {

using Offset = std::uint32_t; ///< From the function's start.

struct FunctionBytes {
  Address entry = 0; ///< With the mode bit.
  ByteView bytes{};
  std::vector<AddressRange> data{}; ///< Parts that are known not to be code.
  /// For code that is known to be entered by a jump. By default it is entered by a call.
  std::optional<FrameState> on_entry{};
  /// How many bytes of arguments the function at an address pops as it returns. Unset for none.
  std::function<std::int64_t(Address callee)> popped_by{};
  /// Whether to doubt that a call returns, given where it would and what would first run there.
  std::function<bool(Address resumes, Address next)> may_not_return{};
  bool guesses_unreached = true; ///< Whether blocks that no branch reaches are given a frame.
  std::span<const CodeRelocation> relocations{}; ///< Those that are yet to be applied, ascending.
};

/// One way for execution to go on.
struct Edge {
  enum class Kind : std::uint8_t {
    flows,      ///< To `to`.
    resumes,    ///< At `to`, provided that the callee or the kernel returns.
    returns,    ///< To `return_to`, as far as that is known.
    leaves,     ///< By a jump to other code: a tail call, or a part of the function kept elsewhere.
    dispatches, ///< By a jump through a register or memory: a tail call or a switch.
    obscure,    ///< Past an instruction whose effects are not known. The state is that before it.
  };

  Kind kind;
  FrameState state;
  Offset to = 0;
  Value return_to{};
};

struct Successors {
  std::vector<Edge> edges{};
  std::optional<FrameState> in_delay_slot{};
  std::optional<FrameState> in_callee{};
  Offset end = 0; ///< Of the instruction, with its delay slot.
};

class FunctionCode {
public:
  FunctionCode(const Abi& abi, Decoder& decoder, const FunctionBytes& function)
      : abi_(abi), decoder_(decoder), function_(function) {}

  Offset size() const { return static_cast<Offset>(function_.bytes.size()); }
  /// Null for data, and for what cannot be decoded.
  const Instruction* at(Offset offset);
  Successors successors(Offset offset, const FrameState& state);

  /// The first instruction from `offset` that changes a register or memory, or branches.
  Offset skip_padding(Offset offset);
  /// Where the next block may start, if execution never reaches `offset`.
  Offset skip_block(Offset offset, const std::function<bool(Offset)>& is_reached);
  /// Whether an instruction decoded so far calls this offset.
  bool is_called(Offset offset) const { return called_.contains(offset); }

private:
  std::optional<Offset> offset_of(std::optional<Address> address) const;
  void go_to(Successors& out, Offset to, FrameState state) const;
  void follow_plain(Successors& out, Offset offset, const Instruction& instruction,
                    FrameState state);
  bool follow_conditional_exit(Successors& out, Offset offset, FrameState state);
  void follow_transfer(Successors& out, Offset offset, const Instruction& instruction,
                       const FrameState& state);
  void follow_call(Successors& out, const Instruction& instruction, const FrameState& before,
                   FrameState taken);
  Offset skip_call_tail(Offset offset);
  std::optional<Instruction> decode(Offset offset);

  const Abi& abi_;
  Decoder& decoder_;
  const FunctionBytes& function_;
  std::unordered_map<Offset, std::optional<Instruction>> decoded_;
  std::set<Offset> called_;
};

} // namespace jitrig::assembly
