// Findings that one mistake of one owner would explain, so that it is read once however often it
// shows.
#pragma once

#include "harness/report/result.hpp"

#include <span>

namespace jitrig {

struct CommonCause {
  struct Member {
    std::size_t result = 0; ///< Indices, of a result and of one of its findings.
    std::size_t finding = 0;
  };
  /// Its part in one result.
  struct Site {
    std::size_t result = 0;
    std::vector<std::size_t> findings{}; ///< Those that spoil the most come first.
    std::size_t functions = 0;
    std::uint64_t instructions = 0;
  };

  std::vector<Site> sites{}; ///< Likewise.
  std::string owner{};       ///< Empty where nothing says who made the code.
  std::string mechanism{};   ///< Empty where the findings' messages say it.
  std::vector<std::string> readers{};
  std::vector<std::string> packages{}; ///< In the order of `sites`.
  std::size_t findings = 0;
  std::size_t functions = 0;
  std::uint64_t instructions = 0;
  double harm = 0; ///< What causes are ranked by; docs/reports.md has the formula.

  const Finding& example(std::span<const Result> results) const {
    return results[sites.front().result].findings[sites.front().findings.front()];
  }
  std::vector<Member> members() const;
};

/// Findings share a cause when their target, owner, severity and mechanism agree. Where there is no
/// mechanism, their code and their words must, numbers and names aside. The worst come first, and
/// the program's own errors before those of each system library.
std::vector<CommonCause> group_by_cause(std::span<const Result> results);

/// "GCC 12.2.0 on arm: epilogues have no rows", without the parts that are not known.
std::string title_of(const CommonCause& cause, std::span<const Result> results);

/// The name of the system's library that it is in; empty for the program's own code.
std::string_view library_of(const Finding& finding);

std::uint64_t instructions_spoilt(const Finding& finding);

/// What to do about it, as a phrase.
std::string_view next_step(const Finding& finding);

} // namespace jitrig
