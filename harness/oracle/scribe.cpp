#include "harness/oracle/scribe.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// QEMU's own object declares 128 MiB of text.
constexpr std::uint64_t max_unit_code = std::uint64_t{1} << 24U;

} // namespace

Scribe::Scribe(const Abi& abi, Journal& journal, bool keeps_text)
    : abi_(abi), journal_(journal), keeps_text_(keeps_text) {
  start_process();
}

void Scribe::start_process() {
  // The visits before a fork are the parent's to report.
  for (Segment* segment : std::exchange(visited_segments_, {})) {
    segment->unreported_visits = 0;
  }
  for (const Site* site : std::exchange(visited_sites_, {})) {
    site->body().unreported_visits = 0;
  }
  const Id parent = std::exchange(process_, new_id());
  packer_ = ObservationPacker(abi_, process_);
  write(record::Process{process_, parent, static_cast<std::uint32_t>(getpid()), current_time()});
}

Id Scribe::announce(CodeUnit& unit) {
  if (unit.id == 0) {
    unit.id = new_id();
    write(record::Unit{unit.id, unit.shared_from_this(), unit.object.load_bias()});
  }
  return unit.id;
}

Id Scribe::announce(Instance& instance, Memory& memory, std::vector<Address> aliases) {
  if (instance.id != 0) {
    return instance.id;
  }
  const Id unit = announce(*instance.unit);
  instance.id = new_id();
  const Instance::Detail& detail = instance.detail();
  const bool has_code = detail.time != 0;
  const Origins second = instance.second_unit ? origin_bit(instance.second_unit->origin) : 0;
  write(record::Instance{
      .id = instance.id,
      .unit = unit,
      .process = process_,
      .time = has_code ? detail.time : current_time(),
      .name = instance.name,
      .range = instance.range,
      .is_chosen = instance.is_chosen,
      .replaced = instance.replaced,
      .is_in_file = instance.is_in_file,
      .origins = static_cast<Origins>(origin_bit(instance.unit->origin) | second),
      .tables = instance.tables,
      .thrower = static_cast<std::uint8_t>(instance.thrower - reader_profiles().data()),
      .preserved = instance.preserved,
      .mode = instance.mode,
      .code = has_code ? detail.code : read_listed_code(instance.range, memory),
      .aliases = std::move(aliases)});
  return instance.id;
}

Spot Scribe::spot_of(const Site& site, View view, Memory& memory) {
  return {announce(*site.instance, memory), abi_.without_mode(site.pc) - site.instance->range.begin,
          view};
}

void Scribe::note_code(CodeUnit& unit, bool is_running, Memory& memory) {
  record::UnitCode code{.unit = announce(unit), .is_running = is_running};
  if (const ObjectSection* text = unit.object.find_section(".text");
      keeps_text_ && text != nullptr && text->bytes.empty() && text->range.size() != 0) {
    const AddressRange kept =
        range_from(text->range.begin, std::min(text->range.size(), max_unit_code));
    code.pieces.push_back({kept.begin, read_readable(memory, kept)});
  }
  std::uint64_t budget = is_running ? max_unit_code : 0;
  for (const AddressRange range : unit.claimed_ranges()) {
    if (range.size() <= budget && unit.object.bytes_at(range).empty()) {
      budget -= range.size();
      code.pieces.push_back({range.begin, read_readable(memory, range)});
    }
  }
  write(std::move(code));
}

void Scribe::note_publication(CodeUnit& unit, Memory& memory) {
  announce(unit);
  if (keeps_text_ && unit.origin == Origin::jit_interface) {
    note_code(unit, false, memory);
  }
}

void Scribe::note_map_lines(std::vector<Publication> lines, Memory& memory) const {
  for (Publication& line : lines) {
    line.code = read_listed_code(line.range(abi_), memory);
  }
  write(record::MapLines{process_, current_time(), std::move(lines)});
}

void Scribe::note_patch(Instance& instance, ByteView now) {
  Instance::Detail& detail = instance.detail();
  if (instance.id == 0) {
    detail.time = current_time();
    return;
  }
  record::Patch patch{instance.id, current_time()};
  for (std::size_t offset = 0; offset < now.size(); ++offset) {
    if (now[offset] == detail.code[offset]) {
      continue;
    }
    if (patch.changes.empty() || offset > patch.changes.back().range().end + max_instruction_size) {
      patch.changes.push_back({offset});
    }
    MemoryPiece& change = patch.changes.back();
    const ByteView more = now.subspan(change.range().end, offset + 1 - change.range().end);
    change.bytes.insert(change.bytes.end(), more.begin(), more.end());
  }
  ++instance.versions;
  write(std::move(patch));
}

void Scribe::note_end(const Instance& instance, bool is_unmapped) const {
  // The parent's copy lives on when a forked child's ends.
  if (instance.id != 0 && instance.unit->is_generated() && instance.detail_->process == process_) {
    write(record::InstanceEnd{instance.id, current_time(), is_unmapped});
  }
}

void Scribe::tell_of_run(const Site& site, Memory& memory) {
  Instance& instance = *site.instance;
  if (CodeUnit& unit = *instance.unit; unit.is_registered() && !unit.has_run) {
    unit.has_run = true;
    note_code(unit, true, memory);
  }
  const Spot spot = spot_of(site, View::interrupted, memory);
  site.body().versions_told = instance.versions;
  write(record::Instruction{spot.instance, spot.offset, instance.versions - 1, site.size,
                            static_cast<std::uint8_t>(site.pc & abi_.mode_mask)});
}

void Scribe::note_unchecked(const Site& site, std::string_view reason, Memory& memory) {
  const std::size_t hash = std::hash<std::string_view>{}(reason);
  if (site.body().reason_told != hash) {
    site.body().reason_told = hash;
    const Spot spot = spot_of(site, View::interrupted, memory);
    write(record::Unchecked{spot.instance, spot.offset, std::string(reason)});
  }
}

void Scribe::report(const char* code, const Instance* instance, std::string message,
                    Readers readers, Severity severity) {
  const Fault fault{code, instance != nullptr ? instance->name : ""};
  if (!reported_.contains(fault)) {
    reported_.insert(fault);
    write(SourceFault{code, fault.function, std::move(message), readers, severity,
                      instance != nullptr ? instance->unit->producer() : "",
                      instance != nullptr && instance->unit->is_generated(),
                      instance != nullptr && instance->unit->is_system_library});
  }
}

void Scribe::count_visit(Site& site) {
  if (site.body().unreported_visits == 0) {
    visited_sites_.push_back(&site);
  }
  ++site.body().unreported_visits;
}

void Scribe::report_visits() {
  for (Segment* segment : std::exchange(visited_segments_, {})) {
    const std::uint64_t visits = segment->unreported_visits.exchange(0, std::memory_order_relaxed);
    for (const Segment::Step& step : segment->steps) {
      if (step.is_checked && visits != 0) {
        count_visit(*step.site);
        step.site->body().unreported_visits += visits - 1;
      }
    }
  }
  for (const Site* site : std::exchange(visited_sites_, {})) {
    const Instance& instance = *site->instance;
    write(record::Visits{instance.id, abi_.without_mode(site->pc) - instance.range.begin,
                         std::exchange(site->body().unreported_visits, 0)});
  }
}

} // namespace jitrig
