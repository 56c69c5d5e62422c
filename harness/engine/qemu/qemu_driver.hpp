#pragma once

#include "harness/engine/qemu/qemu_guest.hpp"
#include "harness/engine/qemu/signal_frames.hpp"
#include "harness/engine/qemu/stub_breakpoints.hpp"
#include "harness/engine/watch.hpp"
#include "targets/process_binding.hpp"

namespace jitrig {

enum class PointKind : std::uint8_t { breakpoint, wake };

/// Moves QEMU's threads at the pace that the observer asks for, and makes sense of their stops.
class QemuDriver {
public:
  QemuDriver(const Target& target, QemuGuest& guest, std::uint64_t instruction_limit);

  Stop resume(Resume how);
  const Stop& last_stop() const { return stop_; }

  void add_point(PointKind kind, Address address);
  void remove_point(PointKind kind, Address address);
  void set_observer(Observer* observer);
  bool write(Address address, ByteView bytes);
  /// Brings the guest's map up to date.
  void refresh_map();

private:
  /// What a thread was last asked to do.
  enum class Errand : std::uint8_t {
    run,
    step,
    system_call,
    pass, ///< Run to one of its landings, over code that cannot be stepped.
    enter_handler,
  };

  struct Thread {
    Errand errand = Errand::run;
    Pace pace = Pace::until_wake_point;
    Address pc = 0;                           ///< Where it last stopped.
    Address sp = 0;                           ///< Before its step, or the delivery of its signal.
    std::optional<Instruction> instruction{}; ///< The one that it was asked to execute.
    /// Steps in a row that left it where it was: rounds of a `rep` prefix, or steps that another
    /// thread or a signal cut short.
    unsigned stalls = 0;
    bool is_new = true;
    unsigned threads_before = 0;     ///< How many had been started before its system call.
    std::vector<Address> landings{}; ///< Temporary breakpoints.
    SignalFrames signal_frames{};
  };

  Thread& current() { return threads_[guest_.stopped_thread()]; }
  Stop stop_with(Stop::Reason reason, int signal = 0) const;
  StubStop advance(Thread& thread);
  bool has_unmet_thread();
  void keep_landing_for_new_thread(const Thread& thread);
  StubStop run_to_landings(Thread& thread, Errand errand, std::vector<Address> landings);
  StubStop deliver(Thread& thread, int signal);
  std::optional<Stop> interpret(const StubStop& stop);
  bool is_guests_trap(const Thread& thread, Address pc) const;
  bool settle(Thread& thread, const StubStop& stop, Address pc);
  void observe_thread();
  void observe(Thread& thread, bool whatever_the_pace);
  void report_map_changes();
  void report_rewritten_code(Address address);

  const Abi& abi_;
  ProcessBinding process_;
  QemuGuest& guest_;
  std::unique_ptr<Decoder> decoder_;
  std::uint64_t instruction_limit_;
  std::uint64_t instructions_ = 0;

  std::map<ThreadId, Thread> threads_;
  std::optional<ThreadId> stepper_;
  Stop stop_;
  PointSet breakpoints_;
  PointSet wake_points_;
  StubBreakpoints in_stub_;

  Observer* observer_ = nullptr;
  ThreadId observed_thread_ = 0;
  bool is_map_stale_ = true;
  std::uint64_t reported_map_version_ = 0;
  std::vector<ChildMapping> reported_map_;
  std::map<Address, CodeSnapshot> snapshots_;
};

} // namespace jitrig
