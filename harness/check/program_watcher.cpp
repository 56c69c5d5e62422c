#include "harness/check/program_watcher.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

constexpr Address guest_page_size = 4096;
/// A small static program is stepped from its start, so that every caller is known.
constexpr std::uint64_t opening_step_budget = 2000;
/// A callee is followed this far in case it is an out-of-line prologue or a stub on the way to
/// tested code.
constexpr std::uint64_t callee_step_budget = 40;
/// A loop that is past the limit on visits is stepped this far before it is left to run.
constexpr std::uint64_t loop_step_budget = 32;

OracleOptions oracle_options(const CheckOptions& options, const CheckExtensions& extensions,
                             const std::shared_ptr<FunctionSelector>& selector) {
  return {
      .selection = {
          .under_test =
              [selector](const CodeFunction& function) { return selector->selects(function); },
          .preserved =
              [selector](const CodeFunction& function) { return selector->preserved(function); },
          .further_preserved = selector->all_preserved()},
      .visit_limit = options.visit_limit,
      .on_sighting =
          [&extensions](const Sighting& sighting) {
            for (const auto& extension : extensions) {
              extension->on_sighting(sighting);
            }
          },
      .advice = options.advice};
}

} // namespace

ProgramWatcher::ProgramWatcher(Engine& engine, const CheckOptions& options,
                               const CheckExtensions& extensions,
                               const std::filesystem::path& executable)
    : ProgramWatcher(engine, options, extensions, executable,
                     std::make_shared<FunctionSelector>(engine.target().abi, options)) {}

ProgramWatcher::ProgramWatcher(Engine& engine, const CheckOptions& options,
                               const CheckExtensions& extensions,
                               const std::filesystem::path& executable,
                               const std::shared_ptr<FunctionSelector>& selector)
    : Watcher(engine, options.unwinder, oracle_options(options, extensions, selector)),
      abi_(engine.target().abi), extensions_(extensions), selector_(selector),
      visit_limit_(options.visit_limit), files_(engine, executable),
      opening_steps_(ObjectFile::open(executable).interpreter().empty() ? opening_step_budget : 0),
      was_cheap_(engine.watching_is_cheap()) {
  jit().on_registration = [this](const Registration& registration) {
    if (registration.module) {
      watch_entries(registration.module);
    }
    for (const auto& extension : extensions_) {
      extension->on_registration(registration);
    }
  };
  jit().on_unregistration = [this](const Module& module) { forget_entries(module); };
  update_files();
}

void ProgramWatcher::update_files() {
  const LoadedFiles::Changes changes = files_.update(engine().memory_map());
  for (const LoadedFile& file : changes.removed) {
    if (const auto gone = file_modules_.extract(file.range.begin)) {
      forget_entries(*gone.mapped());
      code().remove(gone.mapped());
      jit().remove_program_file(file.range);
    }
  }
  for (const LoadedFile& file : changes.added) {
    const ObjectFile object = ObjectFile::open(file.path, file.load_bias);
    if (object.abi().elf_machine != abi_.elf_machine) {
      continue;
    }
    const auto module = add_program_file(object, std::filesystem::path(file.path).filename());
    file_modules_[file.range.begin] = module;
    watch_entries(module);
    // Dynamic loaders call this after each change, for debuggers.
    if (const auto hook = object.find_symbol("_dl_debug_state")) {
      loader_hooks_.insert(abi_.without_mode(hook->address));
      engine().add_wake_point(abi_.without_mode(hook->address));
    }
  }
}

void ProgramWatcher::watch_entries(const std::shared_ptr<Module>& module) {
  if (!selector_->may_select_from(*module)) {
    return;
  }
  for (CodeFunction& function : code().functions_of(module)) {
    if (selector_->selects(function)) {
      entries_.insert(function.range.begin + function.local_entry);
      engine().add_wake_point(function.range.begin + function.local_entry);
      if (function.local_entry != 0) {
        entries_.insert(function.range.begin);
        engine().add_wake_point(function.range.begin);
      }
      selected_[module.get()].push_back(std::move(function));
    }
  }
}

void ProgramWatcher::forget_entries(const Module& module) {
  const auto functions = selected_.extract(&module);
  if (!functions) {
    return;
  }
  for (const CodeFunction& function : functions.mapped()) {
    for (const Address entry :
         std::set{function.range.begin, function.range.begin + function.local_entry}) {
      if (entries_.extract(entry)) {
        engine().remove_wake_point(entry);
      }
    }
    note_if_never_ran(function);
    ran_.erase({&module, function.range.begin});
  }
}

void ProgramWatcher::note_if_never_ran(const CodeFunction& function) {
  if (!ran_.contains({function.module.get(), function.range.begin})) {
    never_ran_.push_back(
        {.name = function.name, .start = function.range.begin, .size = function.range.size()});
  }
}

bool ProgramWatcher::find_owner(Address address) {
  if (searched_pages_.insert(address / guest_page_size).second) {
    update_files();
  }
  return code().module_at(address) != nullptr;
}

bool ProgramWatcher::is_generated(Address address) const {
  // A file's own stubs may lie outside its code sections, as a PLT that the loader writes does.
  const auto after = file_modules_.upper_bound(address);
  return (after == file_modules_.begin() ||
          address >= std::prev(after)->second->object.segments().back().range.end) &&
         !oracle().is_signal_trampoline(address) && !files_.vdso().contains(address);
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

void ProgramWatcher::on_first_visit(const Site& site, Machine& machine) {
  if (site.under_test) {
    ran_.emplace(site.function->module.get(), site.function->range.begin);
    for (const auto& extension : extensions_) {
      extension->on_first_visit(site, machine);
    }
  }
}

std::vector<Address> ProgramWatcher::untaken_paths(const FunctionRecord& function) {
  std::vector<Address> starts;
  for (const std::uint64_t offset : function.executed) {
    const Site* site = oracle().sites().find((function.range.begin + offset) | function.mode);
    if (site == nullptr || site->instruction.flow == Flow::next) {
      continue;
    }
    const Instruction& instruction = site->instruction;
    const Address after = site->pc + instruction.size_with_delay_slot(abi_);
    for (const Address next : {instruction.target.value_or(0), after}) {
      const Address address = abi_.without_mode(next);
      if (function.range.contains(address) &&
          !function.executed.contains(address - function.range.begin)) {
        starts.push_back(address);
      }
    }
  }
  return starts;
}

Pace ProgramWatcher::doze_until_tested_code(Machine& machine, std::vector<Address> wake_points) {
  if (!std::exchange(has_dozed_, true)) {
    update_files();
  }
  if (const std::optional<Address> back = oracle().next_return_to_tested_code()) {
    wake_points.push_back(*back);
  }
  steps_outside_ = steps_over_limit_ = opening_steps_ = 0;
  callee_ = nullptr;
  return doze(machine, wake_points);
}

Pace ProgramWatcher::pace_outside(const Site& site, Machine& machine) {
  const Activation& frame = oracle().stack().top();
  const bool is_callee_of_tested = frame.call_site != nullptr && frame.call_site->under_test;
  if (steps_outside_++ == 0) {
    callee_ = is_callee_of_tested ? &site : nullptr;
  }
  // Code that tested code jumped to may jump back, as an interpreter does to its traces.
  const bool is_worth_following = callee_ != nullptr ? !long_callees_.contains(callee_)
                                                     : frame.ran_tested_code && site.visits == 1;
  if (is_worth_following && steps_outside_ <= callee_step_budget) {
    return Pace::every_instruction;
  }
  long_callees_.insert(callee_);
  return doze_until_tested_code(machine, {});
}

Pace ProgramWatcher::choose_pace(const Site& site, Machine& machine) {
  if (loader_hooks_.contains(abi_.without_mode(site.pc))) {
    update_files();
  }
  if (opening_steps_ > 0) {
    --opening_steps_;
    return Pace::every_instruction;
  }
  if (!oracle().is_located()) {
    return doze_until_tested_code(machine, {});
  }
  if (!site.under_test) {
    return pace_outside(site, machine);
  }
  steps_outside_ = 0;
  if (visit_limit_ == 0 || site.visits <= visit_limit_) {
    steps_over_limit_ = 0;
    return Pace::every_instruction;
  }
  if (site.starts_function && entries_.extract(abi_.without_mode(site.pc))) {
    engine().remove_wake_point(abi_.without_mode(site.pc));
  }
  if (++steps_over_limit_ <= loop_step_budget || site.instruction.flow != Flow::next) {
    return Pace::every_instruction;
  }
  return doze_until_tested_code(machine, untaken_paths(*site.function));
}

void ProgramWatcher::report(Result& result) {
  Watcher::report(result);
  for (const auto& [module, functions] : std::exchange(selected_, {})) {
    for (const CodeFunction& function : functions) {
      note_if_never_ran(function);
    }
  }
  std::ranges::stable_sort(never_ran_, {}, &FunctionReport::start);
  result.functions.insert(result.functions.end(), never_ran_.begin(), never_ran_.end());
  if (!never_ran_.empty()) {
    result.unchecked.push_back(
        fmt::format("{} never ran{}", counted(never_ran_.size(), "function"),
                    never_ran_.size() == 1 ? ": " + never_ran_.front().name : ""));
  }
  for (const std::string& glob : selector_->unmatched()) {
    result.unchecked.push_back(fmt::format("no function matches \"{}\"", glob));
  }
  if (has_dozed_) {
    result.unchecked.push_back(fmt::format(
        "{}code outside the tested functions ran unseen, so their outer callers are not checked, "
        "nor is code entered past its first instruction, and unregistered code goes unnoticed",
        was_cheap_ ? "once the program had to stay in QEMU, " : ""));
  }
  if (visit_limit_ != 0) {
    result.unchecked.push_back(
        fmt::format("no instruction was checked more than {}", counted(visit_limit_, "time")));
  }
}

std::string ProgramWatcher::why_nothing_checked() {
  if (!selector_->selects_by_name()) {
    if (std::string reason = jit().why_nothing_registered(); !reason.empty()) {
      return reason;
    }
  } else if (never_ran_.empty() && ran_.empty()) {
    return "no function matches " + join_as_prose(selector_->unmatched());
  }
  const bool any_ran =
      std::ranges::any_of(oracle().functions(), [](const FunctionRecord& function) {
        return !function.executed.empty();
      });
  return any_ran ? "the code ran only where its caller or its rows could not be known"
                 : fmt::format("the {} code never ran",
                               selector_->selects_by_name() ? "selected" : "registered");
}

} // namespace jitrig
