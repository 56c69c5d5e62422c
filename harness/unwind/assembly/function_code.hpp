#pragma once

// One function's instructions, and where each leads.

#include "harness/object/object_file.hpp"
#include "harness/unwind/assembly/frame_state.hpp"
#include "harness/unwind/assembly/offset_map.hpp"

#include <functional>
#include <map>
#include <memory>
#include <set>

namespace jitrig::assembly {

/// Most instructions change nothing that is known, and share the state before them.
using SharedState = std::shared_ptr<const FrameState>;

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
  SharedState state;
  Offset to = 0;
  Value return_to{};
};

class Successors {
public:
  std::span<const Edge> edges() const { return std::span(edges_).first(count_); }
  void add(Edge edge) { edges_.at(count_++) = std::move(edge); }

  SharedState in_delay_slot{};
  SharedState in_callee{};
  Offset end = 0; ///< Of the instruction, with its delay slot.

private:
  std::array<Edge, 2> edges_{}; ///< Not taken, and taken.
  std::size_t count_ = 0;
};

class FunctionCode {
public:
  FunctionCode(const Abi& abi, Decoder& decoder, const FunctionBytes& function)
      : abi_(abi), decoder_(decoder), function_(function), decoded_(size()), scratch_(abi) {}

  Offset size() const { return static_cast<Offset>(function_.bytes.size()); }
  /// Null for data, and for what cannot be decoded.
  const Instruction* at(Offset offset);
  Successors successors(Offset offset, const SharedState& state);
  /// `loaded_pc`, if given, gets what the instruction loads into the program counter.
  SharedState execute(const SharedState& state, const Instruction& instruction, Offset offset,
                      Value* loaded_pc = nullptr);

  /// The first instruction from `offset` that changes a register or memory, or branches.
  Offset skip_padding(Offset offset);
  /// Where the next block may start, if execution never reaches `offset`.
  Offset skip_block(Offset offset, const std::function<bool(Offset)>& is_reached);
  /// Whether an instruction decoded so far calls this offset.
  bool is_called(Offset offset) const { return called_.contains(offset); }

private:
  std::optional<Offset> offset_of(std::optional<Address> address) const;
  void go_to(Successors& out, Offset to, SharedState state) const;
  SharedState share_scratch(const SharedState& likely) const;
  SharedState execute_perhaps(const SharedState& state, const Instruction& instruction,
                              Offset offset);
  void follow_plain(Successors& out, Offset offset, const Instruction& instruction,
                    const SharedState& state);
  bool follow_conditional_exit(Successors& out, Offset offset, SharedState state);
  void follow_transfer(Successors& out, Offset offset, const Instruction& instruction,
                       const SharedState& state);
  void follow_call(Successors& out, const Instruction& instruction, const SharedState& before,
                   const SharedState& taken);
  Offset skip_call_tail(Offset offset);
  std::optional<Instruction> decode(Offset offset);

  const Abi& abi_;
  Decoder& decoder_;
  const FunctionBytes& function_;
  OffsetMap<std::optional<Instruction>> decoded_;
  FrameState scratch_;
  std::set<Offset> called_;
};

} // namespace jitrig::assembly
