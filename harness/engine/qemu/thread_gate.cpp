#include "harness/engine/qemu/thread_gate.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/prctl.h>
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
#include <fstream>
#include <future>
#include <map>
#include <utility>

namespace jitrig {
namespace {

constexpr int system_call_stop = SIGTRAP | 0x80;
/// Far longer than a flush of the translations takes. In clock ticks of the thread's own processor
/// time, so that a busy machine ends no turn.
constexpr std::uint64_t longest_turn = 3;
constexpr std::chrono::microseconds shortest_nap{10};
constexpr std::chrono::microseconds longest_nap{1000};

bool read_from_thread(pid_t thread, std::uint64_t address, void* into, std::size_t size) {
  const iovec local{into, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return process_vm_readv(thread, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

/// Whether the call never waits for another thread. QEMU makes these with its locks held.
bool is_brief(std::uint64_t number, const std::uint64_t* arguments) {
  return (number == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAKE) ||
         number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
         number == SYS_mprotect || number == SYS_brk || number == SYS_madvise ||
         number == SYS_rt_sigreturn;
}

std::string thread_fact(pid_t process, pid_t thread, std::string_view name) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/task/{}/{}", process, thread, name)), line);
  return line;
}

bool waits_for_lock(pid_t process, pid_t thread) {
  return thread_fact(process, thread, "syscall").starts_with(fmt::format("{} ", SYS_futex));
}

std::uint64_t processor_ticks(pid_t process, pid_t thread) {
  const std::string line = thread_fact(process, thread, "stat");
  // The name, in brackets, may hold spaces. The user and system times are the 12th and 13th after.
  const auto fields = split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
  return fields.size() > 13
             ? parse_unsigned(fields[12]).value_or(0) + parse_unsigned(fields[13]).value_or(0)
             : 0;
}

} // namespace

/// All of it runs on the gate's thread, as `ptrace` demands.
class ThreadGate::Tracer {
public:
  Tracer(ThreadGate& gate, std::string socket) : gate_(gate), socket_(std::move(socket)) {}

  bool attach() const {
    constexpr long options =
        PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
    return ptrace(PTRACE_SEIZE, gate_.child_, nullptr, options) == 0;
  }

  void follow() {
    prctl(PR_SET_TIMERSLACK, 1000); // The usual 50 microseconds would outweigh a short nap.
    while (!gate_.has_seen_exec_) {
      // The child's own end is only peeked at, and left for its owner to collect.
      siginfo_t event{};
      const int patience = waiting_.empty() ? 0 : WNOHANG;
      if (waitid(P_ALL, 0, &event, WEXITED | WNOWAIT | __WALL | __WNOTHREAD | patience) != 0) {
        if (errno == EINTR) {
          continue;
        }
        return;
      }
      if (event.si_pid == 0) {
        wait_for_holder();
        continue;
      }
      nap_ = shortest_nap;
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
    bool is_in_brief_call = false;
  };

  void wait_for_holder() {
    std::this_thread::sleep_for(nap_);
    if (nap_ < longest_nap) {
      nap_ += nap_ / 2;
      return;
    }
    if (threads_[holder_].is_masked) {
      if (waits_for_lock(gate_.child_, holder_)) {
        release_possible_owners();
      }
      return;
    }
    const std::uint64_t ticks = processor_ticks(gate_.child_, holder_);
    if (!turn_started_at_) {
      turn_started_at_ = ticks;
    } else if (ticks >= *turn_started_at_ + longest_turn) {
      pass_turn();
    }
  }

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
    case PTRACE_EVENT_FORK:
      ++gate_.children_started_;
      restart(thread);
      break;
    default:
      if (tgkill(gate_.child_, thread, 0) != 0) {
        ptrace(PTRACE_DETACH, thread, nullptr, nullptr); // It is a forked child, and no thread.
        break;
      }
      if (signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, thread, nullptr, nullptr); // Job control has stopped it.
        break;
      }
      // A new thread may report before the one that made it.
      gate_.has_seen_threads_ = gate_.has_seen_threads_ || thread != gate_.child_;
      gate_.has_seen_threads_ ? restart_in_turn(thread) : restart(thread);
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

  /// The thread in the stub wants one of QEMU's locks, which a held thread may have.
  void release_possible_owners() {
    std::erase_if(waiting_, [&](pid_t id) {
      if (!threads_[id].is_masked) {
        restart(id);
      }
      return !threads_[id].is_masked;
    });
  }

  void restart_in_turn(pid_t id) {
    if (holder_ == id) {
      restart(id);
      return;
    }
    waiting_.push_back(id);
    if (holder_ == 0) {
      pass_turn();
    }
  }

  void on_system_call(pid_t id) {
    __ptrace_syscall_info call{};
    ptrace(PTRACE_GET_SYSCALL_INFO, id, sizeof call, &call);
    Thread& thread = threads_[id];
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY) {
      // Held here, it could keep a lock from the thread in the stub.
      std::exchange(thread.is_in_brief_call, false) ? restart(id) : restart_in_turn(id);
      return;
    }
    thread.is_in_brief_call = is_brief(call.entry.nr, call.entry.args);
    if (!keeps_turn(id, thread, call.entry.nr, call.entry.args) && holder_ == id) {
      pass_turn();
    }
    // Anything longer than an acknowledgement is a stop reply.
    if (thread.is_talking && call.entry.nr == SYS_sendto && call.entry.args[2] > 1) {
      holder_has_talked_ = true;
      ptrace(PTRACE_CONT, id, nullptr, nullptr);
    } else {
      restart(id);
    }
  }

  /// Notes what a call says about the thread. It blocks every signal just before it enters the
  /// stub, and unblocks them after it leaves. QEMU also blocks them around `clone`, `fork`, `exit`
  /// and `sigsuspend`, and there the thread gives up its turn while it may be waiting for another.
  bool keeps_turn(pid_t id, Thread& thread, std::uint64_t number,
                  const std::uint64_t* arguments) const {
    if (number == SYS_rt_sigprocmask) {
      // Guest code never runs with SIGSEGV blocked.
      if (std::uint64_t set = 0;
          arguments[0] != SIG_UNBLOCK && read_from_thread(id, arguments[1], &set, sizeof set)) {
        thread = {.is_masked = (set & (std::uint64_t{1} << (SIGSEGV - 1))) != 0};
      }
      return !(thread.is_masked && holder_has_talked_);
    }
    if (removes_socket(id, number, arguments)) {
      thread.is_masked = true;
      return true;
    }
    thread.is_talking |= thread.is_masked && number == SYS_sendto;
    return thread.is_talking || is_brief(number, arguments);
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
    holder_has_talked_ = false;
    turn_started_at_.reset();
    if (!waiting_.empty()) {
      holder_ = waiting_.front();
      waiting_.pop_front();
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
  bool holder_has_talked_ = false;
  std::optional<std::uint64_t> turn_started_at_;
  std::chrono::microseconds nap_ = shortest_nap;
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
