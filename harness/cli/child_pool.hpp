#pragma once

// Runs jobs in forked children, so that a crash or a hang costs one job. Each child leads a process
// group, which is killed and reaped when the job ends. The caller must have no other threads.

#include "harness/support/process.hpp"

#include <functional>

namespace jitrig {

struct JobEnd {
  ProcessEnd process{};
  bool timed_out = false;
  std::string answer{}; ///< What `work` returned; whole only when the process succeeded.
  std::string output{}; ///< The end of what the child and its children printed.
  double seconds = 0;
};

struct PoolOptions {
  std::size_t job_count = 0;
  std::size_t at_once = 1;
  double timeout_seconds = 0; ///< For each job; zero for none.
  bool shares_standard_error = false;

  std::function<std::string(std::size_t job)> work{}; ///< Runs in the child.
  std::function<void(std::size_t job, const JobEnd& end)> on_end{};
  /// Called whenever the set changes, and a few times a second.
  std::function<void(const std::vector<std::size_t>& running)> on_progress{};
};

/// Returns zero when every job has ended, or else the signal (SIGINT, SIGTERM or SIGHUP) that cut
/// the run short. Either way no child is left.
int run_in_children(const PoolOptions& options);

} // namespace jitrig
