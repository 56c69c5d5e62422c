#include "harness/explain/account/packing.hpp"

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
  std::uint32_t groups = 0;
  bool follows = false; ///< The one before. Otherwise it differs from zeros.
};

template <typename Plain> Plain take_packed(const std::uint8_t*& from) {
  Plain value;
  std::memcpy(&value, from, sizeof value);
  from += sizeof value;
  return value;
}

template <typename Plain> void put_packed(std::uint8_t*& to, Plain value) {
  std::memcpy(to, &value, sizeof value);
  to += sizeof value;
}

} // namespace

void ObservationPacker::append(record::Observation observation, Bytes& packed) {
  encoded_.clear();
  writer_.append(Record(std::move(observation)), encoded_);
  encoded_.resize(align_up(encoded_.size(), packed_group_size));
  const std::size_t groups = encoded_.size() / packed_group_size;
  const bool follows = latest_packed_ == &packed;
  // Most functions are small, and get no more.
  if (constexpr std::size_t small = 2048;
      !follows && latest_packed_ != nullptr && latest_packed_->size() < small) {
    latest_packed_->shrink_to_fit();
  }
  latest_.resize(follows ? latest_.size() : 0);
  latest_.resize(encoded_.size());

  changes_.resize(sizeof(PackedHeader) + groups * sizeof(PackedMask) + encoded_.size());
  std::uint8_t* to = changes_.data();
  put_packed(to, PackedHeader{static_cast<std::uint32_t>(groups), follows});
  const std::uint8_t* now = encoded_.data();
  const std::uint8_t* before = latest_.data();
  for (std::size_t group = 0; group < groups; ++group) {
    std::uint8_t* mask_at = std::exchange(to, to + sizeof(PackedMask));
    PackedMask mask = 0;
    for (PackedMask bit = 1; bit != 0; bit <<= 1U) {
      if (const auto word = take_packed<PackedWord>(now); word != take_packed<PackedWord>(before)) {
        put_packed(to, word);
        mask |= bit;
      }
    }
    put_packed(mask_at, mask);
  }
  packed.insert(packed.end(), changes_.data(), to);
  std::swap(latest_, encoded_);
  latest_packed_ = &packed;
}

std::vector<record::Observation> unpack_observations(const Abi& abi, ByteView packed) {
  std::vector<record::Observation> observations;
  MessageReader reader;
  Bytes encoded;
  for (const std::uint8_t* from = packed.data(); from != packed.data() + packed.size();) {
    const auto header = take_packed<PackedHeader>(from);
    encoded.resize(header.follows ? encoded.size() : 0);
    encoded.resize(header.groups * packed_group_size);
    for (std::size_t group = 0; group < encoded.size(); group += packed_group_size) {
      for_each_slot(take_packed<PackedMask>(from), [&](std::size_t index) {
        std::uint8_t* to = &encoded[group + index * sizeof(PackedWord)];
        put_packed(to, take_packed<PackedWord>(from));
      });
    }
    ByteView rest = encoded;
    observations.push_back(std::get<record::Observation>(std::get<Record>(reader.read(rest, abi))));
  }
  return observations;
}

} // namespace jitrig
