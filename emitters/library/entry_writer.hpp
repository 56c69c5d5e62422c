#pragma once

#include "emitters/library/byte_writer.hpp"
#include "emitters/library/dwarf_names.hpp"

#include <array>

namespace jitrig::emit {

/// Writes the entries of .debug_info, and an abbreviation for each shape that they turn out to
/// have.
class EntryWriter {
public:
  EntryWriter(const Abi& abi, std::uint8_t version, Bytes& info, Bytes& abbreviations,
              std::size_t expected_size)
      : version_(version), info_(abi, info, expected_size), abbreviations_(abi, abbreviations, 40) {
  }

  std::uint8_t version() const { return version_; }
  ByteWriter& out() { return info_; }

  void begin(std::uint8_t tag, bool has_children) {
    code_place_ = info_.size();
    info_.u8(0);
    shape_ = {tag, has_children};
    shape_size_ = 2;
  }
  /// The caller writes the value.
  ByteWriter& attribute(std::uint8_t name, std::uint8_t form) {
    shape_[shape_size_++] = name;
    shape_[shape_size_++] = form;
    return info_;
  }
  void end() {
    const auto known = std::span(shapes_).first(shape_count_);
    const auto index = static_cast<std::size_t>(std::ranges::find(known, shape_) - known.begin());
    if (index == shape_count_) {
      shapes_.at(shape_count_++) = shape_;
      abbreviations_.u8(index + 1);
      abbreviations_.bytes(std::span(shape_).first(shape_size_ + 2));
    }
    info_.patch_u8(code_place_, index + 1);
  }
  void end_children() { info_.u8(0); }
  void finish() { abbreviations_.u8(0); }

  void name(std::string_view text) { attribute(dw::at_name, dw::form_string).c_string(text); }
  void number(std::uint8_t name, std::uint64_t value) {
    attribute(name, dw::form_udata).uleb(value);
  }
  void section_offset(std::uint8_t name, std::uint64_t offset) {
    attribute(name, version_ >= 4 ? dw::form_sec_offset : dw::form_data4).u32(offset);
  }
  /// Of under 128 bytes, so that both forms give the size alike.
  void expression(std::uint8_t name, ByteView operations) {
    attribute(name, version_ >= 4 ? dw::form_exprloc : dw::form_block1).u8(operations.size());
    info_.bytes(operations);
  }
  void code_range(Address start, Address end) {
    attribute(dw::at_low_pc, dw::form_addr).address(start);
    version_ >= 4 ? number(dw::at_high_pc, end - start)
                  : attribute(dw::at_high_pc, dw::form_addr).address(end);
  }
  /// To an entry that is yet to be written. Returns the place to patch.
  std::size_t reference(std::uint8_t name) {
    attribute(name, dw::form_ref4).u32(0);
    return info_.size() - 4;
  }

private:
  /// The tag, the flag for children, and each attribute with its form. Zeros follow.
  using Shape = std::array<std::uint8_t, 24>;
  /// More than we have, and few enough for a code of one byte.
  static constexpr std::size_t max_shapes = 40;

  std::uint8_t version_;
  ByteWriter info_;
  ByteWriter abbreviations_;
  std::size_t code_place_ = 0;
  Shape shape_{};
  std::size_t shape_size_ = 0;
  std::array<Shape, max_shapes> shapes_;
  std::size_t shape_count_ = 0;
};

} // namespace jitrig::emit
