#include "harness/oracle/calls/shape.hpp"

#include <algorithm>

namespace jitrig {

SlotChecks::SlotChecks(std::span<const ValueCheck> checks, ByteOrder order)
    : checks_(checks.data()),
      begin_(checks.empty() ? 0 : std::ranges::min(checks, {}, &ValueCheck::offset).offset),
      count_(static_cast<std::uint16_t>(checks.size())), order_(order),
      has_only_words_(order == ByteOrder::little) {
  for (const ValueCheck& check : checks) {
    size_ = std::max(size_, static_cast<std::uint32_t>(check.offset) -
                                static_cast<std::uint32_t>(begin_) + check.size);
    has_only_words_ &= check.size == 8 && check.shift == 0;
  }
}

ShapeTable::ShapeTable(const Abi& abi, SlotMask preserved) : abi_(abi), preserved_(preserved) {
  // The entry values are copies of these very registers.
  std::vector<ValueCheck> held;
  for_each_slot(preserved, [&](Slot slot) { held.push_back(unchanged(abi, slot)); });
  for (Slot link = 0; link <= max_slots; ++link) {
    Knowledge knowledge;
    knowledge.start(abi, preserved, link < abi.registers.size() ? link : no_slot, shape_caller_sp);
    entries_[link] = find(knowledge, shape_caller_sp, held);
  }
}

bool ShapeTable::survives_calls(const ValueCheck& check) const {
  return (preserved_ & slot_bit(check.source)) != 0 && check.shift == 0 &&
         (check.bits & ~unchanged(abi_, check.source).bits) == 0;
}

std::size_t ShapeTable::Hash::operator()(const Shape* shape) const {
  const Knowledge& knowledge = shape->knowledge;
  std::size_t hash = mix_hash(knowledge.provenance.hash(), knowledge.waived);
  hash = mix_hash(hash, static_cast<std::uint64_t>(knowledge.sight));
  for (const ValueCheck& check : shape->held) {
    hash = mix_hash(hash, check.hash());
  }
  return hash;
}

const Shape* ShapeTable::find(const Knowledge& knowledge, Address caller_sp,
                              std::span<const ValueCheck> held) {
  wanted_.knowledge = knowledge;
  wanted_.knowledge.lose_sight(knowledge.sight);
  wanted_.knowledge.provenance.move_homes(shape_caller_sp - caller_sp);
  wanted_.knowledge.provenance.normalise(preserved_);
  wanted_.held.assign(held.begin(), held.end());
  if (const auto found = index_.find(&wanted_); found != index_.end()) {
    return *found;
  }
  Shape& shape = shapes_.emplace_back(wanted_);
  index_.insert(&shape);
  shape.held_slots = {
      {std::ranges::find(shape.held, no_slot, &ValueCheck::source), shape.held.end()},
      abi_.byte_order};
  for (const ValueCheck& check : shape.held) {
    if (check.source == check.column && check == unchanged(abi_, check.source)) {
      shape.unchanged |= slot_bit(check.source);
    }
  }
  const Sight sight = shape.knowledge.sight;
  const auto with_sight = [&](Sight other, std::span<const ValueCheck> still_held) {
    Knowledge changed = shape.knowledge;
    changed.sight = other;
    return find(changed, shape_caller_sp, still_held);
  };
  shape.unverified = shape.held.empty() ? &shape : with_sight(sight, {});
  std::vector<ValueCheck> lasting = shape.held;
  std::erase_if(lasting, [&](const ValueCheck& check) { return !survives_calls(check); });
  shape.across_call = with_sight(sight, lasting);
  shape.unseen = with_sight(Sight::unseen, {});
  shape.vaguer = sight == Sight::exact ? with_sight(Sight::blurred, shape.held)
                 : !shape.held.empty() ? shape.unverified
                                       : with_sight(Sight::blind, {});
  return &shape;
}

} // namespace jitrig
