#pragma once

#include "harness/engine/engine.hpp"
#include "harness/engine/native/breakpoints.hpp"

#include <set>

namespace jitrig {

/// One address space on the host's CPU, with the threads that run in it. They run side by side, and
/// each is stepped for as long as the observer asks.
class NativeProcess final : public WatchedProcess, public Machine {
public:
  /// It has just called `execve`.
  explicit NativeProcess(pid_t process);
  /// `parent` has just forked it.
  NativeProcess(pid_t process, const NativeProcess& parent);

  /// Is asked once, when there is first something to show. Null leaves the process to itself.
  std::function<Observer*()> make_observer;

  /// Deals with a stop of the thread for a signal, which may be the program's own, and resumes it.
  void on_signal(pid_t thread, int signal);
  /// Likewise for its first stop after `execve`.
  void start(pid_t thread);
  /// From any other stop.
  void resume(pid_t thread, int signal = 0);
  void add_thread(pid_t thread) { threads_[thread] = {}; }
  void end_thread(pid_t thread);
  /// Takes the breakpoints out, and shows the observer no more.
  void abandon();
  /// One sentence for each way in which code may have run unseen.
  const std::set<std::string>& escapes() const { return escapes_; }

  const Target& target() const override { return *native_target(); }
  Machine& selected_thread() override { return *this; }
  std::vector<ThreadId> threads() override;
  Bytes auxiliary_vector() override;
  std::vector<Mapping> memory_map() override;
  bool watching_is_cheap() const override { return false; }
  void add_wake_point(Address address) override;
  void remove_wake_point(Address address) override;
  void add_thread_wake_point(Address address) override;
  void remove_thread_wake_point(Address address) override;

  bool read(Address address, std::span<std::uint8_t> into) override {
    return breakpoints_.read(address, into);
  }
  Address pc() override { return stop_.pc(); }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }

private:
  struct Thread {
    bool is_watched = false;  ///< The observer wants each instruction.
    bool is_stepping = false; ///< It was resumed for one instruction.
    Address shown = 0;        ///< The instruction that it is about to run, or is repeating.
    Address lifted = 0;       ///< The breakpoint that is out of its way.
    Address after_repeat = 0; ///< The breakpoint at the end of an instruction that repeats.
    /// Its own wake points, which no other thread's step can make it miss.
    std::vector<Address> in_hardware{};
  };

  Thread& select(pid_t id);
  void show(Thread& thread);
  void on_step(Thread& thread);
  void pass_signal(Thread& thread, int signal);
  void clear_step(Thread& thread);
  void run_on(Thread& thread);

  pid_t id_;
  bool is_forked_ = false;
  Breakpoints breakpoints_;
  std::map<pid_t, Thread> threads_;
  Tracee stop_;
  RegisterSet registers_{};
  Observer* observer_ = nullptr;
  std::multiset<Address> wake_points_;
  std::set<std::string> escapes_;
};

} // namespace jitrig
