#include "harness/unwind/sframe/sframe_table.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/object/range_index.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/unwind/row_expressions.hpp"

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
    constexpr unsigned s390x = 4;
    ByteReader header(section_.bytes, object_.byte_order());
    if (header.fixed(2) != magic) {
      throw MalformedData("it does not start with SFrame's magic number");
    }
    table.version = header.byte();
    if (table.version < 1 || table.version > 3) {
      throw MalformedData(fmt::format("its version is {}, not 1, 2 or 3", table.version));
    }
    // Before it is linked, a start is relative to its own field whatever the flags say.
    const bool is_relative = (header.byte() & starts_are_relative) != 0 || object_.is_relocatable();
    version_ = table.version;
    is_s390x_ = header.byte() == s390x;
    header.take(1); // A fixed slot for the frame pointer, which no ABI has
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
      table.functions.push_back(read_function(entries, base, clipped(header.rest(), rows_at)));
    }
  }

private:
  static std::size_t size_of(std::uint64_t code) {
    if (code > 2) {
      throw MalformedData(fmt::format("a field's size has the code {}, which means nothing", code));
    }
    return std::size_t{1} << code;
  }

  /// From version 3, all but a function's extent is kept in front of its rows.
  SframeFunction read_function(ByteReader& entry, Address base, ByteView all_rows) {
    const Address start =
        abi_.wrap(base + static_cast<Address>(entry.fixed_signed(version_ < 3 ? 4 : 8)));
    SframeFunction function{range_from(start, entry.fixed(4))};
    ByteReader rows(clipped(all_rows, entry.fixed(4)), object_.byte_order());
    const std::uint64_t count = version_ < 3 ? entry.fixed(4) : rows.fixed(2);
    const std::uint8_t info = version_ < 3 ? entry.byte() : rows.byte();
    const std::uint64_t type = version_ < 3 ? 0 : bit_field(rows.byte(), 0, 5);
    const std::uint8_t block_size = version_ == 1   ? 16
                                    : version_ == 2 ? entry.take(3)[0]
                                                    : rows.byte();
    if (type > 1) {
      throw MalformedData(fmt::format("a function has the type {}, which means nothing", type));
    }
    if (count > rows_left_) {
      throw MalformedData("its functions have more rows than its header says");
    }
    rows_left_ -= count;
    function.block_size = bit_field(info, 4, 1) != 0 ? block_size : 0;
    const Address end = function.block_size != 0 ? start + function.block_size : function.range.end;
    while (function.rows.size() < count) {
      const Address begin = start + rows.fixed(size_of(bit_field(info, 0, 4)));
      if (!function.rows.empty()) {
        function.rows.back().range.end = begin;
      }
      Row& row = function.rows.emplace_back(read_row(rows, type == 1));
      row.range = {begin, end};
      row.signal_frame = version_ >= 3 && bit_field(info, 7, 1) != 0;
    }
    return function;
  }

  Row read_row(ByteReader& reader, bool is_flexible) {
    const std::uint8_t info = reader.byte();
    word_size_ = size_of(bit_field(info, 5, 2));
    ByteReader words(reader.take(bit_field(info, 1, 4) * word_size_), object_.byte_order());
    Row row{.cfa = {bit_field(info, 0, 1) != 0 ? abi_.stack_pointer : abi_.frame_pointer},
            .return_column = abi_.return_column,
            .return_address_signed = bit_field(info, 7, 1) != 0,
            .claims = slot_bit(abi_.slot_of(abi_.stack_pointer)) |
                      slot_bit(abi_.slot_of(abi_.frame_pointer))};
    if (words.at_end()) { // The outermost frame
      row.rules.push_back({abi_.return_column, RegisterRule::Kind::undefined});
      return row;
    }
    row.cfa = is_flexible ? read_flexible_cfa(words) : CfaRule{row.cfa.reg, read_cfa_offset(words)};
    for (const DwarfRegister reg : {abi_.return_column, abi_.frame_pointer}) {
      const bool is_fixed = reg == abi_.return_column && fixed_return_slot_ != 0;
      const std::optional<RegisterRule> rule = words.at_end() ? std::nullopt
                                               : is_flexible  ? read_flexible_rule(words, reg)
                                               : is_fixed     ? std::nullopt
                                                              : read_slot(words, reg);
      if (rule || is_fixed) {
        row.rules.push_back(
            rule.value_or(RegisterRule{reg, RegisterRule::Kind::offset, fixed_return_slot_}));
      }
    }
    if (is_s390x_) {
      row.rules.push_back(
          {abi_.stack_pointer, RegisterRule::Kind::val_offset, -abi_.cfa_above_caller_sp});
    }
    std::ranges::sort(row.rules, {}, &RegisterRule::reg);
    return row;
  }

  /// That of s390x is never under 160, and is scaled so that it mostly fits a byte.
  std::int64_t read_cfa_offset(ByteReader& words) const {
    const std::int64_t offset = words.fixed_signed(word_size_);
    return is_s390x_ ? offset * 8 + abi_.cfa_above_caller_sp : offset;
  }

  /// Zero only holds the place. In version 2, an odd one on s390x names a register.
  std::optional<RegisterRule> read_slot(ByteReader& words, DwarfRegister reg) const {
    const std::int64_t offset = words.fixed_signed(word_size_);
    if (is_s390x_ && version_ == 2 && offset > 0 && offset % 2 != 0) {
      return RegisterRule{reg, RegisterRule::Kind::in_register, offset / 2};
    }
    return offset != 0 ? std::optional(RegisterRule{reg, RegisterRule::Kind::offset, offset})
                       : std::nullopt;
  }

  /// In a flexible row, this comes before each offset.
  struct Control {
    std::uint64_t bits = 0;

    bool has_register() const { return (bits & 1U) != 0; } ///< Otherwise the base is the CFA.
    bool loads() const { return (bits & 2U) != 0; }
    DwarfRegister reg() const { return checked_register(bits >> 3U); }
  };

  CfaRule read_flexible_cfa(ByteReader& words) const {
    const Control control{words.fixed(word_size_)};
    const std::int64_t offset = read_cfa_offset(words);
    if (!control.has_register()) {
      throw MalformedData("a row's CFA is based on no register");
    }
    return control.loads()
               ? CfaRule{.expression = word_at_register_plus(abi_, control.reg(), offset, 0)}
               : CfaRule{control.reg(), offset};
  }

  std::optional<RegisterRule> read_flexible_rule(ByteReader& words, DwarfRegister reg) const {
    using enum RegisterRule::Kind;
    const Control control{words.fixed(word_size_)};
    if (control.bits == 0) { // It holds the place, and has no offset.
      return std::nullopt;
    }
    const std::int64_t amount = words.fixed_signed(word_size_);
    if (!control.has_register()) {
      return RegisterRule{reg, control.loads() ? offset : val_offset, amount};
    }
    if (!control.loads() && amount == 0) {
      return RegisterRule{reg, in_register, control.reg()};
    }
    return RegisterRule{reg, control.loads() ? expression : val_expression, 0,
                        register_plus(abi_, control.reg(), amount)};
  }

  const ObjectFile& object_;
  const Abi& abi_;
  const ObjectSection& section_;
  std::uint8_t version_ = 0;
  bool is_s390x_ = false;
  std::size_t word_size_ = 0; ///< In the row that is being read.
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
