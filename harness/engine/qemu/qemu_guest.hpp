#pragma once

#include "harness/engine/qemu/child_map.hpp"
#include "harness/engine/qemu/qemu_process.hpp"
#include "harness/engine/qemu/stub_registers.hpp"
#include "harness/engine/qemu/thread_gate.hpp"
#include "harness/engine/qemu/timer_brake.hpp"
#include "harness/engine/remote/socket.hpp"

namespace jitrig {

/// What QEMU reported.
struct StubStop {
  enum class Kind : std::uint8_t {
    trap,   ///< A step, a breakpoint or a trap instruction: the stub does not say which.
    nudge,  ///< The signal that we sent to stop it, which the guest never sees.
    signal, ///< Any other, about to be delivered.
    exited,
    killed,
  };

  Kind kind = Kind::trap;
  ThreadId thread = 0;
  int number = 0; ///< The signal or the exit status.

  bool is_final() const { return kind == Kind::exited || kind == Kind::killed; }
};

/// A guest in a QEMU child, with the ways to move it that the stub offers. One thread is in the
/// stub at a time. The others run until they stop too, so any of them may be the next to report.
class QemuGuest final : public Machine {
public:
  QemuGuest(const Target& target, const LaunchOptions& options);
  ~QemuGuest() override;

  bool read(Address address, std::span<std::uint8_t> into) override {
    return memory_.read(address, into);
  }
  const std::uint8_t* view(AddressRange range) override { return memory_.view(range); }
  Address pc() override { return registers_.pc(); }
  const RegisterSet& registers(SlotMask wanted) override { return registers_.slots(wanted); }
  Address stack_pointer();

  StubClient& stub() { return stub_; }
  StubRegisters& stub_registers() { return registers_; }
  ChildMemory& memory() { return memory_; }
  ChildMap& map() { return map_; }
  const ThreadGate& gate() const { return gate_; }

  ThreadId stopped_thread() const { return stopped_; }
  std::vector<ThreadId> threads();
  void select_thread(ThreadId thread);

  /// Never at a system call: the stub would execute the next instruction as well.
  StubStop step();
  /// `leaves_frame` says that the thread may return or call on its way.
  StubStop run(bool leaves_frame);
  /// Delivers a signal, and stops before the thread's next instruction, or one instruction late.
  StubStop deliver(int signal);
  /// Makes memory look as after a kernel's stop, at the price of a pending signal's `siginfo`.
  void flush_windows_at_signal();

  /// Safe from another thread. The request stands until it is taken.
  void request_interrupt();
  bool take_interrupt() { return is_interrupt_requested_.exchange(false); }
  void note_handler_return() { brake_.note_handler_return(); }

private:
  /// The stack and frame pointers.
  using Window = std::pair<std::uint64_t, std::uint64_t>;
  struct Flush {
    std::string registers{};
    StubStop stop{};
  };

  StubStop resume(std::string_view request, bool may_block);
  StubStop exchange(std::string_view request, bool may_block);
  StubStop parse_stop(std::string_view reply);
  void wait_for_stub();
  bool admits(int host_signal);
  void raise_due_signals();
  void nudge(std::optional<ThreadId> thread);
  StubStop follow_exec();
  [[noreturn]] void report_death();

  Window window();
  bool needs_flush();
  void store_current_window();
  void begin_flush(const StubStop& stop);
  StubStop end_flush(const StubStop& stop);

  const Target& target_;
  std::filesystem::path qemu_directory_;
  // The gate's thread uses these three.
  Doorbell doorbell_;
  TimerBrake brake_;
  std::atomic<bool> was_sent_trap_ = false;
  QemuProcess process_;
  ThreadGate gate_;
  StubClient stub_;
  StubRegisters registers_;
  ChildMemory memory_;
  ChildMap map_;
  ThreadId stopped_ = 0;
  ThreadId selected_ = 0;

  std::atomic<bool> is_interrupt_requested_ = false;
  bool awaits_interrupt_ = false;
  int nudge_signal_ = 0;
  unsigned nudges_under_way_ = 0;

  Address entry_;
  Bytes code_at_entry_;
  std::map<ThreadId, Window> flushed_;
  std::map<ThreadId, Flush> flushing_;
};

} // namespace jitrig
