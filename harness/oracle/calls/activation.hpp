#pragma once

#include "harness/oracle/calls/shape.hpp"
#include "harness/oracle/site.hpp"

namespace jitrig {

/// A stack pointer that is loaded with less than this below its old value may be on the same stack.
constexpr Address least_stack_distance = 4096;

/// One call in progress, and what its caller had when it was made.
struct Activation {
  enum class Kind : std::uint8_t {
    called,
    /// Found at a function's first instruction after a stretch that ran unseen. It may have been
    /// jumped to, so what it shows counts only once it returns as a call would.
    assumed,
    /// A fiber's first function, whose return address is whatever it was given.
    started,
    /// A signal: the "caller" is the interrupted state, and the code is the return trampoline.
    interrupted,
    /// No caller is known: the outermost frame, or code that switched stacks.
    unknown,
  };

  /// A transfer that did not look like a call, but will have been one if it is returned to.
  struct PossibleCall {
    Site* from = nullptr;
    Address return_address = 0;
    Address caller_sp = 0;
    std::size_t first_change = 0;
  };

  /// Something that this activation added to its thread's evidence, in case it must be withdrawn.
  struct Change {
    Site* site = nullptr;
    Note* note = nullptr;
    Column column = no_slot; ///< `no_slot` for a first check.
  };

  /// The caller that a row gave, where that was not the true one. It may be where a switch leads.
  struct Claim {
    Note* note = nullptr;
    SlotMask columns = 0; ///< That were wrong.
    bool ends_walk = false;
    bool is_after_load = false; ///< Of the stack pointer.
    SlotMask checked = 0;       ///< The registers that the row is held to.
    RegisterSet caller{};       ///< With the address at which it resumes, in that column.
  };

  /// What few frames have.
  struct Rarities {
    std::vector<Claim> claims{}; ///< Not yet settled or rejected.
    Bytes vectors{};             ///< The callee-saved ones on entry.
  };

  Kind kind = Kind::unknown;
  bool is_first = false;       ///< Nothing lies above it on its stack.
  bool is_away = false;        ///< It has loaded the stack pointer while that was on another stack.
  bool caller_checked = false; ///< Whether `call_site` has been held to `entry`.
  bool ran_tested_code = false;
  bool after_gap = false;    ///< The frames between it and the next one on the stack are not known.
  bool has_own_link = false; ///< Called through another register than the link register.
  /// Stands for its knowledge, unless it is null.
  const Shape* shape = nullptr;
  Address return_address = 0; ///< Where execution resumes, with the mode bit.
  Address caller_sp = 0;
  Site* call_site = nullptr;
  Site* entry_site = nullptr; ///< Where it was called, or last tail-called, to.
  /// The stack pointer before the latest instruction that loaded it from elsewhere.
  Address sp_before_switch = 0;
  /// The same, but for the latest time that it was still on its own stack.
  Address departure = 0;
  /// The highest stack pointer at which it has called, or jumped to another function.
  Address highest_level = 0;
  std::uint64_t checks = 0;
  PossibleCall possible_call{};
  std::vector<Change> changes{};
  std::unique_ptr<Knowledge> own{};
  std::unique_ptr<Rarities> rare{};
  /// As the caller had them, its stack pointer included. The return address's column has what the
  /// call left, and is not counted as known.
  TargetRegisters entry;

  bool has_truth() const { return kind != Kind::unknown; }
  /// Whether its rows may end the walk, as they do where a stack starts.
  bool starts_stack(Address sp) const {
    return kind == Kind::started ||
           (departure != 0 && (sp > caller_sp || sp + least_stack_distance < departure));
  }
  /// Its earlier loads of the stack pointer say nothing of where it is now.
  void forget_loads() { sp_before_switch = departure = 0; }
  Rarities& rarities() { return rare ? *rare : *(rare = std::make_unique<Rarities>()); }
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
  TrueCaller caller() const {
    return {return_address, caller_sp, entry.unpack(), kind == Kind::interrupted};
  }

private:
  void unfold_shape();
};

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

  Activation& push(Activation::Kind kind, const Shape* shape) {
    if (depth_ == frames_.size()) [[unlikely]] {
      grow();
    }
    Activation& frame = *(top_ = frames_[depth_++].get());
    frame.kind = kind;
    // The frames under an unknown one may be long gone.
    frame.caller_checked = kind == Activation::Kind::unknown;
    frame.ran_tested_code = frame.after_gap = frame.has_own_link = frame.is_first = frame.is_away =
        false;
    frame.departure = 0;
    frame.rare.reset();
    frame.shape = shape;
    frame.return_address = frame.caller_sp = frame.sp_before_switch = frame.highest_level = 0;
    frame.call_site = frame.entry_site = frame.possible_call.from = nullptr;
    frame.checks = frame.entry.known = 0;
    frame.changes.clear();
    return frame;
  }
  void pop() { top_ = frames_[--depth_ - 1].get(); }
  /// Frees the frames that are kept for reuse.
  void trim() { frames_.resize(depth_); }
  /// Moves the frames above `index` to the top of `other`.
  void move_above(std::size_t index, CallStack& other);

private:
  void grow();

  std::vector<std::unique_ptr<Activation>> frames_;
  std::size_t register_count_;
  std::size_t depth_ = 0;
  Activation* top_ = nullptr;
};

} // namespace jitrig
