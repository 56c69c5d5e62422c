#include "harness/engine/native/native_process.hpp"

#include "harness/engine/qemu/child_map.hpp"
#include "harness/engine/signals.hpp"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ptrace.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace jitrig {
namespace {

std::string read_process_file(pid_t thread, std::string_view name) {
  const std::string path = fmt::format("/proc/{}/{}", thread, name);
  return FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).read_all();
}

bool has_handler(pid_t thread, int signal) {
  constexpr std::string_view label = "\nSigCgt:\t";
  const std::string status = read_process_file(thread, "status");
  const std::size_t start = status.find(label);
  const auto caught = start == std::string::npos
                          ? std::nullopt
                          : parse_unsigned(status.substr(start + label.size(), 16), 16);
  return (caught.value_or(0) >> static_cast<unsigned>(signal - 1) & 1U) != 0;
}

} // namespace

NativeProcess::NativeProcess(pid_t process)
    : id_(process), breakpoints_(process), threads_{{process, {}}}, stop_(process) {}

NativeProcess::NativeProcess(pid_t process, const NativeProcess& parent)
    : id_(process), is_forked_(true), breakpoints_(process, parent.breakpoints_),
      threads_{{process, {}}}, stop_(parent.stop_) {}

NativeProcess::Thread& NativeProcess::select(pid_t id) {
  stop_ = Tracee(id);
  registers_ = stop_.registers();
  return threads_.at(id);
}

void NativeProcess::start(pid_t thread) {
  show(select(thread));
  run_on(threads_.at(thread));
}

void NativeProcess::show(Thread& thread) {
  if (make_observer) {
    breakpoints_.remove_all(); // Those of the parent's observer.
    observer_ = std::exchange(make_observer, nullptr)();
  }
  thread.shown = stop_.pc();
  if (observer_ != nullptr) {
    observer_->on_thread(stop_.id());
    thread.is_watched = observer_->on_instruction(*this, stop_.pc()) == Pace::every_instruction;
  }
}

void NativeProcess::on_signal(pid_t id, int signal) {
  Thread& thread = select(id);
  siginfo_t info{};
  ptrace(PTRACE_GETSIGINFO, id, nullptr, &info);
  const int trap = signal == SIGTRAP ? info.si_code : 0;
  if (trap == SI_KERNEL && breakpoints_.explains_trap(stop_.pc() - 1)) {
    stop_.set_pc(stop_.pc() - 1);
  } else if (trap != TRAP_HWBKPT && (trap <= 0 || trap == SI_KERNEL || !thread.is_stepping)) {
    pass_signal(thread, signal);
    return;
  } else if (thread.is_stepping && stop_.pc() == thread.shown) {
    on_step(thread);
    return;
  }
  clear_step(thread);
  if (thread.is_watched || make_observer || wake_points_.contains(stop_.pc()) ||
      std::ranges::count(thread.in_hardware, stop_.pc()) != 0) {
    show(thread);
  }
  thread.shown = stop_.pc();
  run_on(thread);
}

/// It is still at the same instruction, which may repeat for millions of steps.
void NativeProcess::on_step(Thread& thread) {
  const Address pc = stop_.pc();
  const auto instruction =
      target().decoder()->decode(read_readable(*this, {pc, pc + max_instruction_size}), pc);
  if (instruction && instruction->flow == Flow::next && breakpoints_.add(pc + instruction->size)) {
    thread.after_repeat = pc + instruction->size;
    thread.is_stepping = false;
  }
  resume(stop_.id());
}

void NativeProcess::pass_signal(Thread& thread, int signal) {
  // Any other either ends the process, or leaves the thread to go on as it was.
  if ((thread.is_stepping || thread.after_repeat != 0) && has_handler(stop_.id(), signal)) {
    clear_step(thread);
    if (thread.is_watched) {
      observer_->on_thread(stop_.id());
      observer_->on_signal(*this, remote_signal_from_host(signal));
    }
    thread.shown = 0;
    thread.is_stepping = thread.is_watched;
  }
  resume(stop_.id(), signal);
}

void NativeProcess::clear_step(Thread& thread) {
  if (const Address lifted = std::exchange(thread.lifted, 0)) {
    breakpoints_.lower(lifted);
  }
  if (const Address after = std::exchange(thread.after_repeat, 0); breakpoints_.is_wanted(after)) {
    breakpoints_.remove(after);
  }
}

void NativeProcess::run_on(Thread& thread) {
  if (breakpoints_.is_wanted(stop_.pc())) {
    thread.lifted = stop_.pc();
    breakpoints_.lift(thread.lifted);
    if (threads_.size() > 1) {
      escapes_.insert(
          "any call that a thread made just as another stepped over the same breakpoint");
    }
  }
  thread.is_stepping = thread.is_watched || thread.lifted != 0;
  resume(stop_.id());
}

void NativeProcess::resume(pid_t thread, int signal) {
  ptrace(threads_.at(thread).is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, thread, nullptr,
         signal);
}

void NativeProcess::end_thread(pid_t thread) {
  if (observer_ != nullptr) {
    observer_->on_thread_end(thread);
  }
  auto ended = threads_.extract(thread);
  try {
    clear_step(ended.mapped());
  } catch (const TraceeGone&) {
    return; // It was the last.
  }
}

void NativeProcess::abandon() {
  observer_ = nullptr;
  make_observer = nullptr;
  wake_points_.clear();
  for (auto& [id, thread] : threads_) {
    thread.is_watched = false;
    thread.after_repeat = 0;
  }
  try {
    breakpoints_.remove_all();
  } catch (const TraceeGone&) {
    return; // So are they.
  }
}

std::vector<ThreadId> NativeProcess::threads() {
  // The observer has seen a first thread from its start, which a forked child does not have.
  return {is_forked_ ? 0 : static_cast<ThreadId>(id_)};
}

Bytes NativeProcess::auxiliary_vector() {
  const std::string bytes = read_process_file(stop_.id(), "auxv");
  return {bytes.begin(), bytes.end()};
}

std::vector<Mapping> NativeProcess::memory_map() {
  std::vector<Mapping> mappings;
  for (ChildMapping& mapping :
       parse_child_mappings(read_process_file(stop_.id(), "maps"), target().abi)) {
    mappings.push_back({.range = mapping.range,
                        .path = std::move(mapping.path),
                        .file_offset = mapping.file_offset});
  }
  return mappings;
}

void NativeProcess::add_wake_point(Address address) {
  wake_points_.insert(address);
  if (!breakpoints_.add(address)) {
    escapes_.insert("code in a shared mapping, where no breakpoint can be set");
  }
}

void NativeProcess::remove_wake_point(Address address) {
  if (wake_points_.extract(address)) {
    breakpoints_.remove(address);
  }
}

void NativeProcess::add_thread_wake_point(Address address) {
  std::vector<Address>& own = threads_.at(stop_.id()).in_hardware;
  own.push_back(address);
  if (own.size() > Tracee::hardware_breakpoints || !stop_.set_hardware_breakpoints(own)) {
    own.pop_back();
    add_wake_point(address);
  }
}

void NativeProcess::remove_thread_wake_point(Address address) {
  std::vector<Address>& own = threads_.at(stop_.id()).in_hardware;
  if (const auto found = std::ranges::find(own, address); found != own.end()) {
    own.erase(found);
    stop_.set_hardware_breakpoints(own);
  } else {
    remove_wake_point(address);
  }
}

} // namespace jitrig
