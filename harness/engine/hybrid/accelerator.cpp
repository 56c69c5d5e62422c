#include "harness/engine/hybrid/accelerator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// Instructions between looks for an interrupt or a signal.
constexpr std::uint64_t look_interval = 1U << 16U;
/// The first look comes early, to catch a thread that only waits for another.
constexpr std::uint64_t first_look = 1U << 11U;
/// What a thread gets while others wait.
constexpr std::uint64_t time_slice = 1U << 18U;
/// QEMU runs at least this often, so that its CPU timers advance.
constexpr std::uint64_t longest_stretch = 1U << 22U;
/// An IT instruction and the four that it governs.
constexpr Address max_block_size = 18;

} // namespace

Accelerator::Accelerator(const Target& target, const HybridBinding& hybrid, QemuGuest& guest,
                         const PointSet& breakpoints, const PointSet& wake_points)
    : Mirror(guest.memory()), UnicornRunner(target, hybrid.prepare), hybrid_(hybrid), guest_(guest),
      breakpoints_(breakpoints), wake_points_(wake_points),
      bridge_(target, hybrid, guest.stub_registers(), cpu_) {
  if (!guest.memory().is_direct()) {
    throw Unsupported("this system does not let a process read its child's memory");
  }
}

bool Accelerator::needs_qemu(const Visit& visit) {
  const ByteView code = code_at(*this, visit.address);
  return stepped_blocks_.contains(visit.address) ||
         hybrid_.needs_qemu(abi_, code.first(std::min(visit.size, code.size())), pc_);
}

bool Accelerator::can_start(bool single_step) {
  // Unicorn could not end such a step inside an IT block or a delay slot.
  if (single_step && (hybrid_.unfinished_block_bits != 0 || abi_.has_delay_slots)) {
    return false;
  }
  return bridge_.can_cross();
}

void Accelerator::watch_for_breakpoint(Address address) {
  unsettle(address);
  if (hybrid_.unfinished_block_bits == 0) {
    return;
  }
  for (Address start = address - max_block_size; start != address; start += 2) {
    const auto instruction = decode_at(decoder(), abi_, guest_, start | abi_.mode_mask);
    if (instruction && instruction->predicates != 0) {
      stepped_blocks_.insert(start);
      unsettle(start);
    }
  }
}

void Accelerator::unmap(AddressRange range) {
  // A translation that starts on the page before may reach into this one.
  forget_code({range.begin - std::min(range.begin, page_size), range.end});
  uc_mem_unmap(cpu_.handle(), range.begin, range.size());
  remove(range);
}

void Accelerator::forget_memory(AddressRange range) {
  for (Address address = range.begin; address < range.end; address = page_of(address) + page_size) {
    if (const Region* region = region_at(address); region != nullptr && !region->mapping.writable) {
      unmap(region->mapping.range);
      followed_map_version_ = 0;
    }
  }
}

void Accelerator::follow_map() {
  if (std::exchange(followed_map_version_, guest_.map().version()) == guest_.map().version()) {
    return;
  }
  const std::vector<ChildMapping>& wanted = guest_.map().mappings();
  std::vector<AddressRange> gone;
  for (const auto& [end, region] : regions()) {
    if (const ChildMapping* now = mapping_at(wanted, end - 1);
        now == nullptr || *now != region.mapping) {
      gone.push_back(region.mapping.range);
    }
  }
  for (const AddressRange range : gone) {
    unmap(range);
  }
  for (const ChildMapping& mapping : wanted) {
    if (!regions().contains(mapping.range.end)) {
      const unsigned access =
          UC_PROT_READ | UC_PROT_EXEC | (mapping.writable ? UC_PROT_WRITE : UC_PROT_NONE);
      check_unicorn(uc_mem_map_ptr(cpu_.handle(), mapping.range.begin, mapping.range.size(), access,
                                   add(mapping).pages.data()),
                    fmt::format("map memory at {:#x}", mapping.range.begin));
    }
  }
}

bool Accelerator::may_be_rewritten(Address page) {
  const Region* region = region_at(page);
  return region != nullptr && (region->mapping.writable || region->mapping.shared);
}

bool Accelerator::is_shared(Address address) {
  const Region* region = region_at(address);
  return region != nullptr && region->mapping.shared;
}

Accelerator::Outcome Accelerator::run_stretch(const Stretch& stretch) {
  follow_map();
  if (guest_.gate().has_seen_threads()) {
    expect_other_writers();
  }
  bridge_.to_unicorn();
  stretch_ = stretch;
  observer_ = stretch.observer;
  pace_ = stretch.pace;
  pc_ = guest_.pc();
  started_at_ = instructions_run();
  next_look_at_ = started_at_ + std::min(first_look, stretch.max_instructions + 1);
  spin_sample_.reset();
  must_pause_ = false;

  const Access access(*this);
  is_running_ = true;
  // Whatever the observer throws, the guest goes back to QEMU whole.
  std::exception_ptr thrown;
  try {
    run_until_end();
  } catch (...) {
    thrown = std::current_exception();
  }
  is_running_ = false;
  release();
  bridge_.to_qemu(pc_);
  if (thrown) {
    std::rethrow_exception(thrown);
  }
  // The hook also saw the instruction that did not run.
  const std::uint64_t seen = instructions_run() - started_at_;
  return {.end = *end_, .pace = pace_, .instructions = seen - std::min<std::uint64_t>(seen, 1)};
}

void Accelerator::run_until_end() {
  end_.reset();
  is_first_ = true;
  while (!end_) {
    set_budget(1);
    if (const std::optional<Fault> fault = run()) {
      // QEMU repeats the instruction, and either copes or raises the right signal.
      end_ = End::faulted;
      if (fault->is_fetch() && !is_first_) {
        observe();
      }
    }
  }
}

void Accelerator::observe() {
  if (observer_ != nullptr &&
      (pace_ == Pace::every_instruction || wake_points_.contains(abi_.without_mode(pc_)))) {
    pace_ = observer_->on_instruction(*this, pc_);
  }
}

UnicornRunner::Settled Accelerator::attend(const Visit& visit) {
  if (visit.rewritten && observer_ != nullptr) {
    observer_->on_code_changed(*visit.rewritten);
  }
  if (has_stale_code(visit)) {
    leave();
    return Settled::never;
  }
  if (!is_first_ && !visit.is_repeat) {
    observe();
  }
  end_ = reason_to_leave(visit);
  is_first_ = false;
  if (end_) {
    leave();
    return Settled::never;
  }
  const bool is_urgent = stretch_.single_step || must_pause_;
  set_budget(is_urgent ? 1 : next_look_at_ - instructions_run());
  if (breakpoints_.contains(visit.address) || is_shared(visit.address) ||
      (spin_sample_ && spin_sample_->first == pc_)) {
    return Settled::never;
  }
  return wake_points_.contains(visit.address) ? Settled::while_observed : Settled::always;
}

/// Unicorn notices its own stores to code, but not the kernel's, nor those through a second mapping
/// of the same memory. It then has to start the instruction again.
bool Accelerator::has_stale_code(const Visit& visit) {
  if (visit.rewritten) {
    drop_translations(page_of(visit.address));
  } else if (holds_shared_memory() && is_shared(visit.address) &&
             !region_at(visit.address)->mapping.writable) {
    release();
  } else {
    return false;
  }
  return can_leave_at(visit);
}

std::optional<Accelerator::End> Accelerator::reason_to_leave(const Visit& visit) {
  const bool is_new = !is_first_ && !visit.is_repeat;
  if ((!is_first_ && stretch_.single_step) || (is_new && breakpoints_.contains(visit.address))) {
    return End::arrived;
  }
  if (needs_qemu(visit)) {
    return End::needs_qemu;
  }
  must_pause_ =
      must_pause_ || is_spinning() || (instructions_run() >= next_look_at_ && wants_pause());
  return must_pause_ && !is_first_ && can_leave_at(visit) ? std::optional(End::paused)
                                                          : std::nullopt;
}

bool Accelerator::wants_pause() {
  const std::uint64_t done = instructions_run() - started_at_;
  if (done > stretch_.max_instructions) {
    return true;
  }
  next_look_at_ =
      instructions_run() + std::min(look_interval, stretch_.max_instructions + 1 - done);
  if (guest_.gate().has_waiter()) {
    spin_sample_ = {pc_, registers(all_slots)};
  }
  return done >= (guest_.gate().has_waiter() ? time_slice : longest_stretch) ||
         holds_shared_memory() || guest_.has_news();
}

bool Accelerator::is_spinning() {
  if (!spin_sample_ || spin_sample_->first != pc_) {
    return false;
  }
  const RegisterSet before = std::exchange(spin_sample_, std::nullopt)->second;
  return registers(all_slots).values == before.values && !has_changes();
}

/// A jump's destination is never in a delay slot or an IT block, and every loop has one.
bool Accelerator::can_leave_at(const Visit& visit) const {
  return (hybrid_.unfinished_block_bits == 0 && !abi_.has_delay_slots) ||
         visit.address <= visit.previous || visit.address - visit.previous > max_block_size;
}

} // namespace jitrig
