#pragma once

#include "harness/code/chooser.hpp"
#include "harness/stepping/mapped_files.hpp"
#include "harness/stepping/watcher.hpp"

namespace jitrig {

/// What a report says of a run that this watched.
constexpr std::string_view stepping_limits =
    "only the chosen functions were stepped, so their outer callers are not checked, nor is code "
    "entered past its first instruction, and code that is unregistered or only in perf's files "
    "goes "
    "unnoticed";

/// Follows a real program's libraries and JIT on an engine where each step is dear. It lets the
/// program run freely between wake points at the chosen functions' entries and return sites.
class ProgramWatcher final : public Watcher {
public:
  /// `describe_file` may add what it knows of each file that is loaded.
  ProgramWatcher(WatchedProcess& engine, Journal& journal, OracleOptions options,
                 const std::filesystem::path& executable,
                 std::function<void(CodeUnit&)> describe_file);

private:
  Pace choose_pace(const Site& site, Machine& machine) override;
  bool on_wake_point(Address address, Machine& machine) override;
  void on_code_changed(AddressRange range) override;
  bool find_owner(Address address) override;
  bool is_generated(Address address) const override;

  void update_files();
  void watch_entries(CodeUnit& unit);
  void forget_entries(const CodeUnit& unit);
  Pace pace_outside(const Site& site, Machine& machine);
  Pace doze_until_chosen_code(Machine& machine, std::vector<Address> wake_points);
  std::vector<Address> untaken_paths(const Instance& instance) const;

  const Abi& abi_;
  const Chooser& chooser_;
  MappedFiles mapped_;
  std::function<void(CodeUnit&)> describe_file_;
  std::set<Address> loader_hooks_;
  std::set<Address> searched_pages_;
  /// The entries of each unit's chosen functions, and those of them that still have a wake point.
  std::map<const CodeUnit*, std::vector<Address>> chosen_entries_;
  std::multiset<Address> entries_;
  std::uint64_t opening_steps_ = 0;
  std::uint64_t steps_outside_ = 0;
  std::uint64_t steps_over_limit_ = 0;
  const Site* callee_ = nullptr;
  std::set<const Site*> long_callees_;
  bool has_dozed_ = false;
};

} // namespace jitrig
