#include "harness/oracle/guest_watcher.hpp"

#include <algorithm>

namespace jitrig {
namespace {

OracleOptions for_guest(const guest::Guest& guest, OracleOptions options) {
  if (!options.selection.under_test) {
    options.selection.under_test = [&guest](const CodeFunction& function) {
      const guest::BuiltFunction* built =
          function.module->registered ? nullptr : guest.find_function(function.name);
      return built == nullptr || (built->role != guest::Role::signal_return &&
                                  built->role != guest::Role::recorded_caller);
    };
  }
  return options;
}

} // namespace

GuestWatcher::GuestWatcher(Engine& engine, const guest::Guest& guest,
                           const UnwinderOptions& unwinder, OracleOptions options)
    : Watcher(engine, unwinder, for_guest(guest, std::move(options))), guest_(guest) {
  add_program_file(ObjectFile(guest.elf), "guest");
  for (const guest::BuiltFunction& function : guest.functions) {
    if (function.role == guest::Role::service) {
      services_.insert(function.entry());
    }
  }
}

Pace GuestWatcher::choose_pace(const Site& site, Machine& machine) {
  const bool is_repeated_service = site.visits > 1 && services_.contains(site.pc);
  if (is_repeated_service || !oracle().is_located()) {
    if (const std::optional<Address> back = oracle().next_return_to_tested_code()) {
      return doze(machine, {*back});
    }
  }
  return Pace::every_instruction;
}

void GuestWatcher::on_first_visit(const Site& site, Machine& machine) {
  // The guest's exit is the last chance to see an entry that was linked or dropped in silence.
  if (site.instruction.flow == Flow::system_call) {
    jit().audit(machine);
  }
}

bool GuestWatcher::is_generated(Address address) const {
  // Unlike the emulator's own trampoline for returning from a signal.
  return std::ranges::any_of(guest_.functions, [&](const guest::BuiltFunction& function) {
    return function.range().contains(address);
  });
}

void GuestWatcher::report(Result& result) {
  Watcher::report(result);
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
