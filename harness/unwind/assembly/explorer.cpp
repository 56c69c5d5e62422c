#include "harness/unwind/assembly/explorer.hpp"

#include <algorithm>
#include <utility>

namespace jitrig::assembly {
namespace {

/// How many different frames are tried on a block that no branch reaches.
constexpr std::size_t max_candidates = 6;

/// Whether joining them loses something that each could recover alone.
bool disagree(const FrameState& one, const FrameState& other, const FrameState& joined) {
  return (one.recoverable() & other.recoverable() & ~joined.recoverable()) != 0;
}

bool is_as_on_entry(const FrameState& state) {
  return state.in(state.sp_slot()) == Value::entry(state.sp_slot()) &&
         state.registers_are_intact() &&
         (state.link_slot() == no_slot || state.in(state.link_slot()).is_return_address());
}

} // namespace

bool Explorer::explore(const FrameState& on_entry, bool guesses_unreached) {
  guesses_unreached_ = guesses_unreached;
  if (!attempt(0, std::make_shared<FrameState>(on_entry), false)) {
    return false;
  }
  first_guessed_region_ = regions_.size();
  if (!guesses_unreached) {
    return true;
  }
  guess_unreached_blocks(true);
  // Where a function has only one frame, the cases of its switch can have no other.
  if (candidates_.size() == 1 && candidates_.front().dispatches) {
    guess_unreached_blocks(false);
  }
  return true;
}

bool Explorer::is_certain(const Node& node) const {
  return node.region == 0 ||
         (node.region < first_guessed_region_ && regions_[node.region].confirmed);
}

bool Explorer::attempt(Offset start, const SharedState& state, bool needs_confirmation) {
  root_ = regions_.size();
  newly_rejected_.clear();
  // A lone jump looks like a tail call to any frameless state, so it proves nothing about one.
  tail_calls_confirm_ = root_ == 0 || !is_as_on_entry(*state);
  Outcome outcome = Outcome::try_again;
  while (outcome == Outcome::try_again) {
    ++attempt_;
    regions_.push_back({.start = start});
    arrive(start, state, root_);
    outcome = run();
    if (outcome == Outcome::settled && (regions_[root_].confirmed || !needs_confirmation)) {
      if (guesses_unreached_) {
        collect_candidates();
      }
      journal_.clear();
      return true;
    }
    undo();
  }
  for (const Offset call : newly_rejected_) {
    rejected_calls_.erase(call);
  }
  return false;
}

void Explorer::undo() {
  for (auto& [offset, node] : journal_) {
    if (node.state) {
      nodes_.put(offset, std::move(node));
    } else {
      nodes_.erase(offset);
    }
  }
  for (std::size_t region = root_ + 1; region < regions_.size(); ++region) {
    region_after_call_.erase(regions_[region].call);
  }
  regions_.resize(root_);
  journal_.clear();
  work_.clear();
  waiting_calls_.clear();
  returns_intact_ = returns_intact_ && root_ != 0;
}

/// Follows every branch before it assumes that one more call returns.
Explorer::Outcome Explorer::run() {
  while (!work_.empty() || !waiting_calls_.empty()) {
    const bool assumes = work_.empty();
    std::set<Offset>& queue = assumes ? waiting_calls_ : work_;
    const Offset offset = queue.extract(queue.begin()).value();
    if (assumes) {
      region_after_call_[offset] = regions_.size();
      regions_.push_back({.parent = nodes_.find(offset)->region, .call = offset});
    }
    if (++steps_ > max_steps) {
      return Outcome::refuted;
    }
    if (const Outcome outcome = visit(run_straight(offset)); outcome != Outcome::settled) {
      return outcome;
    }
  }
  return doubt_unexplained_rejections();
}

Explorer::Node& Explorer::add_node(Offset offset, SharedState state, std::size_t region) {
  journal_.emplace_back(offset, Node{});
  return nodes_.put(offset, {std::move(state), region, attempt_});
}

/// What `visit` would do for plain instructions that lead to new ones. Returns the first offset
/// that is left to it.
Offset Explorer::run_straight(Offset offset) {
  for (const Node* node = nodes_.find(offset);; ++steps_) {
    const Instruction* instruction = code_.at(offset);
    if (instruction == nullptr || instruction->flow != Flow::next || !instruction->effects_known ||
        instruction->conditional) {
      return offset;
    }
    const Offset next = offset + instruction->size;
    if (next >= code_.size() || nodes_.first_in(offset + 1, next) ||
        (!work_.empty() && *work_.begin() <= next)) {
      return offset;
    }
    node = &add_node(next, code_.execute(node->state, *instruction, offset), node->region);
    offset = next;
  }
}

Explorer::Outcome Explorer::visit(Offset offset) {
  const Node node = *nodes_.find(offset);
  const Successors next = code_.successors(offset, node.state);
  for (const Edge& edge : next.edges()) {
    Outcome outcome = Outcome::settled;
    if (edge.kind == Edge::Kind::flows) {
      outcome = arrive(edge.to, edge.state, node.region);
    } else if (edge.kind != Edge::Kind::resumes) {
      outcome = judge_exit(edge, node.region);
    } else if (const auto assumed = region_after_call_.find(offset);
               assumed != region_after_call_.end()) {
      regions_[assumed->second].start = edge.to;
      outcome = arrive(edge.to, edge.state, assumed->second);
    } else if (edge.to < code_.size() && !rejected_calls_.contains(offset)) {
      waiting_calls_.insert(offset);
    }
    if (outcome != Outcome::settled) {
      return outcome;
    }
  }
  return Outcome::settled;
}

Explorer::Outcome Explorer::arrive(Offset to, const SharedState& state, std::size_t region) {
  Node* node = nodes_.find(to);
  if (node == nullptr) {
    add_node(to, state, region);
    work_.insert(to);
    return Outcome::settled;
  }
  std::optional<FrameState> joined;
  if (!node->state->is_implied_by(*state)) {
    joined.emplace(*node->state).meet(*state);
  }
  if (region != node->region) {
    const FrameState& both = joined ? *joined : *node->state;
    if (!joined || !disagree(*node->state, *state, both)) {
      if (both.knows_cfa()) {
        confirm(region, node->region);
      }
    } else if (const Outcome outcome = resolve_conflict(to, region, node->region);
               outcome != Outcome::settled) {
      return outcome;
    }
  }
  if (joined) {
    if (node->journaled_in != attempt_) {
      journal_.emplace_back(to, *node);
    }
    *node = {std::make_shared<FrameState>(*std::move(joined)), node->region, attempt_};
    work_.insert(to);
  }
  return Outcome::settled;
}

bool Explorer::has_node_after_padding(Offset offset) {
  return nodes_.first_in(offset, code_.skip_padding(offset)).has_value();
}

/// Whether only padding lies between the region's call and `offset`.
bool Explorer::starts_at(std::size_t region, Offset offset) {
  const Region& after_call = regions_[region];
  return after_call.parent != no_region && after_call.start <= offset &&
         offset <= code_.skip_padding(after_call.start);
}

bool Explorer::descends_from(std::size_t region, std::size_t ancestor) const {
  while (region != no_region && region > ancestor) {
    region = regions_[region].parent;
  }
  return region == ancestor;
}

Explorer::Outcome Explorer::resolve_conflict(Offset at, std::size_t arriving, std::size_t present) {
  // The usual cause: another block follows a call that never returns.
  for (const std::size_t region : {arriving, present}) {
    if (region > root_ && starts_at(region, at)) {
      return reject(region);
    }
  }
  if (arriving < root_ || present < root_) {
    return reject(std::max(arriving, present));
  }
  Outcome outcome = Outcome::settled;
  for (const auto& [region, other] : {std::pair{arriving, present}, std::pair{present, arriving}}) {
    if (!regions_[region].confirmed && !descends_from(other, region)) {
      outcome = reject(region);
    }
  }
  return outcome;
}

Explorer::Outcome Explorer::judge_exit(const Edge& edge, std::size_t region) {
  const FrameState& state = *edge.state;
  if (edge.kind != Edge::Kind::returns) {
    if (edge.kind != Edge::Kind::obscure && tail_calls_confirm_ && is_as_on_entry(state)) {
      confirm(region, no_region);
    }
    return Outcome::settled;
  }
  // Where the call pushed the return address, finding it is the test: the return may pop more.
  const Value sp = state.in(state.sp_slot());
  const bool balanced = state.link_slot() == no_slot ? edge.return_to.is_return_address()
                                                     : sp == Value::entry(state.sp_slot());
  if (!balanced) {
    return sp.base == Value::Base::entry ? reject(region) : Outcome::settled;
  }
  const bool intact = edge.return_to.is_return_address() && state.registers_are_intact();
  if (intact || root_ == 0) {
    confirm(region, no_region);
  }
  returns_intact_ = returns_intact_ || (intact && root_ == 0);
  return Outcome::settled;
}

Explorer::Outcome Explorer::reject(std::size_t region) {
  if (region <= root_) {
    return Outcome::refuted;
  }
  rejected_calls_[regions_[region].call] = regions_[region].start;
  newly_rejected_.push_back(regions_[region].call);
  return Outcome::try_again;
}

/// A call never returns if what follows it belongs to a branch. Otherwise the mistake that refuted
/// it may have been made earlier.
Explorer::Outcome Explorer::doubt_unexplained_rejections() {
  for (const Offset call : newly_rejected_) {
    const Node* node = nodes_.find(call);
    if (node != nullptr && !has_node_after_padding(rejected_calls_.at(call)) &&
        !regions_[node->region].confirmed) {
      return reject(node->region);
    }
  }
  return Outcome::settled;
}

/// Joining a region says nothing of that region itself, nor of those that led to it.
void Explorer::confirm(std::size_t region, std::size_t joined) {
  for (region = first_unconfirmed(region);
       region != no_region && region >= root_ && !descends_from(joined, region);
       region = first_unconfirmed(region)) {
    regions_[region].confirmed = true;
    regions_[region].skip_to = regions_[region].parent;
  }
}

/// Each call adds a generation, so the way is shortened for the next time.
std::size_t Explorer::first_unconfirmed(std::size_t region) {
  std::size_t found = region;
  while (found != no_region && regions_[found].confirmed) {
    found = regions_[found].skip_to;
  }
  while (region != found) {
    region = std::exchange(regions_[region].skip_to, found);
  }
  return found;
}

void Explorer::collect_candidates() {
  std::ranges::sort(journal_, {}, &std::pair<Offset, Node>::first);
  for (const auto& changed : journal_) {
    const Successors next = code_.successors(changed.first, nodes_.find(changed.first)->state);
    for (const Edge& edge : next.edges()) {
      const bool is_tail_call = edge.kind == Edge::Kind::leaves && is_as_on_entry(*edge.state);
      if (edge.kind == Edge::Kind::flows || edge.kind == Edge::Kind::returns || is_tail_call ||
          !edge.state->knows_cfa()) {
        continue;
      }
      const bool dispatches =
          edge.kind == Edge::Kind::dispatches || edge.kind == Edge::Kind::leaves;
      if (edge.kind == Edge::Kind::leaves) {
        after_excursions_.insert(next.end);
      }
      const auto absorbs = [&](Candidate& candidate) {
        FrameState joined = *candidate.state;
        joined.meet(*edge.state);
        if (disagree(*candidate.state, *edge.state, joined)) {
          return false;
        }
        candidate = {std::make_shared<FrameState>(std::move(joined)),
                     candidate.dispatches || dispatches};
        return true;
      };
      if (std::none_of(candidates_.begin(), candidates_.end(), absorbs)) {
        candidates_.insert(dispatches ? candidates_.begin() : candidates_.end(),
                           {edge.state, dispatches});
      }
      if (candidates_.size() > max_candidates) {
        candidates_.pop_back();
      }
    }
  }
}

/// Whether a node's instruction, or its delay slot, holds this byte.
bool Explorer::is_covered(Offset offset) const {
  constexpr Offset reach = max_instruction_size;
  std::optional<Offset> start;
  for (std::optional<Offset> key = nodes_.first_in(offset - std::min(offset, reach), offset); key;
       key = nodes_.first_in(*key + 1, offset)) {
    start = key;
  }
  const Instruction* instruction = start ? code_.at(*start) : nullptr;
  if (instruction == nullptr) {
    return start == offset;
  }
  const bool runs_slot = instruction->delay_slot == DelaySlot::always ||
                         instruction->delay_slot == DelaySlot::if_taken;
  return offset < *start + instruction->size * (runs_slot ? 2U : 1U);
}

void Explorer::guess_unreached_blocks(bool needs_confirmation) {
  const auto covered = [&](Offset offset) { return is_covered(offset); };
  for (Offset offset = 0; offset < code_.size() && !candidates_.empty() && !ran_out_of_steps();) {
    if (covered(offset)) {
      offset += abi_.instruction_alignment;
      continue;
    }
    const bool is_padding = !after_excursions_.contains(offset) && has_node_after_padding(offset);
    // Part of a conditional epilogue, or a subroutine with a frame of its own, is no such block.
    const Instruction* first = code_.at(offset);
    const bool eligible =
        first != nullptr && !is_padding && !code_.is_called(offset) &&
        !code_.is_called(code_.skip_padding(offset)) &&
        !(first->conditional && (first->flow != Flow::jump || !first->effects.empty()));
    const std::vector<Candidate> candidates = eligible ? candidates_ : std::vector<Candidate>{};
    if (std::ranges::none_of(candidates, [&](const Candidate& candidate) {
          return attempt(offset, candidate.state, needs_confirmation);
        })) {
      offset = code_.skip_block(offset, covered);
    }
  }
}

} // namespace jitrig::assembly
