#include "harness/engine/qemu/thread_gate.hpp"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <deque>
#include <future>
#include <map>

namespace jitrig {
namespace {

constexpr int system_call_stop = SIGTRAP | 0x80;

bool read_from_thread(pid_t thread, std::uint64_t address, void* into, std::size_t size) {
  const iovec local{into, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return process_vm_readv(thread, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

/// Whether a thread that is on its way into the stub might make this call, which never blocks.
bool is_part_of_entering(std::uint64_t number) {
  return number == SYS_mmap || number == SYS_munmap || number == SYS_mprotect ||
         number == SYS_brk || number == SYS_madvise;
}

} // namespace

/// All of it runs on the gate's thread, as `ptrace` demands.
class ThreadGate::Tracer {
public:
  Tracer(ThreadGate& gate, std::string socket) : gate_(gate), socket_(std::move(socket)) {}

  bool attach() const {
    constexpr long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
    return ptrace(PTRACE_SEIZE, gate_.child_, nullptr, options) == 0;
  }

  void follow() {
    while (!gate_.has_seen_exec_) {
      // The child's own end is only peeked at, and left for its owner to collect.
      siginfo_t event{};
      if (waitid(P_ALL, 0, &event, WEXITED | WNOWAIT | __WALL | __WNOTHREAD) != 0) {
        if (errno == EINTR) {
          continue;
        }
        return;
      }
      if (event.si_code == CLD_TRAPPED) {
        collect_stop(event.si_pid);
      } else if (event.si_pid == gate_.child_) {
        return;
      } else {
        waitpid(event.si_pid, nullptr, __WALL);
        forget(event.si_pid);
      }
    }
  }

private:
  struct Thread {
    bool is_masked = false;  ///< It has blocked every signal, and so may enter the stub.
    bool is_talking = false; ///< It has entered.
  };

  void collect_stop(pid_t thread) {
    siginfo_t event{};
    if (waitid(P_PID, thread, &event, WSTOPPED | WNOHANG | __WALL) != 0 || event.si_pid == 0) {
      return; // It was killed meanwhile.
    }
    const int signal = event.si_status & 0xff;
    switch (event.si_status >> 8) {
    case 0:

      if (signal == system_call_stop) {
        on_system_call(thread);
      } else {
        restart(thread, !is_departure(thread, signal) && gate_.admits_(signal) ? signal : 0);
      }
      break;
    case PTRACE_EVENT_EXEC:
      gate_.has_seen_exec_ = true;
      ptrace(PTRACE_DETACH, thread, nullptr, nullptr);
      break;
    case PTRACE_EVENT_CLONE:
      gate_.has_seen_threads_ = true;
      ++gate_.threads_started_;
      restart(thread);
      break;
    default:
      if (signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, thread, nullptr, nullptr); // Job control has stopped it.
        break;
      }
      // A new thread may report before the one that made it.
      gate_.has_seen_threads_ = gate_.has_seen_threads_ || thread != gate_.child_;
      restart(thread);
    }
  }

  static bool is_departure(pid_t thread, int signal) {
    siginfo_t sent{};
    return signal == SIGSTOP && ptrace(PTRACE_GETSIGINFO, thread, nullptr, &sent) == 0 &&
           sent.si_code == SI_TKILL && sent.si_pid == getpid();
  }

  void restart(pid_t thread, long signal = 0) const {
    ptrace(gate_.has_seen_threads_ ? PTRACE_SYSCALL : PTRACE_CONT, thread, nullptr, signal);
  }

  void on_system_call(pid_t id) {
    __ptrace_syscall_info call{};
    ptrace(PTRACE_GET_SYSCALL_INFO, id, sizeof call, &call);
    Thread& thread = threads_[id];
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
      if (!keeps_turn(id, thread, call.entry.nr, call.entry.args) && holder_ == id) {
        pass_turn();
      }
      // Anything longer than an acknowledgement is a stop reply.
      if (thread.is_talking && call.entry.nr == SYS_sendto && call.entry.args[2] > 1) {
        ptrace(PTRACE_CONT, id, nullptr, nullptr);
        return;
      }
    } else if (thread.is_masked && holder_ != id) {
      waiting_.push_back(id);
      gate_.has_waiter_ = true;
      if (holder_ == 0) {
        pass_turn();
      }
      return;
    }
    restart(id);
  }

  /// Notes what a call says about the thread. QEMU also blocks signals around `clone`, `fork` and
  /// `sigsuspend`, and there the thread gives up its turn while it may be waiting for another.
  bool keeps_turn(pid_t id, Thread& thread, std::uint64_t number,
                  const std::uint64_t* arguments) const {
    if (number == SYS_rt_sigprocmask) {
      // Guest code never runs with SIGSEGV blocked.
      if (std::uint64_t set = 0;
          arguments[0] != SIG_UNBLOCK && read_from_thread(id, arguments[1], &set, sizeof set)) {
        thread = {.is_masked = (set & (std::uint64_t{1} << (SIGSEGV - 1))) != 0};
      }
      return thread.is_masked;
    }
    if (removes_socket(id, number, arguments)) {
      thread.is_masked = true;
      return true;
    }
    thread.is_talking |= thread.is_masked && number == SYS_sendto;
    return thread.is_talking || is_part_of_entering(number);
  }

  bool removes_socket(pid_t id, std::uint64_t number, const std::uint64_t* arguments) const {
#ifdef SYS_unlink
    const std::uint64_t address = number == SYS_unlink ? arguments[0] : 0;
#else
    const std::uint64_t address = number == SYS_unlinkat ? arguments[1] : 0;
#endif
    std::string path(address != 0 ? socket_.size() : 0, '\0');
    return address != 0 && read_from_thread(id, address, path.data(), path.size()) &&
           path == socket_;
  }

  void pass_turn() {
    holder_ = 0;
    if (!waiting_.empty()) {
      holder_ = waiting_.front();
      waiting_.pop_front();
      gate_.has_waiter_ = !waiting_.empty();
      restart(holder_);
    }
  }

  void forget(pid_t id) {
    threads_.erase(id);
    std::erase(waiting_, id);
    if (holder_ == id) {
      pass_turn();
    }
  }

  ThreadGate& gate_;
  std::string socket_;
  std::map<pid_t, Thread> threads_;
  std::deque<pid_t> waiting_;
  pid_t holder_ = 0;
};

ThreadGate::ThreadGate(pid_t child, const std::filesystem::path& socket,
                       std::function<bool(int)> admits)
    : child_(child), admits_(std::move(admits)) {
  std::promise<bool> attached;
  std::future<bool> outcome = attached.get_future();
  thread_ = std::thread([this, socket, attached = std::move(attached)]() mutable {
    Tracer tracer(*this, socket.string());
    const bool is_attached = tracer.attach();
    attached.set_value(is_attached);
    if (is_attached) {
      tracer.follow();
    }
    is_released_ = true;
  });
  is_working_ = outcome.get();
}

ThreadGate::~ThreadGate() {
  if (thread_.joinable()) {
    kill(child_, SIGKILL);
    thread_.join();
  }
}

void ThreadGate::expect_departure(pid_t thread) const {
  tgkill(child_, thread, SIGSTOP); // The one signal that it has not blocked. It goes no further.
}

void ThreadGate::wait_until_released() {
  if (thread_.joinable()) {
    thread_.join();
  }
}

} // namespace jitrig
