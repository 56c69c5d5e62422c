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
#include "harness/oracle/hindsight.hpp"
#include "harness/oracle/row_finder.hpp"
#include "harness/oracle/scribe.hpp"
#include "harness/oracle/site_cache.hpp"

namespace jitrig {

/// A moment that a real debugger may want to see.
struct Halt {
  enum class Reason : std::uint8_t {
    first_run, ///< Of a generated function.
    fault,     ///< A column is seen wrong for the first time. It may yet be withdrawn.
    requested,
  };

  Reason reason = Reason::requested;
  Spot spot{};
  SlotMask columns = 0; ///< That are wrong there.
  std::vector<TrueCaller> callers{};
};

struct OracleOptions {
  UnwinderOptions unwinder{};
  Selection selection{};
  /// How often one instruction is checked; zero for no limit.
  std::uint64_t visit_limit = 0;
  bool keeps_samples = false;
  bool keeps_snapshots = false;
  bool keeps_text = false;
  /// The thread waits for it. It returns addresses in tested code, which have yet to run, to halt
  /// at.
  std::function<std::vector<Address>(const Halt&, Machine&)> on_halt{};
  /// Only where threads run in parallel. A thread may take the lock again.
  void (*lock)() = [] {};
  void (*unlock)() = [] {};
};

/// Its parts are used under its lock.
class Oracle {
public:
  Oracle(const Target& target, Journal& journal, OracleOptions given = {});
  Oracle(const Oracle&) = delete;
  Oracle& operator=(const Oracle&) = delete;

  void lock() const { options.lock(); }
  void unlock() const { options.unlock(); }

  const FoundRow& row_at(Site& site, View view, Memory& memory) {
    const FoundRow*& found = site.body().views[static_cast<std::size_t>(view)].found;
    return *(found != nullptr ? found
                              : found = &find_rows(abi, options.unwinder, site, view, memory));
  }
  /// Takes in what has been added to one of perf's files.
  void read(PerfFile& file, ByteView bytes, bool is_all, Memory& memory);
  /// Makes a function of the generated code at `pc`.
  void add_unpublished(Address pc, Memory& memory);
  /// At the start of a function that has a lender. It takes the lock only if the table has changed.
  void guard_table(RunningFunction& function, Memory& memory);
  std::function<void(SourceFault)> fault_reporter();
  /// Whether an address is in the few instructions to which a signal handler has returned.
  bool is_signal_trampoline(Address address) const;
  /// Whether ownerless code has run in its page before; it has from now on.
  bool has_met_page(Address address);
  /// Whether the state before every instruction must be the real one, and not just enough to judge.
  bool needs_exact_states() const;

  const Abi& abi;
  const OracleOptions options;
  /// Every register that any function may preserve.
  const SlotMask preserved;
  CodeMap code;
  Scribe scribe;
  JitInterface jit;
  RegisteredFrames frames;
  LoadedFiles files;
  SiteCache sites;
  ShapeTable shapes;
  Hindsight hindsight{*this};
  ParkedStacks parked{abi};
  std::set<std::pair<std::string, std::string>> reported; ///< Codes and functions of whole faults.
  std::set<Address> signal_trampolines;
  std::set<Address> requested_halts;
  /// Of generated code. `is_added` is false just before the unit leaves the code map.
  std::function<void(CodeUnit& unit, bool is_added)> on_generated_unit{};

private:
  SourceListener source_listener();
  JitInterface::Listener jit_listener();

  std::size_t unpublished_ = 0;

  std::set<Address> met_pages_;
};

} // namespace jitrig
