#include "harness/code/code_map.hpp"

namespace jitrig {

void CodeMap::add(const std::shared_ptr<CodeUnit>& unit) {
  Claims& claims = claims_like(*unit);
  for (const AddressRange range : unit->claimed_ranges()) {
    // Cut older claims back to what lies outside the new one.
    for (const Address edge : {range.begin, range.end}) {
      if (auto before = claims.lower_bound(edge);
          before != claims.begin() && (--before)->second.end > edge) {
        claims.emplace(edge, before->second);
        before->second.end = edge;
      }
    }
    claims.erase(claims.lower_bound(range.begin), claims.lower_bound(range.end));
    claims.emplace(range.begin, Claim{range.end, unit});
    if (on_change) {
      on_change(range);
    }
  }
}

void CodeMap::remove(const CodeUnit& unit) {
  Claims& claims = claims_like(unit);
  for (const AddressRange range : unit.claimed_ranges()) {
    for (auto claim = claims.lower_bound(range.begin);
         claim != claims.end() && claim->first < range.end;) {
      claim = claim->second.unit.get() == &unit ? claims.erase(claim) : std::next(claim);
    }
    if (on_change) {
      on_change(range);
    }
  }
}

CodeUnit* CodeMap::unit_at(Address address) const {
  for (const Claims* claims : {&generated_, &loaded_}) {
    if (const auto after = claims->upper_bound(address);
        after != claims->begin() && address < std::prev(after)->second.end) {
      return std::prev(after)->second.unit.get();
    }
  }
  return nullptr;
}

const CodeUnit* CodeMap::generated_overlap(AddressRange range) const {
  const auto after = generated_.lower_bound(range.end);
  return after != generated_.begin() && std::prev(after)->second.end > range.begin
             ? std::prev(after)->second.unit.get()
             : nullptr;
}

} // namespace jitrig
