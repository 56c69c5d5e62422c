#include "harness/object/tables/lsda.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/exidx_table.hpp"

#include <algorithm>
#include <dwarf.h>
#include <fmt/core.h>

namespace jitrig {
namespace {

/// Each record has a filter, which is positive for a handler, and the distance to the next.
bool has_handler(ByteView actions, std::uint64_t first, ByteOrder order) {
  constexpr int max_records = 4096;
  std::uint64_t at = first - 1;
  for (int count = 0; count < max_records; ++count) {
    if (at >= actions.size()) {
      throw MalformedData(fmt::format("the action {} lies outside the table", first));
    }
    ByteReader record(actions.subspan(at), order);
    if (record.sleb() > 0) {
      return true;
    }
    at += record.position();
    const std::int64_t distance = record.sleb();
    if (distance == 0) {
      return false;
    }
    at += static_cast<std::uint64_t>(distance);
  }
  throw MalformedData(fmt::format("the action {} starts a chain that does not end", first));
}

} // namespace

const Lsda::CallSite* Lsda::find(Address call) const {
  const auto entry = std::ranges::find_if(call_sites, [&](const CallSite& each) {
    return call < each.range.end || call < each.range.begin;
  });
  return entry != call_sites.end() && entry->range.contains(call) ? &*entry : nullptr;
}

bool is_standard_personality(std::string_view name) {
  return name.ends_with("_personality_v0") || name == "rust_eh_personality";
}

Lsda read_lsda(const Abi& abi, Address address, ByteView bytes, Address function) {
  ByteReader reader(bytes, abi.byte_order);
  Lsda lsda{address};
  Address pad_base = function;
  if (const std::uint8_t encoding = reader.byte(); encoding != DW_EH_PE_omit) {
    lsda.has_own_pad_base = true;
    pad_base = read_encoded_pointer(reader, encoding, abi.address_size,
                                    {.section = bytes, .section_address = address}, function)
                   .address;
  }
  if (reader.byte() != DW_EH_PE_omit) {
    reader.uleb(); // Where the types are
  }
  const std::uint8_t encoding = reader.byte();
  ByteReader entries(reader.take(reader.uleb()), abi.byte_order);
  while (!entries.at_end()) {
    const Address start = function + read_encoded_value(entries, encoding, abi.address_size);
    const std::uint64_t size = read_encoded_value(entries, encoding, abi.address_size);
    const std::uint64_t pad = read_encoded_value(entries, encoding, abi.address_size);
    const std::uint64_t action = entries.uleb();
    lsda.call_sites.push_back(
        {range_from(start, size), pad != 0 ? pad_base + pad : 0,
         pad != 0 && action != 0 && has_handler(reader.rest(), action, abi.byte_order)});
  }
  return lsda;
}

std::optional<Lsda> lsda_at(const ObjectFile& object, Address address) {
  const auto read = [&](Address lsda, Address function) {
    return read_lsda(object.abi(), lsda, object.bytes_at({lsda, ~Address{0}}), function);
  };
  if (const ExidxEntry* entry = object.exidx().find(address)) {
    const std::optional<Address> lsda = find_exidx_data(object, *entry);
    return lsda ? std::optional(read(*lsda, entry->range.begin)) : std::nullopt;
  }
  const Fde* fde = object.cfi().find(address);
  const ObjectSection* section =
      fde != nullptr && fde->lsda != 0 ? object.section_at(fde->lsda) : nullptr;
  // Compilers keep the standard form in a section of its own.
  if (section == nullptr || !section->name.starts_with(".gcc_except_table") ||
      section->bytes.empty()) {
    return std::nullopt;
  }
  return read(fde->lsda, fde->range.begin);
}

} // namespace jitrig
