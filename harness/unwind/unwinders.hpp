#pragma once

#include "harness/object/object_file.hpp"
#include "harness/unwind/reader_profiles.hpp"
#include "harness/unwind/unwinder.hpp"

namespace jitrig {

class DescriptorFile;

enum class UnwinderKind : std::uint8_t { cfi, exidx, assembly, descriptors, frame_pointer, sframe };

/// As `--unwinder` spells it.
std::string_view unwinder_name(UnwinderKind kind);
std::vector<std::string> unwinder_names();
/// Accepts any letter case. Throws `Error`, which lists the names, for an unknown one.
UnwinderKind parse_unwinder_kind(std::string_view name);

struct UnwinderOptions {
  UnwinderKind kind = UnwinderKind::cfi;
  /// For `descriptors`, in place of the objects' own tables.
  std::shared_ptr<const DescriptorFile> descriptors{};
  /// For `cfi`: whose table, read in whose way. Null for DWARF's own.
  const ReaderProfile* profile = nullptr;
};

/// The unwinder shares the object, and reads its tables when it is first asked for a row. `cfi`
/// uses ARM's tables for a function that has no FDE: see `uses_arm_tables`.
std::unique_ptr<Unwinder> make_unwinder(const UnwinderOptions& options, const ObjectFile& object);

/// Whether the rows for an address without the mode bit come from .ARM.exidx. They hold at call
/// sites only, which a report must state.
bool uses_arm_tables(const UnwinderOptions& options, const ObjectFile& object, Address address);

} // namespace jitrig
