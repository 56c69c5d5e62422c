#pragma once

#include "harness/object/byte_reader.hpp"
#include "harness/support/machine_state.hpp"

namespace jitrig {

/// Memory that holds one run of bytes, such as the saved code of a NOBITS section.
class BytesAtAddress final : public Memory {
public:
  BytesAtAddress() = default;
  BytesAtAddress(Address address, Bytes bytes) : address_(address), bytes_(std::move(bytes)) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    const ByteView part = clipped(bytes_, address - address_, into.size());
    std::ranges::copy(part, into.begin());
    return part.size() == into.size();
  }

private:
  Address address_ = 0;
  Bytes bytes_;
};

} // namespace jitrig
