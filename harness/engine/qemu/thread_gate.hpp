#pragma once

#include <sys/types.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <thread>

namespace jitrig {

/// Lets one of QEMU's threads run at a time.
///
/// The stub has no lock: threads that stop together share one socket and one buffer, and take each
/// other's packets. It also edits every thread's breakpoints and flushes their translations, which
/// corrupts QEMU's heap if one is starting or ending. So the gate traces our QEMU child, and once
/// that has a second thread, they take turns. A turn ends at a system call that may block, or when
/// the thread stops again after it has been in the stub. A thread that computes for long loses its
/// turn and runs on beside the others, since it may be spinning. The gate lets go at an `execve`.
class ThreadGate {
public:
  /// `socket` is the path that QEMU removes just before it reports its exit. `admits` is called
  /// on the gate's own thread for each of the host's signals, and may keep it from the child.
  ThreadGate(pid_t child, const std::filesystem::path& socket, std::function<bool(int)> admits);
  ThreadGate(const ThreadGate&) = delete;
  ThreadGate& operator=(const ThreadGate&) = delete;
  /// Kills the child, unless `wait_until_released` has returned.
  ~ThreadGate();

  /// False where the kernel forbids tracing.
  bool is_working() const { return is_working_; }
  bool has_seen_threads() const { return has_seen_threads_; }
  unsigned threads_started() const { return threads_started_; }
  bool has_seen_exec() const { return has_seen_exec_; }
  unsigned children_started() const { return children_started_; }
  /// Whether the child has ended or been let go. Until then, nobody else may wait for it.
  bool is_released() const { return is_released_; }
  void wait_until_released();
  /// A thread is not traced while it talks, which would slow every packet. Call this when it has
  /// sent its last reply, before it is resumed.
  void expect_departure(pid_t thread) const;

private:
  class Tracer;

  pid_t child_;
  std::function<bool(int)> admits_;
  bool is_working_ = false;
  std::atomic<bool> has_seen_threads_ = false;
  std::atomic<unsigned> threads_started_ = 0;
  std::atomic<bool> has_seen_exec_ = false;
  std::atomic<unsigned> children_started_ = 0;
  std::atomic<bool> is_released_ = false;
  std::thread thread_;
};

} // namespace jitrig
