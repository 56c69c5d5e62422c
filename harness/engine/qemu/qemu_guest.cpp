#include "harness/engine/qemu/qemu_guest.hpp"

#include "harness/engine/signals.hpp"
#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/core.h>

#include <csignal>
#include <fstream>
#include <utility>

namespace jitrig {
namespace {

constexpr int max_interrupt_seconds = 10;
constexpr int exit_poll_milliseconds = 2;
constexpr int exit_grace_milliseconds = 2000;

LaunchOptions with_guest_base(const Abi& abi, LaunchOptions options) {
  // For a movable program QEMU picks a base of zero by itself, and refuses to be told so.
  const Address base = guest_base_for(abi);
  const std::optional<ObjectFile> program = ObjectFile::open_if_elf(options.program);
  if (base != 0 || (program && !program->is_position_independent())) {
    options.qemu_arguments.insert(options.qemu_arguments.begin(),
                                  {"-B", fmt::format("{:#x}", base)});
  }
  return options;
}

/// The host's signal that the guest would see as number 33. The C library keeps that one for
/// itself, and lets no program block or ignore it. From 8.2, QEMU dies of any signal that the guest
/// does not handle, unless it is one that dumps core; SIGQUIT is the least used of those.
int nudge_signal(std::string_view version) {
  const auto parts = split(version, '.');
  const std::pair release(parse_unsigned(parts[0]).value_or(0),
                          parse_unsigned(parts.size() > 1 ? parts[1] : "").value_or(0));
  return release >= decltype(release){8, 2} ? SIGQUIT : SIGRTMIN + 1;
}

} // namespace

QemuGuest::QemuGuest(const Target& target, const LaunchOptions& options)
    : target_(target), qemu_directory_(options.qemu_directory),
      process_(target, with_guest_base(target.abi, options)),
      gate_(process_.process().id(), process_.socket_path(),
            [this](int signal) { return admits(signal); }),
      stub_(connect_to(process_.socket_path()), [this] { report_death(); }),
      registers_(target, stub_),
      memory_(target.abi, process_.process().id(), stub_, target.abi.without_mode(registers_.pc())),
      map_(target.abi, process_.process().id(), stub_, memory_), entry_(pc()),
      code_at_entry_(target.engines().flush_windows.size()) {
  stopped_ = selected_ = parse_stop(stub_.ask("?")).thread;
  memory_.read(entry_, code_at_entry_);
}

// If its connection closed first, QEMU would pass its last trap to the guest, and dump core.
QemuGuest::~QemuGuest() { process_.process().send_signal(SIGKILL); }

Address QemuGuest::stack_pointer() {
  const Slot slot = target_.abi.slot_of(target_.abi.stack_pointer);
  return registers(slot_bit(slot)).values[slot];
}

std::vector<ThreadId> QemuGuest::threads() {
  std::vector<ThreadId> ids;
  for (std::string reply = stub_.ask("qfThreadInfo"); reply.starts_with('m');
       reply = stub_.ask("qsThreadInfo")) {
    ids.push_back(parse_unsigned(std::string_view(reply).substr(1), 16).value_or(0));
  }
  return ids;
}

void QemuGuest::select_thread(ThreadId thread) {
  if (thread != selected_) {
    if (stub_.ask(fmt::format("Hg{:x}", thread)) != "OK") {
      throw Error(fmt::format("the guest has no thread {}", thread));
    }
    selected_ = thread;
    registers_.forget();
  }
}

StubStop QemuGuest::step() { return resume("s", false); }

StubStop QemuGuest::run(bool leaves_frame) {
  if (leaves_frame) {
    flushed_.erase(stopped_);
  }
  return resume("c", true);
}

/// The stub would run the handler's first instruction before it stopped, so a second signal waits
/// behind the first. The handler's mask may block that one, hence the breakpoints or the step.
StubStop QemuGuest::deliver(int signal) {
  brake_.note_delivery(signal);
  if (target_.abi.has_register_windows) {
    store_current_window();
  }
  nudge(stopped_);
  return resume(fmt::format("vCont;S{:02x}:{:x}", signal, stopped_), true);
}

StubStop QemuGuest::resume(std::string_view request, bool may_block) {
  for (StubStop stop = exchange(request, may_block);; stop = exchange("s", false)) {
    if (code_at_entry_.empty() || stop.is_final()) {
      return stop;
    }
    if (flushing_.contains(stop.thread)) {
      return end_flush(stop);
    }
    if (stop.kind == StubStop::Kind::signal || !needs_flush()) {
      return stop;
    }
    begin_flush(stop);
  }
}

StubStop QemuGuest::exchange(std::string_view request, bool may_block) {
  raise_due_signals();
  memory_.forget();
  if (gate_.has_seen_threads()) {
    stub_.flush();
    gate_.expect_departure(static_cast<pid_t>(stopped_));
  }
  stub_.resume(request, registers_.forget());
  const std::optional<std::string> reply =
      may_block ? stub_.try_receive([this] { wait_for_stub(); }) : stub_.try_receive();
  awaits_interrupt_ = false;
  if (!reply) {
    return follow_exec();
  }
  const StubStop stop = parse_stop(*reply);
  if (stop.is_final()) {
    // QEMU may yet write to the guest's streams.
    gate_.wait_until_released();
    process_.process().wait();
    return stop;
  }
  if (stop.thread != stopped_ && !gate_.is_working()) {
    throw Unsupported("the program has threads, and following them needs ptrace, which this "
                      "system forbids");
  }
  stopped_ = selected_ = stop.thread;
  registers_.accept_replies();
  return stop;
}

StubStop QemuGuest::parse_stop(std::string_view reply) {
  const auto number = reply.size() >= 3 ? parse_unsigned(reply.substr(1, 2), 16) : std::nullopt;
  StubStop stop{.number = static_cast<int>(number.value_or(0))};
  if (number && (reply[0] == 'W' || reply[0] == 'X')) {
    stop.kind = reply[0] == 'W' ? StubStop::Kind::exited : StubStop::Kind::killed;
    return stop;
  }
  constexpr std::string_view label = "thread:";
  const std::size_t at = reply.find(label);
  const std::string_view rest = at != reply.npos ? reply.substr(at + label.size()) : "";
  const auto thread = parse_unsigned(rest.substr(0, rest.find(';')), 16);
  if (!number || !thread) {
    throw Error(fmt::format("QEMU gave the unexpected stop reply '{}'", printable(reply)));
  }
  stop.thread = *thread;
  if (nudges_under_way_ != 0 &&
      stop.number == (nudge_signal_ == SIGQUIT ? remote_signal_from_host(SIGQUIT)
                                               : remote_signal::real_time_33)) {
    --nudges_under_way_;
    stop.kind = StubStop::Kind::nudge;
  } else if (stop.number != remote_signal::trap || was_sent_trap_.exchange(false)) {
    stop.kind = StubStop::Kind::signal;
  }
  return stop;
}

void QemuGuest::request_interrupt() {
  is_interrupt_requested_ = true;
  doorbell_.ring();
}

/// QEMU 7.2 does not read its socket while the guest runs, so an interrupt has to be a signal.
void QemuGuest::wait_for_stub() {
  for (;;) {
    if (is_interrupt_requested_ && !std::exchange(awaits_interrupt_, true)) {
      nudge(std::nullopt);
    }
    raise_due_signals();
    const int patience =
        awaits_interrupt_ ? max_interrupt_seconds * 1000 : brake_.milliseconds_left();
    switch (doorbell_.wait(stub_.socket(), patience)) {
    case Doorbell::Wake::input:
      return;
    case Doorbell::Wake::rung:
      doorbell_.clear();
      break;
    case Doorbell::Wake::timed_out:
      if (!awaits_interrupt_) {
        break;
      }
      throw Error(fmt::format("the guest did not stop within {} seconds of an interrupt",
                              max_interrupt_seconds));
    }
  }
}

bool QemuGuest::admits(int host_signal) {
  if (host_signal == SIGTRAP) {
    was_sent_trap_ = true; // The stub's own traps never pass through the host's kernel.
  }
  if (!brake_.holds_back(host_signal)) {
    return true;
  }
  doorbell_.ring();
  return false;
}

void QemuGuest::raise_due_signals() {
  for (const int signal : brake_.take_due()) {
    process_.process().send_signal(signal);
  }
}

void QemuGuest::nudge(std::optional<ThreadId> thread) {
  if (nudge_signal_ == 0) {
    nudge_signal_ = nudge_signal(qemu_version(target_, qemu_directory_).value_or(""));
  }
  ++nudges_under_way_;
  if (thread) {
    tgkill(process_.process().id(), static_cast<pid_t>(*thread), nudge_signal_);
  } else {
    process_.process().send_signal(nudge_signal_);
  }
}

/// The connection closes at an `execve`. The new program runs unobserved, and its end is the
/// guest's.
StubStop QemuGuest::follow_exec() {
  for (int waited = 0; !gate_.is_released(); waited += exit_poll_milliseconds) {
    if (waited > exit_grace_milliseconds) {
      report_death();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(exit_poll_milliseconds));
  }
  if (!gate_.has_seen_exec()) {
    report_death();
  }
  gate_.wait_until_released();
  for (;;) {
    if (const std::optional<ProcessEnd> end = process_.process().poll()) {
      return end->signal == 0 ? StubStop{.kind = StubStop::Kind::exited, .number = end->exit_status}
                              : StubStop{.kind = StubStop::Kind::killed,
                                         .number = remote_signal_from_host(end->signal)};
    }
    if (take_interrupt()) {
      throw Error("the program has replaced itself with another, which cannot be stopped");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(exit_poll_milliseconds));
  }
}

void QemuGuest::report_death() {
  const std::string& name = target_.engines().qemu_program;
  for (int waited = 0; waited < exit_grace_milliseconds; waited += exit_poll_milliseconds) {
    if (gate_.is_released()) {
      gate_.wait_until_released();
      if (const std::optional<ProcessEnd> end = process_.process().poll()) {
        throw Error(fmt::format("{} {} while it ran the guest", name, end->describe()));
      }
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(exit_poll_milliseconds));
  }
  throw Error(fmt::format("{} closed its connection while it ran the guest", name));
}

QemuGuest::Window QemuGuest::window() {
  const Slot frame = target_.abi.slot_of(target_.abi.frame_pointer);
  return {stack_pointer(), registers(slot_bit(frame)).values[frame]};
}

bool QemuGuest::needs_flush() {
  const auto last = flushed_.find(stopped_);
  return last == flushed_.end() || last->second != window();
}

/// The flushing instruction borrows the entry point, which never runs twice.
void QemuGuest::begin_flush(const StubStop& stop) {
  if (!memory_.write(entry_, target_.engines().flush_windows)) {
    throw Unsupported("flushing register windows needs write access to QEMU's /proc/PID/mem");
  }
  flushing_[stop.thread] = {registers_.block(), stop};
  registers_.set_pc(entry_);
}

StubStop QemuGuest::end_flush(const StubStop& stop) {
  Flush flush = std::move(flushing_.extract(stop.thread).mapped());
  registers_.set_block(std::move(flush.registers));
  if (flushing_.empty()) {
    memory_.write(entry_, code_at_entry_);
  }
  flushed_[stop.thread] = window();
  return stop.kind == StubStop::Kind::signal ? stop : flush.stop;
}

/// A kernel leaves the interrupted window on its own stack, where unwinders look for it. QEMU puts
/// it in the signal frame alone.
void QemuGuest::store_current_window() {
  constexpr DwarfRegister first_in_window = 16;
  constexpr DwarfRegister window_size = 16;
  const Abi& abi = target_.abi;
  const Address save_area = stack_pointer() + static_cast<Address>(abi.stack_bias);
  const RegisterSet& values = registers(all_slots);
  Bytes window;
  for (DwarfRegister reg = first_in_window; reg < first_in_window + window_size; ++reg) {
    append_unsigned(window, values.values[abi.slot_of(reg)], abi.address_size, abi.byte_order);
  }
  memory_.write(save_area, window);
}

void QemuGuest::flush_windows_at_signal() {
  if (!code_at_entry_.empty() && !gate_.has_seen_threads() && needs_flush()) {
    begin_flush({.thread = stopped_});
    step();
  }
}

} // namespace jitrig
