#pragma once

#include "harness/unwind/unwinders.hpp"

namespace jitrig {

class CodeUnit;

/// How a unit's code came to be known; each is a source in sources/. Where several describe the
/// same code, the last in this order names it.
enum class Origin : std::uint8_t {
  file,
  unpublished,
  registered_frames,
  perf_map,
  jitdump,
  jit_interface
};

constexpr std::size_t origin_count = 6;

/// A set of them.
using Origins = std::uint8_t;

constexpr Origins origin_bit(Origin origin) { return 1U << static_cast<unsigned>(origin); }

/// Those that the program must take back before it reuses the memory. perf's files have no way to.
constexpr Origins registered_origins =
    origin_bit(Origin::jit_interface) | origin_bit(Origin::registered_frames);

/// As reports spell them.
std::vector<std::string> origin_names(Origins origins);

/// Those who learn of code from this origin.
Readers readers_of(Origin origin);

/// A symbol, or failing that an FDE.
struct CodeFunction {
  std::shared_ptr<CodeUnit> unit{};
  std::string name{};
  std::vector<std::string> aliases{};
  AddressRange range{};
  std::uint64_t local_entry = 0; ///< The offset of a second way in, as under PowerPC's ELFv2.
  bool is_resolver = false;      ///< Of an IFUNC.
  bool has_own_convention = false;
  /// All that lies between two functions, so it may hold any number of its own.
  bool is_nameless = false;
};

/// Beside more than this, a unit whose code has yet to run is worth shedding.
constexpr std::size_t many_units = 4096;

/// Code in the guest's memory that comes and goes as one, with its functions and tables. Addresses
/// have no mode bit.
class CodeUnit : public std::enable_shared_from_this<CodeUnit> {
public:
  CodeUnit(ObjectFile described, std::string its_name, Origin its_origin, std::string its_path = {},
           std::string its_stamp = {})
      : object(std::move(described)), name(std::move(its_name)), origin(its_origin),
        path(std::move(its_path)), stamp(std::move(its_stamp)) {}

  bool is_generated() const { return origin != Origin::file; }
  bool is_registered() const { return (origin_bit(origin) & registered_origins) != 0; }
  Readers readers() const { return readers_of(origin) & ~unaware; }
  /// A file's name, or how generated code is published. Code that shares one has one author.
  std::string producer() const;
  /// Whether nothing but names are known of its code.
  bool has_only_names() const {
    return is_generated() && !is_registered() && object.find_section(".eh_frame") == nullptr;
  }
  /// Whether its table has no rows, and is there only to name a routine that catches everything.
  bool has_only_personality() const;
  /// Ascending and disjoint. Generated code claims only its functions and FDEs, since a JIT's
  /// `.text` may span a whole arena.
  std::vector<AddressRange> claimed_ranges() const;
  /// From a file's first segment to the end of its last.
  AddressRange extent() const;

  std::optional<CodeFunction> function_at(Address address);
  /// A file's code that has neither a symbol nor an FDE, unless the linker or the C runtime made
  /// it.
  std::optional<CodeFunction> nameless_code_at(Address address);
  /// Whether it is in a function with no FDE that the linker or the C runtime adds to every
  /// program.
  bool is_start_up_stub(Address address) const;
  /// Its symbols, and the FDEs that start outside them.
  std::vector<CodeFunction> functions();
  bool starts_fde(Address address);
  /// The same from run to run, so that a baseline can name it.
  std::string name_by_offset(Address address) const;
  const std::shared_ptr<Unwinder>& unwinder(const UnwinderOptions& options);
  /// Keeps only the bytes of a small generated object, compressed. What was read from
  /// them is read again when it is asked for, and references into it are no longer good.
  void shed();

  ObjectFile object;
  const std::string name;
  const Origin origin;
  const std::string path;  ///< Of a file.
  const std::string stamp; ///< Tells that file from a later one of the same name.
  std::uint64_t id = 0;    ///< Zero until the journal has announced it.
  bool has_run = false;
  bool is_system_library = false;
  Readers unaware = 0;   ///< Of a file that the loader does not list.
  MemoryPiece lent{};    ///< The table that an unwinder goes on reading where the program keeps it.
  std::string refusal{}; ///< Why its reader takes no notice of its table; empty when it does.

private:
  const std::vector<AddressRange>& fde_ranges();

  std::vector<AddressRange> find_nameless_code();

  /// What has been worked out from the object.
  struct Derived {
    std::optional<std::vector<AddressRange>> fde_ranges{};
    std::optional<std::vector<AddressRange>> nameless{};
    /// For each reader's tables, and then for any other kind.
    std::array<std::shared_ptr<Unwinder>, every_reader.size() + 1> unwinders{};
  };
  Derived& derived();

  std::unique_ptr<Derived> derived_;
};

} // namespace jitrig
