#pragma once

#include "harness/report/console.hpp"

namespace jitrig {

/// A finding's instructions, each with its declared row beside the true one.
std::string format_listing(const Finding& finding, const ConsoleStyle& style);

/// The instructions to list for a finding, at most `limit`: the `wrong` ones, with `context` on
/// either side. If those are too many, the first and the last are among them, and the starts of
/// other stretches. All three lists ascend.
std::vector<std::uint64_t> offsets_to_list(std::span<const std::uint64_t> instructions,
                                           std::span<const std::uint64_t> wrong,
                                           std::size_t context, std::size_t limit);

} // namespace jitrig
