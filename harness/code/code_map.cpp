#include "harness/code/code_map.hpp"

namespace jitrig {

/// Cuts the claims back to what lies outside the range.
void CodeMap::clear(Origin origin, AddressRange range) {
  Claims& claims = claims_of(origin);
  for (const Address edge : {range.begin, range.end}) {
    const auto after = claims.lower_bound(edge);
    if (after != claims.begin() && std::prev(after)->second.end > edge) {
      Claim& crossing = std::prev(after)->second;
      claims.emplace(edge, crossing);
      crossing.end = edge;
    }
  }
  claims.erase(claims.lower_bound(range.begin), claims.lower_bound(range.end));
}

void CodeMap::tell(AddressRange range) const {
  if (on_change) {
    on_change(range);
  }
}

void CodeMap::add(const std::shared_ptr<CodeUnit>& unit) {
  for (const AddressRange range : unit->claimed_ranges()) {
    clear(unit->origin, range);
    claims_of(unit->origin).emplace(range.begin, Claim{range.end, unit});
    tell(range);
  }
}

void CodeMap::remove(const CodeUnit& unit) {
  const std::shared_ptr<const CodeUnit> kept = unit.shared_from_this();
  Claims& claims = claims_of(unit.origin);
  for (const AddressRange range : unit.claimed_ranges()) {
    for (auto claim = claims.lower_bound(range.begin);
         claim != claims.end() && claim->first < range.end;) {
      claim = claim->second.unit == kept ? claims.erase(claim) : std::next(claim);
    }
    tell(range);
  }
}

CodeUnit* CodeMap::unit_at(Address address) const {
  CodeUnit* unit = nullptr;
  for (std::size_t origin = origin_count; unit == nullptr && origin-- != 0;) {
    unit = unit_at(address, static_cast<Origin>(origin));
  }
  return unit;
}

CodeUnit* CodeMap::unit_at(Address address, Origin origin) const {
  return overlap({address, address + 1}, origin);
}

CodeUnit* CodeMap::overlap(AddressRange range, Origin origin) const {
  const Claims& claims = claims_[static_cast<std::size_t>(origin)];
  const auto after = claims.lower_bound(range.end);
  return after != claims.begin() && std::prev(after)->second.end > range.begin
             ? std::prev(after)->second.unit.get()
             : nullptr;
}

Address CodeMap::next_claim(Address after) const {
  Address next = ~Address{0};
  for (const Claims& claims : claims_) {
    const auto claim = claims.upper_bound(after);
    next = claim != claims.end() ? std::min(next, claim->first) : next;
  }
  return next;
}

} // namespace jitrig
