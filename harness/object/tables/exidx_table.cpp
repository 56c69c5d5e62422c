#include "harness/object/tables/exidx_table.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/support/text.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig {
namespace {

constexpr std::size_t exidx_entry_size = 8;
constexpr std::uint32_t compact_model_bit = 0x80000000;

Address follow_prel31(Address place, std::uint64_t word) {
  return (place + sign_extend(word, 31)) & low_bits(32);
}

/// Instructions fill a word from its top, whatever the byte order.
void append_instructions(Bytes& instructions, std::uint64_t word, std::size_t count) {
  append_unsigned(instructions, word, count, ByteOrder::big);
}

} // namespace

ExidxTable::ExidxTable(const ObjectFile& object) {
  if (!elf_facts(object.abi()).has_exidx) {
    return;
  }
  for (const ObjectSection& section : object.sections()) {
    if (section.name.starts_with(".ARM.exidx")) {
      read_section(object, section);
    }
  }
  std::ranges::stable_sort(entries_, {}, [](const ExidxEntry& entry) { return entry.range.begin; });
  const RangeIndex code(object.code_ranges());
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    AddressRange& range = entries_[index].range;
    // A linker drops an entry that repeats the one before it, even in the next section.
    const RangeIndex::Piece* own = code.find(range.begin);
    if (own != nullptr) {
      range.end = object.is_relocatable() ? own->range.end : code.pieces().back().range.end;
    }
    if (index + 1 < entries_.size()) {
      range.end = std::min(range.end, entries_[index + 1].range.begin);
    }
  }
}

void ExidxTable::read_section(const ObjectFile& object, const ObjectSection& section) {
  ByteReader reader(section.bytes, object.byte_order());
  bool sorted = true;
  for (Address previous = 0; reader.remaining() >= exidx_entry_size;) {
    const Address place = section.range.begin + reader.position();
    const Address begin = object.abi().without_mode(follow_prel31(place, reader.fixed(4)));
    entries_.push_back({{begin, begin}, place, static_cast<std::uint32_t>(reader.fixed(4))});
    sorted = sorted && begin >= previous;
    previous = begin;
  }
  if (!sorted && !object.is_relocatable()) {
    problems_.push_back(fmt::format("{} is not sorted by address", printable(section.name)));
  }
  if (!reader.at_end()) {
    problems_.push_back(fmt::format("{} ends in the middle of an entry", printable(section.name)));
  }
}

const ExidxEntry* ExidxTable::find(Address address) const {
  const auto after = std::ranges::upper_bound(
      entries_, address, {}, [](const ExidxEntry& entry) { return entry.range.begin; });
  return after != entries_.begin() && after[-1].range.contains(address) ? &after[-1] : nullptr;
}

std::optional<Address> find_exidx_data(const ObjectFile& object, const ExidxEntry& entry) {
  if (entry.cannot_unwind() || (entry.word & compact_model_bit) != 0) {
    return std::nullopt;
  }
  const Address address = follow_prel31(entry.place + 4, entry.word);
  ByteReader table(object.bytes_at({address, ~Address{0}}), object.byte_order());
  if ((table.fixed(4) & compact_model_bit) != 0) {
    return std::nullopt;
  }
  return address + 8 + 4 * bit_field(table.fixed(4), 24, 8);
}

Bytes read_exidx_instructions(const ObjectFile& object, const ExidxEntry& entry) {
  std::uint64_t word = entry.word;
  ByteReader more({}, object.byte_order());
  if ((word & compact_model_bit) == 0) {
    const Address address = follow_prel31(entry.place + 4, word);
    more = ByteReader(object.bytes_at({address, ~Address{0}}), object.byte_order());
    if (more.at_end()) {
      throw MalformedData(fmt::format("its table at {:#x} is not in the object", address));
    }
    word = more.fixed(4);
  }

  Bytes instructions;
  std::uint64_t further_words = 0;
  const std::uint64_t personality = bit_field(word, 24, 7);
  if ((word & compact_model_bit) == 0) {
    // A routine of the language's own. Those of GCC and LLVM all continue in this way.
    word = more.fixed(4);
    further_words = bit_field(word, 24, 8);
    append_instructions(instructions, word, 3);
  } else if (personality == 0) {
    append_instructions(instructions, word, 3);
  } else if (personality <= 2) {
    further_words = bit_field(word, 16, 8);
    append_instructions(instructions, word, 2);
  } else {
    throw MalformedData(fmt::format("the personality routine {} is reserved", personality));
  }
  for (; further_words > 0; --further_words) {
    append_instructions(instructions, more.fixed(4), 4);
  }
  return instructions;
}

} // namespace jitrig
