#include "harness/engine/unicorn/static_guest.hpp"

#include "harness/engine/signals.hpp"
#include "targets/process_binding.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// How many instructions may pass before an interrupt is noticed.
constexpr std::uint64_t interrupt_latency = 1U << 14U;

int signal_for(CpuFault fault) {
  switch (fault) {
  case CpuFault::breakpoint:
    return remote_signal::trap;
  case CpuFault::arithmetic:
    return remote_signal::arithmetic;
  case CpuFault::alignment:
    return remote_signal::bus;
  case CpuFault::memory:
    return remote_signal::segmentation;
  default:
    return remote_signal::illegal_instruction;
  }
}

} // namespace

StaticGuest::StaticGuest(const Target& target, const LaunchOptions& options)
    : StaticImage(target.abi, options), UnicornRunner(target), target_(target),
      instruction_limit_(options.instruction_limit) {
  for (const auto& [mapping, pages] : regions()) {
    const unsigned access = UC_PROT_READ | (mapping.writable ? UC_PROT_WRITE : UC_PROT_NONE) |
                            (mapping.executable ? UC_PROT_EXEC : UC_PROT_NONE);
    check_unicorn(uc_mem_map_ptr(cpu_.handle(), mapping.range.begin, mapping.range.size(), access,
                                 pages.data()),
                  fmt::format("map memory at {:#x}", mapping.range.begin));
  }
  cpu_.set_register(abi_.slot_of(abi_.stack_pointer), stack_pointer());
  set_pc(entry());
}

StaticGuest::~StaticGuest() {
  is_closing_ = true;
  if (coroutine_.is_paused()) {
    coroutine_.run();
  }
}

bool StaticGuest::may_be_rewritten(Address page) {
  const Region* region = region_at(page);
  return region != nullptr && region->mapping.writable;
}

bool StaticGuest::write(Address address, ByteView bytes) {
  const AddressRange range{address, address + bytes.size()};
  std::uint8_t* place = find(range);
  if (place == nullptr) {
    return false;
  }
  std::memcpy(place, bytes.data(), bytes.size());
  if (region_at(address)->mapping.executable) {
    forget_code(range);
    must_restart_ |= range.overlaps({page_of(pc_), page_of(pc_) + 2 * page_size});
    if (observer_ != nullptr) {
      observer_->on_code_changed(range);
    }
  }
  return true;
}

void StaticGuest::set_pc(Address pc) {
  if (pc != pc_) {
    pc_ = pc;
    must_restart_ = true;
    is_observed_ = false;
  }
  if (!coroutine_.is_paused()) {
    cpu_.store_pc(pc);
  }
}

void StaticGuest::set_observer(Observer* observer) {
  observer_ = observer;
  pace_ =
      observer != nullptr && !stop_.is_final() ? Pace::every_instruction : Pace::until_wake_point;
  if (pace_ == Pace::every_instruction) {
    observer->on_thread(only_thread);
    observe();
  }
}

void StaticGuest::observe() {
  is_observed_ = true;
  if (observer_ != nullptr &&
      (pace_ == Pace::every_instruction || wake_points.contains(abi_.without_mode(pc_)))) {
    pace_ = observer_->on_instruction(*this, pc_);
  }
}

Stop StaticGuest::resume(Resume how) {
  if (stop_.is_final()) {
    return stop_;
  }
  if (how.signal != 0) {
    // The guest cannot have installed a handler.
    if (observer_ != nullptr) {
      observer_->on_signal(*this, how.signal);
    }
    return stop_ = {.reason = Stop::Reason::killed, .thread = only_thread, .signal = how.signal};
  }
  if (is_interrupted_.exchange(false)) {
    return stop_ = {.reason = Stop::Reason::interrupted, .thread = only_thread};
  }
  is_stepping_ = how.single_step;
  coroutine_.run();
  return stop_;
}

void StaticGuest::run_to_end() {
  do {
    must_restart_ = false;
    is_starting_ = true;
    set_budget(1);
    if (const std::optional<Fault> fault = run(); fault && !is_closing_) {
      stop_ = stop_for(*fault);
      cpu_.store_pc(pc_);
      is_observed_ = true;
      return;
    }
  } while (must_restart_ && !is_closing_);
}

UnicornRunner::Settled StaticGuest::attend(const Visit& visit) {
  if (visit.rewritten && observer_ != nullptr) {
    observer_->on_code_changed(*visit.rewritten);
  }
  const bool is_first = std::exchange(is_starting_, false);
  if (!visit.is_repeat && !(is_first && is_observed_)) {
    observe();
  }
  if (const auto reason = is_first ? std::nullopt : reason_to_stop(visit)) {
    stop_ = {.reason = *reason, .thread = only_thread};
    is_observed_ = true;
    coroutine_.pause();
    if (is_closing_ || must_restart_) {
      leave();
      return Settled::never;
    }
  }
  renew_budget();
  if (const auto instruction = decode(pc_); instruction && instruction->flow == Flow::system_call) {
    make_system_call();
    return Settled::never;
  }
  if (breakpoints.contains(visit.address)) {
    return Settled::never;
  }
  return wake_points.contains(visit.address) ? Settled::while_observed : Settled::always;
}

std::optional<Stop::Reason> StaticGuest::reason_to_stop(const Visit& visit) {
  if (!visit.is_repeat && breakpoints.contains(visit.address)) {
    return is_stepping_ ? Stop::Reason::stepped : Stop::Reason::breakpoint;
  }
  if (!is_stepping_ && !is_interrupted_) {
    return std::nullopt;
  }
  // A debugger takes a branch and its delay slot for one instruction.
  if (abi_.has_delay_slots && visit.previous + abi_.instruction_alignment == visit.address) {
    if (const auto before = decode(visit.previous);
        before && before->delay_slot != DelaySlot::none) {
      return std::nullopt;
    }
  }
  if (is_stepping_) {
    return Stop::Reason::stepped;
  }
  is_interrupted_ = false;
  return Stop::Reason::interrupted;
}

void StaticGuest::renew_budget() {
  std::uint64_t budget = is_stepping_ || is_interrupted_ ? 1 : interrupt_latency;
  if (instruction_limit_ != 0) {
    if (instructions_run() > instruction_limit_) {
      throw_instruction_limit(instruction_limit_, pc_);
    }
    budget = std::min(budget, instruction_limit_ - instructions_run() + 1);
  }
  set_budget(budget);
}

void StaticGuest::make_system_call() {
  const EngineBinding& binding = target_.engines();
  const RegisterSet& values = registers(all_slots);
  const std::uint64_t number = values.values[abi_.slot_of(binding.system_call_number)];
  if (number != target_.kernel.exit_group) {
    const LinuxFacts& kernel = target_.kernel;
    const bool is_for_signal =
        number == kernel.rt_sigaction || number == kernel.kill || number == kernel.getpid;
    throw Unsupported(is_for_signal ? "Unicorn has no kernel to deliver signals"
                                    : fmt::format("Unicorn has no kernel to make system call {}, "
                                                  "at {:#x}",
                                                  number, pc_));
  }
  const std::uint64_t status = values.values[abi_.slot_of(binding.system_call_arguments.at(0))];
  stop_ = {.reason = Stop::Reason::exited,
           .thread = only_thread,
           .exit_status = static_cast<int>(status & 0xffU)};
  leave();
}

Stop StaticGuest::stop_for(const Fault& fault) {
  int signal = remote_signal::segmentation;
  if (fault.exception) {
    const auto classify = bind_process(abi_).classify_exception;
    signal = signal_for(classify != nullptr ? classify(*fault.exception)
                                            : CpuFault::illegal_instruction);
  } else if (fault.error == UC_ERR_INSN_INVALID || fault.error == UC_ERR_OK) {
    signal = remote_signal::illegal_instruction;
  } else if (fault.error == UC_ERR_READ_UNALIGNED || fault.error == UC_ERR_WRITE_UNALIGNED ||
             fault.error == UC_ERR_FETCH_UNALIGNED) {
    signal = remote_signal::bus;
  }
  return {.reason = Stop::Reason::signal, .thread = only_thread, .signal = signal};
}

} // namespace jitrig
