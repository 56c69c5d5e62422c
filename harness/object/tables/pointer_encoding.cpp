#include "harness/object/tables/pointer_encoding.hpp"

#include <dwarf.h>
#include <fmt/format.h>

#include <array>

namespace jitrig {
namespace {

constexpr unsigned encoding_format_mask = 0x0f;
constexpr unsigned encoding_base_mask = 0x70;

[[noreturn]] void throw_unknown_encoding(std::uint8_t encoding) {
  throw MalformedData(fmt::format("the pointer encoding {:#04x} is unknown", encoding));
}

Address required_base(const std::optional<Address>& base, std::string_view section) {
  if (!base) {
    throw MalformedData(fmt::format("a pointer is relative to {}, and there is none", section));
  }
  return *base;
}

} // namespace

std::uint64_t read_encoded_value(ByteReader& reader, std::uint8_t encoding,
                                 std::uint8_t address_size) {
  switch (encoding & encoding_format_mask) {
  case DW_EH_PE_absptr:
    return reader.fixed(address_size);
  case DW_EH_PE_uleb128:
    return reader.uleb();
  case DW_EH_PE_udata2:
    return reader.fixed(2);
  case DW_EH_PE_udata4:
    return reader.fixed(4);
  case DW_EH_PE_udata8:
  case DW_EH_PE_sdata8:
    return reader.fixed(8);
  case DW_EH_PE_signed:
    return reader.fixed_signed(address_size);
  case DW_EH_PE_sleb128:
    return reader.sleb();
  case DW_EH_PE_sdata2:
    return reader.fixed_signed(2);
  case DW_EH_PE_sdata4:
    return reader.fixed_signed(4);
  default:
    throw_unknown_encoding(encoding);
  }
}

EncodedPointer read_encoded_pointer(ByteReader& reader, std::uint8_t encoding,
                                    std::uint8_t address_size, const PointerBases& bases,
                                    Address function) {
  const Address here = bases.section_address + (reader.rest().data() - bases.section.data());
  Address base = bases.load_bias;
  switch (encoding & encoding_base_mask) {
  case DW_EH_PE_absptr:
    break;
  case DW_EH_PE_pcrel:
    base = here;
    break;
  case DW_EH_PE_textrel:
    base = required_base(bases.text, ".text");
    break;
  case DW_EH_PE_datarel:
    base = required_base(bases.data, ".got");
    break;
  case DW_EH_PE_funcrel:
    base = function;
    break;
  case DW_EH_PE_aligned:
    reader.take((address_size - here % address_size) % address_size);
    break;
  default:
    throw_unknown_encoding(encoding);
  }
  const std::uint64_t value = read_encoded_value(reader, encoding, address_size);
  return {(base + value) & low_bits(address_size * 8U), (encoding & DW_EH_PE_indirect) != 0,
          value == 0};
}

std::string describe_encoding(std::uint8_t encoding) {
  constexpr std::array<std::string_view, 8> bases{"",         "pcrel ",   "textrel ", "datarel ",
                                                  "funcrel ", "aligned ", "? ",       "? "};
  constexpr std::array<std::string_view, 16> formats{
      "absptr", "uleb128", "udata2", "udata4", "udata8", "?", "?", "?",
      "signed", "sleb128", "sdata2", "sdata4", "sdata8", "?", "?", "?"};
  if (encoding == DW_EH_PE_omit) {
    return "omitted";
  }
  return fmt::format("{}{}{}", (encoding & DW_EH_PE_indirect) != 0 ? "indirect " : "",
                     bases[(encoding & encoding_base_mask) >> 4U],
                     formats[encoding & encoding_format_mask]);
}

} // namespace jitrig
