#include "harness/stepping/program_watcher.hpp"

#include "harness/support/files.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

constexpr Address guest_page_size = 4096;
/// A small static program is stepped from its start, so that every caller is known.
constexpr std::uint64_t opening_step_budget = 2000;
/// A callee is followed this far in case it is an out-of-line prologue or a stub on the way to
/// chosen code.
constexpr std::uint64_t callee_step_budget = 40;
/// A loop that is past the limit on visits is stepped this far before it is left to run.
constexpr std::uint64_t loop_step_budget = 32;

} // namespace

ProgramWatcher::ProgramWatcher(WatchedProcess& engine, Journal& journal, OracleOptions options,
                               const std::filesystem::path& executable,
                               std::function<void(CodeUnit&)> describe_file)
    : Watcher(engine, journal, std::move(options)), abi_(engine.target().abi),
      chooser_(oracle().instances.chooser()), mapped_(engine, executable),
      describe_file_(std::move(describe_file)),
      opening_steps_(ObjectFile::open(executable).interpreter().empty() ? opening_step_budget : 0) {
  oracle().on_generated_unit = [this](CodeUnit& unit, bool is_added) {
    is_added ? watch_entries(unit) : forget_entries(unit);
  };
  update_files();
}

void ProgramWatcher::update_files() {
  const MappedFiles::Changes changes = mapped_.update(engine().memory_map());
  for (const MappedElf& file : changes.removed) {
    for (const auto& gone : oracle().files.remove(file.range)) {
      forget_entries(*gone);
    }
  }
  for (const MappedElf& file : changes.added) {
    ObjectFile object = ObjectFile::open(file.path, file.load_bias);
    object.use_debug_file(file.path);
    if (object.abi().elf_machine != abi_.elf_machine) {
      continue;
    }
    const auto unit =
        std::make_shared<CodeUnit>(object, std::filesystem::path(file.path).filename(),
                                   Origin::file, file.path, file_stamp(file.path));
    describe_file_(*unit);
    add_file(unit);
    watch_entries(*unit);
    // Dynamic loaders call this after each change, for debuggers.
    if (const auto hook = object.find_symbol("_dl_debug_state")) {
      loader_hooks_.insert(abi_.without_mode(hook->address));
      engine().add_wake_point(abi_.without_mode(hook->address));
    }
  }
}

void ProgramWatcher::watch_entries(CodeUnit& unit) {
  if (!chooser_.may_choose_from(unit)) {
    return;
  }
  oracle().scribe.announce(unit);
  for (const CodeFunction& function : unit.functions()) {
    const Address start = function.range.begin;
    for (const Address entry : chooser_.chooses(function)
                                   ? std::set{start, start + function.local_entry}
                                   : std::set<Address>{}) {
      entries_.insert(entry);
      engine().add_wake_point(entry);
      chosen_entries_[&unit].push_back(entry);
    }
  }
}

void ProgramWatcher::forget_entries(const CodeUnit& unit) {
  const auto watched = chosen_entries_.extract(&unit);
  for (const Address entry : watched ? watched.mapped() : std::vector<Address>{}) {
    if (entries_.extract(entry)) {
      engine().remove_wake_point(entry);
    }
  }
}

bool ProgramWatcher::find_owner(Address address) {
  if (searched_pages_.insert(address / guest_page_size).second) {
    update_files();
  }
  return oracle().code.unit_at(address) != nullptr;
}

bool ProgramWatcher::is_generated(Address address) const {
  return oracle().files.file_at(address) == nullptr && !oracle().is_signal_trampoline(address) &&
         !mapped_.vdso().contains(address);
}

void ProgramWatcher::on_code_changed(AddressRange range) {
  Watcher::on_code_changed(range);
  searched_pages_.erase(searched_pages_.lower_bound(range.begin / guest_page_size),
                        searched_pages_.upper_bound(range.end / guest_page_size));
}

bool ProgramWatcher::on_wake_point(Address address, Machine& /*machine*/) {
  if (!loader_hooks_.contains(address)) {
    return false;
  }
  update_files();
  return true;
}

std::vector<Address> ProgramWatcher::untaken_paths(const Instance& instance) const {
  const auto has_run = [](const Site* site) {
    return site != nullptr && site->has_body() && site->body().visits != 0;
  };
  std::vector<Address> starts;
  for (const Site& site : instance.sites) {
    if (site.stale || !has_run(&site) || site.flow == Flow::next) {
      continue;
    }
    for (const Address next : {site.body().instruction.target.value_or(0), site.after()}) {
      if (instance.range.contains(abi_.without_mode(next)) && !has_run(oracle().sites.find(next))) {
        starts.push_back(abi_.without_mode(next));
      }
    }
  }
  return starts;
}

Pace ProgramWatcher::doze_until_chosen_code(Machine& machine, std::vector<Address> wake_points) {
  if (!std::exchange(has_dozed_, true)) {
    update_files();
  }
  if (const std::optional<Address> back = stepper().next_return_to_chosen_code()) {
    wake_points.push_back(*back);
  }
  steps_outside_ = steps_over_limit_ = opening_steps_ = 0;
  callee_ = nullptr;
  stepper().report_checks();
  return doze(machine, wake_points);
}

Pace ProgramWatcher::pace_outside(const Site& site, Machine& machine) {
  const Activation& frame = tracker().stack().top();
  const bool is_callee_of_chosen = frame.call_site != nullptr && frame.call_site->is_chosen;
  if (steps_outside_++ == 0) {
    callee_ = is_callee_of_chosen ? &site : nullptr;
  }
  // Code that chosen code jumped to may jump back, as an interpreter does to its traces.
  const bool is_worth_following = callee_ != nullptr
                                      ? !long_callees_.contains(callee_)
                                      : frame.ran_chosen_code && site.body().visits == 1;
  if (is_worth_following && steps_outside_ <= callee_step_budget) {
    return Pace::every_instruction;
  }
  long_callees_.insert(callee_);
  return doze_until_chosen_code(machine, {});
}

Pace ProgramWatcher::choose_pace(const Site& site, Machine& machine) {
  if (loader_hooks_.contains(abi_.without_mode(site.pc))) {
    update_files();
  }
  if (opening_steps_ > 0) {
    --opening_steps_;
    return Pace::every_instruction;
  }
  if (!tracker().is_located()) {
    return doze_until_chosen_code(machine, {});
  }
  if (!site.is_chosen) {
    return pace_outside(site, machine);
  }
  steps_outside_ = 0;
  if (const std::uint64_t limit = oracle().options.visit_limit;
      limit == 0 || site.body().visits <= limit) {
    steps_over_limit_ = 0;
    return Pace::every_instruction;
  }
  if (site.starts_function && entries_.extract(abi_.without_mode(site.pc))) {
    engine().remove_wake_point(abi_.without_mode(site.pc));
  }
  if (++steps_over_limit_ <= loop_step_budget || site.flow != Flow::next) {
    return Pace::every_instruction;
  }
  std::vector<Address> wake_points = untaken_paths(*site.instance);
  // Or a later activation, entered unseen, would take one of those paths and be mistaken for this.
  if (const Activation& frame = tracker().stack().top(); frame.has_truth()) {
    wake_points.push_back(abi_.without_mode(frame.return_address));
  }
  return doze_until_chosen_code(machine, wake_points);
}

} // namespace jitrig
