#pragma once

#include "harness/oracle/dense_memory.hpp"
#include "harness/oracle/records.hpp"
#include "targets/decoder.hpp"

#include <atomic>

namespace jitrig {

struct Instance;
struct Invariants;
struct Shortcut;
struct Site;

/// Threads read it without a lock.
struct ShortcutList {
  std::atomic<const Shortcut*> newest = nullptr;
  std::atomic<std::uint16_t> misfits = 0; ///< Searches that gave up detail for failing a test.
  std::uint8_t plain_visits = 0;          ///< That made no shortcut. Only under the lock.
};

/// An unwinder's answer.
struct FoundRow {
  std::shared_ptr<const PreparedRow> row{};
  std::string missing{};   ///< Why there is no row, unless it is simply absent.
  bool is_ignored = false; ///< There is one, to which its reader does not come.
  Readers readers = 0;
  /// Why the unwinder cannot tell, which is no fault of a table.
  std::optional<std::string> unknowable{};
  std::shared_ptr<Unwinder> unwinder{};
  AddressRange range{}; ///< Where it holds, with its `other`s.
  /// For the readers that are told something else. Most often there are none.
  std::unique_ptr<FoundRow> other{};
};

/// What need not be said again of one spot.
struct Said {
  SlotMask wrong = 0;
  SlotMask warned = 0;
  /// The row skips the caller. That leaves `wrong` alone, so that a worse visit is still heard of.
  bool skips = false;

  friend bool operator==(const Said&, const Said&) = default;
};

/// One thread's evidence for one spot.
struct Note {
  Id id = 0;
  Evidence evidence{};
  Spot spot{};
  const FoundRow* found = nullptr;
  std::unique_ptr<Note> other{}; ///< For `found`'s.
  Said said{};
  /// What was wrong by the old caller, but right by where a switch then led. Later visits are
  /// expected to end likewise, and only leave a claim.
  std::optional<std::vector<Mismatch>> acquitted{};
  bool has_just_skipped = false; ///< Its caller, on the latest visit.
  bool was_clean = false;        ///< When the journal last heard.
};

/// One register, or two added up.
struct RegisterSum {
  Slot base = no_slot;
  Slot index = no_slot;

  friend bool operator==(const RegisterSum&, const RegisterSum&) = default;
};

/// A run of instructions within which nothing changes that a row's verdict depends on. So the real
/// state at its start serves for all of them.
struct Segment : ShortcutList {
  struct Step {
    Site* site = nullptr;
    bool maybe = false; ///< It may be skipped.
    /// A call's delay slot has the row that its callee sees, and is judged by that view alone.
    bool is_checked = true;

    friend bool operator==(const Step&, const Step&) = default;
  };

  Site* first = nullptr;
  /// By shortcuts, in code that is only observed.
  std::atomic<std::uint64_t> unreported_visits = 0;
  std::atomic<bool> has_run_without_truth = false;
  RegisterSum given{};  ///< To its probe, as what most often needs a guard.
  SlotMask watched = 0; ///< After its last step. No other writes such a register.
  std::span<const Step> steps{};
  Segment* next_alike = nullptr; ///< Starts at the same site.
};

/// What an instruction looks like from one `View`.
struct SiteView {
  const FoundRow* found = nullptr; ///< Null until it is first looked up.
  /// The thread that last judged it, and that thread's note.
  Id thread = 0;
  Note* note = nullptr;                           ///< For the first row.
  std::shared_ptr<const Invariants> invariants{}; ///< Null until it is first observed.
};

/// How far below the caller's stack pointer these two stand. Zero for a frame pointer that is not
/// in the frame.
struct alignas(8) SampledState {
  std::int32_t sp_depth = 0;
  std::int32_t fp_depth = 0;

  friend bool operator==(const SampledState&, const SampledState&) = default;
};

/// The states of an instruction in which real readers have been asked.
struct SampledStates {
  std::atomic<SampledState> latest = SampledState{.fp_depth = -1};
  std::vector<SampledState> all{};
};

/// What only an instruction that is checked, or stepped, needs.
struct SiteBody {
  ShortcutList call_shortcuts{};    ///< For the view from its callee.
  std::atomic<Id> noted_callee = 0; ///< The instance of the latest call that the journal heard of.
  Site* successor = nullptr; ///< The site that followed last time, which usually follows again.
  std::uint64_t visits = 0;
  std::uint64_t unreported_visits = 0; ///< In code that is only observed.
  /// Whether the next instruction needs no more than `computed` and `loaded` applied.
  bool is_plain = false;
  bool moves_data = false; ///< It loads, stores or copies.
  bool is_hot = false;     ///< It has ended a segment that runs often.
  std::uint8_t withdrawals = 0;
  bool needs_judge = false; ///< Its row rests on something that no shortcut tests.
  /// How many versions its instance had had when the journal last heard that it ran.
  std::uint32_t versions_told = 0;
  std::size_t reason_told = 0; ///< A hash of the latest reason why it was unchecked.
  SlotMask computed = 0;
  SlotMask loaded = 0;
  SlotMask copied = 0; ///< Registers that it copies or stores.
  std::array<SiteView, 2> views{};
  Instruction instruction{};
  Segment* segments = nullptr; ///< Those that start here.
  std::unique_ptr<SampledStates> sampled{};

  static void* operator new(std::size_t size) { return dense_memory().allocate(size); }
  static void operator delete(void* body, std::size_t size) {
    dense_memory().deallocate(body, size);
  }
  SiteView& from(View view) { return views[static_cast<std::size_t>(view)]; }
};

/// One address to which control comes. Threads read it without a lock, so a field never changes
/// once it is in use, but for the atomic ones. Other code at the address gets another site.
struct Site {
  Address pc = 0; ///< With the mode bit.
  Instance* instance = nullptr;
  std::atomic<SiteBody*> body_ = nullptr; ///< Owned.
  bool is_chosen = false;
  bool starts_function = false;
  bool starts_fde = false;
  bool may_change = false;     ///< Generated code.
  bool is_unpublished = false; ///< As far as its own process knows.
  bool stale = false;          ///< Read only under the lock.

  // Of the instruction, once it has been decoded.
  std::uint8_t size = 0;
  std::uint8_t return_distance = 0; ///< To where a call returns, or a branch falls through.
  Flow flow = Flow::next;
  DelaySlot delay_slot = DelaySlot::none;
  Slot link = no_slot; ///< Where a call leaves its return address; `no_slot` when it pushes it.
  bool is_direct = false;
  /// It gives the stack pointer a value that was not computed from the old one.
  bool loads_stack_pointer = false;
  bool ends_generated_function = false;
  std::uint64_t fingerprint = 0;

  /// A jump, or a call within a function, that proved to be a real call by being returned to.
  std::atomic<bool> acts_as_call = false;
  /// As the call or the start of a stack's first frame, or as a signal's stub.
  std::atomic<bool> has_been_walked = false;
  std::atomic<std::uint8_t> crossings = 0; ///< How often a sample has tried to cross this call.
  enum class Helper : std::uint8_t { unknown, no, saves_for_caller };
  std::atomic<Helper> helper = Helper::unknown;

  ~Site() { delete body_.load(); }

  SiteBody& body() const { return *body_.load(std::memory_order_acquire); }
  bool has_body() const { return body_.load(std::memory_order_acquire) != nullptr; }
  Address end() const { return pc + size; }
  Address after() const { return pc + return_distance; }
};

} // namespace jitrig
