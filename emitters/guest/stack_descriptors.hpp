#pragma once

// Stack descriptors, as garbage-collected runtimes keep them. docs/descriptors.md has the format.

#include "targets/abi.hpp"

namespace jitrig {

constexpr std::string_view descriptor_section = ".stack_descriptors";
constexpr std::uint32_t descriptor_magic = 0x4a534431; // "JSD1"
constexpr std::uint32_t descriptor_flag_grows_up = 1;

/// What all the frames of a table share.
struct StackLayout {
  bool grows_up = false;
  /// Bytes between the stack pointer and slot 0, which the ABI keeps for callees or the kernel.
  std::uint32_t reserved = 0;
};

/// A frame during one of its calls. Its slots are words, numbered from the stack pointer towards
/// older frames. Addresses have no mode bit.
struct StackDescriptor {
  Address return_address = 0; ///< The key: where the call resumes.
  std::uint32_t size = 0;     ///< In slots.
  std::uint32_t return_slot = 0;
  /// How many of its caller's first slots hold this function's arguments.
  std::uint32_t arguments = 0;
  std::optional<Address> handler{};
  std::vector<bool> live{}; ///< For each slot, then for each argument.

  friend bool operator==(const StackDescriptor&, const StackDescriptor&) = default;
};

/// `bucket_count` is a power of two.
constexpr std::uint32_t descriptor_bucket(Address return_address, std::uint32_t bucket_count) {
  return static_cast<std::uint32_t>((return_address * 0x9e3779b97f4a7c15U) >> 32U) &
         (bucket_count - 1);
}

/// The contents of `descriptor_section`.
Bytes write_descriptor_table(const StackLayout& layout,
                             std::span<const StackDescriptor> descriptors, ByteOrder order);

} // namespace jitrig
