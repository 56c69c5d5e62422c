#pragma once

#include "harness/engine/engine.hpp"
#include "harness/engine/qemu/child_memory.hpp"
#include "harness/object/object_file.hpp"

#include <sys/types.h>

#include <map>

namespace jitrig {

/// A readable mapping of the guest, as the host's kernel sees it, at the guest's address.
struct ChildMapping {
  AddressRange range{};
  bool writable = false;
  bool shared = false;
  std::uint64_t inode = 0;
  std::uint64_t file_offset = 0;
  std::string path{};

  friend bool operator==(const ChildMapping&, const ChildMapping&) = default;
};

/// The lines of a /proc/PID/maps file that lie in the guest's part of the address space.
std::vector<ChildMapping> parse_child_mappings(std::string_view text, const Abi& abi);
/// Where two maps give an address another meaning. Splitting or joining mappings changes nothing.
std::vector<AddressRange> changed_ranges(const std::vector<ChildMapping>& before,
                                         const std::vector<ChildMapping>& after);

/// The guest's memory map, told apart from QEMU's own.
class ChildMap {
public:
  ChildMap(const Abi& abi, pid_t child, StubClient& stub, const ChildMemory& memory);

  void refresh();
  /// Grows with each change that `refresh` finds.
  std::uint64_t version() const { return version_; }
  /// As of the last `refresh`, by ascending address.
  const std::vector<ChildMapping>& mappings() const { return mappings_; }
  std::vector<Mapping> describe();

private:
  std::string read_text() const;
  void drop_qemus_own(std::vector<ChildMapping>& mappings);
  bool is_executable(const ChildMapping& mapping);

  const Abi& abi_;
  StubClient& stub_;
  const ChildMemory& memory_;
  FileDescriptor file_;
  std::string text_;
  std::uint64_t version_ = 0;
  std::vector<ChildMapping> mappings_;
  std::map<std::tuple<Address, Address, std::uint64_t>, bool> belongs_to_guest_;
  std::map<std::string, std::optional<ObjectFile>> files_;
};

} // namespace jitrig
