#include "harness/plugin/vdso.hpp"

#include "emitters/library/frame_writer.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// Its addresses are offsets from the page's start.
class VdsoPage {
public:
  VdsoPage(std::span<std::uint8_t> bytes, ByteOrder order) : bytes_(bytes), order_(order) {}

  std::uint32_t word(std::uint32_t at) const {
    return static_cast<std::uint32_t>(load_unsigned(bytes_.subspan(at, 4), order_));
  }
  void set_word(std::uint32_t at, std::uint32_t value) const {
    store_unsigned(bytes_.subspan(at, 4), value, order_);
  }
  std::uint32_t cie_of(std::uint32_t fde) const { return fde + 4 - word(fde + 4); }
  bool is_signal_frame(std::uint32_t fde) const {
    constexpr std::uint32_t to_augmentation = 9;
    return std::ranges::equal(bytes_.subspan(cie_of(fde) + to_augmentation, 3),
                              std::string_view("zRS"));
  }
  /// The file ends in a section's header, whose last fields may be zero.
  std::uint32_t free_tail() const {
    constexpr std::uint32_t section_header_size = 64;
    auto end = static_cast<std::uint32_t>(bytes_.size());
    while (word(end - 4) == 0) {
      end -= 4;
    }
    return end + section_header_size;
  }

private:
  std::span<std::uint8_t> bytes_;
  ByteOrder order_;
};

} // namespace

void mend_vdso(const Target& target, std::span<std::uint8_t> bytes) {
  // The version and encodings that start an .eh_frame_hdr. Then come the table's address, a count,
  // and a pair of addresses for each FDE.
  constexpr std::array<std::uint8_t, 4> header_start{1, 0x1b, 0x03, 0x3b};
  constexpr std::uint32_t to_size_in_fde = 12;
  const auto found = std::ranges::search(bytes, header_start);
  if (found.empty()) {
    return;
  }
  const VdsoPage page(bytes, target.abi.byte_order);
  const auto header = static_cast<std::uint32_t>(found.begin() - bytes.begin());
  // A search that the header does not answer goes on in the table, which so seems empty.
  page.set_word(header + 4, page.free_tail() - (header + 4));

  const std::uint32_t last_pair = header + 4 + 8 * page.word(header + 8);
  const std::uint32_t fde = header + page.word(last_pair + 4);
  if (!page.is_signal_frame(fde)) {
    return;
  }
  const emit::Function stubs{.name = "sigreturn",
                             .address = header + page.word(last_pair),
                             .size = page.word(fde + to_size_in_fde),
                             .events = target.kernel.vdso_signal_rows,
                             .is_signal_frame = true,
                             .return_column = target.kernel.vdso_return_column};
  page.set_word(fde + to_size_in_fde, 0);
  if (stubs.events.empty()) {
    return;
  }
  const std::array rooms{AddressRange{page.cie_of(fde), fde + 4 + page.word(fde)},
                         AddressRange{page.free_tail() + 4, bytes.size()}};
  const AddressRange room = std::ranges::max(rooms, {}, &AddressRange::size);
  const emit::FrameFormat format{.addressing = emit::FrameAddressing::pc_relative,
                                 .base = room.begin};
  Bytes table;
  if (emit::write_frame_table(target.abi, {&stubs, 1}, format, table) ||
      table.size() > room.size()) {
    throw Error("cannot write the rows of the vDSO");
  }
  std::ranges::copy(table, bytes.subspan(room.begin).begin());
  const Address new_fde = room.begin + emit::find_fdes(target.abi, table).at(0);
  page.set_word(last_pair + 4, static_cast<std::uint32_t>(new_fde - header));
}

} // namespace jitrig
