#pragma once

#include "harness/report/result.hpp"

#include <span>

namespace jitrig {

/// What a run can say of the faults that did not recur in it.
struct Reach {
  bool is_narrowed = false; ///< Some code was chosen by name, so other code may have run unseen.
  bool is_sampled = false;  ///< Not every visit was checked.
};

/// One entry of a baseline. It holds no address and no offset, since neither survives a rebuild.
///
/// It names either a function or a producer. A JIT compiles other functions in each run, so the
/// second kind says what is wrong in any of them, and how many had it.
struct KnownFault {
  std::string target{};
  std::string function{}; ///< A name, or a glob.
  std::string producer{}; ///< A glob.
  std::string code{};
  Severity severity = Severity::async;
  std::vector<std::string> registers{};
  std::string pattern{};
  std::string message{}; ///< A glob.
  bool is_static = false;
  std::uint64_t functions = 0; ///< The most that have had it in one run.
  std::uint64_t out_of = 0;    ///< How many of the producer's were checked in that run.
  std::string example{};       ///< A glob for one of them.
  std::string note{};          ///< The user's own.
  std::string file{};          ///< A glob for the name of the file that `dump` read; empty for any.

  static KnownFault by_name(const Result& result, const Finding& finding);
  static KnownFault by_cause(const Result& result, const Finding& finding);

  bool is_by_cause() const { return !producer.empty(); }
  /// The `file_of` every result that it concerns; empty if they may differ.
  std::string only_file() const;
  static std::string file_of(const Result& result);
  bool concerns(const Result& result) const;
  bool covers(const Finding& finding) const;
  /// Whether it would cover the finding, were that no graver and of no more registers.
  bool is_same_bug(const Finding& finding) const;
  void widen_to(const Finding& finding);

  /// How many functions have it.
  std::uint64_t spread_in(const Result& result) const;
  /// How many may. What a JIT compiles depends on the machine's load.
  std::uint64_t max_spread() const { return 2 * functions + 10; }
  std::uint64_t checked_functions_in(const Result& result) const;
  /// Whether the run would have shown the fault, were it still there.
  bool was_checked_by(const Result& result, Reach reach) const;

  /// Such as "in main", or "in code from jitdump, after pop".
  std::string place() const;
  std::string describe() const;

  friend bool operator==(const KnownFault&, const KnownFault&) = default;
};

} // namespace jitrig
