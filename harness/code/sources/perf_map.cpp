#include "harness/code/sources/perf_map.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

std::optional<std::uint64_t> take_hex_field(std::string_view& line) {
  line = trim(line);
  std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(word.size());
  word.remove_prefix(word.starts_with("0x") || word.starts_with("0X") ? 2 : 0);
  return parse_unsigned(word, 16);
}

} // namespace

void PerfMap::refuse_line(std::string_view cause) {
  report("malformed-perf-map", "",
         fmt::format("line {} of {}, at offset {:#x}: {}", lines_, name_, offset_, cause));
}

void PerfMap::read_line(std::string_view line, Publications& publications) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  line.remove_prefix(offset_ == 0 && line.starts_with(byte_order_mark) ? byte_order_mark.size()
                                                                       : 0);
  if (trim(line).empty()) {
    return;
  }
  const std::optional<std::uint64_t> start = take_hex_field(line);
  const std::optional<std::uint64_t> size = take_hex_field(line);
  if (!start || !size) {
    refuse_line("it does not start with an address and a size in hex");
  } else if (*size != 0) {
    try {
      Publication publication{.origin = Origin::perf_map,
                              .name = std::string(trim(line).empty() ? "<unnamed>" : trim(line)),
                              .address = *start,
                              .size = *size};
      require_room(publication);
      constexpr std::size_t shortest_name = 3;
      if (publication.name.size() < shortest_name) {
        publication.why_lost = "perf drops a line of a map whose name has under three letters";
      }
      publications.push_back(std::move(publication));
    } catch (const Error& error) {
      refuse_line(error.what());
    }
  }
}

PerfFile::Publications PerfMap::read(ByteView bytes, bool is_all) {
  Publications publications;
  // A file that is written through a mapping has zeros where the rest will be.
  std::string_view rest = string_at(bytes, 0);
  while (!rest.empty() && !is_over_) {
    const std::size_t size = std::min(rest.find('\n'), rest.size() - 1) + 1;
    if (size <= max_perf_map_line && rest[size - 1] != '\n' && !is_all) {
      break;
    }
    ++lines_;
    is_over_ = size > max_perf_map_line;
    if (is_over_) {
      refuse_line(fmt::format("it is longer than the limit of {} bytes", max_perf_map_line));
    } else {
      read_line(rest.substr(0, size), publications);
    }
    offset_ += size;
    rest.remove_prefix(size);
  }
  return publications;
}

} // namespace jitrig
