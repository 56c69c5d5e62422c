#pragma once

#include "harness/support/error.hpp"
#include "harness/support/machine_state.hpp"
#include "targets/target.hpp"

namespace jitrig {

using ThreadId = std::uint64_t;

enum class Pace : std::uint8_t {
  every_instruction,
  /// Run at full speed, and call the observer next at one of the engine's wake points.
  until_wake_point,
};

/// Watches execution underneath any debugger. It is called once for each execution of an
/// instruction, however often the debugger stops there, and never for a repeat of a `rep` prefix.
class Observer {
public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// Called before the instruction at `pc` (with the mode bit) executes, and before any stop there
  /// is reported. An engine may pass over delay slots and the instructions that an IT block skips.
  virtual Pace on_instruction(Machine& machine, Address pc) = 0;
  /// The kernel is about to deliver a signal to the thread, whose state is the interrupted one.
  /// Whatever the pace, the thread's next `on_instruction` is the handler's first, or without a
  /// handler the interrupted one. That one is announced again when a handler returns to it.
  virtual void on_signal(Machine& machine, int signal) = 0;
  /// Later calls concern this thread.
  virtual void on_thread(ThreadId /*thread*/) {}
  /// Its number may be used again. No thread is selected afterwards.
  virtual void on_thread_end(ThreadId /*thread*/) {}
  /// The mapping or the protection of `range` changed, or code in it was overwritten.
  virtual void on_code_changed(AddressRange /*range*/) {}
};

struct Stop {
  enum class Reason : std::uint8_t {
    stepped,
    breakpoint,
    interrupted,
    signal, ///< About to be delivered; `resume` may pass it on.
    exited,
    killed, ///< By `signal`.
  };

  Reason reason = Reason::stepped;
  ThreadId thread = 0;
  int signal = 0; ///< In the remote protocol's numbering.
  int exit_status = 0;

  bool is_final() const { return reason == Reason::exited || reason == Reason::killed; }
};

struct Resume {
  bool single_step = false;
  int signal = 0;
};

struct Mapping {
  AddressRange range{};
  bool writable = false;
  bool executable = false; ///< QEMU hides this for anonymous memory, where it is then true.
  std::string path{};      ///< On the host; empty for anonymous memory.
  std::uint64_t file_offset = 0;
};

/// The guest ran past `LaunchOptions::instruction_limit`.
class InstructionLimit : public Error {
public:
  using Error::Error;
};

/// A guest process that stands still, for reading. As a `Machine` it is the selected thread.
class StoppedProcess : public Machine {
public:
  virtual const Target& target() const = 0;
  /// Why it stands, and which thread came to a stop.
  virtual const Stop& last_stop() const = 0;
  virtual std::vector<ThreadId> threads() = 0;
  virtual void select_thread(ThreadId thread) = 0;

  // For the remote server. Registers are numbered as in the description, in the target's order.
  /// A document of the target description, such as "target.xml"; nothing when there is none.
  virtual std::optional<std::string> description(std::string_view annex) = 0;
  /// The reply to `g`, with "xx" for each byte that cannot be read.
  virtual std::string remote_registers() = 0;
  /// The reply to `p`, likewise; nothing for an unknown number.
  virtual std::optional<std::string> remote_register(unsigned number) = 0;
  virtual Bytes auxiliary_vector() = 0;
};

/// The ways to move or change a guest, as a debugger does.
class RunControl {
public:
  RunControl() = default;
  RunControl(const RunControl&) = delete;
  RunControl& operator=(const RunControl&) = delete;
  virtual ~RunControl() = default;

  virtual Stop resume(Resume how) = 0;
  /// Makes a running `resume` return soon, or else the next one. Safe from another thread.
  virtual void interrupt() = 0;
  /// They end `resume`, and do not show in memory. Addresses have no mode bit, and repeated
  /// additions count.
  virtual void add_breakpoint(Address address) = 0;
  virtual void remove_breakpoint(Address address) = 0;

  virtual bool write(Address address, ByteView bytes) = 0;
  virtual bool set_remote_register(unsigned number, ByteView value) = 0;
};

/// What an observer may ask of the process that it watches.
class WatchedProcess {
public:
  WatchedProcess() = default;
  WatchedProcess(const WatchedProcess&) = delete;
  WatchedProcess& operator=(const WatchedProcess&) = delete;
  virtual ~WatchedProcess() = default;

  virtual const Target& target() const = 0;
  virtual Machine& selected_thread() = 0;
  /// The one that the process started with comes first.
  virtual std::vector<ThreadId> threads() = 0;
  virtual Bytes auxiliary_vector() = 0;
  virtual std::vector<Mapping> memory_map() = 0;

  /// Whether `Pace::every_instruction` runs at millions of instructions a second, not thousands.
  virtual bool watching_is_cheap() const = 0;
  /// Like breakpoints, but they only call the observer.
  virtual void add_wake_point(Address address) = 0;
  virtual void remove_wake_point(Address address) = 0;
  /// For the selected thread. Others may stop there too.
  virtual void add_thread_wake_point(Address address) { add_wake_point(address); }
  virtual void remove_thread_wake_point(Address address) { remove_wake_point(address); }
};

/// A guest process that can be watched, stopped at its first instruction. The selected thread is
/// the one that stopped last. A dead emulator throws `Error`.
class Engine : public StoppedProcess, public RunControl, public WatchedProcess {
public:
  const Target& target() const override = 0;
  std::vector<ThreadId> threads() override = 0;
  Bytes auxiliary_vector() override = 0;
  Machine& selected_thread() final { return *this; }

  /// Calls the observer at once, for the instruction at which the guest stands. Null removes it.
  virtual void set_observer(Observer* observer) = 0;

  virtual void set_register(Slot slot, std::uint64_t value) = 0;
  virtual void set_pc(Address pc) = 0;
  /// One sentence for each way in which the guest has left the observer's sight.
  virtual std::vector<std::string> escapes() const { return {}; }
};

} // namespace jitrig
