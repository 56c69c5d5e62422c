#pragma once

#include "harness/code/code_unit.hpp"

#include <functional>
#include <map>

namespace jitrig {

/// Which unit each address belongs to, as libraries and generated code come and go.
class CodeMap {
public:
  /// Generated code lies over files. Otherwise, the later of two units has an address.
  void add(const std::shared_ptr<CodeUnit>& unit);
  void remove(const CodeUnit& unit);

  /// Addresses have no mode bit. Null for none.
  CodeUnit* unit_at(Address address) const;
  /// A generated unit whose code overlaps `range`, or null.
  const CodeUnit* generated_overlap(AddressRange range) const;

  /// Told of every range whose owner changes.
  std::function<void(AddressRange)> on_change{};

private:
  struct Claim {
    Address end = 0;
    std::shared_ptr<CodeUnit> unit{};
  };
  using Claims = std::map<Address, Claim>;

  Claims& claims_like(const CodeUnit& unit) { return unit.is_generated() ? generated_ : loaded_; }

  Claims loaded_;
  Claims generated_;
};

} // namespace jitrig
