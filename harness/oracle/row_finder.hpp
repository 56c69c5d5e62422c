// Which rows an instruction is held to: one for each reader that has a table, or the one of the
// unwinder that was asked for.
#pragma once

#include "harness/oracle/instance.hpp"

namespace jitrig {

inline FrameAddress frame_address(Address pc, std::uint8_t return_distance, View view) {
  return view == View::interrupted ? FrameAddress(InterruptedPc{pc})
                                   : FrameAddress(ReturnAddress{pc + return_distance});
}

/// Whether a frame is right by one wherever it is right by the other.
bool say_the_same(const FoundRow& one, const FoundRow& other);

/// The readers that have a table for the code at `address`, which is in the instance.
Readers find_tables(const Instance& instance, Address address);

/// The instance keeps each answer. It is used under the process's lock.
class RowFinder {
public:
  RowFinder(const Abi& abi, UnwinderOptions options);

  UnwinderKind kind() const { return options_.kind; }
  const FoundRow& find(Instance& instance, FrameAddress pc, Memory& memory) const;
  /// Null for a site that is in no function, or whose table the oracle does not have.
  const FoundRow* find(const Site& site, View view, Memory& memory) const {
    return site.instance != nullptr && !site.is_unpublished
               ? &find(*site.instance, frame_address(site.pc, site.return_distance, view), memory)
               : nullptr;
  }
  /// The same, remembered by the site's body.
  const FoundRow* at(Site& site, View view, Memory& memory) const {
    const FoundRow*& found = site.body().from(view).found;
    if (found == nullptr) {
      found = find(site, view, memory);
    }
    return found;
  }
  /// The frame chain for code at `pc`; null where the ABI has none. It needs no lock.
  const PreparedRow* chain_at(Address pc) const { return chains_.at(pc & abi_.mode_mask).get(); }

private:
  const Abi& abi_;
  UnwinderOptions options_;
  std::array<std::unique_ptr<const PreparedRow>, 2> chains_{}; ///< By the mode bit.
};

} // namespace jitrig
