#pragma once

// A run may make millions of observations, of a kilobyte each, for tables that never come. One
// differs little from the one before, so only the words that differ are sent and kept.

#include "harness/relay/codec.hpp"

namespace jitrig {

class ObservationPacker {
public:
  /// Each process that may observe the same instance needs a `sender` of its own.
  explicit ObservationPacker(Id sender) : sender_(sender) {}

  record::PackedObservation pack(record::Observation observation);

private:
  Id sender_;
  Id latest_instance_ = 0;
  MessageWriter writer_;
  Bytes encoded_;
  Bytes latest_; ///< The last of `encoded_` to have been at each place.
  std::shared_ptr<const record::Observation::Frame> latest_frame_;
  Bytes changes_;
};

/// `packed` is the bytes of one instance's, end to end, with each sender's in their order. Throws
/// `Error` if they are damaged.
std::vector<record::Observation> unpack_observations(const Abi& abi, ByteView packed);

} // namespace jitrig
