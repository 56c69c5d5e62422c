#include "harness/oracle/scribe.hpp"

#include "harness/oracle/site_cache.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// QEMU's own object declares 128 MiB of text.
constexpr std::uint64_t max_unit_code = std::uint64_t{1} << 24U;
/// Saves lie near the two ends of a frame, or where provenance saw them go.
constexpr Address sampled_margin = 512;
constexpr std::uint64_t max_snapshot_frame = std::uint64_t{1} << 18U;
constexpr std::uint64_t max_snapshot_bytes = std::uint64_t{1} << 28U;
/// Kept on both sides of a snapshot's frame, for a red zone, a linkage area and a last call.
constexpr std::uint64_t snapshot_margin = 320;

/// Adds what can be read of `range`, unless a piece has it already.
void keep_piece(std::vector<MemoryPiece>& pieces, Memory& memory, AddressRange range) {
  const auto has_it = [&](const MemoryPiece& piece) {
    return piece.address <= range.begin && range.end <= piece.address + piece.bytes.size();
  };
  if (range.begin < range.end && std::ranges::none_of(pieces, has_it)) {
    pieces.push_back({range.begin, read_readable(memory, range)});
  }
}

} // namespace

std::vector<MemoryPiece> read_frame(const Abi& abi, const Subject& subject,
                                    const RegisterSet& registers) {
  std::vector<MemoryPiece> pieces;
  const auto keep = [&](AddressRange range) { keep_piece(pieces, subject.machine, range); };
  const auto bias = static_cast<Address>(abi.stack_bias);
  const Address sp = registers.values[abi.slot_of(abi.stack_pointer)] + bias;
  const Address top = subject.frame.caller_sp + bias;
  keep({top - std::min(sampled_margin, top - sp + abi.red_zone), top + abi.linkage_size});
  for (const Provenance::Home& home : subject.known.provenance.homes()) {
    keep({home.address, home.address + home.size});
  }
  // A frame that was realigned keeps its link to the caller next to the frame pointer.
  const Address fp = registers.values[abi.slot_of(abi.frame_pointer)] + bias;
  if (fp >= sp && fp < top) {
    keep({std::max(sp, fp - sampled_margin / 8), fp});
  }
  keep({sp, std::min(top, sp + sampled_margin / 8)});
  return pieces;
}

Id Scribe::announce(CodeUnit& unit) {
  if (unit.id == 0) {
    unit.id = journal_.new_id();
    journal_.write(record::Unit{unit.id, unit.shared_from_this(), unit.object.load_bias()});
  }
  return unit.id;
}

Id Scribe::announce(RunningFunction& function, Memory& memory) {
  if (function.id == 0) {
    const Id unit = announce(*function.unit);
    function.id = journal_.new_id();
    const Bytes& code = function.detail().code;
    journal_.write(
        record::Function{.id = function.id,
                         .unit = unit,
                         .name = function.name,
                         .range = function.range,
                         .under_test = function.under_test,
                         .replaced = function.replaced,
                         .is_provisional = function.is_provisional,
                         .origins = function.origins,
                         .tables = function.tables,
                         .preserved = function.preserved,
                         .mode = function.mode,
                         .code = code.empty() ? read_function_code(function, memory) : code});
  }
  return function.id;
}

Spot Scribe::spot_of(const Site& site, View view, Memory& memory) {
  return {announce(*site.function, memory), abi_.without_mode(site.pc) - site.function->range.begin,
          view};
}

void Scribe::note_code(CodeUnit& unit, bool is_running, Memory& memory) {
  record::UnitCode code{.unit = announce(unit), .is_running = is_running};
  if (const ObjectSection* text = unit.object.find_section(".text");
      keeps_text_ && text != nullptr && text->bytes.empty()) {
    const Address begin = text->range.begin;
    keep_piece(code.pieces, memory, {begin, begin + std::min(text->range.size(), max_unit_code)});
  }
  std::uint64_t budget = is_running ? max_unit_code : 0;
  for (const AddressRange range : unit.claimed_ranges()) {
    if (range.size() <= budget && unit.object.bytes_at(range).empty()) {
      budget -= range.size();
      code.pieces.push_back({range.begin, read_readable(memory, range)});
    }
  }
  journal_.write(std::move(code));
}

void Scribe::note_publication(CodeUnit& unit, Memory& memory) {
  if (announce(unit); keeps_text_ && unit.origin == Origin::jit_interface) {
    note_code(unit, false, memory);
  }
}

bool Scribe::note_first_visit(const Site& site, Memory& memory) {
  RunningFunction& function = *site.function;
  if (CodeUnit& unit = *function.unit;
      unit.is_generated() && !std::exchange(unit.has_run, true) && !unit.has_only_names()) {
    note_code(unit, true, memory);
  }
  const Spot spot = spot_of(site, View::interrupted, memory);
  record::Instruction ran{spot.function, spot.offset,
                          static_cast<std::uint8_t>(site.pc & abi_.mode_mask)};
  // JITs patch their code; show what ran last.
  RunningFunction::Detail& detail = function.detail();
  if (const ByteView bytes = ByteView(site.body().bytes).first(site.size);
      spot.offset + bytes.size() <= detail.code.size() &&
      !std::ranges::equal(bytes, ByteView(detail.code).subspan(spot.offset, bytes.size()))) {
    ran.patched.assign(bytes.begin(), bytes.end());
    std::ranges::copy(bytes, detail.code.begin() + static_cast<std::ptrdiff_t>(spot.offset));
  }
  journal_.write(std::move(ran));
  detail.executed.push_back(spot.offset);
  return detail.executed.size() == 1;
}

void Scribe::note_gap(RunningFunction& function, const std::string& reason) {
  if (function.detail().gaps.insert(reason).second) {
    journal_.write(record::Gap{function.id, reason});
  }
}

void Scribe::take_sample(const Site& site, const Subject& subject) {
  if (samples_ == max_samples) {
    return;
  }
  ++samples_;
  Machine& machine = subject.machine;
  auto sample = std::make_unique<record::Sample>(
      record::Sample{.spot = spot_of(site, subject.view, machine),
                     .mode = static_cast<std::uint8_t>(site.pc & abi_.mode_mask),
                     .return_distance = site.return_distance,
                     .registers = subject.view == View::interrupted ? machine.registers(all_slots)
                                                                    : subject.registers,
                     .caller = subject.frame.caller(),
                     .knowledge = subject.known});
  sample->stack = read_frame(abi_, subject, sample->registers);
  journal_.write(std::move(sample));
}

void Scribe::take_snapshot(const Site& site, const Subject& subject, const Evidence& evidence) {
  const auto depth = static_cast<std::uint64_t>(evidence.truth->cfa.offset);
  if (!evidence.declared || depth > max_snapshot_frame || snapshot_bytes_ > max_snapshot_bytes) {
    return;
  }
  const Activation& frame = subject.frame;
  const Address cfa = frame.caller_sp + static_cast<Address>(abi_.cfa_above_caller_sp);
  const Address lowest =
      (cfa - depth + static_cast<Address>(abi_.stack_bias) - snapshot_margin) & ~Address{15};
  auto snapshot = std::make_unique<record::Snapshot>(
      record::Snapshot{.spot = spot_of(site, subject.view, subject.machine),
                       .declared = evidence.declared->row(),
                       .truth = *evidence.truth,
                       .registers = subject.machine.registers(all_slots),
                       .caller = frame.entry.unpack(),
                       .caller_sp = frame.caller_sp,
                       .link_value = frame.return_address - abi_.return_address_offset,
                       .stack_address = lowest,
                       .stack = read_readable(subject.machine, {lowest, cfa + snapshot_margin})});
  if (snapshot->stack.size() >= cfa - lowest) {
    snapshot_bytes_ += sizeof(record::Snapshot) + snapshot->stack.size();
    journal_.write(std::move(snapshot));
  }
}

} // namespace jitrig
