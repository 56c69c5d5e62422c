#pragma once

#include "harness/engine/hybrid/mirror.hpp"
#include "harness/engine/hybrid/register_bridge.hpp"
#include "harness/engine/qemu/qemu_guest.hpp"
#include "harness/engine/unicorn/runner.hpp"

#include <set>

namespace jitrig {

/// Executes the thread that is in QEMU's stub, in Unicorn, for as long as it needs no kernel.
class Accelerator final : private Mirror, public UnicornRunner {
public:
  /// The observer has already had its say about the instruction that a stretch starts or ends at.
  struct Stretch {
    Observer* observer = nullptr;
    Pace pace = Pace::until_wake_point;
    bool single_step = false;
    std::uint64_t max_instructions = 0;
  };

  enum class End : std::uint8_t {
    needs_qemu, ///< QEMU must execute the next instruction.
    faulted,    ///< The same, and the memory map may explain why.
    arrived,    ///< At a breakpoint, or after the single step.
    paused,     ///< To let an interrupt, a signal or another thread in.
  };

  struct Outcome {
    End end = End::paused;
    Pace pace = Pace::until_wake_point;
    std::uint64_t instructions = 0;
  };

  /// Throws `Unsupported` where this QEMU or this system does not allow it.
  Accelerator(const Target& target, const HybridBinding& hybrid, QemuGuest& guest,
              const PointSet& breakpoints, const PointSet& wake_points);

  const std::uint8_t* view(AddressRange range) override { return Mirror::view(range); }
  bool is_running() const { return is_running_; }

  /// Whether Unicorn can take over at the thread's next instruction.
  bool can_start(bool single_step);
  /// The guest's map must be fresh. Afterwards QEMU holds the thread's whole state again.
  Outcome run_stretch(const Stretch& stretch);
  /// Call this for a new breakpoint.
  void watch_for_breakpoint(Address address);
  /// Call this after writing to the child's memory.
  void forget_memory(AddressRange range);

private:
  Settled attend(const Visit& visit) override;
  bool may_be_rewritten(Address page) override;
  std::optional<End> reason_to_leave(const Visit& visit);
  bool has_stale_code(const Visit& visit);
  bool wants_pause();
  bool is_spinning();
  bool can_leave_at(const Visit& visit) const;
  bool needs_qemu(const Visit& visit);
  bool is_shared(Address address);
  void run_until_end();
  void observe();
  void follow_map();
  void unmap(AddressRange range);

  const HybridBinding& hybrid_;
  QemuGuest& guest_;
  const PointSet& breakpoints_;
  const PointSet& wake_points_;
  RegisterBridge bridge_;
  std::uint64_t followed_map_version_ = 0;
  /// Starts of IT blocks that may hold a breakpoint.
  std::set<Address> stepped_blocks_;

  Stretch stretch_;
  std::uint64_t started_at_ = 0;
  std::uint64_t next_look_at_ = 0;
  std::optional<End> end_;
  bool is_running_ = false;
  bool is_first_ = false; ///< The next instruction is the one that the stretch began at.
  bool must_pause_ = false;
  /// A state that shows the thread to be spinning, if it comes round again.
  std::optional<std::pair<Address, RegisterSet>> spin_sample_;
};

} // namespace jitrig
