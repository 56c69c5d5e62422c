#pragma once

#include "harness/oracle/provenance.hpp"
#include "harness/oracle/site.hpp"

namespace jitrig {

/// One call in progress, and what its caller had when it was made.
struct Activation {
  enum class Kind : std::uint8_t {
    called,
    /// Found at a function's first instruction after a stretch that ran unseen. It may have been
    /// jumped to, so what it shows counts only once it returns as a call would.
    assumed,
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

  /// Something that this activation added to the evidence, in case it must be withdrawn.
  struct Change {
    FunctionRecord* function = nullptr;
    Evidence* evidence = nullptr;
    Column column = no_slot; ///< `no_slot` for a first check.
  };

  Kind kind = Kind::unknown;
  bool is_signed = false; ///< Whether its return address is.
  bool signed_known = true;
  bool caller_checked = false; ///< Whether `call_site` has been held to `entry`.
  bool ran_tested_code = false;
  bool after_gap = false;    ///< The frames between it and the next one on the stack are not known.
  bool has_own_link = false; ///< Called through another register than the link register.
  Address return_address = 0; ///< Where execution resumes, with the mode bit.
  Address caller_sp = 0;
  Site* call_site = nullptr;
  /// The stack pointer before the latest instruction that loaded it from elsewhere.
  Address sp_before_switch = 0;
  /// The highest stack pointer at which it has called, or jumped to another function.
  Address highest_level = 0;
  SlotMask waived = 0; ///< Registers that a callee changed under it.
  std::uint64_t checks = 0;
  PossibleCall possible_call{};
  std::vector<Change> changes{};
  RegisterSet entry{}; ///< As the caller had them, its stack pointer included.
  Provenance provenance{};

  bool has_truth() const { return kind != Kind::unknown; }
};

/// Activations are reused, since making one anew at each call would cost more than the checks.
class CallStack {
public:
  CallStack() { push(Activation::Kind::unknown); }

  std::size_t depth() const { return depth_; }
  Activation& top() { return *top_; }
  const Activation& top() const { return *top_; }
  /// Zero is the outermost, which is never popped.
  Activation& at(std::size_t index) { return *frames_[index]; }
  const Activation& at(std::size_t index) const { return *frames_[index]; }

  Activation& push(Activation::Kind kind);
  void pop() { top_ = frames_[--depth_ - 1].get(); }

private:
  std::vector<std::unique_ptr<Activation>> frames_;
  std::size_t depth_ = 0;
  Activation* top_ = nullptr;
};

/// An 8 MiB stack cannot hold this many frames that make calls.
constexpr std::size_t max_call_depth = 600'000;

} // namespace jitrig
