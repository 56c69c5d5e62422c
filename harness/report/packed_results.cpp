#include "harness/report/packed_results.hpp"

#include "harness/report/json.hpp"
#include "harness/report/mechanism.hpp"
#include "harness/support/text.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace jitrig {
namespace {

// Each line of a pack is one of these letters and a piece of JSON. A listing follows its
// finding, and a result its findings.
constexpr char packed_result = 'r';
constexpr char packed_finding = 'f';
constexpr char packed_listing = 'l';

} // namespace

void put_listing_away(Finding& finding) {
  if (!finding.listing.empty()) {
    finding.mechanism = mechanism_of(finding);
    std::string text;
    write_json(std::exchange(finding.listing, {}), [&](std::string_view piece) { text += piece; });
    finding.cold_listing = ColdBytes(text);
  }
}

std::string pack_results(std::vector<Result> results) {
  // One file may have a hundred megabytes of listings, which are never held whole.
  constexpr std::size_t frame_size = std::size_t{1} << 20U;
  std::string packed;
  Bytes lines;
  const auto append = [&](std::string_view piece) {
    lines.insert(lines.end(), piece.begin(), piece.end());
  };
  const auto end_frame = [&] {
    std::ranges::copy(compressed(std::exchange(lines, {})), std::back_inserter(packed));
  };
  const auto add_line = [&](char kind, const auto& part) {
    constexpr std::array<std::string_view, 2> on_own_lines{"findings", "listing"};
    lines.push_back(kind);
    write_json(part, append, on_own_lines);
    lines.push_back('\n');
  };
  for (Result& result : results) {
    for (Finding& finding : result.findings) {
      put_listing_away(finding);
      add_line(packed_finding, finding);
      if (!finding.cold_listing.empty()) {
        append(packed_listing + finding.cold_listing.thaw_text() + '\n');
      }
      if (lines.size() > frame_size) {
        end_frame();
      }
    }
    add_line(packed_result, result);
  }
  end_frame();
  return packed;
}

void unpack_results(std::string_view packed, const std::function<void(Result)>& take) {
  std::vector<Finding> findings;
  for (ByteView frames(reinterpret_cast<const std::uint8_t*>(packed.data()), packed.size());
       !frames.empty();) {
    const Bytes lines = take_decompressed(frames);
    for (const std::string_view line :
         split({reinterpret_cast<const char*>(lines.data()), lines.size()}, '\n')) {
      if (line.starts_with(packed_finding)) {
        findings.push_back(parse_json<Finding>(line.substr(1)));
      } else if (line.starts_with(packed_listing)) {
        findings.back().cold_listing = ColdBytes(line.substr(1));
      } else if (line.starts_with(packed_result)) {
        auto result = parse_json<Result>(line.substr(1));
        result.findings = std::exchange(findings, {});
        result.findings.shrink_to_fit();
        take(std::move(result));
      }
    }
  }
}

Finding with_listing(Finding finding) {
  if (!finding.cold_listing.empty()) {
    finding.listing = parse_json<std::vector<ListingLine>>(finding.cold_listing.thaw_text());
    finding.cold_listing = {};
  }
  return finding;
}

} // namespace jitrig
