#pragma once

// The inside of `ObjectFile`: the headers, and the steps that read the rest from them.

#include "harness/object/object_file.hpp"
#include "harness/object/section_index.hpp"

struct Elf;

namespace jitrig {

/// SHT_CREL, the type of a section of compact relocations.
constexpr std::uint32_t compact_relocations = 0x40000014;

/// For an ELF file or an archive. The caller ends it with `elf_end`.
Elf* open_in_memory(ByteView file);

/// libelf's view of bytes. It is opened for one job and closed again, because it weighs more than
/// a JIT's object does. libelf writes to the bytes only to decompress a section.
class ElfHandle {
public:
  explicit ElfHandle(ByteView file);
  Elf* get() const { return elf_.get(); }

private:
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
};

struct ElfImage {
  ByteView file{};
  const Abi* abi = nullptr;
  ByteOrder order = ByteOrder::little;
  std::uint16_t type = 0;
  Address entry = 0;
  Address bias = 0;
  std::vector<ObjectSection> sections{};
  std::vector<ObjectSegment> segments{};
  std::uint64_t section_headers = 0; ///< Where they lie in the file.
  std::size_t own_sections = 0;      ///< Those that have one. The rest are implied or borrowed.
  bool has_borrowed_symbols = false;
  std::string_view interpreter{};
  AddressRange program_headers{};
  std::size_t program_header_count = 0;
  std::vector<Bytes> private_sections{}; ///< What relocated sections' `bytes` point into.
  std::vector<RelocationProblem> relocation_problems{};
  SectionIndex index{}; ///< To be made again by whoever adds or renames a section.

  const ObjectSection* find_section(std::string_view name) const;
  ByteView bytes_at(AddressRange range) const;
};

std::string_view name_at(ByteView table, std::uint64_t offset);

/// Throws `Error` as `ObjectFile` does.
ElfImage read_elf_image(ByteView file, Address bias);

/// Both throw `Error`.
Bytes decompress(const ElfImage& image, const ObjectSection& section);
/// The file, with each compressed section replaced by a plain one.
Bytes expanded_copy(const ElfImage& image);

std::optional<ObjectFile> find_debug_file(const ElfImage& image, const std::filesystem::path& path);
/// Takes the symbols and the .debug_frame that stripping removed.
void borrow_sections(ElfImage& image, const ObjectFile& debug_file);

/// Applies the relocations in `table` to `bytes`, without the load bias.
void relocate(const ElfImage& image, const ObjectSection& table, std::span<std::uint8_t> bytes,
              std::vector<RelocationProblem>& problems);
std::vector<CodeRelocation> read_code_relocations(const ElfImage& image);
/// The pointer at an address, as the loader leaves it if it names no symbol.
Address loaded_pointer(const ElfImage& image, Address address);
/// Whether this holds relocations that the loader of a relocatable object would apply.
bool is_relocation_table(const ElfImage& image, const ObjectSection& section);
/// Relocates and decompresses the unwind tables and the data that they can point to.
void prepare_unwind_sections(ElfImage& image);

struct ElfSymbol {
  std::string_view name{};
  Address address = 0; ///< With the bias and the mode bit.
  std::uint64_t size = 0;
  std::uint8_t type = 0;
  std::uint8_t binding = 0;
  std::uint8_t other = 0;
  bool defined = false;
  const ObjectSection* section = nullptr; ///< Null for an absolute one.
};

class SymbolTable {
public:
  SymbolTable(const ElfImage& image, const ObjectSection& table);

  std::size_t size() const;
  ElfSymbol operator[](std::size_t index) const;
  /// Much quicker than reading the symbol.
  bool name_starts_with_any(std::size_t index, std::span<const std::string_view> prefixes) const;

private:
  const ElfImage& image_;
  ByteView entries_;
  ByteView names_;
};

std::vector<std::vector<ObjectSymbol>>
find_defined_symbols(const ElfImage& image, std::span<const std::string_view> names);

/// Where a stretch of one instruction set, or of data, starts.
struct MappingSymbol {
  AddressRange range{};
  bool is_data = false;
  std::uint8_t mode = 0;
};

/// Ascending.
std::vector<MappingSymbol> read_mapping_symbols(const ElfImage& image);
/// Asks `object` for FDEs only when a symbol has no size.
std::vector<FunctionSymbol> read_functions(const ElfImage& image, const ObjectFile& object);
LineTable read_line_table(const ElfImage& image);
std::vector<EntryFault> find_entry_faults(const ElfImage& image, bool is_linked);
bool describes_parameters(const ElfImage& image);
std::optional<DebugInfoProblem> find_debug_info_problem(const ElfImage& image);

} // namespace jitrig
