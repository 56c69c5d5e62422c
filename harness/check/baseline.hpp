#pragma once

// Known faults, so that only new ones fail.

#include "harness/check/known_fault.hpp"
#include "harness/report/comparison.hpp"

#include <filesystem>
#include <span>

namespace jitrig {

class Baseline {
public:
  /// Throws `Error`, which names the place and the cause, for a file that is not a baseline.
  static Baseline load(const std::filesystem::path& path);
  /// Like `load`, but a file that is absent or empty has no entries.
  static Baseline load_if_any(const std::filesystem::path& path);

  /// Adds the faults that are new, widens those that have spread, and drops those whose code was
  /// checked and is right now. Other runs may be updating the same file. Returns what it did, a
  /// line for each entry.
  static std::string update(const std::filesystem::path& path, std::span<const Result> results,
                            Reach reach);
  /// As if `before` had been recorded, and `after` held to it.
  static std::vector<Change> compare(std::span<const Result> before, std::span<const Result> after);

  /// Marks the findings that it knows as expected, unless they have spread too far.
  void apply(std::span<Result> results) const;
  /// The entries that `update` would drop. Empty for none.
  std::string describe_stale(std::span<const Result> results, Reach reach) const;

private:
  /// Keeps the entries in their places, and puts new ones last.
  void add(std::span<const Result> results, Reach reach);

  std::vector<KnownFault> faults_;
};

} // namespace jitrig
