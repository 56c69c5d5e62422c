#include "harness/object/object_file.hpp"

#include "harness/object/parameter_reader.hpp"
#include "harness/object/range_index.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/exidx_table.hpp"
#include "harness/support/cold_bytes.hpp"
#include "harness/support/files.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace jitrig {

struct Unmapper {
  std::size_t size;
  void operator()(std::uint8_t* address) const { munmap(address, size); }
};

using MappedFile = std::unique_ptr<std::uint8_t, Unmapper>;

namespace {

/// Null for what cannot be mapped, such as a pipe, and for what is too large.
MappedFile map_file(int file) {
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
      static_cast<std::uint64_t>(status.st_size) > max_object_size) {
    return {};
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  return {address == MAP_FAILED ? nullptr : static_cast<std::uint8_t*>(address), Unmapper{size}};
}

template <typename Part, typename Reader>
const Part& read_once(std::unique_ptr<Part>& part, const Reader& read) {
  if (!part) {
    part = std::make_unique<Part>(read());
  }
  return *part;
}

} // namespace

struct ObjectFile::Contents {
  struct Functions {
    std::vector<FunctionSymbol> list{};
    RangeIndex index{};
  };
  struct Mappings {
    std::vector<MappingSymbol> list{};
    std::vector<AddressRange> data{};
  };

  Bytes owned{};
  MappedFile mapped{};
  std::uint64_t done_with = 0; ///< Since its pages were last let go.
  ColdBytes cold{};            ///< Of one that is or has been unread, like the next.
  Address load_bias = 0;
  std::unique_ptr<ElfImage> headers{};
  std::optional<ObjectFile> debug_file{};
  std::unique_ptr<Functions> functions{};
  std::unique_ptr<Mappings> mappings{};
  std::unique_ptr<CfiTable> cfi{};
  std::unique_ptr<ExidxTable> exidx{};
  std::unique_ptr<LineTable> lines{};
  std::unique_ptr<bool> describes_parameters{};
  std::unique_ptr<ParameterReader> parameters{};
  std::unique_ptr<std::vector<CodeRelocation>> code_relocations{};

  ElfImage& image() {
    if (!headers) [[unlikely]] {
      owned = cold.thaw();
      headers = std::make_unique<ElfImage>(read_elf_image(owned, load_bias));
    }
    return *headers;
  }
  const Mappings& read_mappings() {
    return read_once(mappings, [&] {
      Mappings read{.list = read_mapping_symbols(image())};
      for (const MappingSymbol& mark : read.list) {
        if (mark.is_data && mark.range.size() != 0) {
          read.data.push_back(mark.range);
        }
      }
      return read;
    });
  }
};

ObjectFile::ObjectFile(std::shared_ptr<Contents> contents) : contents_(std::move(contents)) {}

ObjectFile::ObjectFile(Bytes bytes, Address load_bias) : contents_(std::make_shared<Contents>()) {
  contents_->owned = std::move(bytes);
  contents_->headers = std::make_unique<ElfImage>(read_elf_image(contents_->owned, load_bias));
}

ObjectFile ObjectFile::open(const std::filesystem::path& path, Address load_bias) {
  auto contents = std::make_shared<Contents>();
  // Opening a pipe twice would lose its data.
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) {
    contents->mapped = map_file(FileDescriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  }
  ByteView file;
  if (contents->mapped) {
    file = {contents->mapped.get(), contents->mapped.get_deleter().size};
  } else {
    contents->owned = read_file(path, max_object_size);
    file = contents->owned;
  }
  try {
    contents->headers = std::make_unique<ElfImage>(read_elf_image(file, load_bias));
  } catch (const UnknownMachine& error) {
    throw UnknownMachine(fmt::format("{}: {}", path.string(), error.what()));
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path.string(), error.what()));
  }
  return ObjectFile(std::move(contents));
}

std::optional<ObjectFile> ObjectFile::open_if_elf(const std::filesystem::path& path,
                                                  Address load_bias) {
  try {
    return std::filesystem::is_regular_file(path) ? std::optional(open(path, load_bias))
                                                  : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

ObjectFile ObjectFile::map(int file, Address load_bias) {
  auto contents = std::make_shared<Contents>();
  contents->mapped = map_file(file);
  if (!contents->mapped) {
    throw Error(fmt::format("it cannot be mapped, or is larger than the limit of {} bytes",
                            max_object_size));
  }
  contents->headers = std::make_unique<ElfImage>(
      read_elf_image({contents->mapped.get(), contents->mapped.get_deleter().size}, load_bias));
  return ObjectFile(std::move(contents));
}

ObjectFile ObjectFile::unread_copy() const {
  auto contents = std::make_shared<Contents>();
  contents->cold = contents_->cold.empty() ? ColdBytes(bytes()) : contents_->cold;
  contents->load_bias = load_bias();
  return ObjectFile(std::move(contents));
}

void ObjectFile::use_debug_file(const std::filesystem::path& path) {
  contents_->debug_file = find_debug_file(contents_->image(), path);
  if (contents_->debug_file) {
    borrow_sections(contents_->image(), *contents_->debug_file);
  }
}

const Abi& ObjectFile::abi() const { return *contents_->image().abi; }
ByteOrder ObjectFile::byte_order() const { return contents_->image().order; }
Address ObjectFile::load_bias() const { return contents_->image().bias; }
bool ObjectFile::is_relocatable() const { return contents_->image().type == ET_REL; }
bool ObjectFile::is_position_independent() const { return contents_->image().type == ET_DYN; }
Address ObjectFile::entry() const { return contents_->image().entry; }
ByteView ObjectFile::bytes() const { return contents_->image().file; }
bool ObjectFile::is_read() const { return contents_->headers != nullptr; }
const std::vector<ObjectSection>& ObjectFile::sections() const {
  return contents_->image().sections;
}
const std::vector<ObjectSegment>& ObjectFile::segments() const {
  return contents_->image().segments;
}
std::string_view ObjectFile::interpreter() const { return contents_->image().interpreter; }
ByteView ObjectFile::bytes_at(AddressRange range) const {
  return contents_->image().bytes_at(range);
}

void ObjectFile::note_done_with(AddressRange code) const {
  constexpr std::uint64_t max_done_with = 1U << 24U;
  contents_->done_with += code.size();
  if (contents_->mapped && contents_->done_with > max_done_with) {
    contents_->done_with = 0;
    madvise(contents_->mapped.get(), contents_->mapped.get_deleter().size, MADV_DONTNEED);
  }
}

std::pair<AddressRange, std::size_t> ObjectFile::program_headers() const {
  return {contents_->image().program_headers, contents_->image().program_header_count};
}

bool ObjectFile::is_linked_program() const { return contents_->image().index.is_linked_program; }

bool ObjectFile::is_from_toolchain() const {
  return is_linked_program() || (is_relocatable() && contents_->image().index.has_code_at_zero);
}

const ObjectSection* ObjectFile::section_at(Address address) const {
  const RangeIndex::Piece* piece = contents_->image().index.by_address.find(address);
  return piece != nullptr && piece->item < sections().size() ? &sections()[piece->item] : nullptr;
}

const ObjectSection* ObjectFile::find_section(std::string_view name) const {
  return contents_->image().find_section(name);
}

const std::vector<RelocationProblem>& ObjectFile::relocation_problems() const {
  return contents_->image().relocation_problems;
}

const std::vector<FunctionSymbol>& ObjectFile::functions() const {
  const auto read = [&] {
    Contents::Functions functions{.list = read_functions(contents_->image(), *this)};
    functions.index = RangeIndex(ranges_of(functions.list));
    return functions;
  };
  return read_once(contents_->functions, read).list;
}

const FunctionSymbol* ObjectFile::function_at(Address address) const {
  const std::vector<FunctionSymbol>& list = functions();
  const RangeIndex::Piece* piece = contents_->functions->index.find(address);
  return piece != nullptr ? &list[piece->item] : nullptr;
}

std::optional<ObjectSymbol> ObjectFile::find_symbol(std::string_view name) const {
  const std::vector<ObjectSymbol> symbols = find_symbols(name);
  return symbols.empty() ? std::nullopt : std::optional(symbols.front());
}

std::vector<ObjectSymbol> ObjectFile::find_symbols(std::string_view name) const {
  return find_defined_symbols(contents_->image(), {&name, 1}).front();
}

std::vector<std::vector<ObjectSymbol>>
ObjectFile::find_symbols(std::span<const std::string_view> names) const {
  return find_defined_symbols(contents_->image(), names);
}

std::vector<AddressRange> ObjectFile::code_ranges() const {
  std::vector<AddressRange> ranges;
  for (const ObjectSection& section : sections()) {
    if (section.is_code() && section.range.size() != 0) {
      ranges.push_back(section.range);
    }
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  return ranges;
}

bool ObjectFile::has_code_at(Address address) const {
  return contents_->image().index.code.contains(address);
}

const std::vector<CodeRelocation>& ObjectFile::code_relocations() const {
  return read_once(contents_->code_relocations,
                   [&] { return read_code_relocations(contents_->image()); });
}

std::vector<Address> ObjectFile::functions_listed_in(std::string_view section) const {
  constexpr std::size_t max_entries = 64; // Each costs a pass over the relocations.
  std::vector<Address> list;
  const ObjectSection* array = find_section(section);
  const std::size_t count = array != nullptr ? array->bytes.size() / abi().address_size : 0;
  for (std::size_t index = 0; index < std::min(count, max_entries); ++index) {
    const Address pointer =
        loaded_pointer(contents_->image(), array->range.begin + index * abi().address_size);
    list.push_back(abi().without_mode(
        abi().has_function_descriptors ? loaded_pointer(contents_->image(), pointer) : pointer));
  }
  return list;
}

const std::vector<AddressRange>& ObjectFile::data_in_code() const {
  return contents_->read_mappings().data;
}

std::optional<std::uint8_t> ObjectFile::mapped_mode_at(Address address) const {
  const std::vector<MappingSymbol>& marks = contents_->read_mappings().list;
  const auto mark = std::ranges::partition_point(
      marks, [&](const MappingSymbol& earlier) { return earlier.range.end <= address; });
  const bool found = mark != marks.end() && mark->range.contains(address) && !mark->is_data;
  return found ? std::optional(mark->mode) : std::nullopt;
}

std::optional<std::uint8_t> ObjectFile::mode_at(Address address) const {
  if (abi().mode_mask == 0) {
    return 0;
  }
  if (const std::optional<std::uint8_t> mode = mapped_mode_at(address)) {
    return mode;
  }
  const FunctionSymbol* function = function_at(address);
  return function != nullptr ? std::optional(function->mode) : std::nullopt;
}

const CfiTable& ObjectFile::cfi() const {
  return read_once(contents_->cfi, [&] { return CfiTable(*this); });
}

std::vector<AddressRange> ObjectFile::fde_ranges() const {
  std::vector<AddressRange> ranges;
  for (const Fde& fde : cfi().fdes()) {
    if (fde.range.size() != 0 && !fde.discarded) {
      ranges.push_back(fde.range);
    }
  }
  std::ranges::sort(ranges, {},
                    [](AddressRange range) { return std::pair(range.begin, range.end); });
  ranges.erase(std::unique(ranges.begin(), ranges.end()), ranges.end());
  return ranges;
}

const ExidxTable& ObjectFile::exidx() const {
  return read_once(contents_->exidx, [&] { return ExidxTable(*this); });
}

const LineTable& ObjectFile::lines() const {
  return read_once(contents_->lines, [&] { return read_line_table(contents_->image()); });
}

std::pair<std::string, std::uint64_t> ObjectFile::source_at(Address address) const {
  const LineTable& table = contents_->debug_file ? contents_->debug_file->lines() : lines();
  const LineRow* row = table.find(address);
  return {row != nullptr ? table.files[row->file] : "", row != nullptr ? row->line : 0};
}

std::vector<EntryFault> ObjectFile::entry_faults() const {
  return find_entry_faults(contents_->image(), is_linked_program());
}

bool ObjectFile::describes_parameters() const {
  return read_once(contents_->describes_parameters,
                   [&] { return jitrig::describes_parameters(contents_->image()); });
}

std::unique_ptr<Parameters> ObjectFile::parameters_at(Address start) const {
  if (!contents_->parameters) {
    contents_->parameters = std::make_unique<ParameterReader>(contents_->image());
  }
  return contents_->parameters->read(start);
}

std::optional<DebugInfoProblem> ObjectFile::debug_info_problem() const {
  return find_debug_info_problem(contents_->image());
}

} // namespace jitrig
