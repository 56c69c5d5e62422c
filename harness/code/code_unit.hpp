#pragma once

#include "harness/unwind/unwinders.hpp"

namespace jitrig {

class CodeUnit;

/// How a unit's code came to be known. Each but `file` is a source in sources/.
enum class Origin : std::uint8_t { file, jit_interface };

/// A symbol, or failing that an FDE.
struct CodeFunction {
  std::shared_ptr<CodeUnit> unit{};
  std::string name{};
  std::vector<std::string> aliases{};
  AddressRange range{};
  std::uint64_t local_entry = 0; ///< The offset of a second way in, as under PowerPC's ELFv2.
  bool is_resolver = false;      ///< Of an IFUNC.
  /// All that lies between two functions, so it may hold any number of its own.
  bool is_gap = false;
};

/// Code in the guest's memory that comes and goes as one, with its functions and tables. Addresses
/// have no mode bit.
class CodeUnit : public std::enable_shared_from_this<CodeUnit> {
public:
  CodeUnit(ObjectFile described, std::string its_name, Origin its_origin, std::string its_path = {},
           std::string its_stamp = {})
      : object(std::move(described)), name(std::move(its_name)), origin(its_origin),
        path(std::move(its_path)), stamp(std::move(its_stamp)) {}

  bool is_generated() const { return origin != Origin::file; }
  /// Ascending and disjoint. Generated code claims only its functions and FDEs, since a JIT's
  /// `.text` may span a whole arena.
  std::vector<AddressRange> claimed_ranges() const;
  /// From a file's first segment to the end of its last.
  AddressRange extent() const;

  std::optional<CodeFunction> function_at(Address address);
  /// A file's code that has neither a symbol nor an FDE, unless the linker or the C runtime made
  /// it.
  std::optional<CodeFunction> gap_at(Address address);
  /// Its symbols, and the FDEs that start outside them.
  std::vector<CodeFunction> functions();
  bool starts_fde(Address address);
  Unwinder& unwinder(const UnwinderOptions& options);

  const ObjectFile object;
  const std::string name;
  const Origin origin;
  const std::string path;  ///< Of a file.
  const std::string stamp; ///< Tells that file from a later one of the same name.
  std::uint64_t id = 0;    ///< Zero until the journal has announced it.
  bool has_run = false;

private:
  const std::vector<AddressRange>& fde_ranges();

  std::string name_by_offset(Address address) const;
  std::vector<AddressRange> find_gaps();

  std::optional<std::vector<AddressRange>> fde_ranges_;
  std::optional<std::vector<AddressRange>> gaps_;
  std::unique_ptr<Unwinder> unwinder_;
};

} // namespace jitrig
