#include "harness/stepping/watcher.hpp"

#include <utility>

namespace jitrig {

Watcher::Watcher(WatchedProcess& engine, Journal& journal, OracleOptions options)
    : engine_(engine), abi_(engine.target().abi),
      oracle_(engine.target(), journal, std::move(options)),
      thread_(&threads_.try_emplace(0, oracle_).first->second) {
  oracle_.instances.is_generated = [this](Address pc, Memory& memory) {
    return look_for_owner(abi_.without_mode(pc), memory);
  };
}

void Watcher::add_file(const std::shared_ptr<CodeUnit>& file) {
  for (const Address hook : oracle_.files.add(file)) {
    engine_.add_wake_point(hook);
  }
}

/// Returns whether the code can only have been generated.
bool Watcher::look_for_owner(Address address, Memory& memory) {
  const bool has_owner = find_owner(address);
  if (!has_owner && threads_.size() == 1) {
    oracle_.look_for_silent_entries(address, memory);
  }
  return !has_owner && is_generated(address);
}

Pace Watcher::on_instruction(Machine& machine, Address pc) {
  const Address address = abi_.without_mode(pc);
  CodeSource* listener = oracle_.files.listener_at(address);
  if (listener != nullptr) {
    listener->on_hook(address, machine);
  }
  if (thread_->is_dozing) {
    if (on_wake_point(address, machine) || listener != nullptr) {
      return Pace::until_wake_point;
    }
    wake_up();
  }
  const Site& site = thread_->stepper.observe(machine, pc);
  if (site.body().visits == 1) {
    on_first_visit(site, machine);
  }
  return engine_.watching_is_cheap() ? Pace::every_instruction : choose_pace(site, machine);
}

Pace Watcher::doze(Machine& machine, const std::vector<Address>& wake_points) {
  thread_->stepper.lose_sight(machine);
  thread_->is_dozing = true;
  thread_->wake_points = wake_points;
  for (const Address address : wake_points) {
    engine_.add_thread_wake_point(address);
  }
  return Pace::until_wake_point;
}

void Watcher::wake_up() {
  for (const Address address : std::exchange(thread_->wake_points, {})) {
    engine_.remove_thread_wake_point(address);
  }
  thread_->is_dozing = false;
}

void Watcher::on_signal(Machine& machine, int /*signal*/) { thread_->stepper.signal(machine); }

void Watcher::on_thread(ThreadId thread) {
  if (!first_thread_) {
    first_thread_ = engine_.threads().front();
  }
  const auto [state, is_new] = threads_.try_emplace(thread == *first_thread_ ? 0 : thread, oracle_);
  thread_ = &state->second;
  if (is_new && !engine_.watching_is_cheap()) {
    doze(engine_.selected_thread(), {});
  }
}

void Watcher::on_thread_end(ThreadId thread) {
  // The first is kept under another number, and lasts.
  if (auto ended = threads_.extract(thread)) {
    ended.mapped().stepper.finish();
    thread_ = &threads_.at(0);
  }
}

void Watcher::on_code_changed(AddressRange range) { oracle_.sites.retire(range); }

void Watcher::finish() {
  for (auto& [id, thread] : threads_) {
    thread.stepper.finish();
  }
}

} // namespace jitrig
