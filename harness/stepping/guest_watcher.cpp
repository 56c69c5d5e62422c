#include "harness/stepping/guest_watcher.hpp"

#include <algorithm>

namespace jitrig {
namespace {

OracleOptions for_guest(const guest::Guest& guest, const GuestWatchOptions& given) {
  OracleOptions options{.unwinder = given.unwinder,
                        .instances = {.observes_all = given.advice.suggest}};
  options.instances.also_chooses = [&guest](const CodeFunction& function) {
    const guest::BuiltFunction* built = guest.find_function(function.name);
    return built == nullptr || (built->role != guest::Role::signal_return &&
                                built->role != guest::Role::recorded_caller);
  };
  if (given.on_fault) {
    options.on_halt = [on_fault = given.on_fault](const Halt& halt, Machine& machine) {
      if (halt.reason == Halt::Reason::fault) {
        on_fault(machine);
      }
      return std::vector<Address>{};
    };
  }
  return options;
}

} // namespace

GuestWatcher::GuestWatcher(Engine& engine, const guest::Guest& guest,
                           const GuestWatchOptions& options, std::unique_ptr<Account> account)
    : Watcher(engine, *account, for_guest(guest, options)), account_(std::move(account)),
      guest_(guest) {
  oracle().files.add_source(perf_files_);
  add_file(std::make_shared<CodeUnit>(ObjectFile(guest.elf), "guest", Origin::file));
  for (const guest::BuiltFunction& function : guest.functions) {
    if (function.role == guest::Role::service) {
      services_.insert(function.entry());
    }
  }
}

Pace GuestWatcher::choose_pace(const Site& site, Machine& machine) {
  const bool is_repeated_service = site.body().visits > 1 && services_.contains(site.pc);
  if (is_repeated_service || !tracker().is_located()) {
    if (const std::optional<Address> back = stepper().next_return_to_chosen_code()) {
      return doze(machine, {*back});
    }
  }
  return Pace::every_instruction;
}

void GuestWatcher::on_first_visit(const Site& site, Machine& machine) {
  // The guest's exit is the last chance to see an entry that was linked or dropped in silence.
  if (site.flow == Flow::system_call) {
    oracle().files.audit(machine);
  }
}

bool GuestWatcher::is_generated(Address address) const {
  // Unlike the emulator's own trampoline for returning from a signal.
  return std::ranges::any_of(guest_.functions, [&](const guest::BuiltFunction& function) {
    return function.range().contains(address);
  });
}

void GuestWatcher::report(Result& result) {
  finish();
  account_->report(result);
  // The guest knows the real bounds and names of what it did not publish.
  std::erase_if(result.functions, [](const FunctionReport& function) {
    return function.instructions == 0 &&
           function.published == origin_names(origin_bit(Origin::unpublished));
  });
  std::set<std::string> reported;
  for (const FunctionReport& function : result.functions) {
    reported.insert(function.name);
  }
  for (const guest::BuiltFunction& function : guest_.functions) {
    if (function.role == guest::Role::jit && !reported.contains(function.name)) {
      result.functions.push_back({.name = function.name,
                                  .start = function.address,
                                  .size = function.size,
                                  .unchecked_offsets = function.instruction_offsets});
    }
  }
}

} // namespace jitrig
