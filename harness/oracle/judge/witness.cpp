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

Witness::ChainState Witness::follow_chain(const Subject& subject, const PreparedRow& chain) {
  // Where the head holds data, the judge would only spend time on saying so.
  if (const std::optional<Address> saves = chain.saves_address(subject.registers);
      saves && !subject.machine.read_unsigned(*saves, abi_.address_size, abi_.byte_order)) {
    return {};
  }
  const bool is_right = judge_.compare(subject, &chain) == 0;
  const Address link = judge_.recovered().lowest_read;
  return {is_right, link != ~Address{0} ? std::optional(link) : std::nullopt};
}

/// The parts of a frame that a right row could read.
void Witness::choose_parts(const Subject& subject, const Activation& frame,
                           const Invariants* earlier, std::optional<Address> link) {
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
  keep(link ? range_from(*link, 2 * link_size) : AddressRange{});
  keep_near(abi_.stack_pointer, 0, link_size);
  if (!frame.possible_calls.empty()) {
    const Address caller_sp = frame.possible_calls.back().caller_sp;
    keep({caller_sp - link_size, caller_sp});
  }
}

bool Witness::observe(Site& site, const Subject& subject, Activation& frame) {
  std::shared_ptr<const Invariants>& kept = site.body().from(subject.view).invariants;
  const PreparedRow* chain = rows_.chain_at(site.pc);
  const bool may_chain_be_right = chain != nullptr && (!kept || kept->is_chain_right);
  ChainState chain_state = may_chain_be_right ? follow_chain(subject, *chain) : ChainState{};
  if (kept && kept->is_chain_right == chain_state.is_right && kept->hold(abi_, subject)) {
    return false;
  }
  if (kept) {
    now_ = *kept;
    now_.narrow(abi_, subject);
  } else {
    now_.start(abi_, subject);
  }
  now_.is_chain_right = chain_state.is_right;
  if (chain != nullptr && !may_chain_be_right) {
    chain_state = follow_chain(subject, *chain);
  }

  const Id id = scribe_.new_id();
  frame.id = frame.id != 0 ? frame.id : id;
  frame.changes.push_back({.site = &site, .view = subject.view, .observation = id});
  choose_parts(subject, frame, kept.get(), chain_state.link);
  const record::ObservationHead head{.id = id,
                                     .spot = scribe_.spot_of(site, subject.view, subject.machine),
                                     .version = site.instance->versions - 1,
                                     .is_first = !kept,
                                     .mode = static_cast<std::uint8_t>(site.pc & abi_.mode_mask),
                                     .return_distance = site.return_distance,
                                     .links_own_frames =
                                         chain != nullptr && !now_.is_chain_right &&
                                         judge_.passes_through_own_links(subject, *chain)};
  scribe_.note_run(site, subject.machine);
  scribe_.note_sighting(
      {head, subject.registers, subject.known, frame.id, frame, parts_, subject.machine});
  std::shared_ptr<const Invariants>& recent = recent_[now_.hash() % recent_.size()];
  if (!recent || *recent != now_) {
    recent = std::make_shared<const Invariants>(now_);
  }
  kept = recent;
  return true;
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
