#pragma once

#include "harness/engine/unicorn/coroutine.hpp"
#include "harness/engine/unicorn/runner.hpp"
#include "harness/engine/unicorn/static_image.hpp"

#include <atomic>

namespace jitrig {

/// A static program running in Unicorn. It stops by pausing inside the instruction hook, because
/// ending a run in a delay slot or an IT block would lose the CPU's state.
class StaticGuest final : private StaticImage, public UnicornRunner {
public:
  static constexpr ThreadId only_thread = 1;

  StaticGuest(const Target& target, const LaunchOptions& options);
  ~StaticGuest() override;

  const std::uint8_t* view(AddressRange range) override { return find(range); }
  bool write(Address address, ByteView bytes);
  void set_pc(Address pc);
  const StaticImage& image() const { return *this; }

  Stop resume(Resume how);
  void interrupt() { is_interrupted_ = true; }
  void set_observer(Observer* observer);

  PointSet breakpoints;
  PointSet wake_points;

private:
  Settled attend(const Visit& visit) override;
  bool may_be_rewritten(Address page) override;
  void run_to_end();
  void observe();
  std::optional<Stop::Reason> reason_to_stop(const Visit& visit);
  void make_system_call();
  void renew_budget();
  Stop stop_for(const Fault& fault);

  const Target& target_;
  std::uint64_t instruction_limit_;
  Coroutine coroutine_{[this] { run_to_end(); }};
  std::atomic<bool> is_interrupted_ = false;
  bool is_stepping_ = false;
  bool is_starting_ = false;  ///< The next instruction is the one that `resume` began at.
  bool is_observed_ = false;  ///< The observer has seen the instruction at `pc_`.
  bool must_restart_ = false; ///< The paused run is at the wrong address, or in stale code.
  bool is_closing_ = false;
  Stop stop_;
};

} // namespace jitrig
