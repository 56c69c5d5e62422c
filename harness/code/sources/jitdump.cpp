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

bool is_blank(ByteView bytes) { return std::ranges::count(bytes, 0) == std::ssize(bytes); }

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

std::size_t Jitdump::skip(ByteView bytes) {
  std::size_t skipped = 0;
  try {
    for (std::size_t size = whole_size(bytes); size != 0 && size <= bytes.size() - skipped;
         size = whole_size(bytes.subspan(skipped))) {
      skipped += size;
      offset_ += size;
    }
  } catch (const MalformedData&) {
    is_over_ = true;
    return bytes.size();
  }
  return skipped;
}

PerfFile::Publications Jitdump::read(ByteView bytes, bool is_all) {
  Publications publications;
  try {
    for (std::size_t size = is_over_ ? 0 : whole_size(bytes); size != 0 && size <= bytes.size();
         size = whole_size(bytes)) {
      const ByteReader reader(bytes.first(size), order_);
      offset_ == 0 ? read_header(reader) : read_record(reader, publications);
      offset_ += size;
      bytes = bytes.subspan(size);
    }
  } catch (const MalformedData& error) {
    refuse(fmt::format("{}; perf reads no further", error.what()));
    is_over_ = true;
  }
  if (is_all && !is_over_ && !is_blank(bytes)) {
    refuse(fmt::format("the file ends after {} of it", counted(bytes.size(), "byte")), truncation);
  }
  is_over_ |= is_all;
  return publications;
}

void Jitdump::read_header(ByteReader reader) {
  constexpr std::uint64_t cpu_stamps = 1;
  reader.take(4);
  if (const std::uint64_t version = reader.fixed(4); version > 1) {
    throw MalformedData(fmt::format("its version is {}, not 1", version));
  }
  reader.take(24);
  const std::uint64_t flags = reader.fixed(8);
  has_cpu_stamps_ = flags == cpu_stamps;
  if ((flags & ~cpu_stamps) != 0) {
    throw MalformedData(
        fmt::format("its flags are {:#x}, of which only the lowest is defined", flags));
  }
}

void Jitdump::read_record(ByteReader reader, Publications& publications) {
  const std::uint64_t kind = reader.fixed(4);
  reader.take(4);
  const Time stamp = reader.fixed(8);
  try {
    switch (kind) {
    case code_load:
      return read_load(reader, stamp, publications);
    case code_move:
      return read_move(reader, stamp, publications);
    case debug_info:
      return read_lines(reader);
    case unwinding_info:
      return read_unwinding(reader);
    case code_close:
      is_closed_ = true;
      return;
    default:
      refuse(fmt::format("perf skips it, since its kind is {}", kind), Severity::warning);
    }
  } catch (const Error& error) {
    refuse(error.what());
  }
}

void Jitdump::read_load(ByteReader& reader, Time stamp, Publications& publications) {
  Publication load = std::exchange(next_, {});
  load.stamp = stamp;
  load.pid = static_cast<std::uint32_t>(reader.fixed(4));
  reader.take(12); // The thread, and an address that perf does not use
  load.address = abi_.wrap(reader.fixed(8));
  load.size = reader.fixed(8);
  const std::uint64_t index = reader.fixed(8);
  const std::string_view name = reader.string();
  load.name = name.empty() ? "<unnamed>" : name.substr(0, max_name_length);
  if (load.size > reader.remaining()) {
    throw MalformedData(fmt::format("it has room for {} of code, not {}",
                                    counted(reader.remaining(), "byte"), load.size));
  }
  const Address lines_address = std::exchange(lines_address_, {}).value_or(load.address);
  if (abi_.without_mode(lines_address) != abi_.without_mode(load.address) && !load.lines.empty()) {
    report("malformed-jitdump", load.name,
           "the line record just before its load is for other code, and perf gives it those lines");
  }
  if (is_closed_) {
    load.why_lost = "its load comes after JIT_CODE_CLOSE, where perf stops reading";
  } else if (load.mapped_table_size < load.table.size() + load.search_table.size()) {
    load.why_lost =
        "its unwinding record's mapped size is less than its tables, so perf cannot read them";
  }
  if (load.size == 0) {
    return;
  }
  require_room(load);
  // Any padding must come before the code, since perf takes that from the record's end.
  const ByteView code = reader.rest().last(load.size);
  load.code.assign(code.begin(), code.end());
  if (by_index_.contains(index)) {
    report("repeated-code-index", load.name,
           "its load has the code index of an earlier one, so perf writes one's file over the "
           "other's");
  }
  std::vector<emit::Line> lines = std::exchange(load.lines, {});
  for (emit::Line& line : lines) {
    line.at -= abi_.without_mode(load.address);
  }
  by_index_[index] = load;
  load.lines = std::move(lines);
  publications.push_back(std::move(load));
}

void Jitdump::read_move(ByteReader& reader, Time stamp, Publications& publications) {
  reader.take(24);
  const Address to = abi_.wrap(reader.fixed(8));
  reader.take(8);
  const std::uint64_t index = reader.fixed(8);
  const auto load = by_index_.find(index);
  if (load == by_index_.end()) {
    throw MalformedData(fmt::format("it moves the code with index {}, which no load has", index));
  }
  Publication moved = load->second;
  moved.address = to;
  moved.stamp = stamp;
  require_room(moved);
  publications.push_back(std::move(moved));
}

void Jitdump::read_lines(ByteReader& reader) {
  next_.lines.clear();
  lines_address_ = abi_.wrap(reader.fixed(8));
  std::string_view file;

  for (std::uint64_t count = reader.fixed(8); count != 0; --count) {
    emit::Line line{.at = abi_.wrap(reader.fixed(8)),
                    .line = static_cast<std::uint32_t>(reader.fixed(4))};
    reader.take(4);
    const std::string_view name = reader.string();
    file = name == "\xff" ? file : name; // That stands for the one before.
    line.file = file.substr(0, max_jitdump_file_name);
    next_.lines.push_back(std::move(line));
  }
}

void Jitdump::read_unwinding(ByteReader& reader) {
  next_.table = next_.search_table = {};
  const std::uint64_t size = reader.fixed(8);
  const std::uint64_t header_size = reader.fixed(8);
  next_.mapped_table_size = std::min(reader.fixed(8), max_jitdump_record);
  if (size > reader.remaining() || header_size > size) {
    throw MalformedData(
        fmt::format("it has room for {} of tables, but says that they take {}, and their header {}",
                    counted(reader.remaining(), "byte"), size, header_size));
  }
  const ByteView table = reader.take(size - header_size);
  const ByteView header = reader.take(header_size);
  if (!is_blank(table)) {
    next_.table.assign(table.begin(), table.end());
    next_.search_table.assign(header.begin(), header.end());
  }
}

} // namespace jitrig
