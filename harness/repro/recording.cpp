#include "harness/repro/recording.hpp"

#include "harness/stepping/guest_watcher.hpp"

#include <algorithm>

namespace jitrig::repro {
namespace {

constexpr std::size_t max_recorded_callers = 16;

class Recorder final : public Observer {
public:
  Recorder(Engine& engine, const Guest& guest)
      : guest_(guest), abi_(guest.target->abi),
        watcher_(engine, guest, {.on_fault = [this](Machine&) { sighted_ = true; }}) {}

  Pace on_instruction(Machine& machine, Address pc) override {
    recording_.trace.push_back(abi_.without_mode(pc));
    sighted_ = false;
    const Pace pace = watcher_.on_instruction(machine, pc);
    entered_at_.resize(watcher_.tracker().stack().depth(), now());
    if (watcher_.tracker().is_located()) {
      consider_checkpoint(machine);
    }
    return pace;
  }
  void on_signal(Machine& machine, int signal) override { watcher_.on_signal(machine, signal); }
  void on_thread(ThreadId thread) override { watcher_.on_thread(thread); }
  void on_code_changed(AddressRange range) override { watcher_.on_code_changed(range); }

  Recording finish() {
    Result result;
    watcher_.report(result);
    recording_.findings = std::move(result.findings);
    return std::move(recording_);
  }

private:
  Moment now() const { return recording_.trace.size() - 1; }

  /// Functions may share an address, so the bytes that are there decide.
  const guest::BuiltFunction* function_at(Address address, Memory& memory) const {
    std::vector<const guest::BuiltFunction*> candidates;
    for (const guest::BuiltFunction& function : guest_.functions) {
      if (function.range().contains(address)) {
        candidates.push_back(&function);
      }
    }
    if (candidates.size() > 1) {
      std::erase_if(candidates, [&](const guest::BuiltFunction* function) {
        return read_readable(memory, function->range()) != function->code;
      });
    }
    return candidates.empty() ? nullptr : candidates.back();
  }

  std::vector<RecordedCaller> callers(Memory& memory) const {
    const CallStack& stack = watcher_.tracker().stack();
    std::vector<RecordedCaller> list;
    for (std::size_t index = stack.depth() - 1;
         stack.at(index).has_truth() && list.size() < max_recorded_callers; --index) {
      const Activation& frame = stack.at(index);
      const bool interrupted = frame.kind == Activation::Kind::interrupted;
      const bool is_handler = stack.at(index - 1).kind == Activation::Kind::interrupted;
      const Address address = abi_.without_mode(frame.return_address);
      list.push_back({address, function_at(address - (interrupted || is_handler ? 0 : 1), memory)});
      if (!interrupted && !is_handler) {
        list.back().called_at = entered_at_[index];
      }
    }
    return list;
  }

  void consider_checkpoint(Memory& memory) {
    const Address address = recording_.trace.back();
    const Activation& frame = watcher_.tracker().stack().top();
    const guest::BuiltFunction* function = function_at(address, memory);
    if (function == nullptr || !frame.has_truth()) {
      return;
    }
    // A call site is seen from its callee's first instruction.
    bool is_new = function->role == guest::Role::jit && seen_.emplace(function, address, 0).second;
    if (entered_at_.back() == now()) {
      const auto* caller = function_at(abi_.without_mode(frame.return_address) - 1, memory);
      is_new |= caller != nullptr && caller->role == guest::Role::jit &&
                seen_.emplace(caller, address, frame.return_address).second;
    }
    if (is_new || sighted_) {
      recording_.checkpoints.push_back({now(), function, callers(memory), sighted_});
    }
  }

  const Guest& guest_;
  const Abi& abi_;
  GuestWatcher watcher_;
  Recording recording_;
  std::vector<Moment> entered_at_; ///< One for each of the oracle's activations.
  std::set<std::tuple<const guest::BuiltFunction*, Address, Address>> seen_;
  bool sighted_ = false;
};

} // namespace

Recording record_guest(const Guest& guest, const LaunchOptions& launch) {
  const std::unique_ptr<Engine> engine = start_qemu(*guest.target, launch);
  Recorder recorder(*engine, guest);
  engine->set_observer(&recorder);
  for (Stop stop = engine->last_stop(); !stop.is_final();) {
    stop = engine->resume({.signal = stop.reason == Stop::Reason::signal ? stop.signal : 0});
  }
  return recorder.finish();
}

} // namespace jitrig::repro
