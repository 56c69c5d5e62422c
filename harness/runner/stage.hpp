#pragma once

#include "harness/debugger/callers.hpp"
#include "harness/runner/cell.hpp"
#include "harness/runner/value_watcher.hpp"

namespace jitrig {

struct GuestEnd {
  ProgramEnd program{};
  Address pc = 0; ///< Of the instruction that raised the signal, when that is known.
};

/// A guest that debuggers can visit, one after another. What this kind of stage cannot do throws
/// `Unsupported`.
class Stage {
public:
  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  /// Admits one debugger, on the socket that it returns.
  virtual std::filesystem::path admit_debugger() = 0;
  /// Waits until the debugger has left, and throws what the engine threw while it was there.
  virtual void await_departure() = 0;
  /// The same, but does not wait for the debugger to agree. Nobody is admitted afterwards.
  virtual void dismiss_debugger() = 0;

  /// With no debugger. Passes signals on, and returns nothing when it arrives at `address`.
  virtual std::optional<GuestEnd> run_alone(std::optional<Address> address) = 0;
  /// The same, as far as the first instruction at which the oracle sees a table wrong.
  virtual std::optional<GuestEnd> run_alone_until_wrong() = 0;

  // While the guest is stopped.
  virtual Address pc() = 0;
  /// Innermost first.
  virtual std::vector<TrueCaller> true_callers() = 0;
  /// What execution gave it; nothing if it has been given nothing.
  virtual std::optional<std::uint64_t> true_value(const LiveVariable& variable) = 0;
  virtual bool return_address_is_signed() = 0;
  /// For a plan that needs signatures: false when the guest was watched and none ever appeared.
  virtual bool may_have_signed() = 0;

  /// Adds the oracle's findings and coverage.
  virtual void report(Result& result) = 0;
};

bool plan_needs(const Plan& plan, Capability capability);

/// Throws `Unsupported` when the engine cannot run the plan here.
void require_stage(const Cell& cell, const CellOptions& options, const Plan& plan);

/// Starts the guest, which `write_guest_files` has put in `options.work_directory`: under the
/// oracle and behind our remote server, or with `options.direct` in a bare QEMU.
std::unique_ptr<Stage> start_stage(const Cell& cell, const CellOptions& options, const Plan& plan,
                                   const Guest& guest);

} // namespace jitrig
