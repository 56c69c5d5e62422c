#pragma once

// A run may make millions of observations, of a kilobyte each, for tables that never come. One
// differs little from the one before, so only the words that differ are kept.

#include "harness/relay/codec.hpp"

namespace jitrig {

class ObservationPacker {
public:
  /// Adds it to the end of `packed`, which must stay where it is.
  void append(record::Observation observation, Bytes& packed);

private:
  MessageWriter writer_;
  Bytes encoded_;
  Bytes latest_; ///< What `encoded_` was the last time.
  Bytes changes_;
  Bytes* latest_packed_ = nullptr;
};

/// In the order of appending.
std::vector<record::Observation> unpack_observations(const Abi& abi, ByteView packed);

} // namespace jitrig
