#pragma once

#include "harness/code/sources/source.hpp"
#include "harness/oracle/oracle.hpp"
#include "harness/plugin/handler_call.hpp"
#include "harness/relay/correspondent.hpp"

namespace jitrig {

/// The program's own unwinder, which `--walker` names. It listens to the loaded files, to find the
/// function and to learn when a profiler's handler could first run it. It is used under the lock.
class Walker final : public CodeSource {
public:
  Walker(const Target& target, Oracle& oracle, Correspondent& correspondent);

  std::vector<Address> on_file_loaded(const CodeUnit& file) override;
  void on_file_unloaded(const CodeUnit& file) override;
  void on_hook(Address hook, Machine& machine) override;
  void audit(Memory& /*memory*/) override {}

  /// A block is being translated there.
  void note_run(Address address);
  /// Whether the walker is loaded, and the C library is up. It needs no lock.
  bool is_ready() const { return is_ready_.load(std::memory_order_relaxed); }
  /// It may let go of the lock for a while.
  Reading read(GuestThread& thread, const Site& site, const Sample& sample, std::uintptr_t host_pc);

  void before_exec() { caller_->await_copies(); }
  /// In the child.
  void after_fork();

private:
  struct Function {
    const CodeUnit* file = nullptr;
    Address code = 0; ///< With the mode bit.
  };
  enum class Stage : std::uint8_t { starting, running, exiting };

  void update_readiness();
  Address pointer_to(const Function& function, Memory& memory) const;
  bool wants_walk_at(Address address, Memory& memory);
  std::optional<HandlerOutcome> take_foreseen(Address address, Machine& machine);
  HandlerOutcome walk(GuestThread& thread, HandlerCall call);
  std::string name_of(Address code) const;
  Reading explain(const Sample& sample, const HandlerOutcome& outcome) const;
  void offer_to_debugger(GuestThread& thread, HandlerCall call, const Reading& reading);

  const Target& target_;
  Oracle& oracle_;
  Correspondent& correspondent_;
  const RealReaderSettings& settings_;
  std::optional<HandlerCaller> caller_;
  Function walker_;
  Function sigaction_;
  std::map<Address, Stage> hooks_;
  Stage stage_ = Stage::running; ///< A program with no C library has nothing to wait for.
  bool has_start_hook_ = false;
  bool awaits_loader_ = false; ///< The walker's library has been mapped, but has yet to run.
  bool has_any_run_ = false;
  bool knows_restorer_ = false;
  bool has_met_debugger_ = false;
  std::unordered_set<Address> walked_; ///< Here, or in a copy that ran ahead.
  /// What the latest copies found at instructions that this process has yet to come to.
  std::unordered_map<Address, HandlerOutcome> foreseen_;
  std::size_t calls_ahead_ = 16;
  std::uint64_t longest_walk_ = 0; ///< In blocks.
  std::atomic<bool> is_ready_ = false;
};

} // namespace jitrig
