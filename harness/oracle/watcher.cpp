#include "harness/oracle/watcher.hpp"

#include "harness/unwind/descriptors/descriptor_unwinder.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {

Watcher::Watcher(Engine& engine, const UnwinderOptions& unwinder, OracleOptions options)
    : engine_(engine), abi_(engine.target().abi), code_(unwinder),
      oracle_(engine.target(), code_, std::move(options)), jit_(abi_, code_),
      thread_(&threads_[0]) {
  code_.on_ownerless = [this](Address address) { look_for_owner(address); };
}

Watcher::~Watcher() = default;

std::shared_ptr<Module> Watcher::add_program_file(const ObjectFile& file, const std::string& name) {
  for (const Address hook : jit_.add_program_file(file, name)) {
    engine_.add_wake_point(hook);
  }
  return code_.add(file, name, false);
}

void Watcher::look_for_owner(Address address) {
  constexpr Address page_size = 4096;
  // Its entry may have been linked in silence. Another thread could be editing the list, though.
  if (!find_owner(address) && !has_threads() && audited_pages_.insert(address / page_size).second) {
    jit_.audit(engine_);
  }
}

Pace Watcher::on_instruction(Machine& machine, Address pc) {
  const Address address = abi_.without_mode(pc);
  const bool is_hook = jit_.is_hook(address);
  if (is_hook) {
    jit_.notify(address, machine);
  }
  if (thread_->is_dozing) {
    if (on_wake_point(address, machine) || is_hook) {
      return Pace::until_wake_point;
    }
    wake_up();
  }
  const Site& site = oracle_.observe(machine, pc);
  if (site.visits == 1) {
    if (site.function != nullptr && site.function->module->registered) {
      jit_.code_is_ready(*site.function->module, machine);
    }
    on_first_visit(site, machine);
  }
  return engine_.watching_is_cheap() ? Pace::every_instruction : choose_pace(site, machine);
}

Pace Watcher::doze(Machine& machine, const std::vector<Address>& wake_points) {
  oracle_.lose_sight(machine);
  thread_->is_dozing = true;
  thread_->wake_points = wake_points;
  for (const Address address : wake_points) {
    engine_.add_wake_point(address);
  }
  return Pace::until_wake_point;
}

void Watcher::wake_up() {
  for (const Address address : std::exchange(thread_->wake_points, {})) {
    engine_.remove_wake_point(address);
  }
  thread_->is_dozing = false;
}

void Watcher::on_signal(Machine& machine, int /*signal*/) { oracle_.signal(machine); }

void Watcher::on_thread(ThreadId thread) {
  if (!first_thread_) {
    first_thread_ = engine_.threads().front();
  }
  const ThreadId key = thread == *first_thread_ ? 0 : thread;
  const auto [state, is_new] = threads_.try_emplace(key);
  thread_ = &state->second;
  oracle_.switch_thread(key);
  if (is_new && !engine_.watching_is_cheap()) {
    doze(engine_, {});
  }
}

void Watcher::on_code_changed(AddressRange range) { oracle_.code_changed(range); }

void Watcher::report_unregistered_code(Result& result) {
  std::uint64_t count = 0;
  AddressRange span{~Address{0}, 0};
  for (const Address address : oracle_.sites().ownerless()) {
    if (is_generated(address)) {
      ++count;
      span = {std::min(span.begin, address), address};
    }
  }
  if (count != 0) {
    result.findings.push_back(
        {.code = "unregistered-code",
         .severity = Severity::warning,
         .message = fmt::format(
             "{} of generated code ran without being registered, between {:#x} and {:#x}",
             counted(count, "instruction"), span.begin, span.end)});
  }
}

void Watcher::report(Result& result) {
  oracle_.finish();
  oracle_.report(result);
  if (code_.options().kind == UnwinderKind::descriptors) {
    restate_for_descriptors(result.findings);
  }
  jit_.report(result);
  report_unregistered_code(result);
}

} // namespace jitrig
