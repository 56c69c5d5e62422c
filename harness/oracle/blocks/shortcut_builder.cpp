#include "harness/oracle/blocks/shortcut_builder.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// Slots further than this from the CFA, or from each other, are read by evaluating the row.
constexpr std::int64_t max_slot_distance = 1 << 14;

} // namespace

ShortcutBuilder::ShortcutBuilder(const Abi& abi, Judge& judge, const Activation& frame,
                                 const Shape& from, const RegisterSet& registers, bool is_early)
    : abi_(abi), judge_(judge), frame_(frame), from_(from), registers_(registers),
      sp_(abi.slot_of(abi.stack_pointer)), is_early_(is_early),
      shortcut_{.from = &from, .to = &from} {
  checks_.reserve(16);
}

void ShortcutBuilder::assume(const ValueCheck& check) { add_check(check); }

void ShortcutBuilder::add_check(const ValueCheck& check) {
  if (check.bits != 0 && std::ranges::find(checks_, check) == checks_.end()) {
    checks_.push_back(check);
  }
}

void ShortcutBuilder::note_first(const Site& site, const Subject& subject) {
  if (judged_ == nullptr) {
    judged_ = &site;
    lowest_safe_ = judge_.lowest_safe_address(subject);
  }
}

void ShortcutBuilder::note_observation(const Site& site, const Subject& subject,
                                       const Invariants& invariants, const PreparedRow* chain) {
  note_first(site, subject);
  counts_visits_ = site.is_unpublished && subject.view == View::interrupted;
  // A register that the segment has written is a copy of one that is looked at.
  for (const Invariants::Pointer& pointer : invariants.pointers) {
    if ((written_ & slot_bit(pointer.slot)) == 0) {
      guard_exactly(pointer.slot);
    }
  }
  for (const ValueCheck& place : invariants.places) {
    const SlotMask waived = place.source == place.column ? subject.known.waived : 0;
    // A register that holds the caller's stack pointer is a pointer too.
    const bool is_guarded = place.column == sp_ && invariants.has_pointer(place.source);
    if (((written_ | waived) & slot_bit(place.source)) == 0 && !is_guarded) {
      add_check(place);
    }
  }
  if (invariants.is_chain_right) {
    chain_ = {chain, judge_.comparable_slots(subject, *chain), 0};
    // A link that the caller has made is no invariant, but is mostly where it was.
    const auto head = static_cast<Slot>(std::countr_zero(chain->row().claims));
    const bool is_callers = registers_.values[head] - frame_.caller_sp < max_slot_distance / 2;
    is_chain_fixed_ = invariants.has_pointer(head) || (is_callers && is_early_);
  }
}

void ShortcutBuilder::note_judgement(const Site& site, const Subject& subject, const Note& note) {
  const bool is_first = shortcut_.instructions == 0;
  ++shortcut_.instructions;
  note_first(site, subject);
  auto held = held_.begin();
  for (const Note* each = &note; each != nullptr; each = each->other.get(), ++held) {
    if (is_first && each->found->row) {
      held->row = each->found->row.get();
      held->comparable = judge_.comparable_slots(subject, *held->row);
    }
    held->recorded &= each->has_just_skipped ? all_slots : each->said.wrong;
    is_whole_ &= !each->acquitted;
    is_private_ |= each->said != Said{};
    // It skips again wherever it finds the same caller's frame at the same distance.
    if (const Slot base = each->has_just_skipped ? held->row->cfa_slot() : no_slot;
        base != no_slot) {
      guard_exactly(base);
      shortcut_.return_address = frame_.return_address;
    } else {
      is_whole_ &= !each->has_just_skipped;
    }
  }
  depth_varies_ &= note.evidence.sp_offset_varies;
}

void ShortcutBuilder::note_effects(const Segment::Step& step, const RegisterSet& known,
                                   const Provenance& provenance, SlotMask watched) {
  const SiteBody& body = step.site->body();
  const Instruction& instruction = body.instruction;
  const SlotMask writes = instruction.effects_known ? body.computed | body.loaded : all_slots;
  const SlotMask written_before = std::exchange(written_, written_ | writes);
  for (Access& earlier : accesses_) {
    earlier.is_copy &= (writes & slot_bit(earlier.effect.to)) == 0;
  }
  stores_anywhere_ |= !instruction.effects_known;
  for (const Effect& effect : instruction.effects) {
    const bool is_store = effect.kind == Effect::Kind::store;
    if (!is_store && (effect.kind != Effect::Kind::load || effect.to == no_slot)) {
      continue;
    }
    const std::optional<Address> address = effect_address(abi_, effect, known);
    stores_anywhere_ |= is_store && (!address || effect.size == 0);
    if (!address) {
      continue;
    }
    const AddressRange range{*address, *address + effect.size};
    const auto range_of = [](const Provenance::Home& home) {
      return AddressRange{home.address, home.address + home.size};
    };
    const bool makes_home = is_store && (provenance.holders() & slot_bit(effect.from)) != 0;
    const bool reads_home =
        !is_store && std::ranges::any_of(provenance.homes(), [&](const Provenance::Home& home) {
          return range.overlaps(range_of(home));
        });
    // A load that found other data, and leaves it where no rule looks, will do no harm elsewhere.
    if (is_store || reads_home || (watched & slot_bit(effect.to)) != 0) {
      const bool is_copy =
          (reads_home || (makes_home && (written_before & slot_bit(effect.from)) == 0)) &&
          !step.maybe && !abi_.has_register_windows &&
          effect.size == abi_.registers[is_store ? effect.from : effect.to].size;
      Access& access = accesses_.emplace_back(Access{effect, *address, makes_home, is_copy});
      std::ranges::transform(provenance.homes(), std::back_inserter(access.homes), range_of);
    }
  }
}

/// False when the row needs more than `ValueCheck`s.
bool ShortcutBuilder::add_row_checks(const PreparedRow& row, SlotMask due,
                                     const Recovered& recovered) {
  const std::int64_t cfa = sign_extend(recovered.cfa - frame_.caller_sp, abi_.address_size * 8U);
  if (!row.row().cfa.expression.empty() || row.row().signal_frame) {
    return false;
  }
  std::vector<ValueCheck> checks;
  std::array<std::uint64_t, max_slots> covered{};
  SlotMask in_parts = 0;
  for (const auto* steps : {&row.saves().steps, &row.other_steps()}) {
    for (const PreparedRow::Step& step : *steps) {
      // The CFA's guard settles a stack pointer that is computed from it.
      if ((due & slot_bit(step.column)) == 0 ||
          (step.column == sp_ && step.kind == RegisterRule::Kind::val_offset)) {
        continue;
      }
      const bool is_saved = step.kind == RegisterRule::Kind::offset;
      if ((is_saved ? std::max(std::abs(step.offset), std::abs(cfa)) > max_slot_distance / 2
                    : step.kind != RegisterRule::Kind::in_register) ||
          (covered[step.column] & step.bits) != 0) {
        return false;
      }
      covered[step.column] |= step.bits;
      in_parts |= step.is_part ? slot_bit(step.column) : 0;
      const std::uint64_t ignored =
          abi_.ignored_return_bits | (row.row().return_address_signed ? abi_.signature_bits : 0);
      checks.push_back({.bits = step.column == return_address_column
                                    ? abi_.wrap(~ignored)
                                    : judge_.preserved_bits(step.column) & step.bits,
                        .offset = static_cast<std::int32_t>(is_saved ? cfa + step.offset : 0),
                        .source = is_saved ? no_slot : step.source,
                        .column = step.column,
                        .size = is_saved ? step.size : std::uint8_t{0},
                        .shift = step.shift});
    }
  }
  for_each_slot(in_parts, [&](Slot slot) {
    checks.push_back(
        {.bits = judge_.preserved_bits(slot) & ~covered[slot], .source = slot, .column = slot});
  });
  if ((due & (slot_bit(cfa_column) | slot_bit(sp_))) != 0 ||
      std::ranges::count(checks, no_slot, &ValueCheck::source) != 0) {
    guard_exactly(row.cfa_slot());
  }
  std::ranges::for_each(checks, [&](const ValueCheck& check) { add_check(check); });
  return true;
}

void ShortcutBuilder::guard_exactly(Slot base, Slot index) {
  const Address sum = registers_.values[base] + (index != no_slot ? registers_.values[index] : 0);
  const Guard guard{frame_.caller_sp - sum, 0, {base, index}};
  if (std::ranges::find(guards_, guard) == guards_.end()) {
    guards_.push_back(guard);
  }
}

/// An access must fall next time as it did now: on the same slot, or between the same two.
void ShortcutBuilder::guard_access(const Access& access) {
  const Effect& effect = access.effect;
  std::vector<AddressRange> slots = access.homes;
  for (const ValueCheck& check : checks_) {
    if (check.source == no_slot && effect.kind == Effect::Kind::store) {
      slots.push_back({address_of(check), address_of(check) + check.size});
    }
  }
  const AddressRange range{access.address, access.address + effect.size};
  if (access.makes_home ||
      std::ranges::any_of(slots, [&](AddressRange slot) { return slot.overlaps(range); })) {
    guard_exactly(effect.base, effect.index);
    return;
  }
  Address below = ~Address{0};
  Address above = ~Address{0};
  for (const AddressRange slot : slots) {
    below = std::min(below, abi_.wrap(range.begin - slot.end));
    above = std::min(above, abi_.wrap(slot.begin - range.end));
  }
  if (!slots.empty()) {
    const Address sum = access.address - static_cast<Address>(effect.value);
    guards_.push_back({frame_.caller_sp - sum + below, below + above, {effect.base, effect.index}});
  }
}

void ShortcutBuilder::guard_depth(bool fixes_depth) {
  if (fixes_depth) {
    guard_exactly(sp_);
  }
  // A register that is fixed needs no other guard.
  for (const Guard exact : std::vector(guards_)) {
    if (exact.span == 0) {
      std::erase_if(guards_, [&](const Guard& other) {
        return other.registers == exact.registers && other.span != 0;
      });
    }
  }
  const Address sp = registers_.values[sp_];
  Guard& depth = shortcut_.stack_pointer = {frame_.caller_sp - sp, 0, {sp_}};
  if (std::erase(guards_, depth) != 0) {
    return;
  }
  // It may move, but not up past a slot, which would earn a warning.
  Address lowest_slot = ~Address{0};
  for (const ValueCheck& check : checks_) {
    lowest_slot = check.source == no_slot ? std::min(lowest_slot, address_of(check)) : lowest_slot;
  }
  depth.span = abi_.wrap(~Address{0});
  if (lowest_slot != ~Address{0} && lowest_slot >= lowest_safe_) {
    depth.span /= 2;
    depth.bias += depth.span - (lowest_slot - lowest_safe_);
  }
}

void ShortcutBuilder::hold_to(const Held& held, bool fixes_depth, Memory& memory) {
  const PreparedRow& row = *held.row;
  Recovered recovered;
  row.evaluate(registers_, judged_->pc, memory, recovered);
  const bool ends_walk = (!judged_->is_chosen || frame_.starts_stack()) && recovered.stop &&
                         recovered.stop->reason == UnwindStop::Reason::outermost_frame;
  is_whole_ &= !ends_walk || !judged_->is_chosen; // The same code may yet be called.
  const SlotMask frame_columns =
      slot_bit(cfa_column) | slot_bit(return_address_column) | (row.row().claims & slot_bit(sp_));
  // A rule that lacks a register, and is not recorded for that, was excused.
  SlotMask due =
      (frame_columns | (held.comparable & row.ruled())) & ~held.recorded & ~recovered.lack_register;
  if ((held.recorded & slot_bit(cfa_column)) != 0 && (row.ruled() & slot_bit(sp_)) == 0) {
    due &= ~slot_bit(sp_);
  }
  // A chain does not say where the frame is, and its link may lie anywhere in one that varies.
  const bool is_chain = row.row().follows_chain;
  if (is_chain && (due & ~slot_bit(cfa_column)) == 0) {
    return;
  }
  const bool has_cfa = recovered.values.has(cfa_column);
  if (!ends_walk && has_cfa &&
      ((is_chain && !fixes_depth && shortcut_.row_check == nullptr) ||
       !add_row_checks(row, due, recovered))) {
    is_whole_ &= shortcut_.row_check == nullptr;
    row_check_ = {&row, judged_->pc, due};
    if (recovered.lowest_read >= lowest_safe_) {
      row_check_.lowest_read = lowest_safe_ - registers_.values[sp_];
    }
    shortcut_.row_check = &row_check_;
  }
  for_each_slot(judged_->is_chosen && has_cfa ? held.comparable & ~row.ruled() & ~held.recorded : 0,
                [&](Slot slot) { add_check(unchanged(abi_, slot)); });
}

void ShortcutBuilder::conclude(Memory& memory) {
  // The evidence must show that a frame's size varies.
  const bool fixes_depth = needs_depth_ || (is_early_ && !depth_varies_);
  for (const Held& held : held_) {
    if (held.row != nullptr) {
      hold_to(held, fixes_depth, memory);
    }
  }
  if (chain_.row != nullptr) {
    hold_to(chain_, is_chain_fixed_, memory);
  }
  for (const Access& access : accesses_) {
    guard_access(access);
  }
  guard_depth(fixes_depth);
  lay_out_checks();
}

/// What holds after `push rbx` or `pop rbx`, given that `check` did before.
std::optional<ValueCheck> ShortcutBuilder::copy_of(ValueCheck check, const Access& access) const {
  const Effect& effect = access.effect;
  const std::int64_t offset =
      sign_extend(access.address - frame_.caller_sp, abi_.address_size * 8U);
  if (check.shift != 0 || stores_anywhere_ || std::abs(offset) > max_slot_distance) {
    return std::nullopt;
  }
  if (effect.kind == Effect::Kind::store && check.source == effect.from) {
    return ValueCheck{.bits = check.bits,
                      .offset = static_cast<std::int32_t>(offset),
                      .column = check.column,
                      .size = static_cast<std::uint8_t>(effect.size)};
  }
  if (effect.kind == Effect::Kind::load && check.source == no_slot && check.offset == offset &&
      check.size == effect.size) {
    return ValueCheck{.bits = check.bits, .source = effect.to, .column = check.column};
  }
  return std::nullopt;
}

std::vector<ValueCheck> ShortcutBuilder::still_held() const {
  std::vector<ValueCheck> held;
  held.reserve(checks_.size() + 2);
  std::ranges::copy_if(checks_, std::back_inserter(held), [&](const ValueCheck& check) {
    if (check.source != no_slot) {
      return (written_ & slot_bit(check.source)) == 0;
    }
    const AddressRange slot{address_of(check), address_of(check) + check.size};
    return !stores_anywhere_ && std::ranges::none_of(accesses_, [&](const Access& access) {
      return access.effect.kind == Effect::Kind::store &&
             slot.overlaps({access.address, access.address + access.effect.size});
    });
  });
  for (const Access& access : accesses_) {
    for (const ValueCheck& check : access.is_copy ? checks_ : std::span<const ValueCheck>()) {
      if (const std::optional<ValueCheck> copy = copy_of(check, access);
          copy && std::ranges::find(held, *copy) == held.end()) {
        held.push_back(*copy);
      }
    }
  }
  std::ranges::copy_if(pointers_, std::back_inserter(held), [&](const ValueCheck& pointer) {
    return (written_ & slot_bit(pointer.source)) == 0;
  });
  std::ranges::sort(held, {}, [](const ValueCheck& check) {
    return std::tuple(check.source == no_slot, check.column, check.source, check.offset,
                      check.bits);
  });
  return held;
}

/// What the frame's shape holds to be right needs no look.
void ShortcutBuilder::lay_out_checks() {
  const auto is_fresh = [&](const ValueCheck& check) {
    return std::ranges::find(from_.held, check) == from_.held.end();
  };
  for (const Guard& guard : std::vector(guards_)) {
    const std::int64_t offset = sign_extend(-guard.bias, abi_.address_size * 8U);
    if (guard.registers.index == no_slot && guard.span == 0 && -max_slot_distance <= offset &&
        offset <= max_slot_distance) {
      pointers_.push_back({.bits = abi_.wrap(~Address{0}),
                           .offset = static_cast<std::int32_t>(offset),
                           .source = guard.registers.base,
                           .column = cfa_column});
      if (!is_fresh(pointers_.back())) {
        std::erase(guards_, guard);
      }
    }
  }
  fresh_checks_ = {checks_.begin(), std::partition(checks_.begin(), checks_.end(), is_fresh)};
  const auto slots =
      std::partition(checks_.begin(), checks_.begin() + std::ssize(fresh_checks_),
                     [](const ValueCheck& check) { return check.source != no_slot; });
  is_whole_ &= fresh_checks_.size() <= std::numeric_limits<std::uint8_t>::max();
  shortcut_.register_count = static_cast<std::uint8_t>(slots - checks_.begin());
  shortcut_.registers = checks_.data();
  shortcut_.slots = {fresh_checks_.subspan(shortcut_.register_count), abi_.byte_order};
  shortcut_.guards = guards_.data();
  shortcut_.guard_count = static_cast<std::uint8_t>(guards_.size());
  shortcut_.has_rare_tests =
      shortcut_.entry != 0 || shortcut_.return_address != 0 || shortcut_.row_check != nullptr;
}

Shortcut& ShortcutBuilder::keep(Instance& owner) const {
  Shortcut& kept = owner.keep<Shortcut>({&shortcut_, 1}).front();
  kept.guards = owner.keep<Guard>(guards_).data();
  const std::span<const ValueCheck> checks = owner.keep<ValueCheck>(fresh_checks_);
  kept.registers = checks.data();
  kept.slots = {checks.subspan(kept.register_count), abi_.byte_order};
  if (kept.row_check != nullptr) {
    kept.row_check = owner.keep<RowCheck>({&row_check_, 1}).data();
  }
  return kept;
}

} // namespace jitrig
