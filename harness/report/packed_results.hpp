// How the results of a survey's child processes come to their parent.
#pragma once

#include "harness/report/result.hpp"

#include <functional>

namespace jitrig {

/// Compressed.
std::string pack_results(std::vector<Result> results);
void unpack_results(std::string_view packed, const std::function<void(Result)>& take);

/// Listings are most of what an audit finds, and few are ever read.
void put_listing_away(Finding& finding);
/// A copy that has its listing at hand.
Finding with_listing(Finding finding);

} // namespace jitrig
