#include "harness/engine/native/borrowed_thread.hpp"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

namespace jitrig {

BorrowedThread::BorrowedThread(pid_t thread)
    : id_(thread), is_attached_(ptrace(PTRACE_SEIZE, thread, nullptr, PTRACE_O_TRACESYSGOOD) == 0) {
}

BorrowedThread::~BorrowedThread() {
  if (is_attached_ && !is_interrupted_ && ptrace(PTRACE_INTERRUPT, id_, nullptr, nullptr) == 0) {
    pending_signal_ = wait_for_stop();
  } else if (is_interrupted_) {
    ptrace(PTRACE_SETSIGMASK, id_, sizeof own_mask_, &own_mask_);
  }
  ptrace(PTRACE_DETACH, id_, nullptr, pending_signal_);
}

int BorrowedThread::wait_for_stop() const {
  // Its end is left for whoever else waits here.
  siginfo_t info{};
  waitid(P_PID, id_, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL);
  int status = 0;
  if (info.si_code != CLD_TRAPPED || waitpid(id_, &status, __WALL) != id_) {
    return 0;
  }
  constexpr int in_system_call = SIGTRAP | 0x80;
  const bool is_event = static_cast<unsigned>(status) >> 16U != 0;
  return is_event || WSTOPSIG(status) == in_system_call ? 0 : WSTOPSIG(status);
}

void BorrowedThread::interrupt() {
  ptrace(PTRACE_INTERRUPT, id_, nullptr, nullptr);
  pending_signal_ = wait_for_stop();
  is_interrupted_ = true;
  // No handler may run in between. A signal that is passed on while it is blocked waits its turn.
  const std::uint64_t all = ~std::uint64_t{0};
  ptrace(PTRACE_GETSIGMASK, id_, sizeof own_mask_, &own_mask_);
  ptrace(PTRACE_SETSIGMASK, id_, sizeof all, &all);
}

std::int64_t BorrowedThread::call(const SystemCall& made) {
  Tracee(id_).repeat_as(made);
  for (__ptrace_syscall_info info{}; info.op != PTRACE_SYSCALL_INFO_EXIT;) {
    if (ptrace(PTRACE_SYSCALL, id_, nullptr, std::exchange(pending_signal_, 0)) != 0) {
      throw TraceeGone();
    }
    pending_signal_ = wait_for_stop();
    ptrace(PTRACE_GET_SYSCALL_INFO, id_, sizeof info, &info);
  }
  return Tracee(id_).result();
}

void BorrowedThread::leave_to_execute(const ExecCall& program) {
  // The path, the arguments and the variables, as pointers with a null after each list, and then
  // their texts. Below the stack pointer there may be no room: Go's stacks are small.
  std::string texts;
  std::vector<std::optional<std::size_t>> places;
  for (const auto& list : {std::vector{program.path}, program.arguments, program.environment}) {
    for (const std::string& text : list) {
      places.emplace_back(texts.size());
      texts += text + '\0';
    }
    places.emplace_back();
  }
  const std::size_t table_size = places.size() * sizeof(Address);
  const auto table =
      static_cast<Address>(call({SYS_mmap,
                                 {0, table_size + texts.size(), PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, ~std::uint64_t{0}, 0}}));
  std::vector<Address> pointers;
  pointers.reserve(places.size());
  for (const std::optional<std::size_t>& place : places) {
    pointers.push_back(place ? table + table_size + *place : 0);
  }
  ProcessMemory memory(id_);
  memory.write(table, {reinterpret_cast<const std::uint8_t*>(pointers.data()), table_size});
  memory.write(table + table_size,
               {reinterpret_cast<const std::uint8_t*>(texts.data()), texts.size()});
  const Address arguments = table + 2 * sizeof(Address);
  const Address variables = arguments + (program.arguments.size() + 1) * sizeof(Address);
  Tracee(id_).repeat_as({SYS_execve, {pointers.front(), arguments, variables}});
}

} // namespace jitrig
