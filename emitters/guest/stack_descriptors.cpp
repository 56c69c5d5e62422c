#include "emitters/guest/stack_descriptors.hpp"

#include <bit>

namespace jitrig {

namespace {

void append_descriptor(Bytes& bytes, const StackDescriptor& descriptor, ByteOrder order) {
  append_unsigned(bytes, descriptor.return_address, 8, order);
  append_unsigned(bytes, descriptor.handler.value_or(0), 8, order);
  for (const std::uint32_t field :
       {descriptor.size, descriptor.return_slot, descriptor.arguments}) {
    append_unsigned(bytes, field, 4, order);
  }
  std::vector<std::uint32_t> bitmap((std::size_t{descriptor.size} + descriptor.arguments + 31) /
                                    32);
  for (std::size_t bit = 0; bit < descriptor.live.size(); ++bit) {
    bitmap.at(bit / 32) |= descriptor.live[bit] ? 1U << (bit % 32) : 0;
  }
  for (const std::uint32_t word : bitmap) {
    append_unsigned(bytes, word, 4, order);
  }
}

} // namespace

Bytes write_descriptor_table(const StackLayout& layout,
                             std::span<const StackDescriptor> descriptors, ByteOrder order) {
  const auto count = static_cast<std::uint32_t>(std::bit_ceil(descriptors.size()));
  std::vector<Bytes> buckets(count);
  for (const StackDescriptor& descriptor : descriptors) {
    append_descriptor(buckets[descriptor_bucket(descriptor.return_address, count)], descriptor,
                      order);
  }

  Bytes table;
  for (const std::uint32_t field :
       {descriptor_magic, layout.grows_up ? descriptor_flag_grows_up : 0, layout.reserved, count}) {
    append_unsigned(table, field, 4, order);
  }
  std::uint64_t end = 0;
  for (const Bytes& bucket : buckets) {
    append_unsigned(table, end += bucket.size(), 4, order);
  }
  for (const Bytes& bucket : buckets) {
    table.insert(table.end(), bucket.begin(), bucket.end());
  }
  return table;
}

} // namespace jitrig
