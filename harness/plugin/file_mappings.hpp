#pragma once

#include "harness/code/function_selector.hpp"
#include "harness/oracle/oracle.hpp"

#include <sys/types.h>

namespace jitrig {

/// Finds the executable and its libraries among what the program maps. It is used under the lock.
class FileMappings {
public:
  FileMappings(Oracle& oracle, const FunctionSelector& selector)
      : oracle_(oracle), selector_(selector) {}

  /// `file` is the program's own descriptor, so none is opened that it could notice.
  void add(AddressRange range, bool is_executable, int file, std::uint64_t offset);
  void remove(AddressRange range);
  /// For code with no owner, which may be in a file that was made executable after it was mapped.
  bool adopt(Address address);
  /// Whether code at this address shows that the loader has done its work.
  bool is_past_loader(Address address) const;
  /// Where else the same byte of the same file is mapped.
  std::vector<Address> aliases_of(Address address) const;

private:
  /// Of a file that is not ELF.
  struct DataMapping {
    Address end = 0;
    std::pair<dev_t, ino_t> file{};
    std::uint64_t offset = 0;
  };
  struct Deferred {
    Address end = 0;
    std::string path{};
    std::uint64_t offset = 0;
  };

  void load(int file, const std::string& path, AddressRange range, std::uint64_t offset);

  Oracle& oracle_;
  const FunctionSelector& selector_;
  std::map<Address, Deferred> deferred_;
  std::map<Address, DataMapping> data_;
  std::string program_stamp_;
};

/// What an open descriptor is called; empty where that cannot be told.
std::string path_of_descriptor(int file);

} // namespace jitrig
