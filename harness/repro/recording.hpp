#pragma once

// One run of a guest under the oracle, kept so that a debugger can be led to the same places.

#include "harness/engine/launch.hpp"
#include "harness/scenario/scenario.hpp"

namespace jitrig::repro {

/// An index into `Recording::trace`.
using Moment = std::size_t;

struct RecordedCaller {
  Address resumes_at = 0; ///< Without the mode bit.
  /// Null for an emulator's own signal trampoline, whose address may differ in another run.
  const guest::BuiltFunction* function = nullptr;
  /// The callee's first instruction, where the caller's registers can be read. Not for a signal.
  std::optional<Moment> called_at{};
};

/// A place to hold the debugger to the truth.
struct Checkpoint {
  Moment moment = 0;
  const guest::BuiltFunction* function = nullptr;
  std::vector<RecordedCaller> callers{}; ///< Innermost first.
  bool table_is_wrong = false;
};

struct Recording {
  std::vector<Address> trace{}; ///< Every instruction that was watched, without the mode bit.
  /// Wherever a table was first seen wrong, and the first visit to each instruction of generated
  /// code and to each callee from it. In the order of time.
  std::vector<Checkpoint> checkpoints{};
  std::vector<Finding> findings{};
};

/// Runs the guest's file, which `launch` names, under QEMU. The recording points into `guest`.
Recording record_guest(const Guest& guest, const LaunchOptions& launch);

} // namespace jitrig::repro
