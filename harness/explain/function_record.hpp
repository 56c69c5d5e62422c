#pragma once

#include "harness/oracle/records.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace jitrig {

/// All that is known of one function, from every thread and process that ran it.
struct FunctionRecord {
  std::shared_ptr<CodeUnit> unit{};
  std::string name{};
  AddressRange range{};        ///< As `unit` places it.
  bool under_test = false;     ///< Others have evidence only as the callers of tested code.
  bool replaced = false;       ///< Other code ran here before, under the same registration.
  bool is_provisional = false; ///< It is unpublished, and was watched only in case that changed.
  Origins origins = 0;         ///< Every way in which it was published.
  Readers tables = 0;          ///< The readers that have a table for it.
  SlotMask preserved = 0;
  SlotMask clobbered = 0; ///< Those of them that it was seen to return with changed.
  std::uint8_t mode = 0;
  Bytes code{}; ///< As it last ran.

  using Where = std::pair<std::uint64_t, View>; ///< An offset, and the side it is seen from.
  std::map<Where, Evidence> evidence{};
  /// Of the readers whose row at a place is another than the one in `evidence`.
  std::map<Readers, std::map<Where, Evidence>> other_evidence{};
  std::map<Where, std::vector<std::unique_ptr<record::Sample>>> samples{};
  std::set<std::uint64_t> executed{};
  std::set<std::string> unchecked{}; ///< Why some of it could not be checked.
};

} // namespace jitrig
