#pragma once

#include "harness/engine/native/tracee.hpp"
#include "harness/support/process.hpp"

namespace jitrig {

/// Another process's thread, which waits in a system call, and is made to call something else.
/// Methods throw `TraceeGone`.
class BorrowedThread {
public:
  explicit BorrowedThread(pid_t thread);
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;
  /// Unless it was given another call, the thread makes its own again.
  ~BorrowedThread();

  bool is_attached() const { return is_attached_; }
  /// Ends its wait. The rest need that.
  void interrupt();
  std::int64_t call(const SystemCall& made);
  void leave_to_execute(const ExecCall& program);

private:
  /// Returns the signal that it stopped for, if it did.
  int wait_for_stop() const;

  pid_t id_;
  bool is_attached_;
  bool is_interrupted_ = false;
  int pending_signal_ = 0;
  std::uint64_t own_mask_ = 0;
};

} // namespace jitrig
