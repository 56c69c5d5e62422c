#include "harness/unwind/sframe/sframe_table.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/object/range_index.hpp"

#include <algorithm>
#include <fmt/core.h>

namespace jitrig {
namespace {

class SframeReader {
public:
  SframeReader(const ObjectFile& object, const ObjectSection& section)
      : object_(object), abi_(object.abi()), section_(section) {}

  void read(SframeTable& table) {
    constexpr std::uint64_t magic = 0xdee2;
    constexpr unsigned starts_are_relative = 4;
    ByteReader header(section_.bytes, object_.byte_order());
    if (header.fixed(2) != magic) {
      throw MalformedData("it does not start with SFrame's magic number");
    }
    table.version = header.byte();
    if (table.version != 1 && table.version != 2) {
      throw MalformedData(fmt::format("its version is {}, not 1 or 2", table.version));
    }
    // Before it is linked, a start is relative to its own field whatever the flags say.
    const bool is_relative = (header.byte() & starts_are_relative) != 0 || object_.is_relocatable();
    header.take(2); // The ABI, and a fixed slot for the frame pointer that none has
    fixed_return_slot_ = header.fixed_signed(1);
    const std::uint8_t extra = header.byte();
    const std::uint64_t count = header.fixed(4);
    rows_left_ = std::min<std::uint64_t>(header.fixed(4), section_.bytes.size());
    header.take(4);
    const std::uint64_t functions_at = header.fixed(4);
    const std::uint64_t rows_at = header.fixed(4);
    header.take(extra);
    ByteReader entries(clipped(header.rest(), functions_at), object_.byte_order());
    while (table.functions.size() < count) {
      const Address base =
          section_.range.begin +
          (is_relative ? header.position() + functions_at + entries.position() : 0);
      const Address start = abi_.wrap(base + static_cast<Address>(entries.fixed_signed(4)));
      SframeFunction function{range_from(start, entries.fixed(4))};
      const ByteReader rows(clipped(clipped(header.rest(), rows_at), entries.fixed(4)),
                            object_.byte_order());
      const std::uint64_t row_count = entries.fixed(4);
      const std::uint8_t info = entries.byte();
      const std::uint8_t block_size = table.version == 1 ? 16 : entries.take(3)[0];
      function.block_size = bit_field(info, 4, 1) != 0 ? block_size : 0;
      read_rows(rows, row_count, size_of(bit_field(info, 0, 4)), function);
      table.functions.push_back(std::move(function));
    }
  }

private:
  static std::size_t size_of(std::uint64_t code) {
    if (code > 2) {
      throw MalformedData(fmt::format("a field's size has the code {}, which means nothing", code));
    }
    return std::size_t{1} << code;
  }

  void read_rows(ByteReader reader, std::uint64_t count, std::size_t address_size,
                 SframeFunction& function) {
    if (count > rows_left_) {
      throw MalformedData("its functions have more rows than its header says");
    }
    rows_left_ -= count;
    const Address end =
        function.block_size != 0 ? function.range.begin + function.block_size : function.range.end;
    while (function.rows.size() < count) {
      Row row{.range = {function.range.begin + reader.fixed(address_size), end},
              .return_column = abi_.return_column,
              .claims = slot_bit(abi_.slot_of(abi_.stack_pointer)) |
                        slot_bit(abi_.slot_of(abi_.frame_pointer))};
      const std::uint8_t info = reader.byte();
      const std::size_t size = size_of(bit_field(info, 5, 2));
      ByteReader offsets(reader.take(bit_field(info, 1, 4) * size), object_.byte_order());
      row.return_address_signed = bit_field(info, 7, 1) != 0;
      row.cfa = {bit_field(info, 0, 1) != 0 ? abi_.stack_pointer : abi_.frame_pointer,
                 offsets.fixed_signed(size)};
      const std::int64_t return_slot = fixed_return_slot_ != 0 || offsets.at_end()
                                           ? fixed_return_slot_
                                           : offsets.fixed_signed(size);
      if (!offsets.at_end()) {
        row.rules.push_back(
            {abi_.frame_pointer, RegisterRule::Kind::offset, offsets.fixed_signed(size)});
      }
      if (return_slot != 0) {
        row.rules.push_back({abi_.return_column, RegisterRule::Kind::offset, return_slot});
      }
      if (!function.rows.empty()) {
        function.rows.back().range.end = row.range.begin;
      }
      function.rows.push_back(std::move(row));
    }
  }

  const ObjectFile& object_;
  const Abi& abi_;
  const ObjectSection& section_;
  std::int64_t fixed_return_slot_ = 0;
  std::uint64_t rows_left_ = 0;
};

} // namespace

SframeTable read_sframe_table(const ObjectFile& object) {
  SframeTable table;
  try {
    if (const ObjectSection* section = object.find_section(".sframe");
        section != nullptr && !section->bytes.empty()) {
      SframeReader(object, *section).read(table);
    }
  } catch (const MalformedData& error) {
    table.problem =
        fmt::format(".sframe, after {} functions: {}", table.functions.size(), error.what());
  }
  std::ranges::sort(table.functions, {},
                    [](const SframeFunction& function) { return function.range.begin; });
  return table;
}

std::variant<Row, UnwindStop> SframeUnwinder::find_row(const FrameAddress& pc, Memory& /*memory*/) {
  const Address address = lookup_address(abi(), pc);
  const auto after =
      std::ranges::upper_bound(table_.functions, address, {},
                               [](const SframeFunction& function) { return function.range.begin; });
  if (after != table_.functions.begin() && after[-1].range.contains(address)) {
    const SframeFunction& function = after[-1];
    const Address offset = address - function.range.begin;
    const Address block = function.block_size != 0 ? offset - offset % function.block_size : 0;
    for (Row row : function.rows) {
      row.range = {row.range.begin + block, row.range.end + block};
      if (row.range.contains(address)) {
        return row;
      }
    }
  }
  return table_.problem.empty() ? UnwindStop{UnwindStop::Reason::no_rows,
                                             fmt::format("no SFrame entry covers {:#x}", address)}
                                : UnwindStop{UnwindStop::Reason::malformed, table_.problem};
}

} // namespace jitrig
