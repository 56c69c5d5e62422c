#include "harness/oracle/judge/witness.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// With room on both sides for a red zone, a linkage area and a last call. Empty for a frame that
/// is too large or on another stack.
AddressRange whole_frame(const Abi& abi, const Subject& subject) {
  constexpr std::uint64_t max_size = std::uint64_t{1} << 18U;
  constexpr std::uint64_t margin = 320;
  const Address sp = subject.registers.values[abi.slot_of(abi.stack_pointer)];
  const Address cfa = subject.frame.caller_sp + static_cast<Address>(abi.cfa_above_caller_sp);
  if (cfa - sp > max_size) {
    return {};
  }
  return {(sp + static_cast<Address>(abi.stack_bias) - margin) & ~Address{15}, cfa + margin};
}

} // namespace

/// The parts of a frame that a right row could read. With `has_chain`, the judge has just compared
/// that.
void Witness::choose_parts(const Subject& subject, const Activation& frame,
                           const Invariants* earlier, bool has_chain) {
  parts_.clear();
  const auto keep = [&](AddressRange range) {
    const auto has_it = [&](AddressRange part) {
      return part.begin <= range.begin && range.end <= part.end;
    };
    if (range.begin < range.end && std::ranges::none_of(parts_, has_it)) {
      const bool is_whole = subject.machine.view(range) != nullptr;
      parts_.push_back(
          is_whole ? range : range_from(range.begin, read_readable(subject.machine, range).size()));
    }
  };
  const auto bias = static_cast<Address>(abi_.stack_bias);
  const auto keep_near = [&](DwarfRegister reg, Address below, Address above) {
    const Address address = subject.registers.values[abi_.slot_of(reg)] + bias;
    keep({address - below, address + above});
  };
  keep(keeps_whole_frames_ ? whole_frame(abi_, subject) : AddressRange{});
  keep(top_of_frame(abi_, subject));
  for (const Provenance::Home& home : subject.known.provenance.homes()) {
    keep(range_from(home.address, home.size));
  }
  for (const ValueCheck& place :
       earlier != nullptr ? earlier->places : std::span<const ValueCheck>()) {
    keep(range_from(subject.frame.caller_sp + static_cast<Address>(place.offset), place.size));
  }
  // A chain's link, and a realigned frame's way to its caller, lie beside these two.
  const Address link_size = Address{2} * abi_.address_size;
  const Address fp = subject.registers.values[abi_.slot_of(abi_.frame_pointer)];
  if (fp >= subject.registers.values[abi_.slot_of(abi_.stack_pointer)] &&
      fp < subject.frame.caller_sp) {
    keep_near(abi_.frame_pointer, 4 * link_size, link_size);
  }
  if (const Address link = judge_.recovered().lowest_read; has_chain && link != ~Address{0}) {
    keep(range_from(link, 2 * link_size));
  }
  keep_near(abi_.stack_pointer, 0, link_size);
  if (!frame.possible_calls.empty()) {
    const Address caller_sp = frame.possible_calls.back().caller_sp;
    keep({caller_sp - link_size, caller_sp});
  }
}

/// Consecutive instructions mostly leave it as it was.
std::shared_ptr<const record::Observation::Frame> Witness::read_frame(const Activation& frame,
                                                                      Memory& memory) {
  const auto is_unchanged = [&](const MemoryPiece& piece, AddressRange part) {
    const std::uint8_t* now = piece.range() == part ? memory.view(part) : nullptr;
    return now != nullptr && std::ranges::equal(piece.bytes, ByteView(now, part.size()));
  };
  if (!latest_frame_ || latest_frame_->activation != frame.id || latest_frame_->truth != frame ||
      !std::ranges::equal(latest_frame_->stack, parts_, is_unchanged)) {
    record::Observation::Frame read{frame.id, frame};
    read.stack.reserve(parts_.size());
    for (const AddressRange part : parts_) {
      read.stack.push_back({part.begin, read_readable(memory, part)});
    }
    latest_frame_ = std::make_shared<record::Observation::Frame>(std::move(read));
  }
  return latest_frame_;
}

void Witness::observe(Site& site, const Subject& subject, Activation& frame) {
  std::shared_ptr<const Invariants>& kept = site.body().from(subject.view).invariants;
  Invariants now = kept ? *kept : Invariants::of(abi_, subject);
  if (kept) {
    now.narrow(abi_, subject);
  }
  const PreparedRow* chain = rows_.chain_at(site.pc);
  now.is_chain_right =
      chain != nullptr && judge_.compare(subject, chain) == 0 && (!kept || kept->is_chain_right);
  if (kept && now == *kept) {
    return;
  }

  const Id id = scribe_.new_id();
  frame.id = frame.id != 0 ? frame.id : id;
  frame.changes.push_back({.site = &site, .view = subject.view, .observation = id});
  choose_parts(subject, frame, kept.get(), chain != nullptr);
  record::Observation observation{.id = id,
                                  .spot = scribe_.spot_of(site, subject.view, subject.machine),
                                  .version = site.instance->versions - 1,
                                  .is_first = !kept,
                                  .mode = static_cast<std::uint8_t>(site.pc & abi_.mode_mask),
                                  .return_distance = site.return_distance,
                                  .links_own_frames =
                                      chain != nullptr && !now.is_chain_right &&
                                      judge_.passes_through_own_links(subject, *chain),
                                  .registers = TargetRegisters(abi_.registers.size()),
                                  .frame = read_frame(frame, subject.machine),
                                  .knowledge = std::make_shared<Knowledge>(subject.known)};
  observation.registers.assign(subject.registers);
  scribe_.note_run(site, subject.machine);
  scribe_.write(std::move(observation));
  if (!latest_ || *latest_ != now) {
    latest_ = std::make_shared<const Invariants>(std::move(now));
  }
  kept = latest_;
}

void Witness::tell_outcome(const Activation& frame, std::size_t first_change,
                           record::Outcome outcome) {
  outcome.activation = frame.id;
  for (const Activation::Change& change : std::span(frame.changes).subspan(first_change)) {
    outcome.first = outcome.first != 0 ? outcome.first : change.observation;
    outcome.last = std::max(outcome.last, change.observation);
  }
  if (outcome.first != 0) {
    scribe_.write(std::move(outcome));
  }
}

std::unique_ptr<record::Snapshot> take_snapshot(const Abi& abi, Spot spot, const Subject& subject,
                                                const Evidence& evidence) {
  const AddressRange range = whole_frame(abi, subject);
  const Truth& frame = subject.frame;
  Bytes stack = read_readable(subject.machine, range);
  if (!evidence.declared || range.size() == 0 || range.begin + stack.size() < frame.caller_sp) {
    return nullptr;
  }
  return std::make_unique<record::Snapshot>(
      record::Snapshot{.spot = spot,
                       .declared = evidence.declared->row(),
                       .truth = *evidence.truth,
                       .registers = subject.machine.registers(all_slots),
                       .caller = frame.entry.unpack(),
                       .caller_sp = frame.caller_sp,
                       .link_value = frame.return_address - abi.return_address_offset,
                       .stack_address = range.begin,
                       .stack = std::move(stack)});
}

} // namespace jitrig
