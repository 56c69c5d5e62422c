#include "harness/code/likeness.hpp"

#include "harness/object/byte_reader.hpp"

#include <algorithm>
#include <tuple>

namespace jitrig {
namespace {

using EffectFacts = std::tuple<Effect::Kind, Slot, Slot, Slot, Slot, std::int64_t>;

std::vector<EffectFacts> effects_on_frame(const std::optional<Instruction>& instruction,
                                          SlotMask frame_registers) {
  const auto is_of_frame = [&](Slot slot) { return (frame_registers & slot_bit(slot)) != 0; };
  std::vector<EffectFacts> effects;
  // A callee gives the frame back as it was.
  if (!instruction || instruction->flow == Flow::call) {
    return effects;
  }
  for (const Effect& effect : instruction->effects) {
    const bool is_save = effect.kind == Effect::Kind::store && is_of_frame(effect.from);
    // A constant, or a place in the heap, is what JITs patch most.
    const bool is_distance = effect.kind == Effect::Kind::add_constant ? is_of_frame(effect.from)
                                                                       : is_of_frame(effect.base);
    if (is_save || is_of_frame(effect.to)) {
      effects.emplace_back(effect.kind, effect.to, effect.from, effect.base, effect.index,
                           is_distance ? effect.value : 0);
    }
  }
  return effects;
}

} // namespace

Likeness compare_code(Decoder& decoder, SlotMask frame_registers, const RanCode& ran,
                      ByteView now) {
  if (std::ranges::equal(ran.bytes, now)) {
    return Likeness::identical;
  }
  std::size_t ran_bytes = 0;
  std::size_t kept_bytes = 0;
  bool is_frame_kept = true;
  for (std::size_t offset = 0; offset < ran.bytes.size(); ++offset) {
    if (ran.sizes[offset] == 0) {
      continue;
    }
    const ByteView before = clipped(ran.bytes, offset, ran.sizes[offset]);
    const ByteView after = clipped(now, offset, before.size());
    std::size_t kept = 0;
    for (std::size_t index = 0; index < after.size(); ++index) {
      kept += before[index] == after[index] ? 1 : 0;
    }
    ran_bytes += before.size();
    kept_bytes += kept;
    if (kept != before.size() && is_frame_kept) {
      const auto effects_of = [&](ByteView code) {
        return effects_on_frame(decoder.decode(clipped(code, offset), ran.address + offset),
                                frame_registers);
      };
      is_frame_kept = effects_of(ran.bytes) == effects_of(now);
    }
  }
  // Two functions of one compiler may well share half of their bytes.
  if (is_frame_kept) {
    return 2 * kept_bytes >= ran_bytes ? Likeness::patched : Likeness::other;
  }
  return 4 * kept_bytes >= 3 * ran_bytes ? Likeness::edited : Likeness::other;
}

SlotMask chain_registers(const Abi& abi) {
  SlotMask registers = slot_bit(abi.slot_of(abi.stack_pointer));
  registers |= slot_bit(abi.slot_of(abi.frame_chain ? abi.frame_chain->head : abi.frame_pointer));
  return registers | slot_bit(abi.slot_of(abi.link_register));
}

} // namespace jitrig
