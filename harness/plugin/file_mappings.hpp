#pragma once

#include "harness/code/sources/loaded_files.hpp"
#include "harness/oracle/scribe.hpp"
#include "harness/plugin/descriptors.hpp"
#include "harness/plugin/program_start.hpp"

namespace jitrig {

/// Finds the executable and its libraries among what the program maps. It is used under the lock.
class FileMappings {
public:
  FileMappings(LoadedFiles& files, Scribe& scribe, const Abi& abi, StartedProgram program,
               bool announces_all)
      : files_(files), scribe_(scribe), abi_(abi), program_(std::move(program)),
        announces_all_(announces_all) {}

  /// `file` is the program's own descriptor, so none is opened that it could notice. `pc` is
  /// where the program asked for it, or zero if QEMU's own loader did.
  void add(AddressRange range, bool is_executable, int file, std::uint64_t offset, Address pc);
  void remove(AddressRange range);
  /// For code with no owner, which may be in a file that was made executable after it was mapped.
  void load_deferred(Address address);
  /// Whether code at this address shows that the loader has done its work.
  bool is_past_loader(Address address) const;
  /// Whether a file that is no program or library is behind the address.
  bool is_in_data_file(Address address) const;
  /// Where else the same byte of the same file is mapped.
  std::vector<Address> aliases_of(Address address) const;

private:
  enum class Mapper : std::uint8_t { qemu, loader, program };

  /// Of a file that is not ELF.
  struct DataMapping {
    Address end = 0;
    FileIdentity file{};
    std::uint64_t offset = 0;
  };
  struct Deferred {
    Address end = 0;
    std::string path{};
    std::uint64_t offset = 0;
    Mapper mapper = Mapper::qemu;
  };

  /// `given` is the program's descriptor, or negative once that is gone.
  void load(int given, const std::string& path, AddressRange range, std::uint64_t offset,
            Mapper mapper);

  LoadedFiles& files_;
  Scribe& scribe_;
  const Abi& abi_;
  StartedProgram program_;
  /// Those that are not chosen may be what a mistyped --module meant.
  bool announces_all_;
  std::map<Address, Deferred> deferred_;
  std::map<Address, DataMapping> data_;
  bool has_program_ = false;
  AddressRange loader_{}; ///< Empty in a static program, which has its own.
};

} // namespace jitrig
