#pragma once

#include "harness/oracle/calls/shape.hpp"
#include "harness/oracle/instance.hpp"

#include <unordered_set>

namespace jitrig {

/// The caller that a row gave, where that was not the true one. It may be where a switch leads.
struct Claim {
  const Site* site = nullptr;
  Note* note = nullptr;
  SlotMask columns = 0; ///< That were wrong.
  bool ends_walk = false;
  bool is_after_load = false;  ///< Of the stack pointer.
  bool is_overwritten = false; ///< The row was right until a callee wrote to the frame.
  SlotMask checked = 0;        ///< The registers that the row is held to.
  RegisterSet caller{};        ///< With the address at which it resumes, in that column.
};

/// One call in progress.
struct Activation : Truth {
  /// A transfer that did not look like a call, but will have been one if it is returned to.
  struct PossibleCall {
    Site* from = nullptr;
    Address return_address = 0;
    Address caller_sp = 0;
    Address frame_pointer = 0;
    std::size_t first_change = 0;
  };

  /// A note that this activation added to, or an observation of it, in case that must be withdrawn.
  struct Change {
    Site* site = nullptr;
    Note* note = nullptr;
    Column column = no_slot; ///< `no_slot` for a first check.
    View view = View::interrupted;
    Id observation = 0;
  };

  /// What few frames have.
  struct Rarities {
    std::vector<Claim> claims{}; ///< Not yet settled or rejected.
    Bytes vectors{};             ///< The callee-saved ones on entry.
  };

  bool is_first = false; ///< Nothing lies above it on its stack.
  /// It only stands under a `started` frame. If that returns, there were older frames after all.
  bool is_under_start = false;
  /// While away, it has loaded a stack pointer that is on neither of its two stacks.
  bool is_adrift = false;
  bool caller_checked = false; ///< Whether `call_site` has been held to `entry`.
  bool ran_chosen_code = false;
  bool after_doze = false;   ///< The frames between it and the next one on the stack are not known.
  bool has_own_link = false; ///< Called through another register than the link register.
  /// Stands for its knowledge, unless it is null.
  const Shape* shape = nullptr;
  /// What its caller's became when `call_site` was checked, if that holds all that was compared.
  const Shape* callers_shape = nullptr;
  Site* call_site = nullptr;
  Site* entry_site = nullptr; ///< Where it was called, or last tail-called, to.
  /// The stack pointers at which it has called, jumped to another function or left its stack lie
  /// between these two.
  Address lowest_level = 0;
  Address highest_level = 0;
  Address arrival = 0; ///< The stack pointer that it loaded when it went away.
  /// Of its `changes`, the first since then. There is none once it has called there, as no switch
  /// does.
  std::size_t first_change_away = 0;
  static constexpr std::size_t no_change = ~std::size_t{0};
  std::uint64_t checks = 0;
  Id id = 0;                                  ///< Zero until it is observed.
  std::vector<PossibleCall> possible_calls{}; ///< The outermost first, one to a depth.
  std::vector<Change> changes{};
  std::unique_ptr<Knowledge> own{};
  std::unique_ptr<Rarities> rare{};

  /// Whether it has been at this depth of its own stack, or could be.
  bool spans(Address sp) const { return has_truth() && lowest_level <= sp && sp <= caller_sp; }
  /// Whether it has run chosen code, or returns to some.
  bool touches_chosen_code() const {
    return ran_chosen_code || (call_site != nullptr && call_site->is_chosen);
  }
  bool has_called_away() const { return is_away() && first_change_away == no_change; }
  void come_home() {
    departure = 0;
    is_adrift = false;
  }
  /// Control has come to it, at `sp`, by another way than a return.
  void land(Address sp) {
    has_loaded_sp = is_adrift = false;
    if (spans(sp)) {
      come_home();
    }
  }
  /// Forgets the changes from this one on.
  void drop_changes(std::size_t first);
  Rarities& rarities() {
    if (!rare) {
      rare = std::make_unique<Rarities>();
    }
    return *rare;
  }
  /// To be read or changed. It then has no shape.
  Knowledge& knowledge() {
    if (shape != nullptr) [[unlikely]] {
      unfold_shape();
    }
    return *own;
  }
  /// Its homes may have the addresses of a shape.
  const Knowledge& peek() const { return shape != nullptr ? shape->knowledge : *own; }
  /// Other code than its own has run.
  void doubt_held_checks() { shape = shape != nullptr ? shape->unverified : nullptr; }
  /// A callee has run, which may have written to the frame.
  void doubt_held_slots() { shape = shape != nullptr ? shape->across_call : nullptr; }

private:
  void unfold_shape();
};

/// The instances, and the sites with none, that some frame still points to.
using InUse = std::unordered_set<const void*>;

inline void keep_site(const Site* site, InUse& in_use) {
  if (site != nullptr) {
    in_use.insert(site->instance != nullptr ? static_cast<const void*>(site->instance) : site);
  }
}

/// An 8 MiB stack cannot hold this many frames that make calls.
constexpr std::size_t max_call_depth = 600'000;

/// Activations are reused, since making one anew at each call would cost more than the checks.
class CallStack {
public:
  explicit CallStack(const Abi& abi) : register_count_(abi.registers.size()) {}

  std::size_t depth() const { return depth_; }
  Activation& top() { return *top_; }
  const Activation& top() const { return *top_; }
  /// Zero is the outermost, which is never popped.
  Activation& at(std::size_t index) { return *frames_[index]; }
  const Activation& at(std::size_t index) const { return *frames_[index]; }

  [[gnu::always_inline]] Activation& push(Activation::Kind kind, const Shape* shape) {
    if (depth_ == frames_.size()) [[unlikely]] {
      grow();
    }
    top_ = frames_[depth_++].get();
    Activation& frame = *top_;
    frame.kind = kind;
    // The frames under an unknown one may be long gone.
    frame.caller_checked = kind == Activation::Kind::unknown;
    frame.ran_chosen_code = frame.after_doze = frame.has_own_link = frame.is_first = false;
    frame.has_loaded_sp = frame.is_under_start = false;
    frame.come_home();
    if (frame.rare) [[unlikely]] {
      frame.rare.reset();
    }
    frame.shape = shape;
    frame.callers_shape = nullptr;
    frame.return_address = frame.caller_sp = frame.highest_level = 0;
    frame.call_site = frame.entry_site = nullptr;
    frame.checks = frame.entry.known = frame.id = 0;
    frame.possible_calls.clear();
    frame.changes.clear();
    return frame;
  }
  void pop() { top_ = frames_[--depth_ - 1].get(); }
  /// Frees the frames that are kept for reuse.
  void trim() { frames_.resize(depth_); }
  /// Moves the frames above `index` to the top of `other`.
  void move_above(std::size_t index, CallStack& other);
  void keep_sites(InUse& in_use) const;

private:
  void grow();

  std::vector<std::unique_ptr<Activation>> frames_;
  std::size_t register_count_;
  std::size_t depth_ = 0;
  Activation* top_ = nullptr;
};

} // namespace jitrig
