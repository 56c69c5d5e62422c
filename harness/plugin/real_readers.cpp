#include "harness/plugin/real_readers.hpp"

#include "harness/plugin/descriptors.hpp"
#include "harness/unwind/reader_profiles.hpp"

#include <fmt/core.h>

namespace jitrig {

RealReaders::RealReaders(const Target& target, Oracle& oracle, Correspondent& correspondent)
    : oracle_(oracle), correspondent_(correspondent),
      settings_(correspondent.settings().real_readers),
      sampler_(oracle.abi, oracle.sites, oracle.scribe) {
  if (!settings_.walker.empty()) {
    oracle.files.add_source(walker_.emplace(target, oracle, correspondent));
  }
}

void RealReaders::ask(GuestThread& thread, Site& site, std::uintptr_t host_pc) {
  if (walker_ && !walker_->is_ready()) {
    has_told_of_wait_ = true;
    const bool has_others = settings_.lockstep || settings_.profiler;
    correspondent_.say(message::Unchecked{
        fmt::format("{} was not run before `main`, after `exit`, or while it was not loaded{}",
                    settings_.walker, has_others ? "; nor was any other real reader" : "")});
    return;
  }
  thread.machine.stand_at(site.pc);
  const CallStack& stack = thread.inspector.tracker().stack();
  const std::optional<Sample> sample = sampler_.take(site, stack, thread.machine);
  if (!sample) {
    return;
  }
  std::size_t reach = sample->frames.size();
  if (walker_) {
    Reading reading = walker_->read(thread, site, *sample, host_pc);
    if (reading.outcome != Reading::Outcome::agrees) {
      const bool has_returned = reading.outcome < Reading::Outcome::crash;
      reach = std::min<std::size_t>(reach, has_returned ? reading.level : 0);
    }
    correspondent_.write(std::move(reading));
  }
  if (settings_.lockstep) {
    halt_for_debuggers(thread, site, *sample);
  }
  if (settings_.profiler) {
    send_to_profiler(*sample, thread.machine);
  }
  Sampler::note_reach(stack, reach);
}

void RealReaders::halt_for_debuggers(GuestThread& thread, const Site& site, const Sample& sample) {
  const CallStack& stack = thread.inspector.tracker().stack();
  Halt halt{.reason = Halt::Reason::sample,
            .spot = sample.frames[sample.subject].spot,
            .callers = thread.inspector.tracker().true_callers(sample.fresh - 1),
            .sample = sample};
  // A register can be asked for only across frames that preserve it, and whose table says how.
  SlotMask held = all_slots;
  const Site* inside = &site;
  for (std::size_t index = 0; index < halt.callers.size(); ++index) {
    const Activation& frame = stack.at(stack.depth() - 1 - index);
    Instance* instance = inside != nullptr ? inside->instance : nullptr;
    const bool has_table = instance != nullptr &&
                           (find_tables(*instance, sample.frames[index].pc - (index != 0 ? 1 : 0)) &
                            reader_bit(Reader::debugger)) != 0;
    held &= has_table ? instance->preserved & ~frame.peek().waived : 0;
    halt.callers[index].registers.known &=
        held | slot_bit(oracle_.abi.slot_of(oracle_.abi.stack_pointer));
    inside = frame.call_site;
  }
  oracle_.options.on_halt(halt, thread.machine);
}

void RealReaders::note_registration(Machine& machine) {
  if (settings_.lockstep) {
    oracle_.options.on_halt({.reason = Halt::Reason::registration}, machine);
  }
}

void RealReaders::send_to_profiler(const Sample& sample, Machine& machine) {
  // What lies above the last frame that is compared could only mislead a walk that is wrong anyway.
  constexpr Address margin = 512;
  const Address sp = sample.frames.front().sp;
  const Address size = std::min<Address>(usual_profile(Reader::perf).stack_bytes,
                                         sample.frames[sample.required - 1].sp + margin - sp);
  correspondent_.say(std::make_unique<message::Profiled>(
      message::Profiled{current_time(), sample, machine.registers(all_slots),
                        read_readable(machine, range_from(sp, size))}));
}

void RealReaders::note_mapping(AddressRange range, bool is_executable, int file,
                               std::uint64_t offset) {
  if (!settings_.profiler) {
    return;
  }
  note_unmapping(range);
  const message::Mapped mapped{current_time(), range, offset, is_executable,
                               file >= 0 ? path_of_descriptor(file) : ""};
  if (file >= 0) {
    file_mappings_[range.begin] = mapped;
  }
  if (file >= 0 || is_executable) {
    correspondent_.say(mapped);
  }
}

void RealReaders::note_made_executable(AddressRange range) {
  if (!settings_.profiler) {
    return;
  }
  message::Mapped mapped{.time = current_time(), .range = range, .is_executable = true};
  const auto after = file_mappings_.upper_bound(range.begin);
  if (after != file_mappings_.begin() && std::prev(after)->second.range.contains(range.begin)) {
    const message::Mapped& whole = std::prev(after)->second;
    mapped.path = whole.path;
    mapped.offset = whole.offset + (range.begin - whole.range.begin);
  }
  correspondent_.say(mapped);
}

void RealReaders::note_unmapping(AddressRange range) {
  file_mappings_.erase(file_mappings_.lower_bound(range.begin),
                       file_mappings_.lower_bound(range.end));
}

} // namespace jitrig
