#pragma once

#include "harness/engine/engine.hpp"

#include <filesystem>
#include <map>

namespace jitrig {

/// An ELF file that the process has mapped.
struct MappedElf {
  std::string path{};
  Address load_bias = 0;
  AddressRange range{};
};

/// Finds the libraries in the memory map, which needs neither symbols nor the
/// dynamic loader's help.
class MappedFiles {
public:
  struct Changes {
    std::vector<MappedElf> added{};
    std::vector<MappedElf> removed{};
  };

  /// The executable is given, since QEMU copies one whose segments are not aligned to its pages.
  MappedFiles(WatchedProcess& engine, const std::filesystem::path& executable);

  Changes update(const std::vector<Mapping>& mappings);

  /// The code that QEMU 8.2 and later supply in the kernel's place. Empty where there is none.
  AddressRange vdso() const { return vdso_; }

private:
  AddressRange vdso_;
  MappedElf executable_;
  bool has_announced_executable_ = false;
  /// By path and the address of the file's start. Nothing for a file that is not ELF.
  std::map<std::pair<std::string, Address>, std::optional<MappedElf>> known_;
};

} // namespace jitrig
