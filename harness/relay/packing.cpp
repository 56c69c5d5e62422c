#include "harness/relay/packing.hpp"

#include <cstring>
#include <limits>
#include <utility>

namespace jitrig {
namespace {

using PackedWord = std::uint32_t;
/// Comes before the words that differ, in each group of as many as it has bits.
using PackedMask = std::uint32_t;
constexpr std::size_t packed_group_size =
    sizeof(PackedWord) * std::numeric_limits<PackedMask>::digits;

struct PackedHeader {
  Id sender = 0;
  std::uint32_t groups = 0;
  bool follows = false; ///< The sender's one before. Otherwise it differs from zeros.
};

template <typename Plain> Plain take_packed(ByteView& from) {
  if (from.size() < sizeof(Plain)) {
    throw Error("the evidence is damaged: an observation is cut short");
  }
  Plain value;
  std::memcpy(&value, from.data(), sizeof value);
  from = from.subspan(sizeof value);
  return value;
}

template <typename Plain> void put_packed(std::uint8_t*& to, Plain value) {
  std::memcpy(to, &value, sizeof value);
  to += sizeof value;
}

} // namespace

record::PackedObservation ObservationPacker::pack(record::Observation observation) {
  const Spot spot = observation.spot;
  const bool follows = std::exchange(latest_instance_, spot.instance) == spot.instance;
  // The frame comes last, and is left out if it is the one before.
  if (follows && observation.frame == latest_frame_) {
    observation.frame = nullptr;
  } else {
    latest_frame_ = observation.frame;
  }
  encoded_.clear();
  writer_.append(Record(std::move(observation)), encoded_);
  encoded_.resize(align_up(encoded_.size(), packed_group_size));
  const std::size_t groups = encoded_.size() / packed_group_size;
  latest_.resize(follows ? latest_.size() : 0);
  latest_.resize(std::max(latest_.size(), encoded_.size()));

  changes_.resize(sizeof(PackedHeader) + groups * sizeof(PackedMask) + encoded_.size());
  std::uint8_t* to = changes_.data();
  put_packed(to, PackedHeader{sender_, static_cast<std::uint32_t>(groups), follows});
  const std::uint8_t* now = encoded_.data();
  const std::uint8_t* before = latest_.data();
  for (std::size_t group = 0; group < groups; ++group) {
    std::uint8_t* mask_at = std::exchange(to, to + sizeof(PackedMask));
    PackedMask mask = 0;
    const bool is_same = std::memcmp(now, before, packed_group_size) == 0;
    for (std::size_t index = 0; index < packed_group_size && !is_same;
         index += sizeof(PackedWord)) {
      // With no branch, which could not be foretold.
      const bool differs = std::memcmp(now + index, before + index, sizeof(PackedWord)) != 0;
      std::memcpy(to, now + index, sizeof(PackedWord));
      to += differs ? sizeof(PackedWord) : 0;
      mask |= PackedMask{differs} << index / sizeof(PackedWord);
    }
    put_packed(mask_at, mask);
    now += packed_group_size;
    before += packed_group_size;
  }
  std::ranges::copy(encoded_, latest_.begin());
  return {spot.instance, spot.offset, {changes_.data(), to}};
}

std::vector<record::Observation> unpack_observations(const Abi& abi, ByteView packed) {
  std::vector<record::Observation> observations;
  MessageReader reader;
  struct Latest {
    Bytes encoded{};
    std::shared_ptr<const record::Observation::Frame> frame{};
  };
  std::map<Id, Latest> by_sender;
  while (!packed.empty()) {
    const auto header = take_packed<PackedHeader>(packed);
    auto& [encoded, frame] = by_sender[header.sender];
    const std::size_t size =
        std::min<std::size_t>(header.groups, packed.size()) * packed_group_size;
    encoded.resize(header.follows ? encoded.size() : 0);
    encoded.resize(std::max(encoded.size(), size));
    for (std::size_t group = 0; group < size; group += packed_group_size) {
      for_each_slot(take_packed<PackedMask>(packed), [&](std::size_t index) {
        std::uint8_t* to = &encoded[group + index * sizeof(PackedWord)];
        put_packed(to, take_packed<PackedWord>(packed));
      });
    }
    ByteView rest = ByteView(encoded).first(size);
    record::Observation& observation = observations.emplace_back(
        std::get<record::Observation>(std::get<Record>(reader.read(rest, abi))));
    frame = observation.frame ? observation.frame : frame;
    observation.frame = frame;
    if (!frame || !observation.knowledge) {
      throw Error("the evidence is damaged: an observation has no frame");
    }
  }
  return observations;
}

} // namespace jitrig
