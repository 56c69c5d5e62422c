#pragma once

// The DW_EH_PE encodings of .eh_frame and .eh_frame_hdr.

#include "harness/object/byte_reader.hpp"

#include <optional>
#include <string>

namespace jitrig {

/// What the pointers of one section are relative to. The addresses have the load bias.
struct PointerBases {
  ByteView section{};
  Address section_address = 0;
  std::optional<Address> text{};
  std::optional<Address> data{};
  Address load_bias = 0;
};

struct EncodedPointer {
  Address address = 0;
  bool is_indirect = false; ///< `address` is where the pointer is.
  bool is_null = false;     ///< The field holds zero.
};

/// The number alone, as for an FDE's length. Throws `MalformedData`.
std::uint64_t read_encoded_value(ByteReader& reader, std::uint8_t encoding,
                                 std::uint8_t address_size);
/// `reader` reads a part of `bases.section`. Throws `MalformedData`.
EncodedPointer read_encoded_pointer(ByteReader& reader, std::uint8_t encoding,
                                    std::uint8_t address_size, const PointerBases& bases,
                                    Address function = 0);
/// Such as "indirect pcrel sdata4".
std::string describe_encoding(std::uint8_t encoding);

} // namespace jitrig
