#pragma once

#include "emitters/guest/stack_descriptors.hpp"
#include "harness/object/object_file.hpp"

#include <map>

namespace jitrig {

/// The most slots, or arguments, that one frame may have.
constexpr std::uint32_t max_descriptor_slots = 1U << 16U;

/// A hash table of stack descriptors, keyed by return address.
class DescriptorTable {
public:
  /// Throws `MalformedData` when two have one return address.
  DescriptorTable(StackLayout layout, std::vector<StackDescriptor> descriptors);
  /// Reads the contents of `descriptor_section`. Throws `MalformedData`.
  static DescriptorTable read(ByteView bytes, ByteOrder order, Address load_bias = 0);

  const StackLayout& layout() const { return layout_; }
  /// Null when there is none. The address has no mode bit.
  const StackDescriptor* find(Address return_address) const;

private:
  StackLayout layout_;
  std::vector<std::vector<StackDescriptor>> buckets_;
};

/// Descriptors as text, for programs that do not put the section in their objects.
class DescriptorFile {
public:
  /// Throws `Error`, with `name` and the line.
  DescriptorFile(std::string_view text, const std::string& name);

  /// Those for the object's code. Throws `MalformedData`.
  DescriptorTable table_for(const ObjectFile& object) const;

  /// A line of the file, with addresses counted from the start of `function`.
  static std::string line_for(const StackDescriptor& descriptor, std::string_view function,
                              Address start);
  static std::string header_for(const StackLayout& layout);

private:
  void read_line(const std::vector<std::string>& words);

  StackLayout layout_;
  /// By function, with addresses from its start.
  std::map<std::string, std::vector<StackDescriptor>, std::less<>> descriptors_;
};

/// "size=4 return=3 arguments=1 live=0,4 handler=+40", with the handler counted from `start`.
std::string describe(const StackDescriptor& descriptor, Address start);

} // namespace jitrig
