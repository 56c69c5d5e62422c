#include "emitters/library/process_locks.hpp"

#include "emitters/library/host.hpp"

#include <ctime>
#include <memory>
#include <pthread.h>

namespace jitrig::emit {

struct ForkInProgress {
  int copies = 0; ///< Each copy of the library has handlers, but only one may take the locks.
  bool holds_list = false;
};

[[gnu::visibility("default")]] inline constinit thread_local ForkInProgress fork_in_progress{};

namespace {

/// The holder of `list_mutex` may be waiting for another JIT's lock, which the forking thread
/// holds. So a fork waits for it only about as long as a busy machine may keep a thread waiting.
bool wait_for_list() {
  constexpr long second = 1'000'000'000;
  constexpr long patience = second / 4;
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += (deadline.tv_nsec + patience) / second;
  deadline.tv_nsec = (deadline.tv_nsec + patience) % second;
  return pthread_mutex_timedlock(list_mutex.native_handle(), &deadline) == 0;
}

void before_fork() {
  // The first use of the targets' tables makes them, under a guard that is a lock as well.
  host_abi();
  ++fork_in_progress.copies;
  if (fork_in_progress.copies == 1) {
    fork_in_progress.holds_list = wait_for_list();
    change_mutex.lock();
    lookup_mutex.lock();
  }
}

void after_fork() {
  --fork_in_progress.copies;
  if (fork_in_progress.copies == 0) {
    lookup_mutex.unlock();
    change_mutex.unlock();
    if (fork_in_progress.holds_list) {
      list_mutex.unlock();
    }
  }
}

void after_fork_in_child() {
  if (!fork_in_progress.holds_list) {
    std::construct_at(&list_mutex); // Its holder is gone, and was changing nothing.
  }
  after_fork();
}

} // namespace

void hold_locks_across_forks() { pthread_atfork(before_fork, after_fork, after_fork_in_child); }

} // namespace jitrig::emit
