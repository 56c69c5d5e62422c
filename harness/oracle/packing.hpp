#pragma once

// A run may make millions of observations, of a kilobyte each, for tables that never come. One
// differs little from the one before, so only the words that differ are sent and kept.

#include "harness/oracle/records.hpp"

namespace jitrig {

/// An observation that is yet to be packed, with its parts where they lie.
struct Sighting {
  record::ObservationHead head;
  const RegisterSet& registers;
  const Knowledge& knowledge;
  Id activation;
  const Truth& truth;
  std::span<const AddressRange> stack;
  Memory& memory;
};

class ObservationPacker {
public:
  /// Each process that may observe the same instance needs a `sender` of its own.
  ObservationPacker(const Abi& abi, Id sender)
      : abi_(&abi), sender_(sender), registers_(abi.registers.size()) {}

  record::PackedObservation pack(const Sighting& sighting);

private:
  void write_changes(const Sighting& sighting, Bytes& bytes);

  const Abi* abi_;
  Id sender_;
  Id latest_instance_ = 0;
  // The latest words of each part. They are apart so that one's length does not shift the other.
  std::vector<std::uint64_t> state_;
  std::vector<std::uint64_t> frame_;
  TargetRegisters registers_;
};

/// `packed` is the bytes of one instance's, end to end, with each sender's in their order. Throws
/// `Error` if they are damaged.
std::vector<record::Observation> unpack_observations(ByteView packed);

} // namespace jitrig
