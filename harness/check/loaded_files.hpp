#pragma once

#include "harness/engine/engine.hpp"

#include <map>

namespace jitrig {

/// An ELF file that the process has mapped.
struct LoadedFile {
  std::string path{};
  Address load_bias = 0;
  AddressRange range{};
};

/// Finds the executable and its libraries in the memory map, which needs neither symbols nor the
/// dynamic loader's help.
class LoadedFiles {
public:
  struct Changes {
    std::vector<LoadedFile> added{};
    std::vector<LoadedFile> removed{};
  };

  Changes update(const std::vector<Mapping>& mappings);

private:
  /// By path and the address of the file's start. Nothing for a file that is not ELF.
  std::map<std::pair<std::string, Address>, std::optional<LoadedFile>> known_;
};

} // namespace jitrig
