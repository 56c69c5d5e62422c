// How the results of a survey's child processes come to their parent.
#pragma once

#include "harness/report/result.hpp"

namespace jitrig {

/// It has no zero byte.
std::string pack_results(std::vector<Result> results);
/// Listings are most of what a survey finds, and few are ever read. They stay compressed.
std::vector<Result> unpack_results(std::string_view packed);

/// A copy that has its listing at hand.
Finding with_listing(Finding finding);

} // namespace jitrig
