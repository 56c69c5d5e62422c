#include "harness/report/coverage.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace jitrig {
namespace {

double percent_of(double part, std::uint64_t all) {
  return std::floor(1000 * part / static_cast<double>(all)) / 10;
}

std::uint64_t unchecked_in(const Shares& shares) {
  std::uint64_t sum = 0;
  for (const UncheckedShare& share : shares.unchecked) {
    sum += share.instructions;
  }
  return sum;
}

/// What `dump` read names no engine.
bool is_of_a_run(std::span<const Result> results) {
  return !std::ranges::all_of(results, &std::string::empty, &Result::engine);
}

} // namespace

void Shares::add_unchecked(std::string_view reason, std::uint64_t instructions) {
  const auto known = std::ranges::find(unchecked, reason, &UncheckedShare::reason);
  if (known != unchecked.end()) {
    known->instructions += instructions;
  } else if (instructions != 0) {
    unchecked.push_back({std::string(reason), instructions});
  }
}

std::optional<double> coverage_of(std::span<const Result> results) {
  struct Identity {
    std::string_view target{};
    std::string_view name{};
    std::uint64_t size = 0;
    std::size_t repeat = 0; ///< Functions of one result that look alike are told apart by order.

    auto operator<=>(const Identity&) const = default;
  };
  struct Merged {
    std::size_t instructions = 0; ///< Zero until it has been checked.
    std::vector<std::uint64_t> unchecked{};
    std::uint64_t unlisted_bytes = 0;
  };
  std::map<Identity, Merged> functions;
  for (const Result& result : results) {
    std::map<Identity, std::size_t> repeats;
    for (const FunctionReport& function :
         result.engine.empty() ? std::span<const FunctionReport>{} : result.functions) {
      Identity identity{result.target, function.name, function.size};
      identity.repeat = repeats[identity]++;
      Merged& merged = functions[identity];
      if (merged.instructions == 0 && function.instructions != 0) {
        merged = {function.instructions + function.unchecked_offsets.size(),
                  function.unchecked_offsets, function.unlisted_bytes};
      } else if (function.instructions != 0) {
        std::erase_if(merged.unchecked, [&](std::uint64_t offset) {
          return !std::ranges::binary_search(function.unchecked_offsets, offset);
        });
        merged.unlisted_bytes = std::min(merged.unlisted_bytes, function.unlisted_bytes);
      }
    }
  }
  std::uint64_t all = 0;
  double checked = 0;
  for (const auto& [identity, merged] : functions) {
    all += identity.size;
    if (merged.instructions != 0) {
      const std::uint64_t listed = identity.size - std::min(identity.size, merged.unlisted_bytes);
      checked += static_cast<double>(listed * (merged.instructions - merged.unchecked.size())) /
                 static_cast<double>(merged.instructions);
    }
  }
  return all == 0 ? std::nullopt : std::optional(percent_of(checked, all));
}

Shares total_shares(std::span<const Result> results) {
  Shares total;
  for (const Result& result : results) {
    total.proved += result.shares.proved;
    total.wrong += result.shares.wrong;
    for (const UncheckedShare& share : result.shares.unchecked) {
      total.add_unchecked(share.reason, share.instructions);
    }
  }
  std::ranges::sort(total.unchecked, [](const UncheckedShare& one, const UncheckedShare& other) {
    return std::tie(other.instructions, one.reason) < std::tie(one.instructions, other.reason);
  });
  return total;
}

std::optional<double> share_with_verdict(std::span<const Result> results) {
  const Shares shares = total_shares(results);
  const std::uint64_t judged = shares.proved + shares.wrong;
  const std::uint64_t all = judged + unchecked_in(shares);
  return all == 0 ? std::nullopt : std::optional(percent_of(static_cast<double>(judged), all));
}

std::vector<std::string> describe_shares(std::span<const Result> results) {
  return describe_shares(total_shares(results), results);
}

std::vector<std::string> describe_shares(const Shares& shares, std::span<const Result> results) {
  constexpr std::size_t shown_reasons = 3;
  const std::uint64_t all = shares.proved + shares.wrong + unchecked_in(shares);
  if (all == 0) {
    return {};
  }
  // Rounding must neither hide a part that is there, nor make the proved one whole.
  const auto percent = [&](std::uint64_t part) {
    const double rounded = percent_of(static_cast<double>(part), all);
    return rounded == 0 && part != 0 ? std::string("under 0.1%") : fmt::format("{}%", rounded);
  };
  std::vector<std::string> lines{
      fmt::format("of {}{}, {} proved, {} wrong, {} unchecked", counted(all, "instruction"),
                  is_of_a_run(results) ? " that ran" : "", percent(shares.proved),
                  percent(shares.wrong), percent(unchecked_in(shares)))};
  for (const UncheckedShare& share :
       std::span(shares.unchecked).first(std::min(shares.unchecked.size(), shown_reasons))) {
    lines.push_back(fmt::format("  {} unchecked: {}", percent(share.instructions), share.reason));
  }
  return lines;
}

std::string require_coverage(std::span<Result> results, const CoverageGates& gates) {
  const bool has_run = is_of_a_run(results);
  const auto measure = has_run ? coverage_of : share_with_verdict;
  std::string shortfall;
  if (const double reached = gates.coverage != 0 ? measure(results).value_or(0) : 0;
      reached < gates.coverage) {
    shortfall = fmt::format("{}% of the {}code was checked, and --min-coverage is {}%", reached,
                            has_run ? "chosen " : "", gates.coverage);
  }
  if (const double reached = share_with_verdict(results).value_or(0); reached < gates.proved) {
    shortfall =
        fmt::format("{}% of the instructions that ran got a verdict, and --min-proved is {}%",
                    reached, gates.proved);
  }
  const bool blames_all = has_run || !share_with_verdict(results);
  const double wanted = std::max(gates.coverage, gates.proved);
  for (Result& result : shortfall.empty() ? std::span<Result>() : results) {
    const bool held = result.status == Status::pass || result.status == Status::xfail ||
                      (!has_run && result.status == Status::unsupported);
    if (held && (blames_all || share_with_verdict({&result, 1}).value_or(wanted) < wanted)) {
      result.status = Status::fail;
      result.reason = shortfall;
    }
  }
  return shortfall;
}

} // namespace jitrig
