#include "harness/object/tables/cfi_table.hpp"

#include "harness/support/text.hpp"

#include <dwarf.h>
#include <fmt/format.h>

namespace jitrig {
namespace {

/// The entry at the start of `bytes`, with its length field.
ByteView delimit_entry(ByteView bytes, ByteOrder order) {
  ByteReader reader(bytes, order);
  const std::uint64_t length = reader.unit_length().length;
  if (length > reader.remaining()) {
    throw MalformedData(fmt::format("its length is {:#x}, but the section has {:#x} more bytes",
                                    length, reader.remaining()));
  }
  return bytes.first(reader.position() + length);
}

/// Reads an entry's length and identifier: the offset of an FDE's CIE, or nothing for a CIE.
std::optional<std::uint64_t> read_cie_pointer(const CfiSection& section, ByteReader& reader) {
  const std::uint8_t size = reader.unit_length().offset_size;
  const std::uint64_t here = section.offset_of(reader.rest());
  // GDB, readelf and GNU as widen the field with the length in both sections.
  const std::uint64_t value = reader.fixed(size);
  if (value == (section.is_eh_frame ? 0 : low_bits(size * 8U))) {
    return std::nullopt;
  }
  return section.is_eh_frame ? here - value : value;
}

void read_augmentation_data(Cie& cie, ByteReader data) {
  for (const char letter : cie.augmentation.substr(1)) {
    switch (letter) {
    case 'L':
      if (const std::uint8_t encoding = data.byte(); encoding != DW_EH_PE_omit) {
        cie.lsda_encoding = encoding;
      }
      break;
    case 'P':
      if (const std::uint8_t encoding = data.byte(); encoding != DW_EH_PE_omit) {
        cie.personality =
            read_encoded_pointer(data, encoding, cie.address_size, cie.section->bases);
      }
      break;
    case 'R':
      cie.address_encoding = data.byte();
      break;
    case 'S':
      cie.signal_frame = true;
      break;
    case 'B':
      cie.uses_second_key = true;
      break;
    case 'G': // The frame has tagged memory.
      break;
    default: // The data's length lets a reader skip what it does not know.
      return;
    }
  }
}

Cie read_cie(const CfiSection& section, ByteView entry) {
  ByteReader reader(entry, section.order);
  if (read_cie_pointer(section, reader)) {
    throw MalformedData("it is an FDE");
  }
  if (entry.size() > max_cie_size) {
    throw MalformedData(fmt::format("it is larger than the limit of {} bytes", max_cie_size));
  }
  Cie cie{.section = &section, .bytes = entry, .address_size = section.abi->address_size};
  cie.version = reader.byte();
  if (cie.version != 1 && cie.version != 3 && cie.version != 4) {
    throw MalformedData(fmt::format("its version is {}, not 1, 3 or 4", cie.version));
  }
  cie.augmentation = reader.string();
  if (cie.augmentation == "eh") {
    reader.take(cie.address_size);
  }
  if (cie.version == 4) {
    cie.address_size = reader.byte();
    cie.segment_size = reader.byte();
    if (cie.address_size != 4 && cie.address_size != 8) {
      throw MalformedData(fmt::format("its address size is {}, not 4 or 8", cie.address_size));
    }
  }
  cie.code_alignment = reader.uleb();
  cie.data_alignment = reader.sleb();
  cie.return_column = checked_register(cie.version == 1 ? reader.byte() : reader.uleb());
  if (cie.augmentation.starts_with('z')) {
    read_augmentation_data(cie, ByteReader(reader.take(reader.uleb()), section.order));
  } else if (cie.augmentation == "S") {
    cie.signal_frame = true;
  } else if (!cie.augmentation.empty() && cie.augmentation != "eh") {
    throw MalformedData(
        fmt::format("its augmentation \"{}\" is unknown", printable(cie.augmentation)));
  }
  cie.instructions = reader.rest();
  return cie;
}

std::optional<Address> follow_pointer(Address place, const Cie& cie, const ObjectFile& object,
                                      Memory* memory) {
  const ByteOrder order = cie.section->order;
  if (memory != nullptr) {
    if (const auto address = memory->read_unsigned(place, cie.address_size, order)) {
      return address;
    }
  }
  const ByteView word = object.bytes_at(range_from(place, cie.address_size));
  if (word.size() != cie.address_size) {
    return std::nullopt;
  }
  return load_unsigned(word, order) + object.load_bias();
}

/// GNU ld leaves 0 as the address of code that it dropped, and lld 0 or -1.
bool is_blank_address(const EncodedPointer& start, const ObjectFile& object) {
  const Address linked = object.abi().wrap(start.address - object.load_bias());
  return (linked == 0 || linked == object.abi().wrap(~Address{0})) && !object.is_relocatable() &&
         !object.has_code_at(start.address);
}

std::optional<Address> address_of_section(const ObjectFile& object, std::string_view name) {
  const ObjectSection* section = object.find_section(name);
  return section != nullptr ? std::optional(section->range.begin) : std::nullopt;
}

} // namespace

std::string CfiSection::place_of(ByteView entry) const {
  return fmt::format("{}+{:#x}", name, offset_of(entry));
}

DwarfRegister checked_register(std::uint64_t number) {
  if (number > max_register_number) {
    throw MalformedData(
        fmt::format("register {} is beyond the limit of {}", number, max_register_number));
  }
  return static_cast<DwarfRegister>(number);
}

CfiTable::CfiTable(const ObjectFile& object, Memory* memory) {
  // These are GDB's bases.
  PointerBases bases{.text = address_of_section(object, ".text"),
                     .data = address_of_section(object, ".got"),
                     .load_bias = object.load_bias()};
  for (const std::string_view name : {".eh_frame", ".debug_frame"}) {
    for (const ObjectSection& section : object.sections()) {
      if (section.name == name) {
        bases.section = section.bytes;
        bases.section_address = section.range.begin;
        sections_.push_back(std::make_unique<Section>(
            Section{{name, name == ".eh_frame", &object.abi(), object.byte_order(), bases}}));
        constexpr std::size_t usual_fde_size = 32;
        fdes_.reserve(section.bytes.size() / usual_fde_size);
        read_section(*sections_.back(), object, memory);
      }
    }
  }
  std::vector<AddressRange> ranges;
  ranges.reserve(fdes_.size());
  for (const Fde& fde : fdes_) {
    ranges.push_back(fde.discarded ? AddressRange{} : fde.range);
  }
  index_ = RangeIndex(ranges);
  if (!fdes_.empty() && !fdes_.back().cie->section->is_eh_frame) {
    for (std::size_t item = 0; fdes_[item].cie->section->is_eh_frame; ++item) {
      ranges[item] = {};
    }
    debug_frame_index_ = RangeIndex(ranges);
  }
}

const Fde* CfiTable::find(Address address) const {
  const RangeIndex::Piece* piece = index_.find(address);
  return piece != nullptr ? &fdes_[piece->item] : nullptr;
}

void CfiTable::read_section(Section& section, const ObjectFile& object, Memory* memory) {
  const auto is_zero = [](std::uint8_t byte) { return byte == 0; };
  for (ByteView rest = section.facts.bases.section;
       !rest.empty() && problems_.size() < max_cfi_problems;) {
    // A terminator, or padding. Debuggers read on after either.
    if (const ByteView word = clipped(rest, 0, 4); std::ranges::all_of(word, is_zero)) {
      rest = rest.subspan(word.size());
      continue;
    }
    ByteView entry = rest;
    try {
      entry = delimit_entry(rest, section.facts.order);
      read_entry(section, entry, object, memory);
    } catch (const MalformedData& error) {
      problems_.push_back(
          fmt::format("the entry at {}: {}", section.facts.place_of(entry), error.what()));
    }
    rest = rest.subspan(entry.size());
  }
}

const Cie& CfiTable::cie_at(Section& section, std::uint64_t offset) {
  if (const auto known = section.cies.find(offset); known != section.cies.end()) {
    return known->second;
  }
  const ByteView rest = clipped(section.facts.bases.section, offset);
  if (rest.empty()) {
    throw MalformedData("its CIE would lie outside the section");
  }
  try {
    const Cie cie = read_cie(section.facts, delimit_entry(rest, section.facts.order));
    return section.cies.emplace(offset, cie).first->second;
  } catch (const MalformedData& error) {
    throw MalformedData(
        fmt::format("its CIE at {}: {}", section.facts.place_of(rest), error.what()));
  }
}

void CfiTable::read_entry(Section& section, ByteView entry, const ObjectFile& object,
                          Memory* memory) {
  const CfiSection& facts = section.facts;
  ByteReader reader(entry, facts.order);
  const std::optional<std::uint64_t> cie_offset = read_cie_pointer(facts, reader);
  if (!cie_offset) {
    return; // A CIE is read with its first FDE.
  }
  const Cie& cie = cie_at(section, *cie_offset);
  reader.take(cie.segment_size);
  EncodedPointer start =
      read_encoded_pointer(reader, cie.address_encoding, cie.address_size, facts.bases);
  const std::uint64_t size = read_encoded_value(reader, cie.address_encoding, cie.address_size);
  if (start.is_indirect) {
    has_indirect_addresses_ = true;
    const std::optional<Address> address = follow_pointer(start.address, cie, object, memory);
    if (!address) {
      ++unresolved_fdes_;
      return;
    }
    start.address = *address;
  }
  Fde fde{.cie = &cie,
          .bytes = entry,
          .range = range_from(facts.abi->without_mode(start.address), size),
          .had_mode_bit = (start.address & facts.abi->mode_mask) != 0,
          .discarded = is_blank_address(start, object)};
  if (cie.augmentation.starts_with('z')) {
    ByteReader data(reader.take(reader.uleb()), facts.order);
    if (cie.lsda_encoding && !data.at_end()) {
      const EncodedPointer lsda = read_encoded_pointer(data, *cie.lsda_encoding, cie.address_size,
                                                       facts.bases, fde.range.begin);
      fde.lsda = lsda.is_null ? 0 : lsda.address;
    }
  }
  fde.instructions = reader.rest();
  fdes_.push_back(fde);
}

} // namespace jitrig
