#pragma once

#include "harness/oracle/judge/invariants.hpp"
#include "harness/oracle/row_finder.hpp"
#include "harness/oracle/scribe.hpp"

namespace jitrig {

/// Sends the observations of code whose table the oracle may never see: the first visit to each
/// spot, and each that breaks one of its invariants. It belongs to one thread, and is used under
/// the process's lock.
class Witness {
public:
  /// With `keeps_whole_frames`, a snapshot can be made of any observation.
  Witness(const Abi& abi, const RowFinder& rows, Scribe& scribe, Judge& judge,
          bool keeps_whole_frames)
      : abi_(abi), rows_(rows), scribe_(scribe), judge_(judge),
        keeps_whole_frames_(keeps_whole_frames) {}

  /// Returns whether an observation was sent.
  bool observe(Site& site, const Subject& subject, Activation& frame);
  /// Says what became of the frame's observations among its changes from `first_change` on.
  void tell_outcome(const Activation& frame, std::size_t first_change, record::Outcome outcome);

private:
  struct ChainState {
    bool is_right = false;
    std::optional<Address> link{}; ///< The lowest address that following it read.
  };

  ChainState follow_chain(const Subject& subject, const PreparedRow& chain);
  void choose_parts(const Subject& subject, const Activation& frame, const Invariants* earlier,
                    std::optional<Address> link);

  const Abi& abi_;
  const RowFinder& rows_;
  Scribe& scribe_;
  Judge& judge_;
  bool keeps_whole_frames_;
  Invariants now_;
  /// By a hash. Most instructions have the same ones as many others.
  std::array<std::shared_ptr<const Invariants>, 512> recent_{};
  std::vector<AddressRange> parts_;
};

/// Null without a row, or for a frame that is too large or on another stack.
std::unique_ptr<record::Snapshot> take_snapshot(const Abi& abi, Spot spot, const Subject& subject,
                                                const Evidence& evidence);

} // namespace jitrig
