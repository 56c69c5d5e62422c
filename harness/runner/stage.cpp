#include "harness/runner/stage.hpp"

#include "harness/engine/qemu/qemu_process.hpp"
#include "harness/engine/remote/server.hpp"
#include "harness/engine/signals.hpp"
#include "harness/runner/forwarding_observer.hpp"
#include "harness/runner/managed_runtime.hpp"
#include "harness/runner/throw_runtime.hpp"
#include "harness/stepping/guest_watcher.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <utility>

namespace jitrig {
namespace {

EngineKind engine_kind_of(const Cell& cell) {
  return cell.engine == engine_name(EngineKind::qemu) ? EngineKind::qemu : EngineKind::unicorn;
}

/// Passes everything on, and notes the signed addresses that appear in the link register.
class SignatureSpy final : public ForwardingObserver {
public:
  SignatureSpy(const Abi& abi, Observer& next)
      : ForwardingObserver(next), abi_(abi), link_(abi.slot_of(abi.link_register.value())) {}

  Pace on_instruction(Machine& machine, Address pc) override {
    const std::uint64_t link = machine.registers(slot_bit(link_)).get(link_).value_or(0);
    if ((link & abi_.signature_bits) != 0) {
      signed_.insert(link & ~abi_.signature_bits);
    }
    return next_observer().on_instruction(machine, pc);
  }

  const std::set<Address>& signed_addresses() const { return signed_; }

private:
  const Abi& abi_;
  Slot link_;
  std::set<Address> signed_;
};

/// The remote server runs on a thread of its own while a debugger is admitted. It is idle whenever
/// the debugger is, which is when the oracle's state is read.
class WatchedStage final : public Stage {
public:
  WatchedStage(std::unique_ptr<Engine> engine, const Plan& plan, const Guest& guest,
               const UnwinderOptions& unwinder, AdviceOptions advice, bool signs)
      : abi_(guest.target->abi), engine_(std::move(engine)),
        watcher_(*engine_, guest,
                 {unwinder, advice, [this](Machine& machine) { note_fault(machine); }}) {
    Observer* observer = &watcher_;
    if (signs && abi_.signature_bits != 0) {
      observer = &spy_.emplace(abi_, *observer);
    }
    if (guest.runtime) {
      observer = &runtime_.emplace(*engine_, plan, guest, watcher_.tracker(), *observer);
    }
    if (guest.thrower) {
      observer = &throws_.emplace(*engine_, guest, watcher_.code(), *observer);
    }
    if (!std::ranges::all_of(guest.functions, [](const guest::BuiltFunction& function) {
          return function.assignments.empty();
        })) {
      observer = &values_.emplace(guest, watcher_.tracker(), *observer);
    }
    engine_->set_observer(observer);
  }

  ~WatchedStage() override {
    if (session_.valid()) {
      server_->shut_down();
      session_.wait();
    }
  }

  std::filesystem::path admit_debugger() override {
    if (!server_) {
      server_.emplace(*engine_);
    }
    session_ = std::async(std::launch::async, [this] { server_->serve(); });
    return server_->socket_path();
  }

  void await_departure() override {
    if (session_.valid()) {
      session_.get();
    }
  }

  void dismiss_debugger() override {
    if (server_) {
      server_->shut_down();
    }
    await_departure();
  }

  std::optional<GuestEnd> run_alone(std::optional<Address> address) override {
    goal_ = address;
    if (goal_) {
      engine_->add_breakpoint(*goal_);
    }
    Stop stop = engine_->last_stop();
    Address signalled_at = 0;
    while (!stop.is_final() && (!goal_ || abi_.without_mode(engine_->pc()) != *goal_)) {
      const bool has_signal = stop.reason == Stop::Reason::signal;
      signalled_at = has_signal ? engine_->pc() : 0;
      stop = engine_->resume({.signal = has_signal ? stop.signal : 0});
    }
    if (!stop.is_final()) {
      engine_->remove_breakpoint(*goal_);
      return std::nullopt;
    }
    return stop.reason == Stop::Reason::exited
               ? GuestEnd{.program = {.exit_status = stop.exit_status}}
               : GuestEnd{.program = {.signal = remote_signal_name(stop.signal)},
                          .pc = signalled_at};
  }

  std::optional<GuestEnd> run_alone_until_wrong() override {
    wants_first_wrong_ = true;
    return run_alone(std::nullopt);
  }

  Address pc() override { return engine_->pc(); }

  std::vector<TrueCaller> true_callers() override { return watcher_.tracker().true_callers(); }

  std::optional<std::uint64_t> true_value(const LiveVariable& variable) override {
    return values_ ? values_->value_of(variable) : std::nullopt;
  }

  bool return_address_is_signed() override {
    const std::vector<TrueCaller> callers = true_callers();
    return spy_ && !callers.empty() &&
           spy_->signed_addresses().contains(callers.front().return_address);
  }

  bool may_have_signed() override { return spy_ && !spy_->signed_addresses().empty(); }

  void report(Result& result) override {
    watcher_.report(result);
    if (runtime_) {
      runtime_->report(result);
    }
    if (throws_) {
      throws_->report(result);
    }
  }

private:
  /// The observer runs before a stop is reported, so the breakpoint takes effect at once.
  void note_fault(Machine& machine) {
    if (std::exchange(wants_first_wrong_, false)) {
      goal_ = abi_.without_mode(machine.pc());
      engine_->add_breakpoint(*goal_);
    }
  }

  const Abi& abi_;
  std::unique_ptr<Engine> engine_;
  bool wants_first_wrong_ = false;
  std::optional<Address> goal_;
  GuestWatcher watcher_;
  std::optional<SignatureSpy> spy_;
  std::optional<ManagedRuntime> runtime_;
  std::optional<ThrowRuntime> throws_;
  std::optional<ValueWatcher> values_;
  std::optional<RemoteServer> server_;
  std::future<void> session_;
};

class DirectStage final : public Stage {
public:
  DirectStage(const Target& target, const LaunchOptions& launch) : qemu_(target, launch) {}

  std::filesystem::path admit_debugger() override { return qemu_.socket_path(); }
  void await_departure() override { refuse_absence(); }
  void dismiss_debugger() override {}
  std::optional<GuestEnd> run_alone(std::optional<Address> /*address*/) override {
    refuse_absence();
  }
  std::optional<GuestEnd> run_alone_until_wrong() override { refuse_truth(); }

  Address pc() override { refuse_truth(); }
  std::vector<TrueCaller> true_callers() override { refuse_truth(); }
  std::optional<std::uint64_t> true_value(const LiveVariable& /*variable*/) override {
    refuse_truth();
  }
  bool return_address_is_signed() override { refuse_truth(); }
  bool may_have_signed() override { return true; }

  void report(Result& result) override {
    result.unchecked.emplace_back("the unwind tables: with --direct the oracle cannot watch");
  }

private:
  [[noreturn]] static void refuse_absence() {
    throw Unsupported("with --direct the debugger cannot come and go: QEMU takes one connection");
  }
  [[noreturn]] static void refuse_truth() {
    throw Unsupported("it needs the oracle, which cannot watch with --direct");
  }

  QemuProcess qemu_;
};

} // namespace

bool plan_needs(const Plan& plan, Capability capability) {
  return std::ranges::find(plan.needs, capability) != plan.needs.end();
}

void require_stage(const Cell& cell, const CellOptions& options, const Plan& plan) {
  const EngineKind kind = engine_kind_of(cell);
  if (options.direct && (kind != EngineKind::qemu || cell.debugger == DebuggerKind::none)) {
    throw Unsupported("--direct needs QEMU and a debugger");
  }
  if (const auto reason = why_unavailable(*cell.target, kind, options.qemu_directory)) {
    throw Unsupported(*reason);
  }
  if (kind == EngineKind::unicorn && plan_needs(plan, Capability::signals)) {
    throw Unsupported("Unicorn delivers no signals");
  }
  if (kind == EngineKind::unicorn && plan_needs(plan, Capability::scalable_vectors)) {
    throw Unsupported("Unicorn has no scalable vectors");
  }
}

std::unique_ptr<Stage> start_stage(const Cell& cell, const CellOptions& options, const Plan& plan,
                                   const Guest& guest) {
  const FileDescriptor nothing = open_null_device();
  // QEMU reports a guest's fatal signal on its standard error, as the result does already.
  const LaunchOptions launch{.program = options.work_directory / "guest",
                             .input = nothing.get(),
                             .output = nothing.get(),
                             .errors = nothing.get(),
                             .qemu_directory = options.qemu_directory,
                             .qemu_arguments =
                                 plan_needs(plan, Capability::scalable_vectors)
                                     ? cell.target->engines().qemu_arguments_with_vectors
                                     : cell.target->engines().qemu_arguments,
                             .instruction_limit = options.instruction_limit};
  if (options.direct && (guest.runtime || guest.thrower)) {
    throw Unsupported(
        "managed code and throws need jitrig's runtime, which cannot act with --direct");
  }
  if (options.direct) {
    return std::make_unique<DirectStage>(*cell.target, launch);
  }
  const UnwinderOptions unwinder{
      .kind = parse_unwinder_kind(plan.unwinder.empty() ? options.unwinder : plan.unwinder)};
  const bool signs = plan_needs(plan, Capability::signed_return_addresses) ||
                     std::ranges::any_of(plan.steps, [](const Step& step) {
                       return step.return_address_signed.has_value();
                     });
  return std::make_unique<WatchedStage>(start_engine(engine_kind_of(cell), *cell.target, launch),
                                        plan, guest, unwinder,
                                        AdviceOptions{.suggest = options.suggest}, signs);
}

} // namespace jitrig
