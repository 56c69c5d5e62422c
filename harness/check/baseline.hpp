#pragma once

// Known findings, so that only new ones fail. An entry holds no address and no offset, since
// neither survives a rebuild.

#include "harness/report/result.hpp"

#include <filesystem>
#include <span>

namespace jitrig {

class Baseline {
public:
  /// Throws `Error`, which names the place and the cause, for a file that is not a baseline.
  static Baseline load(const std::filesystem::path& path);
  /// Like `load`, but a file that is absent or empty has no entries.
  static Baseline load_if_any(const std::filesystem::path& path);

  /// What a run can say of the entries that did not recur in it.
  struct Reach {
    bool is_narrowed = false; ///< Some code was chosen by name, so other code may have run unseen.
    bool is_sampled = false;  ///< Not every visit was checked.
  };
  /// Adds the findings that are new, and drops the entries whose code was checked and is right now.
  /// Other runs may be updating the same file. Returns what it did, a line for each entry.
  static std::string update(const std::filesystem::path& path, std::span<const Result> results,
                            Reach reach);

  /// Marks the findings that it knows as expected. Returns how many entries `update` would drop.
  std::size_t apply(Result& result, Reach reach) const;

private:
  struct Entry {
    std::string target{};
    std::string function{}; ///< A name, or a glob.
    std::string code{};
    Severity severity = Severity::async;
    std::vector<std::string> registers{};
    std::string message{};
    std::string note{}; ///< The user's own.

    std::string file{}; ///< A glob for the name of the file that `dump` read; empty for any.

    bool concerns(const Result& result) const;
    bool names(const std::string& name) const;
    bool covers(const Finding& finding) const;
    bool recurs_in(const Result& result) const;
    bool was_checked_by(const Result& result, Reach reach) const;
    std::string describe() const;
  };

  static Entry entry_for(const Result& result, const Finding& finding);
  void save(const std::filesystem::path& path) const;
  std::string drop_mended(const Result& result, Reach reach);
  std::string add_new(const Result& result);

  std::vector<Entry> entries_;
};

} // namespace jitrig
