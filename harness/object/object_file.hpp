#pragma once

#include "harness/support/error.hpp"
#include "targets/abi.hpp"

#include <filesystem>
#include <memory>

namespace jitrig {

class CfiTable;
class ExidxTable;
struct Parameters;

/// The largest object that is read. libLLVM is an eighth of it.
constexpr std::uint64_t max_object_size = std::uint64_t{1} << 30U;

/// Longer names of symbols and sections are cut here.
constexpr std::size_t max_name_length = 16'384;

/// Well-formed ELF, but for no target of ours.
class UnknownMachine : public Error {
public:
  using Error::Error;
};

bool has_elf_magic(ByteView bytes);
/// Whether code of the two can share a process, as that of arm and thumb can.
inline bool is_same_machine(const Abi& one, const Abi& other) {
  return one.elf_machine == other.elf_machine && one.address_size == other.address_size &&
         one.byte_order == other.byte_order;
}

struct FunctionSymbol {
  std::string_view name{};
  AddressRange range{};  ///< The code, without the mode bit; never a function descriptor.
  std::uint8_t mode = 0; ///< The mode bit of its addresses.
  /// False when the symbol has no size. It then reaches to the next function, or to the end of its
  /// FDE or its section.
  bool sized = true;
  /// How far past its start callers in the same module enter it (PowerPC ELFv2).
  std::uint8_t local_entry = 0;
  bool is_resolver = false; ///< Of an IFUNC: it returns the function that the name stands for.
  bool has_own_convention = false; ///< Marked so, as those are that preserve RISC-V's vectors.
};

/// A place in a relocatable object's code that the linker is yet to fill in.
struct CodeRelocation {
  Address place = 0;
  std::optional<Address> label{}; ///< Where it is just a symbol in the same section.
};

struct ObjectSymbol {
  Address address = 0; ///< For a function, its code, with the mode bit.
  std::uint64_t size = 0;
  bool is_exported = false;
};

struct ObjectSection {
  std::string_view name{};
  std::uint32_t type = 0;  ///< SHT_...
  std::uint64_t flags = 0; ///< SHF_...
  AddressRange range{};    ///< Where it is in memory. Code has no mode bit.
  Address declared_address = 0;
  std::uint32_t link = 0;
  std::uint32_t info = 0;
  /// Unwind tables and allocated data are relocated and uncompressed; the rest is as in the file.
  /// Empty for NOBITS, and when they are missing.
  ByteView bytes{};
  bool bytes_missing = false; ///< The header promises bytes that the file does not have.

  bool is_allocated() const;
  bool is_code() const;
  bool is_compressed() const;
};

/// A PT_LOAD segment.
struct ObjectSegment {
  AddressRange range{};
  std::uint64_t file_offset = 0;
  ByteView bytes{}; ///< The part that the file holds.
  bool writable = false;
  bool executable = false;
  bool bytes_missing = false; ///< The header promises more than the file has.
};

/// A relocation of unwind or debug data that could not be applied.
struct RelocationProblem {
  enum class Kind : std::uint8_t { overflow, unknown_type, malformed };

  Kind kind = Kind::malformed;
  std::string_view section{};
  std::string message{};
};

struct LineRow {
  Address address = 0;
  std::uint32_t file = 0; ///< An index into `LineTable::files`.
  std::uint32_t line = 0;
  bool is_statement = true;
  bool ends_sequence = false; ///< `address` is the first byte after a sequence.
};

struct LineTable {
  /// A part of .debug_line that no unit refers to.
  struct Orphan {
    std::uint64_t offset = 0;
    Address first_row = 0;
  };

  std::vector<std::string> files{};
  std::vector<LineRow> rows{};       ///< Ascending; an end comes before a start at its address.
  std::vector<std::string> errors{}; ///< Why parts could not be read.
  std::vector<RelocationProblem> relocation_problems{};
  std::vector<Orphan> orphans{};

  /// Null for an address outside every sequence.
  const LineRow* find(Address address) const;
};

/// Of an entry in .debug_info.
struct EntryFault {
  enum class Kind : std::uint8_t { misplaced, wrong_form, tolerated_form, unusable_location };

  Kind kind = Kind::misplaced;
  Address function = 0; ///< Where the subprogram that it is in starts.
  std::string message{};
};

struct DebugInfoProblem {
  bool is_unterminated_abbreviations = false;
  std::string message{};
};

/// An ELF executable, library or JIT debug object, for any target. Every address has the load bias
/// added. Only the headers are read at first, and the rest when it is asked for. Copies are cheap
/// and share all of it; views and references last as long as one copy does. Not thread-safe.
class ObjectFile {
public:
  /// Throws `Error` for what is not ELF, is too large, has broken headers or is for no target of
  /// ours. An object in the wrong byte order for its machine is read all the same.
  explicit ObjectFile(Bytes bytes, Address load_bias = 0);
  /// Maps the file. Errors name it.
  static ObjectFile open(const std::filesystem::path& path, Address load_bias = 0);
  /// Nothing where `open` would throw, and for what is not a regular file.
  static std::optional<ObjectFile> open_if_elf(const std::filesystem::path& path,
                                               Address load_bias = 0);
  /// Maps a file that is open already. It needs no descriptor of its own.
  static ObjectFile map(int file, Address load_bias = 0);

  /// The same bytes, which stay compressed until anything is asked of them.
  ObjectFile unread_copy() const;
  bool is_read() const;

  /// Adds what a separate debug file has, if one matches by build ID or .gnu_debuglink. `path` is
  /// this file's. Call it before anything but the headers is asked for.
  void use_debug_file(const std::filesystem::path& path);

  /// `thumb` for an ARM file whose entry point has the mode bit, and otherwise `arm`.
  const Abi& abi() const;
  /// The header's, which differs from the ABI's only in a malformed object.
  ByteOrder byte_order() const;
  Address load_bias() const;
  bool is_relocatable() const;          ///< ET_REL
  bool is_position_independent() const; ///< ET_DYN
  /// Whether a linker made it: it loads code from the file, as no JIT's object does.
  bool is_linked_program() const;
  /// Whether it is that, or a compiler's object, whose code has not been given an address.
  bool is_from_toolchain() const;
  /// As in the header, so a descriptor's address where the ABI has them.
  Address entry() const;
  /// The file as it was given.
  ByteView bytes() const;

  /// By section number. A file without section headers gets those that its segments imply.
  const std::vector<ObjectSection>& sections() const;
  const ObjectSection* find_section(std::string_view name) const;
  /// The section that `bytes_at` reads at an address, or null.
  const ObjectSection* section_at(Address address) const;
  const std::vector<ObjectSegment>& segments() const;
  /// PT_INTERP; empty when there is none.
  std::string_view interpreter() const;
  /// Where the program headers lie in the file, and how many there are.
  std::pair<AddressRange, std::size_t> program_headers() const;
  const std::vector<RelocationProblem>& relocation_problems() const;

  /// From .symtab, or else .dynsym. Ascending; aliases are adjacent, the most public name first.
  const std::vector<FunctionSymbol>& functions() const;
  /// The function that holds an address without the mode bit, or null.
  const FunctionSymbol* function_at(Address address) const;
  /// A defined symbol of either table, data or function. Takes time in proportion to the tables,
  /// and keeps nothing.
  std::optional<ObjectSymbol> find_symbol(std::string_view name) const;
  /// Every distinct definition, those that are not local first, as GDB prefers them.
  std::vector<ObjectSymbol> find_symbols(std::string_view name) const;
  /// The same for each of the names, in one pass.
  std::vector<std::vector<ObjectSymbol>>
  find_symbols(std::span<const std::string_view> names) const;

  /// The executable sections, NOBITS ones too, ascending.
  std::vector<AddressRange> code_ranges() const;
  /// Whether one of those holds the address.
  bool has_code_at(Address address) const;
  /// What the file holds of `range`, from its start: less, or nothing for NOBITS. The code of a
  /// relocatable object is as it was before relocation.
  ByteView bytes_at(AddressRange range) const;
  /// For one who reads through all the code. The pages of a large file then do not all stay mapped.
  void note_done_with(AddressRange code) const;
  /// Ascending.
  const std::vector<CodeRelocation>& code_relocations() const;
  /// The code that an array of function pointers such as .init_array names, without mode bits.
  std::vector<Address> functions_listed_in(std::string_view section) const;
  /// Data within code, as the mapping symbols `$d` mark it, ascending.
  const std::vector<AddressRange>& data_in_code() const;
  /// The mode bit of the code at an address, by mapping symbols alone.
  std::optional<std::uint8_t> mapped_mode_at(Address address) const;
  /// The mode bit of the code at an address, by mapping symbols or else by its function.
  std::optional<std::uint8_t> mode_at(Address address) const;

  /// .eh_frame and .debug_frame.
  const CfiTable& cfi() const;
  /// Ascending. They are all that a stripped file says of its functions.
  std::vector<AddressRange> fde_ranges() const;
  const ExidxTable& exidx() const;

  const LineTable& lines() const;
  /// The source file and the line, from the debug file too. The line is 0 where it is not known.
  std::pair<std::string, std::uint64_t> source_at(Address address) const;
  /// Leaves out the code that a linker has dropped.
  std::vector<EntryFault> entry_faults() const;
  /// A quick look: false only if no function has any.
  bool describes_parameters() const;
  /// Of the function that starts there; null if it has none that can be followed.
  std::unique_ptr<Parameters> parameters_at(Address start) const;
  /// Checks the units' headers and their abbreviation tables.
  std::optional<DebugInfoProblem> debug_info_problem() const;

private:
  struct Contents;
  explicit ObjectFile(std::shared_ptr<Contents> contents);

  std::shared_ptr<Contents> contents_;
};

} // namespace jitrig
