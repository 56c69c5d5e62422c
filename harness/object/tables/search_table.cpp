#include "harness/object/tables/search_table.hpp"

#include "harness/object/tables/pointer_encoding.hpp"

#include <dwarf.h>
#include <fmt/format.h>

namespace jitrig {

SearchTable read_search_table(const Abi& abi, ByteOrder order, const ObjectSection& section) {
  const PointerBases bases{.section = section.bytes,
                           .section_address = section.range.begin,
                           .data = section.range.begin,
                           .load_bias = section.range.begin - section.declared_address};
  ByteReader reader(section.bytes, order);
  const auto pointer = [&](std::uint8_t encoding) {
    return read_encoded_pointer(reader, encoding, abi.address_size, bases).address;
  };
  if (const std::uint8_t version = reader.byte(); version != 1) {
    throw MalformedData(fmt::format("its version is {}, not 1", version));
  }
  const std::uint8_t pointer_encoding = reader.byte();
  const std::uint8_t count_encoding = reader.byte();
  const std::uint8_t entry_encoding = reader.byte();
  SearchTable table{.eh_frame = pointer(pointer_encoding)};
  if (count_encoding != DW_EH_PE_omit && entry_encoding != DW_EH_PE_omit) {
    table.entries.emplace();
    for (auto count = read_encoded_value(reader, count_encoding, abi.address_size); count > 0;
         --count) {
      table.entries->push_back({pointer(entry_encoding), pointer(entry_encoding)});
    }
  }
  return table;
}

} // namespace jitrig
