// What the HTML report's script reads, as JSON. page/data.js is the other end.
#pragma once

#include "harness/report/overview.hpp"

namespace jitrig {

/// How many findings of one cause in one result are listed, if all must come to about `limit`.
std::size_t findings_per_site(const Overview& overview, std::size_t limit);

/// What is searched and sorted: a row for each result, cause and listed finding.
void write_page_index(const Overview& overview, bool strict, std::size_t per_site,
                      const ReportSink& sink);

/// What is unpacked only when a reader opens it.
struct PageDetail {
  enum class Kind : std::uint8_t { finding, result, functions };

  Kind kind = Kind::finding;
  std::size_t result = 0;
  std::size_t finding = 0;

  std::string key() const;
  std::string json(std::span<const Result> results) const;
};

/// The most important first: an example of each cause, then of each of its files, and so on.
std::vector<PageDetail> page_details(const Overview& overview, std::size_t per_site);

} // namespace jitrig
