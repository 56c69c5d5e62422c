#include "harness/cli/child_pool.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <list>

namespace jitrig {
namespace {

constexpr off_t kept_output_bytes = 4096;
constexpr timespec progress_interval{.tv_sec = 0, .tv_nsec = 100'000'000};

/// Blocks the signals that the pool waits for, and adopts orphans so that it can wait for them too.
class PoolSignals {
public:
  PoolSignals() {
    sigemptyset(&awaited_);
    sigaddset(&awaited_, SIGCHLD);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
        sigaddset(&awaited_, signal);
      }
    }
    sigprocmask(SIG_BLOCK, &awaited_, &before_);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }
  PoolSignals(const PoolSignals&) = delete;
  PoolSignals& operator=(const PoolSignals&) = delete;
  ~PoolSignals() {
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    unblock();
  }

  void unblock() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  /// The signal that asks us to stop, or zero.
  int wait() const {
    const int signal = sigtimedwait(&awaited_, nullptr, &progress_interval);
    return signal < 0 || signal == SIGCHLD ? 0 : signal;
  }

private:
  sigset_t awaited_{};
  sigset_t before_{};
};

/// In memory, so that a child never waits for us to read, and a full disk loses no verdict.
FileDescriptor open_job_file() {
  FileDescriptor file(memfd_create("jitrig-job", MFD_CLOEXEC));
  if (!file.is_open()) {
    throw_system_error("cannot start a job");
  }
  return file;
}

class Job {
public:
  Job(const PoolOptions& options, std::size_t index, const PoolSignals& signals) : index_(index) {
    std::fflush(nullptr);
    const pid_t parent = getpid();
    id_ = fork();
    if (id_ < 0) {
      throw_system_error("cannot start a job");
    }
    // Both sides set the group, so that it exists whichever runs first.
    setpgid(id_, id_);
    if (id_ == 0) {
      signals.unblock();
      _exit(die_with_parent(parent) ? work(options) : 1);
    }
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { reap(); }

  std::size_t index() const { return index_; }
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  bool has_exited() const {
    // It stays a zombie, so that its id is still ours when we kill its group.
    siginfo_t info{};
    return waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
  }

  JobEnd end() {
    JobEnd end{.timed_out = !has_exited(), .seconds = seconds()};
    end.process = reap();
    lseek(answer_.get(), 0, SEEK_SET);
    end.answer = answer_.read_all();
    const off_t size = lseek(output_.get(), 0, SEEK_END);
    lseek(output_.get(), std::max<off_t>(0, size - kept_output_bytes), SEEK_SET);
    end.output = output_.read_all();
    return end;
  }

private:
  /// No exception may leave: the child would carry on as a second copy of its parent.
  int work(const PoolOptions& options) const {
    try {
      std::signal(SIGTTOU, SIG_IGN);
      dup2(open_null_device().get(), STDIN_FILENO);
      dup2(output_.get(), STDOUT_FILENO);
      if (!options.shares_standard_error) {
        dup2(output_.get(), STDERR_FILENO);
      }
      if (answer_.write_all(options.work(index_))) {
        return 0;
      }
      std::perror("cannot hand back the result");
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
    } catch (...) {
      std::fputs("an unknown exception was thrown\n", stderr);
    }
    return 1;
  }

  ProcessEnd reap() {
    ProcessEnd end{.exit_status = 1};
    if (id_ <= 0) {
      return end;
    }
    kill(-id_, SIGKILL);
    int status = 0;
    for (pid_t reaped = 0; (reaped = waitpid(-id_, &status, 0)) > 0 || errno == EINTR;) {
      if (reaped == id_) {
        end = ProcessEnd::from_wait_status(status);
      }
    }
    id_ = -1;
    return end;
  }

  std::size_t index_;
  FileDescriptor answer_ = open_job_file();
  FileDescriptor output_ = open_job_file();
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  pid_t id_ = -1;
};

} // namespace

int run_in_children(const PoolOptions& options) {
  const PoolSignals signals;
  std::list<Job> jobs;
  for (std::size_t next = 0; next < options.job_count || !jobs.empty();) {
    while (next < options.job_count && jobs.size() < options.at_once) {
      jobs.emplace_back(options, next++, signals);
    }
    if (options.on_progress) {
      std::vector<std::size_t> running;
      std::ranges::transform(jobs, std::back_inserter(running), &Job::index);
      options.on_progress(running);
    }
    if (const int signal = signals.wait()) {
      return signal;
    }
    for (auto job = jobs.begin(); job != jobs.end();) {
      const bool is_late = options.timeout_seconds > 0 && job->seconds() > options.timeout_seconds;
      if (is_late || job->has_exited()) {
        options.on_end(job->index(), job->end());
        job = jobs.erase(job);
      } else {
        ++job;
      }
    }
  }
  return 0;
}

} // namespace jitrig
