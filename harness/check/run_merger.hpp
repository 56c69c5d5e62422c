#pragma once

#include "harness/report/result.hpp"

#include <map>
#include <set>

namespace jitrig {

/// Adds up runs of `check` into one result for each target. A function that several of them ran
/// counts once, and so does its fault. An instruction is wrong if any run found it so, and
/// otherwise proved if any did.
class RunMerger {
public:
  explicit RunMerger(std::string name) : name_(std::move(name)) {}

  /// Its functions must list the instructions that ran.
  void add(Result run);
  /// Whether every program so far ran to its end.
  bool is_whole() const { return is_whole_; }
  /// The targets, and then each run that ended in an error or at a limit. None has a verdict yet.
  std::vector<Result> finish();

private:
  struct FunctionKey {
    std::string name{};
    std::uint64_t size = 0;
    std::size_t repeat = 0; ///< Those of one run that look alike are told apart by order.

    auto operator<=>(const FunctionKey&) const = default;
  };
  struct FindingKey {
    std::string producer{};
    std::string function{};
    std::string code{};
    std::string message{};
    Severity severity{};

    auto operator<=>(const FindingKey&) const = default;
  };
  struct TargetRuns {
    Result sum{};
    std::map<FunctionKey, FunctionReport> functions{};
    std::map<FindingKey, Finding> findings{};
    std::set<std::string> unchecked{};
    std::set<std::string> confirmed{};
  };

  Result close(TargetRuns& runs) const;

  std::string name_;
  std::map<std::string, TargetRuns> targets_;
  std::vector<Result> troubled_;
  bool is_whole_ = true;
};

} // namespace jitrig
