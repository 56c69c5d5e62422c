#pragma once

// Carries a `FrameState` along a function's control flow, until nothing changes.
//
// Branches are facts. Two other kinds of edge are only hypotheses: that a call returns, and that a
// block which no branch reaches is entered, through a jump table or by an exception, with a frame
// that was seen elsewhere. The code that a hypothesis first reaches is its *region*. A region is
// confirmed when it returns with the stack balanced, or joins other code and agrees with it. It is
// refuted when it does the opposite, and then all that followed from it is undone.

#include "harness/unwind/assembly/function_code.hpp"

#include <memory>

namespace jitrig::assembly {

class Explorer {
public:
  struct Node {
    SharedState state{};
    std::size_t region = 0;
    std::size_t journaled_in = 0; ///< The latest attempt that has kept what it was before.
  };

  Explorer(const Abi& abi, FunctionCode& code) : abi_(abi), code_(code), nodes_(code.size()) {}

  /// False, with no nodes, when the code contradicts the state that it is entered with.
  bool explore(const FrameState& on_entry, bool guesses_unreached);

  const OffsetMap<Node>& nodes() const { return nodes_; }
  /// Whether the node rests on no guess, and on no call that might never return.
  bool is_certain(const Node& node) const;
  /// Whether some path from the entry returns with everything as the caller left it.
  bool returns_intact() const { return returns_intact_; }
  bool ran_out_of_steps() const { return steps_ > max_steps; }

private:
  static constexpr std::size_t max_steps = 2'000'000;
  static constexpr std::size_t no_region = ~std::size_t{0};

  struct Region {
    std::size_t parent = no_region; ///< That of the call; none for the entry and for a guess.
    Offset call = 0;
    Offset start = 0;
    bool confirmed = false;
    std::size_t skip_to =
        no_region; ///< Once confirmed: an ancestor, with none unconfirmed between.
  };

  /// A frame with which an unreached block might be entered.
  struct Candidate {
    SharedState state;
    bool dispatches = false;
  };

  enum class Outcome : std::uint8_t { settled, try_again, refuted };

  bool attempt(Offset start, const SharedState& state, bool needs_confirmation);
  Outcome run();
  Offset run_straight(Offset offset);
  Outcome visit(Offset offset);
  Outcome arrive(Offset to, const SharedState& state, std::size_t region);
  Node& add_node(Offset offset, SharedState state, std::size_t region);
  bool has_node_after_padding(Offset offset);
  Outcome resolve_conflict(Offset at, std::size_t arriving, std::size_t present);
  Outcome judge_exit(const Edge& edge, std::size_t region);
  Outcome reject(std::size_t region);
  Outcome doubt_unexplained_rejections();
  void confirm(std::size_t region, std::size_t joined);
  /// The region itself or its nearest such ancestor, or `no_region`.
  std::size_t first_unconfirmed(std::size_t region);
  bool descends_from(std::size_t region, std::size_t ancestor) const;
  bool starts_at(std::size_t region, Offset offset);
  void undo();

  void collect_candidates();
  void guess_unreached_blocks(bool needs_confirmation);
  bool is_covered(Offset offset) const;

  const Abi& abi_;
  FunctionCode& code_;
  OffsetMap<Node> nodes_;
  std::vector<Region> regions_;
  std::map<Offset, std::size_t> region_after_call_;
  std::map<Offset, Offset> rejected_calls_; ///< With where each would resume.
  std::vector<Candidate> candidates_;
  std::set<Offset> after_excursions_; ///< Where code that was jumped to is likely to come back.
  std::size_t first_guessed_region_ = no_region;
  bool guesses_unreached_ = false;
  bool returns_intact_ = false;
  std::size_t steps_ = 0;

  // The attempt in progress.
  std::size_t root_ = 0;
  bool tail_calls_confirm_ = true;
  std::set<Offset> work_;
  std::set<Offset> waiting_calls_;
  std::vector<Offset> newly_rejected_;
  std::size_t attempt_ = 0;
  std::vector<std::pair<Offset, Node>> journal_; ///< With no state for a node that is new.
};

} // namespace jitrig::assembly
