// elfutils can relocate too, but 0.188 adds the address of a section that a JIT placed twice.

#include "harness/object/byte_reader.hpp"
#include "harness/object/elf_image.hpp"
#include "harness/support/text.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/format.h>
#include <gelf.h>

#include <algorithm>
#include <map>

namespace jitrig {
namespace {

constexpr std::size_t max_relocation_problems = 100;

struct RelocationEntry {
  std::uint64_t offset = 0;
  std::uint64_t symbol = 0;
  std::uint32_t type = 0;
  std::optional<std::int64_t> addend{}; ///< Without one, the field holds it.
};

// By hand, because libelf's versions disagree on 64-bit MIPS.
RelocationEntry read_relocation(ByteReader& reader, const Abi& abi, bool has_addend) {
  RelocationEntry entry{.offset = reader.fixed(abi.address_size)};
  if (elf_facts(abi).has_compound_relocations) {
    entry.symbol = reader.fixed(4);
    entry.type = load_unsigned(reader.take(4), ByteOrder::big);
  } else {
    const unsigned type_bits = abi.address_size == 8 ? 32 : 8;
    const std::uint64_t info = reader.fixed(abi.address_size);
    entry.symbol = info >> type_bits;
    entry.type = info & low_bits(type_bits);
  }
  if (has_addend) {
    entry.addend = reader.fixed_signed(abi.address_size);
  }
  return entry;
}

/// CREL gives each field as a difference from the entry before, and leaves out those that are zero.
/// Throws `MalformedData`.
template <typename Visitor>
void for_each_compact_relocation(ByteReader reader, const Abi& abi, const Visitor& visit) {
  const std::uint64_t header = reader.uleb();
  const bool has_addends = (header & 4U) != 0;
  const unsigned flag_bits = has_addends ? 3 : 2;
  std::uint64_t place = 0;
  std::uint64_t addend = 0;
  RelocationEntry entry;
  for (std::uint64_t count = header >> 3U; count != 0; --count) {
    // With the flags, the distance may have more than 64 bits.
    const unsigned first = reader.byte();
    place += (first & 0x7fU) >> flag_bits;
    place += first >= 0x80 ? reader.uleb() << (7 - flag_bits) : 0;
    const auto change = [&](unsigned flag) {
      return (first & flag) != 0 ? static_cast<std::uint64_t>(reader.sleb()) : 0;
    };
    entry.offset = abi.wrap(place << (header & 3U));
    entry.symbol = (entry.symbol + change(1)) & low_bits(32);
    entry.type += static_cast<std::uint32_t>(change(2));
    if (has_addends) {
      addend += change(4);
      entry.addend = sign_extend(addend, abi.address_size * 8U);
    }
    visit(entry);
  }
}

/// False if the table is cut short.
template <typename Visitor>
bool for_each_relocation(const ElfImage& image, const ObjectSection& table, const Visitor& visit) {
  if (table.type == compact_relocations) {
    try {
      for_each_compact_relocation(ByteReader(table.bytes, image.order), *image.abi, visit);
    } catch (const MalformedData&) {
      return false;
    }
    return true;
  }
  const bool has_addend = table.type == SHT_RELA;
  const std::size_t entry_size = std::size_t{image.abi->address_size} * (has_addend ? 3 : 2);
  for (ByteReader reader(table.bytes, image.order); reader.remaining() >= entry_size;) {
    visit(read_relocation(reader, *image.abi, has_addend));
  }
  return true;
}

/// Returns whether the value fits.
bool patch_field(const ElfImage& image, const DataRelocation& how, const RelocationEntry& entry,
                 Address symbol, Address place, std::span<std::uint8_t> field) {
  using enum DataRelocation::Kind;
  const std::uint64_t old = load_unsigned(field, image.order);
  std::uint64_t value = symbol + entry.addend.value_or(sign_extend(old, how.bits));
  if (how.kind == pc_relative) {
    value -= place;
  } else if (how.kind == add || how.kind == subtract) {
    value = how.kind == add ? old + value : old - value;
  }
  const std::uint64_t mask = low_bits(how.bits);
  store_unsigned(field, (old & ~mask) | (value & mask), image.order);
  const bool fits = fits_signed(sign_extend(value, image.abi->address_size * 8U), how.bits);
  return fits || (how.kind == absolute ? value <= mask : how.kind != pc_relative);
}

std::optional<RelocationProblem> apply_relocation(const ElfImage& image, const SymbolTable& symbols,
                                                  const ObjectSection& target,
                                                  const RelocationEntry& entry,
                                                  std::span<std::uint8_t> bytes) {
  using enum RelocationProblem::Kind;
  const auto problem = [&](RelocationProblem::Kind kind, std::string_view what) {
    return RelocationProblem{
        kind, target.name,
        fmt::format("the relocation at {}+{:#x} {}", printable(target.name), entry.offset, what)};
  };
  const std::vector<DataRelocation>& known = elf_facts(*image.abi).relocations;
  const auto how = std::ranges::find(known, entry.type, &DataRelocation::type);
  if (entry.type == 0 || (how != known.end() && how->kind == DataRelocation::Kind::hint)) {
    return std::nullopt;
  }
  if (how == known.end()) {
    return problem(
        unknown_type,
        fmt::format("has the type {}, which jitrig does not know in such data", entry.type));
  }
  const std::size_t size = (how->bits + 7U) / 8;
  if (clipped(bytes, entry.offset, size).size() != size) {
    return problem(malformed, "lies outside the section");
  }
  if (entry.symbol >= symbols.size()) {
    return problem(malformed, fmt::format("names symbol {}, which does not exist", entry.symbol));
  }
  const ElfSymbol symbol = symbols[entry.symbol];
  const Address address = symbol.address - (symbol.section != nullptr ? image.bias : 0);
  const Address place = target.range.begin - image.bias + entry.offset;
  const bool fits =
      patch_field(image, *how, entry, address, place, bytes.subspan(entry.offset, size));
  if (fits || !symbol.defined) {
    return std::nullopt;
  }
  return problem(
      overflow, fmt::format("cannot reach {:#x} from {:#x} in {} bits", address, place, how->bits));
}

bool is_unwind_table(const ObjectSection& section) {
  return section.name == ".eh_frame" || section.name == ".debug_frame" ||
         section.name.starts_with(".ARM.exidx");
}

} // namespace

bool is_relocation_table(const ElfImage& image, const ObjectSection& section) {
  return image.type == ET_REL &&
         (section.type == SHT_REL || section.type == SHT_RELA ||
          section.type == compact_relocations) &&
         section.info < image.sections.size() && section.link < image.sections.size();
}

std::vector<CodeRelocation> read_code_relocations(const ElfImage& image) {
  std::vector<CodeRelocation> list;
  for (const ObjectSection& table : image.sections) {
    if (!is_relocation_table(image, table) || !image.sections[table.info].is_code()) {
      continue;
    }
    const ObjectSection& code = image.sections[table.info];
    const SymbolTable symbols(image, image.sections[table.link]);
    for_each_relocation(image, table, [&](const RelocationEntry& entry) {
      // One with no symbol only marks the place.
      if (entry.symbol != 0 && entry.symbol < symbols.size()) {
        const ElfSymbol symbol = symbols[entry.symbol];
        const bool is_label =
            symbol.section == &code && symbol.type != STT_SECTION && entry.addend.value_or(0) == 0;
        list.push_back({code.range.begin + entry.offset,
                        is_label ? std::optional(symbol.address) : std::nullopt});
      }
    });
  }
  std::ranges::sort(list, {}, &CodeRelocation::place);
  return list;
}

Address loaded_pointer(const ElfImage& image, Address address) {
  Address value = 0;
  for (const ObjectSection& section : image.sections) {
    if (section.is_allocated() && section.range.contains(address) && value == 0) {
      value = load_unsigned(
          clipped(section.bytes, address - section.range.begin, image.abi->address_size),
          image.order);
    }
    if (section.is_allocated() && section.type == SHT_RELA) {
      for_each_relocation(image, section, [&](const RelocationEntry& entry) {
        if (entry.offset + image.bias == address && entry.symbol == 0) {
          value = static_cast<Address>(entry.addend.value_or(0));
        }
      });
    }
  }
  return image.abi->wrap(value + image.bias);
}

void relocate(const ElfImage& image, const ObjectSection& table, std::span<std::uint8_t> bytes,
              std::vector<RelocationProblem>& problems) {
  const SymbolTable symbols(image, image.sections[table.link]);
  const bool is_whole = for_each_relocation(image, table, [&](const RelocationEntry& entry) {
    auto problem = apply_relocation(image, symbols, image.sections[table.info], entry, bytes);
    if (problem && problems.size() < max_relocation_problems) {
      problems.push_back(std::move(*problem));
    }
  });
  if (!is_whole) {
    problems.push_back(
        {RelocationProblem::Kind::malformed, image.sections[table.info].name,
         fmt::format("{} ends in the middle of a relocation", printable(table.name))});
  }
}

void prepare_unwind_sections(ElfImage& image) {
  std::map<const ObjectSection*, std::span<std::uint8_t>> copies;
  const auto keep_copy = [&](ObjectSection& section, ByteView bytes) {
    Bytes& copy = image.private_sections.emplace_back(bytes.begin(), bytes.end());
    section.bytes = copy;
    copies[&section] = copy;
  };

  const auto frames = std::ranges::find_if(image.sections, [](const ObjectSection& section) {
    return section.name == ".debug_frame" || section.name == ".zdebug_frame";
  });
  if (frames != image.sections.end() && frames->is_compressed()) {
    keep_copy(*frames, decompress(image, *frames));
    frames->name = ".debug_frame";
    frames->flags &= ~std::uint64_t{SHF_COMPRESSED};
    image.index = index_sections(image);
  }

  std::vector<RelocationProblem> elsewhere;
  for (const ObjectSection& table : image.sections) {
    if (!is_relocation_table(image, table)) {
      continue;
    }
    ObjectSection& target = image.sections[table.info];
    if (is_unwind_table(target) || (target.is_allocated() && !target.is_code())) {
      if (!copies.contains(&target)) {
        keep_copy(target, target.bytes);
      }
      relocate(image, table, copies[&target],
               is_unwind_table(target) ? image.relocation_problems : elsewhere);
    }
  }
}

} // namespace jitrig
