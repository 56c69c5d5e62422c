#pragma once

// Known findings, so that only new ones fail. An entry holds no address and no offset, since
// neither survives a rebuild.

#include "harness/report/result.hpp"

#include <filesystem>

namespace jitrig {

class Baseline {
public:
  /// Throws `Error`, which names the place and the cause, for a file that is not a baseline.
  static Baseline load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

  /// Marks the findings that it knows as expected. Returns how many of its entries for that target
  /// matched nothing.
  std::size_t apply(Result& result) const;
  /// Makes its entries for that target exactly the result's findings, keeping those
  /// that still match as they were written.
  void update(const Result& result);

private:
  struct Entry {
    std::string target{};
    std::string function{}; ///< A name, or a glob.
    std::string code{};
    Severity severity = Severity::async;
    std::vector<std::string> registers{};
    std::string message{};
    std::string note{}; ///< The user's own.

    bool covers(const Finding& finding) const;
  };

  std::vector<Entry> entries_;
};

} // namespace jitrig
