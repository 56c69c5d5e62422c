#pragma once

// Truth comes from execution. When a call executes, the oracle notes the return address, the stack
// pointer and the callee-saved registers, and at every later instruction of that activation the
// unwinder must give them back. The frames above follow by induction: each call site is checked as
// its callee sees it, when the call is made and again when it returns. So the cost of an
// instruction does not depend on the depth of the stack.
//
// `Oracle` is what a process's threads share. Each thread has an `Inspector`, which is shown either
// every instruction (`Stepper`) or whole blocks (`BlockInspector`).

#include "harness/code/sources/loaded_files.hpp"
#include "harness/code/sources/registered_frames.hpp"
#include "harness/oracle/calls/parked_stacks.hpp"
#include "harness/oracle/process_lock.hpp"
#include "harness/oracle/row_finder.hpp"
#include "harness/oracle/site_cache.hpp"
#include "targets/target.hpp"

namespace jitrig {

/// A moment that a real debugger may want to see.
struct Halt {
  enum class Reason : std::uint8_t {
    first_run, ///< Of a generated function.
    fault,     ///< A column is seen wrong for the first time. It may yet be withdrawn.
    requested,
    sample,
    registration, ///< At the hook of GDB's JIT interface.
  };

  Reason reason = Reason::requested;
  Spot spot{};
  SlotMask columns = 0; ///< That are wrong there.
  std::vector<TrueCaller> callers{};
  Sample sample{};
};

struct OracleOptions {
  UnwinderOptions unwinder{};
  InstanceOptions instances{};
  /// How often one instruction is checked; zero for no limit.
  std::uint64_t visit_limit = 0;
  bool keeps_snapshots = false;
  bool keeps_text = false;
  /// The thread waits for it. It returns addresses in chosen code, which have yet to run, to halt
  /// at.
  std::function<std::vector<Address>(const Halt&, Machine&)> on_halt{};
  ProcessLock lock{};
};

/// Makes and joins the parts, which are used under the lock.
class Oracle {
public:
  Oracle(const Target& target, Journal& journal, OracleOptions given = {});
  Oracle(const Oracle&) = delete;
  Oracle& operator=(const Oracle&) = delete;

  /// At the start of a function that has a lender. It takes the lock only if the table has changed.
  void guard_table(Instance& instance, Memory& memory);
  std::function<void(SourceFault)> fault_reporter();
  /// Whether an address is in the few instructions to which a signal handler has returned.
  bool is_signal_trampoline(Address address) const;
  /// For code that no unit describes, the first time in its page: its entry may have been linked in
  /// silence. No other thread may be running.
  void look_for_silent_entries(Address address, Memory& memory);
  /// Whether the state before every instruction must be the real one, and not just enough to judge.
  bool needs_exact_states() const;

  const Abi& abi;
  const OracleOptions options;
  const std::unique_ptr<Decoder> decoder;
  CodeMap code;
  Scribe scribe;
  JitInterface jit;
  RegisteredFrames frames;
  LoadedFiles files;
  InstanceMap instances;
  SiteCache sites{abi, *decoder, instances};
  const RowFinder rows{abi, options.unwinder};
  ShapeTable shapes{abi, instances.preserved()};
  ParkedStacks parked{abi};
  std::set<Address> signal_trampolines;
  std::set<Address> requested_halts;
  /// Of registered code. `is_added` is false just before the unit leaves the code map.
  std::function<void(CodeUnit& unit, bool is_added)> on_generated_unit{};

private:
  SourceListener source_listener();
  JitInterface::Listener jit_listener();

  std::set<Address> searched_pages_;
};

} // namespace jitrig
