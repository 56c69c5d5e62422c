#include "harness/plugin/handler_call.hpp"

#include "harness/plugin/process_copy.hpp"
#include "harness/support/files.hpp"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

namespace jitrig {

std::size_t hash_registers(Machine& machine) {
  const RegisterSet& registers = machine.registers(all_slots);
  std::size_t hash = 0;
  for_each_slot(registers.known, [&](Slot slot) { hash = mix_hash(hash, registers.values[slot]); });
  return hash;
}

HandlerCaller::HandlerCaller(const Target& target, Decoder& decoder)
    : target_(target), decoder_(decoder) {
  void* memory =
      mmap(nullptr, sizeof(CopyReport), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw_system_error("cannot map memory for the walker's results");
  }
  report_ = static_cast<CopyReport*>(memory);
}

HandlerCaller::~HandlerCaller() { munmap(report_, sizeof(CopyReport)); }

/// Returns false if the copy died, or ran no block for a long time. It may have inherited one of
/// QEMU's own locks from another thread.
bool HandlerCaller::await_report(pid_t copy, bool has_patience) {
  constexpr int max_idle_seconds = 10;
  std::uint64_t progress = 0;
  for (int idle = 0; has_patience || idle < max_idle_seconds;) {
    timespec limit{};
    clock_gettime(CLOCK_MONOTONIC, &limit);
    ++limit.tv_sec;
    int result = 0;
    do {
      result = sem_clockwait(&report_->is_done, CLOCK_MONOTONIC, &limit);
    } while (result != 0 && errno == EINTR);
    if (result == 0) {
      copies_.push_back(copy);
      return true;
    }
    if (waitpid(copy, nullptr, WNOHANG | static_cast<int>(__WCLONE)) != 0) {
      return sem_trywait(&report_->is_done) == 0;
    }
    const std::uint64_t before = std::exchange(progress, report_->progress);
    idle = progress == before ? idle + 1 : 0;
  }
  kill(copy, SIGKILL);
  waitpid(copy, nullptr, static_cast<int>(__WCLONE));
  return false;
}

std::span<const HandlerOutcome> HandlerCaller::call(GuestThread& thread, const HandlerCall& call) {
  std::vector<pid_t> ending;
  for (const pid_t copy : copies_) {
    if (waitpid(copy, nullptr, WNOHANG | static_cast<int>(__WCLONE)) == 0) {
      ending.push_back(copy);
    }
  }
  copies_ = std::move(ending);
  sem_init(&report_->is_done, 1, 0);
  report_->outcomes.front() = {};
  report_->outcome_count = report_->translated_count = 0;
  const pid_t copy = fork_copy({target_, decoder_, thread.machine, call, *report_});
  if (copy > 0 && await_report(copy, call.debugger_socket != nullptr)) {
    for (const jitrig_block_key& key :
         std::span(report_->translated).first(report_->translated_count)) {
      jitrig_qemu_translate_for_copies(&key);
    }
  }
  return std::span(report_->outcomes).first(std::max<std::size_t>(report_->outcome_count, 1));
}

void HandlerCaller::await_copies() {
  for (const pid_t copy : std::exchange(copies_, {})) {
    while (waitpid(copy, nullptr, static_cast<int>(__WCLONE)) < 0 && errno == EINTR) {
    }
  }
}

} // namespace jitrig
