#include "harness/report/html.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/page_data.hpp"
#include "harness/report/summary.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <array>

namespace jitrig {
namespace {

constexpr std::string_view page_template =
#include "report_page.inc"
    ;
constexpr std::string_view data_marker = "<!-- data -->";
/// Details are left out, the least important first, rather than pass this.
constexpr std::size_t most_page_bytes = 9'000'000;
/// A browser could not search more at once.
constexpr std::size_t most_listed_findings = 100'000;

std::string base64_of(ByteView bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - at);
    std::uint32_t group = 0;
    for (std::size_t byte = 0; byte < 3; ++byte) {
      group = (group << 8U) | (byte < count ? bytes[at + byte] : 0U);
    }
    for (std::size_t digit = 0; digit < 4; ++digit) {
      text += digit <= count ? digits[(group >> (18 - 6 * digit)) & 63U] : '=';
    }
  }
  return text;
}

/// Compressed, listings take a twentieth of the room; and in base 64 no name can end the element.
std::string data_element(std::string_view id, const std::function<void(const ReportSink&)>& write) {
  z_stream stream{};
  if (deflateInit(&stream, Z_DEFAULT_COMPRESSION) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> ender(&stream, deflateEnd);
  Bytes packed;
  const auto add = [&](std::string_view json, int flush) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(json.data()));
    stream.avail_in = static_cast<uInt>(json.size());
    std::array<Bytef, 4096> out;
    do {
      stream.next_out = out.data();
      stream.avail_out = out.size();
      deflate(&stream, flush);
      packed.insert(packed.end(), out.data(), stream.next_out);
    } while (stream.avail_out == 0);
  };
  write([&](std::string_view json) { add(json, Z_NO_FLUSH); });
  add("", Z_FINISH);
  return fmt::format("<script type=\"application/octet-stream\" id=\"{}\">{}</script>\n", id,
                     base64_of(packed));
}

std::string data_element(std::string_view id, std::string_view json) {
  return data_element(id, [&](const ReportSink& sink) { sink(json); });
}

/// Writes as many as fit in `room` bytes, in parts that a browser unpacks in an instant, and then
/// the keys of each part.
void write_details(std::span<const PageDetail> details, std::span<const Result> results,
                   std::size_t room, const ReportSink& sink) {
  constexpr std::size_t part_size = std::size_t{1} << 19U;
  constexpr std::size_t room_for_key = 6;
  std::vector<std::string> directory;
  while (!details.empty()) {
    std::vector<std::string> keys;
    std::string part;
    for (; !details.empty() && part.size() < part_size; details = details.subspan(1)) {
      keys.push_back('"' + details.front().key() + '"');
      part += (part.empty() ? '[' : ',') + details.front().json(results);
    }
    const std::string element = data_element(fmt::format("part{}", directory.size()), part + ']');
    if (const std::size_t size = element.size() + room_for_key * keys.size(); size <= room) {
      room -= size;
      sink(element);
      directory.push_back('[' + join(keys, ",") + ']');
    } else if (part.size() < 2 * part_size) {
      break; // Only one outsize detail is no reason to give up the rest.
    }
  }
  sink(data_element("directory", '[' + join(directory, ",") + ']'));
}

} // namespace

void write_html_report(const Overview& overview, bool strict, const ReportSink& sink) {
  const std::size_t split = page_template.find(data_marker);
  const std::size_t per_site = findings_per_site(overview, most_listed_findings);
  const std::string index = data_element(
      "index", [&](const ReportSink& to) { write_page_index(overview, strict, per_site, to); });
  sink(page_template.substr(0, split));
  sink(
      fmt::format("<noscript><pre>{}\nThe rest of this report needs JavaScript.</pre></noscript>\n",
                  markup_text(format_tally(overview) + format_totals(overview.results, {}))));
  sink(index);
  write_details(page_details(overview, per_site), overview.results,
                most_page_bytes - std::min(most_page_bytes, page_template.size() + index.size()),
                sink);
  sink(page_template.substr(split + data_marker.size()));
}

} // namespace jitrig
