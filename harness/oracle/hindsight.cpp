#include "harness/oracle/hindsight.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/oracle/judge/notebook.hpp"

#include <fmt/core.h>
#include <utility>

namespace jitrig {
namespace {

constexpr Address hindsight_page_size = 256;

/// How many of the oldest and of the newest functions at one place are looked at for a record.
constexpr std::size_t max_rivals = 64;

} // namespace

Hindsight::PackedRegisters::PackedRegisters(const RegisterSet& registers) : known(registers.known) {
  values.reserve(static_cast<std::size_t>(std::popcount(known)));
  for_each_slot(known, [&](Slot slot) { values.push_back(registers.values[slot]); });
}

RegisterSet Hindsight::PackedRegisters::unpack() const {
  RegisterSet registers;
  auto value = values.begin();
  for_each_slot(known, [&](Slot slot) { registers.set(slot, *value++); });
  return registers;
}

Hindsight::Step& Hindsight::step_of(const Site& site) {
  const Address address = oracle_.abi.without_mode(site.pc);
  Run& run = runs_[site.function];
  const Address page = address / hindsight_page_size;
  if (const auto near = run.lower_bound(page * hindsight_page_size);
      near == run.end() || near->first / hindsight_page_size != page) {
    by_page_[page].push_back(&run);
  }
  return run.try_emplace(address, Step{&site, site.function, site.function->origins}).first->second;
}

void Hindsight::keep(const Site& site, const Subject& subject) {
  const Abi& abi = oracle_.abi;
  const Activation& frame = subject.frame;
  const auto size = static_cast<std::uint32_t>(
      frame.caller_sp - subject.registers.values[abi.slot_of(abi.stack_pointer)]);
  std::vector<Moment>& moments = step_of(site).moments;
  const auto is_alike = [&](const Moment& other) {
    return other.view == subject.view && other.frame_size == size;
  };
  if (frame.kind != Activation::Kind::called || frame.sp_before_switch != 0 ||
      std::ranges::any_of(moments, is_alike) ||
      std::ranges::count(moments, subject.view, &Moment::view) > 1) {
    return;
  }
  if (++moments_ > max_moments) {
    oracle_.scribe.note_gap(
        *site.function,
        fmt::format(
            "it ran past the limit of {} instructions that are kept for a table that comes late",
            max_moments));
    return;
  }
  const RegisterSet registers =
      subject.view == View::interrupted ? subject.machine.registers(all_slots) : subject.registers;
  Frame now{frame.return_address, frame.caller_sp, PackedRegisters(frame.entry.unpack()),
            read_frame(abi, subject, registers)};
  if (!last_frame_ || *last_frame_ != now) {
    last_frame_ = std::make_shared<Frame>(std::move(now));
  }
  if (!last_knowledge_ || *last_knowledge_ != subject.known) {
    last_knowledge_ = std::make_shared<Knowledge>(subject.known);
  }
  moments.push_back({subject.view, size, last_frame_, last_knowledge_, PackedRegisters(registers)});
}

/// Those with an instruction in the range that no record of this origin has taken.
std::vector<Hindsight::Run*> Hindsight::runs_in(AddressRange range, Origin origin) const {
  std::vector<Run*> found;
  const auto consider = [&](Run* run) {
    const bool is_open = std::any_of(
        run->lower_bound(range.begin), run->lower_bound(range.end),
        [&](const auto& step) { return (step.second.origins & origin_bit(origin)) == 0; });
    if (is_open && std::ranges::count(found, run) == 0) {
      found.push_back(run);
    }
  };
  for (auto page = by_page_.lower_bound(range.begin / hindsight_page_size);
       page != by_page_.end() && page->first * hindsight_page_size < range.end; ++page) {
    const std::vector<Run*>& rivals = page->second;
    for (std::size_t index = 0; index < rivals.size(); ++index) {
      index = index == max_rivals ? std::max(index, rivals.size() - max_rivals) : index;
      consider(rivals[index]);
    }
  }
  return found;
}

/// Memory is reused, so the instructions must be those of the record. JITs patch a few.
bool Hindsight::is_run_of(const Run& run, AddressRange range, ByteView code, bool exactly) const {
  std::size_t ran = 0;
  std::size_t changed = 0;
  for (auto at = run.lower_bound(range.begin); at != run.end() && at->first < range.end; ++at) {
    const auto& [address, step] = *at;
    const ByteView recorded = clipped(code, address - range.begin, step.site->size);
    ++ran;
    changed +=
        std::ranges::equal(recorded, ByteView(step.site->body().bytes).first(step.site->size)) ? 0
                                                                                               : 1;
  }
  return exactly ? changed == 0 : changed * 3 <= ran;
}

void Hindsight::adopt(const PerfFile::Units& units, Memory& memory) {
  if (runs_.empty()) {
    return;
  }
  Notebook notebook(oracle_);
  // Of a perf map's entries, which have no code to compare, the latest describes what is there now.
  for (const bool exactly : {true, false}) {
    for (std::size_t index = 0; index < units.size(); ++index) {
      const bool is_map = units[index]->origin == Origin::perf_map;
      if (!is_map || !exactly) {
        adopt(units[is_map ? units.size() - 1 - index : index], exactly, notebook, memory);
      }
    }
  }
  adopters_.clear();
  judged_.clear();
}

void Hindsight::adopt(const std::shared_ptr<CodeUnit>& unit, bool exactly, Notebook& notebook,
                      Memory& memory) {
  const AddressRange range = unit->object.functions().at(0).range;
  const std::vector<Run*> runs = runs_in(range, unit->origin);
  if (runs.empty()) {
    return;
  }
  const CodeFunction described = unit->function_at(range.begin).value();
  const ByteView recorded = unit->object.bytes_at(range);
  const Bytes code = recorded.empty() ? read_function_code(described, memory)
                                      : Bytes(recorded.begin(), recorded.end());
  const UnwinderKind kind = oracle_.options.unwinder.kind;
  const bool keeps_chain =
      kind == UnwinderKind::frame_pointer || (kind == UnwinderKind::cfi && unit->has_only_names());
  for (Run* run : runs) {
    if (!is_run_of(*run, range, code, exactly)) {
      continue;
    }
    RunningFunction*& adopter = adopters_[unit.get()];
    if (adopter == nullptr) {
      adopter = &oracle_.sites.add_function(described, {}, range.begin);
      adopter->detail().code = code;
    }
    const RunningFunction* last_owner = nullptr;
    RunningFunction* judged = nullptr;
    std::int64_t checks = 0;
    for (auto at = run->lower_bound(range.begin); at != run->end() && at->first < range.end; ++at) {
      Step& step = at->second;
      if ((step.origins & origin_bit(unit->origin)) != 0) {
        continue;
      }
      const bool needs_no_chain = (step.origins & registered_origins) != 0 &&
                                  !step.owner->is_provisional && unit->has_only_names();
      RunningFunction& owner = step.owner->unit->origin > unit->origin ? *step.owner : *adopter;
      if (std::exchange(last_owner, step.owner) != step.owner) {
        const Id to = owner.under_test ? oracle_.scribe.announce(owner, memory) : 0;
        oracle_.scribe.journal().write(record::Adopted{
            oracle_.scribe.announce(*step.owner, memory), to, range, adopter->origins,
            needs_no_chain ? Readers{0} : adopter->tables, keeps_chain});
        // It has the owner's name and place, and the new table alone.
        judged = &judged_.emplace_back();
        static_cast<CodeFunction&>(*judged) = {.unit = unit, .range = owner.range};
        judged->id = to;
        judged->under_test = true;
        judged->preserved = owner.preserved;
        judged->tables = adopter->tables;
        judged->origins = origin_bit(Origin::jitdump); // So that nothing more is kept of it.
      }
      // The chain has been checked all along, wherever perf had nothing else.
      const bool knew_chain =
          kind == UnwinderKind::frame_pointer ||
          (step.origins & (origin_bit(Origin::unpublished) | origin_bit(Origin::perf_map))) != 0;
      const bool has_table = (step.origins & origin_bit(Origin::jitdump)) != 0;
      if (owner.under_test && !has_table && !needs_no_chain && !(keeps_chain && knew_chain)) {
        judge(step, *judged, notebook, memory);
      }
      checks += step.owner->is_provisional && owner.under_test && !step.moments.empty() &&
                        adopter->tables != 0
                    ? 1
                    : 0;
      step.origins |= origin_bit(unit->origin);
      step.owner = &owner;
      if (unit->origin == Origin::jitdump) {
        moments_ -= std::exchange(step.moments, {}).size();
      }
    }
    oracle_.scribe.journal().write(record::Checks{checks});
  }
}

void Hindsight::judge(const Step& step, RunningFunction& function, Notebook& notebook,
                      Memory& memory) {
  SiteBody body{.instruction = step.site->body().instruction};
  Site site{.pc = step.site->pc,
            .function = &function,
            .body_ = &body,
            .under_test = true,
            .return_distance = step.site->return_distance};
  for (const Moment& moment : step.moments) {
    oracle_.row_at(site, moment.view, memory); // An unwinder may need more memory than was kept.
    Activation frame{.kind = Activation::Kind::called,
                     .return_address = moment.frame->return_address,
                     .caller_sp = moment.frame->caller_sp,
                     .own = std::make_unique<Knowledge>(*moment.knowledge),
                     .entry = TargetRegisters(oracle_.abi.registers.size())};
    frame.entry.assign(moment.frame->entry.unpack());
    const RegisterSet registers = moment.registers.unpack();
    RecordedMachine machine(site.pc, registers, moment.frame->stack);
    notebook.check(site, moment.view, registers, frame, machine);
  }
}

} // namespace jitrig
