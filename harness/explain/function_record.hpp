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
  AddressRange range{};    ///< As `unit` places it.
  bool under_test = false; ///< Others have evidence only as the callers of tested code.
  bool replaced = false;   ///< Other code ran here before, under the same registration.
  SlotMask preserved = 0;
  SlotMask clobbered = 0; ///< Those of them that it was seen to return with changed.
  std::uint8_t mode = 0;
  Bytes code{}; ///< As it last ran.

  using Where = std::pair<std::uint64_t, View>; ///< An offset, and the side it is seen from.
  std::map<Where, Evidence> evidence{};
  std::map<Where, std::vector<std::unique_ptr<record::Sample>>> samples{};
  std::set<std::uint64_t> executed{};
  std::set<std::string> unchecked{}; ///< Why some of it could not be checked.
};

/// Serves what a record kept of memory.
class PieceMemory final : public Memory {
public:
  explicit PieceMemory(std::span<const MemoryPiece> pieces) : pieces_(pieces) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    for (const auto& [begin, bytes] : pieces_) {
      if (address >= begin && address - begin <= bytes.size() &&
          into.size() <= bytes.size() - (address - begin)) {
        std::ranges::copy(ByteView(bytes).subspan(address - begin, into.size()), into.begin());
        return true;
      }
    }
    return into.empty();
  }

private:
  std::span<const MemoryPiece> pieces_;
};

} // namespace jitrig
