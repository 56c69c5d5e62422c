#pragma once

#include "harness/check/function_selector.hpp"
#include "harness/check/loaded_files.hpp"

namespace jitrig {

/// Follows a real program's libraries and JIT. Where watching every instruction is dear, it lets
/// the program run freely between wake points at the tested functions' entries and return sites.
class ProgramWatcher final : public Watcher {
public:
  ProgramWatcher(Engine& engine, const CheckOptions& options, const CheckExtensions& extensions,
                 const std::filesystem::path& executable);

  void report(Result& result) override;
  std::string why_nothing_checked();

private:
  ProgramWatcher(Engine& engine, const CheckOptions& options, const CheckExtensions& extensions,
                 const std::filesystem::path& executable,
                 const std::shared_ptr<FunctionSelector>& selector);

  Pace choose_pace(const Site& site, Machine& machine) override;
  bool on_wake_point(Address address, Machine& machine) override;
  void on_first_visit(const Site& site, Machine& machine) override;
  void on_code_changed(AddressRange range) override;
  bool find_owner(Address address) override;
  bool is_generated(Address address) const override;

  void update_files();
  void watch_entries(const std::shared_ptr<Module>& module);
  void forget_entries(const Module& module);
  void note_if_never_ran(const CodeFunction& function);
  Pace pace_outside(const Site& site, Machine& machine);
  Pace doze_until_tested_code(Machine& machine, std::vector<Address> wake_points);
  std::vector<Address> untaken_paths(const FunctionRecord& function);

  const Abi& abi_;
  const CheckExtensions& extensions_;
  std::shared_ptr<FunctionSelector> selector_;
  std::uint64_t visit_limit_;
  LoadedFiles files_;
  std::map<Address, std::shared_ptr<Module>> file_modules_;
  std::set<Address> loader_hooks_;
  std::set<Address> searched_pages_;
  /// The tested functions of each module, and their entries that have a wake point.
  std::map<const Module*, std::vector<CodeFunction>> selected_;
  std::multiset<Address> entries_;
  std::vector<FunctionReport> never_ran_;
  std::set<std::pair<const Module*, Address>> ran_;
  std::uint64_t opening_steps_ = 0;
  std::uint64_t steps_outside_ = 0;
  std::uint64_t steps_over_limit_ = 0;
  const Site* callee_ = nullptr;
  std::set<const Site*> long_callees_;
  bool has_dozed_ = false;
  bool was_cheap_ = false;
};

} // namespace jitrig
