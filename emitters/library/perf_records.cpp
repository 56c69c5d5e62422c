#include "emitters/library/perf_records.hpp"

#include "emitters/library/byte_writer.hpp"
#include "emitters/library/frame_writer.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace jitrig::emit {
namespace {

constexpr std::uint32_t load_record = 0, lines_record = 2, unwinding_record = 4;
constexpr std::size_t search_table_size = 20;

std::string in_hex(std::uint64_t number) {
  std::array<char, 16> digits{};
  return {digits.data(),
          std::to_chars(digits.data(), digits.data() + digits.size(), number, 16).ptr};
}

template <typename WriteBody>
void append_record(const Abi& abi, std::uint32_t kind, const JitdumpStamp& stamp, Bytes& records,
                   WriteBody write_body) {
  Bytes record;
  {
    ByteWriter out(abi, record, 256);
    out.u32(kind);
    out.u32(0);
    out.u64(stamp.nanoseconds);
    write_body(out);
  }
  store_unsigned(std::span(record).subspan(4, 4), record.size(), abi.byte_order);
  records.insert(records.end(), record.begin(), record.end());
}

void write_jitdump_lines(ByteWriter& out, Address start, const Function& function,
                         std::string_view directory) {
  const auto write_line = [&](const Line& line, std::uint64_t at) {
    const std::string& file = line.file.empty() ? function.file : line.file;
    out.u64(start + at);
    out.u32(line.line);
    out.u32(0);
    out.c_string(directory.empty() || file.starts_with('/') ? file
                                                            : std::string(directory) + '/' + file);
  };
  out.u64(start);
  out.u64(function.lines.size() + 1);
  for (const Line& line : function.lines) {
    write_line(line, line.at);
  }
  write_line(function.lines.back(), function.size); // perf ends the sequence at the last entry.
  out.align(8);
}

} // namespace

std::string perf_map_line(const Abi& abi, const Function& function) {
  std::string name = function.name;
  std::ranges::replace(name, '\n', ' ');
  return in_hex(abi.without_mode(function.address)) + ' ' + in_hex(function.size) + ' ' + name +
         '\n';
}

Bytes jitdump_header(const Abi& abi, const JitdumpStamp& stamp) {
  constexpr std::uint32_t magic = 0x4a695444, version = 1, size = 40;
  Bytes header;
  for (const std::uint32_t word :
       {magic, version, size, std::uint32_t{abi.elf_machine}, 0U, stamp.process}) {
    append_unsigned(header, word, 4, abi.byte_order);
  }
  append_unsigned(header, stamp.nanoseconds, 8, abi.byte_order);
  header.resize(size);
  return header;
}

Error write_jitdump_tables(const Abi& abi, const Function& function, Bytes& tables) {
  tables.clear();
  if (!function.has_rows) {
    return {};
  }
  const std::uint64_t after_code = align_up(function.size, 8);
  const FrameFormat format{.addressing = FrameAddressing::pc_relative,
                           .base = abi.without_mode(function.address) + after_code};
  if (Error error = write_frame_table(abi, {&function, 1}, format, tables)) {
    return error;
  }
  const std::uint64_t size = tables.size();
  const std::uint64_t fde = find_fdes(abi, tables).front();
  // Version 1, with a pc-relative pointer, a plain count, and entries relative to this header.
  tables.insert(tables.end(), {1, 0x1b, 0x03, 0x3b});
  for (const std::uint64_t word :
       {0 - (size + 4), std::uint64_t{1}, 0 - (after_code + size), fde - size}) {
    append_unsigned(tables, word, 4, abi.byte_order);
  }
  return {};
}

Error append_jitdump_records(const Abi& abi, const Function& function, ByteView code,
                             std::string_view directory, const JitdumpStamp& stamp,
                             std::uint64_t index, Bytes& records) {
  Bytes tables;
  if (Error error = write_jitdump_tables(abi, function, tables)) {
    return error;
  }
  const Address start = abi.without_mode(function.address);
  if (!function.lines.empty()) {
    append_record(abi, lines_record, stamp, records,
                  [&](ByteWriter& out) { write_jitdump_lines(out, start, function, directory); });
  }
  if (!tables.empty()) {
    append_record(abi, unwinding_record, stamp, records, [&](ByteWriter& out) {
      out.u64(tables.size());
      out.u64(search_table_size);
      out.u64(tables.size());
      out.bytes(tables);
      out.align(8);
    });
  }
  append_record(abi, load_record, stamp, records, [&](ByteWriter& out) {
    out.u32(stamp.process);
    out.u32(stamp.thread);
    for (const std::uint64_t field : {start, start, std::uint64_t{code.size()}, index}) {
      out.u64(field);
    }
    out.c_string(function.name);
    out.bytes(code);
  });
  return {};
}

} // namespace jitrig::emit
