#include "harness/report/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace jitrig {

std::optional<double> coverage_of(std::span<const Result> results) {
  struct Merged {
    std::size_t instructions = 0; ///< Zero until it has been checked.
    std::vector<std::uint64_t> unchecked{};
  };
  using Identity = std::tuple<std::string_view, std::string_view, std::uint64_t>;
  // Functions of one result that look alike are told apart by their order.
  std::map<std::pair<Identity, std::size_t>, Merged> functions;
  for (const Result& result : results) {
    std::map<Identity, std::size_t> repeats;
    for (const FunctionReport& function :
         result.engine.empty() ? std::span<const FunctionReport>{} : result.functions) {
      const Identity identity(result.target, function.name, function.size);
      Merged& merged = functions[{identity, repeats[identity]++}];
      if (merged.instructions == 0 && function.instructions != 0) {
        merged = {function.instructions + function.unchecked_offsets.size(),
                  function.unchecked_offsets};
      } else if (function.instructions != 0) {
        std::erase_if(merged.unchecked, [&](std::uint64_t offset) {
          return !std::ranges::binary_search(function.unchecked_offsets, offset);
        });
      }
    }
  }
  std::uint64_t all = 0;
  double checked = 0;
  for (const auto& [key, merged] : functions) {
    const std::uint64_t size = std::get<2>(key.first);
    all += size;
    if (merged.instructions != 0) {
      checked += static_cast<double>(size * (merged.instructions - merged.unchecked.size())) /
                 static_cast<double>(merged.instructions);
    }
  }
  return all == 0 ? std::nullopt
                  : std::optional(std::floor(1000 * checked / static_cast<double>(all)) / 10);
}

void require_coverage(std::span<Result> results, double percent) {
  if (percent == 0) {
    return;
  }
  const double reached = coverage_of(results).value_or(0);
  for (Result& result : results) {
    if (reached < percent && (result.status == Status::pass || result.status == Status::xfail)) {
      result.status = Status::fail;
      result.reason = fmt::format("{}% of the chosen code was checked, and --min-coverage is {}%",
                                  reached, percent);
    }
  }
}

} // namespace jitrig
