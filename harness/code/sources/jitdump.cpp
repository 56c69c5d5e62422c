#include "harness/code/sources/jitdump.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

constexpr std::uint32_t jitdump_magic = 0x4a695444;
constexpr std::size_t jitdump_header_size = 40;
constexpr std::size_t record_prefix_size = 16;

enum JitdumpRecord : std::uint8_t { code_load, code_move, debug_info, code_close, unwinding_info };

ByteOrder order_of_jitdump(ByteView bytes) {
  return load_unsigned(clipped(bytes, 0, 4), ByteOrder::big) == jitdump_magic ? ByteOrder::big
                                                                              : ByteOrder::little;
}

ByteView bytes_of_section(const ObjectFile& object, std::string_view name) {
  const ObjectSection* section = object.find_section(name);
  return section != nullptr ? section->bytes : ByteView{};
}

} // namespace

bool has_jitdump_magic(ByteView bytes) {
  return load_unsigned(clipped(bytes, 0, 4), order_of_jitdump(bytes)) == jitdump_magic;
}

const Abi& abi_of_jitdump(ByteView bytes) {
  const ByteOrder order = order_of_jitdump(bytes);
  const auto machine = static_cast<std::uint16_t>(load_unsigned(clipped(bytes, 12, 4), order));
  for (const std::uint8_t size : {8, 4}) {
    if (const Abi* abi = find_abi(machine, size, order)) {
      return *abi;
    }
  }
  throw Error(fmt::format("the jitdump's header names ELF machine {}, which is no target's; "
                          "--target says which it is for",
                          machine));
}

void Jitdump::refuse(std::string_view cause, Severity severity) {
  report("malformed-jitdump", "",
         fmt::format("the {} at offset {:#x} of {}: {}", offset_ == 0 ? "header" : "record",
                     offset_, name_, cause),
         severity);
}

/// Of the header or the record at the front; zero while that is not known.
std::size_t Jitdump::whole_size(ByteView bytes) {
  const std::size_t least = offset_ == 0 ? jitdump_header_size : record_prefix_size;
  // A file that is written through a mapping has zeros where the rest will be.
  if (bytes.size() < least || load_unsigned(bytes.first(8), order_) == 0) {
    return 0;
  }
  if (offset_ == 0 && !has_jitdump_magic(bytes)) {
    throw MalformedData(fmt::format("it starts with the bytes {}, which are not a jitdump's",
                                    to_hex(bytes.first(4))));
  }
  order_ = offset_ == 0 ? order_of_jitdump(bytes) : order_;
  const std::uint64_t size = load_unsigned(bytes.subspan(offset_ == 0 ? 8 : 4, 4), order_);
  if (size < least || size > max_jitdump_record) {
    throw MalformedData(fmt::format("its size is {}, not from {} to the limit of {}",
                                    counted(size, "byte"), least, max_jitdump_record));
  }
  return size;
}

PerfFile::Units Jitdump::read(ByteView bytes, bool is_all) {
  Units units;
  try {
    for (std::size_t size = 0; !is_over_ && (size = whole_size(bytes)) != 0 && size <= bytes.size();
         offset_ += size, bytes = bytes.subspan(size)) {
      const ByteReader reader(bytes.first(size), order_);
      offset_ == 0 ? read_header(reader) : read_record(reader, units);
    }
  } catch (const MalformedData& error) {
    refuse(fmt::format("{}; perf reads no further", error.what()));
    is_over_ = true;
  }
  if (is_all && !std::exchange(is_over_, true) &&
      std::ranges::any_of(bytes, [](std::uint8_t byte) { return byte != 0; })) {
    refuse(fmt::format("the file ends after {} of it", counted(bytes.size(), "byte")), truncation);
  }
  return units;
}

void Jitdump::read_header(ByteReader reader) {
  constexpr std::uint64_t known_flags = 1; // The timestamps are the CPU's own.
  reader.take(4);
  if (const std::uint64_t version = reader.fixed(4); version > 1) {
    throw MalformedData(fmt::format("its version is {}, not 1", version));
  }
  reader.take(24);
  if (const std::uint64_t flags = reader.fixed(8); (flags & ~known_flags) != 0) {
    throw MalformedData(
        fmt::format("its flags are {:#x}, of which only the lowest is defined", flags));
  }
}

void Jitdump::read_record(ByteReader reader, Units& units) {
  const std::uint64_t kind = reader.fixed(4);
  reader.take(12);
  try {
    switch (kind) {
    case code_load:
      return read_load(reader, units);
    case code_move:
      return read_move(reader, units);
    case debug_info:
      return read_lines(reader);
    case unwinding_info:
      return read_unwinding(reader);
    case code_close:
      return;
    default:
      refuse(fmt::format("perf skips it, since its kind is {}", kind), Severity::warning);
    }
  } catch (const Error& error) {
    refuse(error.what());
  }
}

/// perf puts the table at the next multiple of 8 after the code, and the search table after that.
std::shared_ptr<CodeUnit> Jitdump::place(emit::Function function, ByteView code, ByteView table,
                                         ByteView header) const {
  const Address after = abi_.without_mode(function.address) + align_up(code.size(), 8);
  std::vector<PlacedSection> sections;
  if (std::ranges::any_of(table, [](std::uint8_t byte) { return byte != 0; })) {
    sections = {{".eh_frame", after, table}, {".eh_frame_hdr", after + table.size(), header}};
  }
  function.size = code.size();
  return std::make_shared<CodeUnit>(make_object(abi_, std::move(function), code, sections),
                                    "jitdump", Origin::jitdump);
}

void Jitdump::read_load(ByteReader& reader, Units& units) {
  const Unwinding unwinding = std::exchange(unwinding_, {});
  emit::Function function{.lines = std::exchange(lines_, {})};
  reader.take(16); // The process, the thread, and an address that perf does not use
  function.address = abi_.wrap(reader.fixed(8));
  const std::uint64_t size = reader.fixed(8);
  const std::uint64_t index = reader.fixed(8);
  const std::string_view name = reader.string();
  function.name = name.empty() ? "<unnamed>" : name;
  if (size > reader.remaining()) {
    throw MalformedData(fmt::format("it has room for {} of code, not {}",
                                    counted(reader.remaining(), "byte"), size));
  }
  if (size == 0) {
    return;
  }
  for (emit::Line& line : function.lines) {
    line.at -= abi_.without_mode(function.address);
  }
  // Any padding must come before the code, since perf takes that from the record's end.
  units.push_back(place(function, reader.rest().last(size), unwinding.table, unwinding.header));
  if (!by_index_.insert_or_assign(index, units.back()).second) {
    report("repeated-code-index", function.name,
           "its load has the code index of an earlier one, so perf writes one's file over the "
           "other's");
  }
}

void Jitdump::read_move(ByteReader& reader, Units& units) {
  reader.take(24);
  const Address to = abi_.wrap(reader.fixed(8));
  reader.take(8);
  const std::uint64_t index = reader.fixed(8);
  const auto moved = by_index_.find(index);
  if (moved == by_index_.end()) {
    throw MalformedData(fmt::format("it moves the code with index {}, which no load has", index));
  }
  const ObjectFile& object = moved->second->object;
  units.push_back(place({.name = std::string(object.functions().at(0).name), .address = to},
                        bytes_of_section(object, ".text"), bytes_of_section(object, ".eh_frame"),
                        bytes_of_section(object, ".eh_frame_hdr")));
}

void Jitdump::read_lines(ByteReader& reader) {
  lines_.clear();
  reader.take(8);
  std::string_view file;

  for (std::uint64_t count = reader.fixed(8); count != 0; --count) {
    emit::Line line{.at = abi_.wrap(reader.fixed(8)),
                    .line = static_cast<std::uint32_t>(reader.fixed(4))};
    reader.take(4);
    const std::string_view name = reader.string();
    file = name == "\xff" ? file : name; // That stands for the one before.
    line.file = file.substr(0, max_jitdump_file_name);
    lines_.push_back(std::move(line));
  }
}

void Jitdump::read_unwinding(ByteReader& reader) {
  unwinding_ = {};
  const std::uint64_t size = reader.fixed(8);
  const std::uint64_t header_size = reader.fixed(8);
  reader.take(8);
  if (size > reader.remaining() || header_size > size) {
    throw MalformedData(
        fmt::format("it has room for {} of tables, but says that they take {}, and their header {}",
                    counted(reader.remaining(), "byte"), size, header_size));
  }
  const ByteView table = reader.take(size - header_size);
  const ByteView header = reader.take(header_size);
  unwinding_ = {{table.begin(), table.end()}, {header.begin(), header.end()}};
}

} // namespace jitrig
