#include "harness/report/packed_results.hpp"

#include "harness/report/json.hpp"
#include "harness/report/mechanism.hpp"
#include "harness/support/text.hpp"

#include <array>
#include <utility>

namespace jitrig {
namespace {

// Each line of a pack is one of these letters and a piece of JSON, which belongs to the last above.
constexpr char packed_result = 'r';
constexpr char packed_finding = 'f';
constexpr char packed_listing = 'l';

} // namespace

std::string pack_results(std::vector<Result> results) {
  std::string text;
  const auto add_line = [&](char kind, const auto& part) {
    constexpr std::array<std::string_view, 2> on_own_lines{"findings", "listing"};
    text += kind;
    write_json(part, [&](std::string_view piece) { text += piece; }, on_own_lines);
    text += '\n';
  };
  for (Result& result : results) {
    add_line(packed_result, result);
    for (Finding& finding : result.findings) {
      finding.mechanism = mechanism_of(finding);
      add_line(packed_finding, finding);
      if (!finding.listing.empty()) {
        add_line(packed_listing, std::exchange(finding.listing, {}));
      }
    }
  }
  return text;
}

std::vector<Result> unpack_results(std::string_view packed) {
  std::vector<Result> results;
  for (const std::string_view line : split(packed, '\n')) {
    if (line.starts_with(packed_result)) {
      results.push_back(parse_json<Result>(line.substr(1)));
    } else if (line.starts_with(packed_finding)) {
      results.back().findings.push_back(parse_json<Finding>(line.substr(1)));
    } else if (line.starts_with(packed_listing)) {
      results.back().findings.back().cold_listing = ColdBytes(line.substr(1));
    }
  }
  for (Result& result : results) {
    result.findings.shrink_to_fit();
  }
  return results;
}

Finding with_listing(Finding finding) {
  if (!finding.cold_listing.empty()) {
    finding.listing = parse_json<std::vector<ListingLine>>(finding.cold_listing.thaw_text());
    finding.cold_listing = {};
  }
  return finding;
}

} // namespace jitrig
