#include "harness/engine/qemu/qemu_driver.hpp"

#include "harness/engine/qemu/landings.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {

QemuDriver::QemuDriver(const Target& target, QemuGuest& guest, std::uint64_t instruction_limit)
    : abi_(target.abi), process_(bind_process(abi_)), guest_(guest), decoder_(target.decoder()),
      instruction_limit_(instruction_limit), stop_(stop_with(Stop::Reason::stepped)),
      in_stub_(guest.stub()) {
  current().pc = guest_.pc();
  current().is_new = false;
}

void QemuDriver::add_point(PointKind kind, Address address) {
  (kind == PointKind::wake ? wake_points_ : breakpoints_).add(address);
  in_stub_.add(address);
}

void QemuDriver::remove_point(PointKind kind, Address address) {
  if (PointSet& points = kind == PointKind::wake ? wake_points_ : breakpoints_;
      points.contains(address)) {
    points.remove(address);
    in_stub_.remove(address);
  }
}

void QemuDriver::set_observer(Observer* observer) {
  observer_ = observer;
  observed_thread_ = 0;
  for (auto& [id, thread] : threads_) {
    thread.pace = Pace::until_wake_point;
  }
  if (observer != nullptr && !stop_.is_final()) {
    guest_.select_thread(guest_.stopped_thread());
    refresh_map();
    reported_map_ = guest_.map().mappings();
    current().pc = guest_.pc();
    observe(current(), true);
  }
}

bool QemuDriver::write(Address address, ByteView bytes) {
  // The kernel would write even to memory that is only reserved.
  Bytes old(bytes.size());
  return guest_.read(address, old) && guest_.memory().write(address, bytes);
}

void QemuDriver::refresh_map() {
  if (std::exchange(is_map_stale_, false)) {
    guest_.map().refresh();
  }
}

Stop QemuDriver::stop_with(Stop::Reason reason, int signal) const {
  return {.reason = reason, .thread = guest_.stopped_thread(), .signal = signal};
}

Stop QemuDriver::resume(Resume how) {
  if (stop_.is_final()) {
    return stop_;
  }
  guest_.select_thread(guest_.stopped_thread());
  if (how.signal == 0 && guest_.take_interrupt()) {
    return stop_ = stop_with(Stop::Reason::interrupted);
  }
  stepper_ = how.single_step ? std::optional(guest_.stopped_thread()) : std::nullopt;
  if (Thread& thread = current(); thread.pc != guest_.pc()) {
    thread.pc = guest_.pc();
    thread.stalls = 0;
    observe(thread, false);
  }
  std::optional<Stop> stop;
  if (how.signal != 0) {
    stop = interpret(deliver(current(), how.signal));
  }
  while (!stop) {
    stop = guest_.take_interrupt() ? stop_with(Stop::Reason::interrupted)
                                   : interpret(advance(current()));
  }
  return stop_ = *stop;
}

StubStop QemuDriver::advance(Thread& thread) {
  const Address address = abi_.without_mode(thread.pc);
  const bool is_stepper = stepper_ == guest_.stopped_thread();
  if (thread.pace != Pace::every_instruction && !is_stepper && !in_stub_.contains(address)) {
    thread.errand = Errand::run;
    in_stub_.send();
    return guest_.run(true);
  }
  if (++instructions_ > instruction_limit_ && instruction_limit_ != 0) {
    throw_instruction_limit(instruction_limit_, thread.pc);
  }
  thread.instruction = decode_at(*decoder_, abi_, guest_, thread.pc);
  if (auto landings = landings_after_kernel(abi_, process_, guest_, thread.instruction);
      !landings.empty()) {
    if (thread.signal_frames.is_returning(guest_.stack_pointer())) {
      guest_.note_handler_return();
    }
    thread.threads_before = guest_.gate().threads_started();
    std::ranges::copy(thread.signal_frames.destinations(abi_, guest_),
                      std::back_inserter(landings));
    return run_to_landings(thread, Errand::system_call, std::move(landings));
  }
  if (auto landings = landings_after_exclusive(abi_, process_, *decoder_, guest_);
      !landings.empty()) {
    return run_to_landings(thread, Errand::pass, std::move(landings));
  }
  if (thread.instruction && thread.instruction->flow == Flow::next && thread.stalls > 1 &&
      !is_stepper) {
    return run_to_landings(thread, Errand::pass, {address + thread.instruction->size});
  }
  thread.errand = Errand::step;
  thread.sp = guest_.stack_pointer();
  if (guest_.gate().has_seen_threads()) {
    in_stub_.send();
  }
  return guest_.step();
}

StubStop QemuDriver::run_to_landings(Thread& thread, Errand errand, std::vector<Address> landings) {
  thread.errand = errand;
  thread.landings = std::move(landings);
  for (const Address landing : thread.landings) {
    in_stub_.add(landing);
  }
  in_stub_.send(abi_.without_mode(thread.pc));
  return guest_.run(false);
}

StubStop QemuDriver::deliver(Thread& thread, int signal) {
  if (observer_ != nullptr) {
    observe_thread();
    observer_->on_signal(guest_, signal);
  }
  thread.errand = Errand::enter_handler;
  thread.sp = guest_.stack_pointer();
  return guest_.deliver(signal);
}

std::optional<Stop> QemuDriver::interpret(const StubStop& stop) {
  if (stop.is_final()) {
    Stop end = stop_with(stop.kind == StubStop::Kind::exited ? Stop::Reason::exited
                                                             : Stop::Reason::killed);
    (stop.kind == StubStop::Kind::exited ? end.exit_status : end.signal) = stop.number;
    return end;
  }
  Thread& thread = current();
  const Address pc = guest_.pc();
  const bool is_signal = stop.kind == StubStop::Kind::signal ||
                         (stop.kind == StubStop::Kind::trap && is_guests_trap(thread, pc));
  // A debugger takes a branch and its delay slot for one instruction.
  const bool is_in_slot = thread.errand == Errand::step && thread.instruction &&
                          thread.instruction->delay_slot != DelaySlot::none &&
                          pc == thread.pc + thread.instruction->size;
  const bool has_moved = settle(thread, stop, pc);
  is_map_stale_ |= thread.errand == Errand::run || thread.errand == Errand::system_call;
  const bool is_due = std::exchange(thread.is_new, false) || thread.errand == Errand::enter_handler;
  if (has_moved || is_due) {
    observe(thread, is_due);
  }
  if (is_signal) {
    return stop_with(Stop::Reason::signal, stop.number);
  }
  if (stepper_ == stop.thread && !is_in_slot && (has_moved || thread.stalls != 0)) {
    return stop_with(Stop::Reason::stepped);
  }
  if (has_moved && breakpoints_.contains(abi_.without_mode(pc))) {
    return stop_with(Stop::Reason::breakpoint);
  }
  return std::nullopt;
}

bool QemuDriver::is_guests_trap(const Thread& thread, Address pc) const {
  switch (thread.errand) {
  case Errand::step:
    return thread.instruction && thread.instruction->flow == Flow::trap &&
           (!thread.instruction->conditional || pc == thread.pc);
  case Errand::enter_handler:
    return false;
  default:
    return !in_stub_.was_ever_inserted(abi_.without_mode(pc));
  }
}

bool QemuDriver::has_unmet_thread() {
  return std::ranges::any_of(guest_.threads(), [&](ThreadId id) { return !threads_.contains(id); });
}

/// A new thread starts where its parent's system call lands, and may get there much later.
void QemuDriver::keep_landing_for_new_thread(const Thread& thread) {
  if (thread.errand == Errand::system_call &&
      thread.threads_before != guest_.gate().threads_started() && has_unmet_thread()) {
    in_stub_.add(thread.landings.front());
  }
}

/// Ends the thread's errand. Returns whether it stands at a new execution of an instruction.
bool QemuDriver::settle(Thread& thread, const StubStop& stop, Address pc) {
  keep_landing_for_new_thread(thread);
  const Address usual_landing = thread.landings.empty() ? 0 : thread.landings.front();
  for (const Address landing : std::exchange(thread.landings, {})) {
    in_stub_.remove(landing);
  }
  const Address from = std::exchange(thread.pc, pc);
  const bool is_trap = stop.kind == StubStop::Kind::trap;
  const unsigned stalls = std::exchange(thread.stalls, 0);
  switch (thread.errand) {
  case Errand::run:
    return true;
  case Errand::pass:
    return pc != from;
  case Errand::step:
    if (pc != from || !is_trap || !thread.instruction || thread.instruction->flow == Flow::trap) {
      return pc != from;
    }
    // A transfer may really lead back to itself, as a recursion's last return does.
    if (thread.instruction->flow != Flow::next &&
        (thread.instruction->target == pc || guest_.stack_pointer() != thread.sp || stalls > 1)) {
      return true;
    }
    thread.stalls = stalls + 1;
    return false;
  case Errand::system_call:
    if (pc != from && abi_.without_mode(pc) != usual_landing) {
      thread.signal_frames.remove_through(abi_, guest_, abi_.without_mode(pc));
    }
    return pc != from;
  case Errand::enter_handler:
    if (guest_.stack_pointer() == thread.sp) {
      return pc != from;
    }
    thread.signal_frames.add(abi_, guest_, guest_.stack_pointer(), from);
    return true;
  }
  return true;
}

void QemuDriver::observe_thread() {
  if (std::exchange(observed_thread_, guest_.stopped_thread()) != guest_.stopped_thread()) {
    observer_->on_thread(observed_thread_);
  }
}

void QemuDriver::observe(Thread& thread, bool whatever_the_pace) {
  const Address address = abi_.without_mode(thread.pc);
  if (observer_ == nullptr || !(whatever_the_pace || thread.pace == Pace::every_instruction ||
                                wake_points_.contains(address))) {
    return;
  }
  observe_thread();
  report_map_changes();
  report_rewritten_code(address);
  thread.pace = observer_->on_instruction(guest_, thread.pc);
}

void QemuDriver::report_map_changes() {
  refresh_map();
  if (std::exchange(reported_map_version_, guest_.map().version()) == guest_.map().version()) {
    return;
  }
  const std::vector<ChildMapping> before = std::exchange(reported_map_, guest_.map().mappings());
  for (const AddressRange range : changed_ranges(before, reported_map_)) {
    snapshots_.erase(snapshots_.lower_bound(range.begin), snapshots_.lower_bound(range.end));
    observer_->on_code_changed(range);
  }
}

void QemuDriver::report_rewritten_code(Address address) {
  const Address page = page_of(address);
  const ByteView live = CodeSnapshot::view_of(guest_, page);
  CodeSnapshot& snapshot = snapshots_[page];
  if (snapshot.is_empty()) {
    snapshot.update(live);
  }
  if (!snapshot.differs(live, address - page, max_instruction_size)) {
    return;
  }
  const auto instruction = decoder_->decode(live.subspan(address - page), current().pc);
  if (snapshot.differs(live, address - page, instruction ? instruction->size : 1)) {
    const AddressRange changed = snapshot.update(live);
    observer_->on_code_changed({page + changed.begin, page + changed.end});
  }
}

} // namespace jitrig
