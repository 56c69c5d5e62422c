#pragma once

#include "harness/code/thrower.hpp"

#include <functional>
#include <map>

namespace jitrig {

/// Which units each address belongs to, as libraries and registered code come and go. An address
/// has at most one unit of each origin: the latest. Addresses have no mode bit.
class CodeMap {
public:
  void add(const std::shared_ptr<CodeUnit>& unit);
  void remove(const CodeUnit& unit);

  /// The one that names the code, or null.
  CodeUnit* unit_at(Address address) const;
  CodeUnit* unit_at(Address address, Origin origin) const;
  /// A unit of that origin whose code overlaps `range`, or null.
  CodeUnit* overlap(AddressRange range, Origin origin) const;
  /// Where the next unit's code starts.
  Address next_claim(Address after) const;

  Thrower thrower{};
  /// Told of every range whose owners change.
  std::function<void(AddressRange)> on_change{};

private:
  struct Claim {
    Address end = 0;
    std::shared_ptr<CodeUnit> unit{};
  };
  using Claims = std::map<Address, Claim>;

  Claims& claims_of(Origin origin) { return claims_[static_cast<std::size_t>(origin)]; }
  void clear(Origin origin, AddressRange range);
  void tell(AddressRange range) const;

  std::array<Claims, origin_count> claims_;
};

} // namespace jitrig
