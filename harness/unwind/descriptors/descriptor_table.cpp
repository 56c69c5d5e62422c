#include "harness/unwind/descriptors/descriptor_table.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

#include <bit>

namespace jitrig {
namespace {

/// A table whose keys were chosen to collide would make every look-up slow.
constexpr std::size_t max_bucket_size = 1024;

StackDescriptor read_stack_descriptor(ByteReader& reader) {
  const auto field = [&] { return static_cast<std::uint32_t>(reader.fixed(4)); };
  StackDescriptor descriptor{.return_address = reader.fixed(8)};
  if (const Address handler = reader.fixed(8); handler != 0) {
    descriptor.handler = handler;
  }
  descriptor.size = field();
  descriptor.return_slot = field();
  descriptor.arguments = field();
  if (std::max({descriptor.size, descriptor.return_slot, descriptor.arguments}) >
      max_descriptor_slots) {
    throw MalformedData(fmt::format("the descriptor for {:#x} has more slots than the limit of {}",
                                    descriptor.return_address, max_descriptor_slots));
  }
  std::uint32_t word = 0;
  for (std::uint32_t bit = 0; bit < descriptor.size + descriptor.arguments; ++bit) {
    word = bit % 32 == 0 ? field() : word >> 1U;
    descriptor.live.push_back((word & 1U) != 0);
  }
  return descriptor;
}

} // namespace

DescriptorTable::DescriptorTable(StackLayout layout, std::vector<StackDescriptor> descriptors)
    : layout_(layout), buckets_(std::bit_ceil(descriptors.size())) {
  for (StackDescriptor& descriptor : descriptors) {
    const Address key = descriptor.return_address;
    auto& bucket = buckets_[descriptor_bucket(key, static_cast<std::uint32_t>(buckets_.size()))];
    if (std::ranges::count(bucket, key, &StackDescriptor::return_address) != 0) {
      throw MalformedData(fmt::format("two descriptors are for {:#x}", key));
    }
    if (bucket.size() == max_bucket_size) {
      throw MalformedData(
          fmt::format("more addresses collide than the limit of {}", max_bucket_size));
    }
    bucket.push_back(std::move(descriptor));
  }
}

DescriptorTable DescriptorTable::read(ByteView bytes, ByteOrder order, Address load_bias) {
  if (tracing(Trace::unwind_info)) {
    trace(Trace::unwind_info, fmt::format("{}: {}", descriptor_section, to_hex(bytes)));
  }
  ByteReader reader(bytes, order);
  if (reader.fixed(4) != descriptor_magic) {
    throw MalformedData("the table does not start with its magic number");
  }
  const std::uint64_t flags = reader.fixed(4);
  const StackLayout layout{flags == descriptor_flag_grows_up,
                           static_cast<std::uint32_t>(reader.fixed(4))};
  const auto count = static_cast<std::uint32_t>(reader.fixed(4));
  if (flags > descriptor_flag_grows_up || !std::has_single_bit(count)) {
    throw MalformedData("the table has unknown flags, or a bucket count that is no power of two");
  }
  ByteReader ends(reader.take(std::uint64_t{count} * 4), order);
  const std::size_t start = reader.position();
  std::vector<StackDescriptor> descriptors;
  for (std::uint32_t index = 0; index < count; ++index) {
    // An end before its bucket's start wraps round, and is refused as past the table's.
    ByteReader bucket(reader.take(ends.fixed(4) - (reader.position() - start)), order);
    while (!bucket.at_end()) {
      StackDescriptor& descriptor = descriptors.emplace_back(read_stack_descriptor(bucket));
      if (descriptor_bucket(descriptor.return_address, count) != index) {
        throw MalformedData(
            fmt::format("the descriptor for {:#x} is in bucket {}, where no look-up "
                        "would find it",
                        descriptor.return_address, index));
      }
      descriptor.return_address += load_bias;
      if (descriptor.handler) {
        *descriptor.handler += load_bias;
      }
    }
  }
  return {layout, std::move(descriptors)};
}

const StackDescriptor* DescriptorTable::find(Address return_address) const {
  const std::uint32_t index =
      descriptor_bucket(return_address, static_cast<std::uint32_t>(buckets_.size()));
  const auto& bucket = buckets_[index];
  const auto found = std::ranges::find(bucket, return_address, &StackDescriptor::return_address);
  if (tracing(Trace::table_search)) {
    trace(Trace::table_search,
          fmt::format("{:#x} hashes to bucket {} of {}, which has {}: {}", return_address, index,
                      buckets_.size(), counted(bucket.size(), "descriptor"),
                      found == bucket.end() ? "none is for it" : describe(*found, return_address)));
  }
  return found == bucket.end() ? nullptr : &*found;
}

std::string describe(const StackDescriptor& descriptor, Address start) {
  std::string text = fmt::format("size={}", descriptor.size);
  if (descriptor.return_slot + 1 != descriptor.size) {
    text += fmt::format(" return={}", descriptor.return_slot);
  }
  if (descriptor.arguments != 0) {
    text += fmt::format(" arguments={}", descriptor.arguments);
  }
  std::vector<std::string> live;
  for (std::size_t bit = 0; bit < descriptor.live.size(); ++bit) {
    if (descriptor.live[bit]) {
      live.push_back(std::to_string(bit));
    }
  }
  if (!live.empty()) {
    text += " live=" + join(live, ",");
  }
  if (descriptor.handler) {
    text += fmt::format(" handler={:+}", static_cast<std::int64_t>(*descriptor.handler - start));
  }
  return text;
}

} // namespace jitrig
