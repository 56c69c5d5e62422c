// Findings that one mistake would explain, so that it is read once however often it shows.
#pragma once

#include "harness/report/result.hpp"

#include <span>

namespace jitrig {

struct CommonCause {
  struct Member {
    std::size_t result = 0; ///< Indices, of a result and of one of its findings.
    std::size_t finding = 0;
  };
  std::vector<Member> members{}; ///< The first is among the gravest, and stands for all.
  std::size_t functions = 0;
  std::size_t files = 0;

  const Finding& example(std::span<const Result> results) const {
    return results[members.front().result].findings[members.front().finding];
  }
};

/// Findings share a cause when their target, their code and their words agree, numbers and names
/// aside; or when one function has several of one code. The worst come first, and the
/// program's own errors before those of each system library.
std::vector<CommonCause> group_by_cause(std::span<const Result> results);

/// The name of the system's library that it is in; empty for the program's own code.
std::string_view library_of(const Finding& finding);

/// The same for findings that would share a cause by their words.
std::string wording_of(const Finding& finding);

/// What to do about it, as a phrase.
std::string_view next_step(const Finding& finding);

} // namespace jitrig
