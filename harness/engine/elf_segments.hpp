#pragma once

#include "harness/engine/engine.hpp"

#include <filesystem>

namespace jitrig {

struct LoadSegment {
  AddressRange memory{};
  AddressRange file{}; ///< Offsets.
  bool writable = false;
  bool executable = false;
};

/// What a loader reads of an ELF file.
struct ElfSegments {
  std::uint16_t machine = 0;
  std::uint8_t address_size = 0;
  ByteOrder byte_order = ByteOrder::little;
  bool has_fixed_addresses = false;
  bool has_interpreter = false;
  Address entry = 0;
  AddressRange program_headers{}; ///< Offsets.
  std::size_t program_header_count = 0;
  std::vector<LoadSegment> segments{};
};

/// Nothing unless `path` is a regular file with readable program headers.
std::optional<ElfSegments> read_elf_segments(const std::filesystem::path& path);
/// Throws `Error` unless `program` is an ELF file for `abi`.
ElfSegments read_program(const Abi& abi, const std::filesystem::path& program);

} // namespace jitrig
