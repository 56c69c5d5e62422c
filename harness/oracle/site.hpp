#pragma once

#include "harness/oracle/records.hpp"
#include "targets/decoder.hpp"

#include <atomic>
#include <set>

namespace jitrig {

struct Note;
struct Segment;
struct Shortcut;

/// Threads read it without a lock.
struct ShortcutList {
  std::atomic<const Shortcut*> newest = nullptr;
};

/// An unwinder's answer.
struct FoundRow {
  std::shared_ptr<const PreparedRow> row{};
  std::string missing{};   ///< Why there is no row, unless it is simply absent.
  bool is_ignored = false; ///< There is one, to which its reader does not come.
  /// Why the unwinder cannot tell, which is no fault of a table.
  std::optional<std::string> unknowable{};
  Readers readers = 0;
  Unwinder* unwinder = nullptr;
  AddressRange range{}; ///< Where it holds, with its `other`s.
  /// For the readers that are told something else. Most often there are none.
  std::unique_ptr<FoundRow> other{};
};

/// Whether a frame is right by one wherever it is right by the other.
bool say_the_same(const FoundRow& one, const FoundRow& other);

/// A function that has run, or has called one that is checked.
struct RunningFunction : CodeFunction {
  Id id = 0; ///< Zero until the journal has announced it.
  bool under_test = false;
  bool replaced = false;
  /// Unpublished code that is watched in case it is published later. Until then it does not count.
  bool is_provisional = false;
  bool uses_vectors = false; ///< Of which some may be callee-saved.
  Origins origins = 0;
  Readers tables = 0; ///< The readers that have a table for it, if it is under test.
  /// The generated units that describe it, beside `unit`.
  std::vector<std::shared_ptr<CodeUnit>> other_units{};
  /// The one whose table an unwinder reads in place, until that is seen to change.
  std::atomic<const CodeUnit*> lender = nullptr;
  AddressRange lent_fde{};
  std::uint8_t mode = 0;
  SlotMask preserved = 0;
  std::atomic<SlotMask> clobbered = 0; ///< Those of them that it has returned with changed.

  struct Detail {
    Bytes code{}; ///< As it last ran.
    std::vector<std::uint64_t> executed{};
    std::set<std::string> gaps{};
    bool has_overrun = false;
    /// For each view, by the end of the addresses that they hold for.
    std::array<std::multimap<Address, FoundRow>, 2> rows{};
    std::vector<Segment*> segments{};
  };
  /// Most functions only ever call and return, and need none.
  Detail& detail() { return detail_ ? *detail_ : *(detail_ = std::make_unique<Detail>()); }
  std::unique_ptr<Detail> detail_{};
};

/// What an instruction looks like from one `View`.
struct SiteView {
  const FoundRow* found = nullptr; ///< Null until it is first looked up.
  /// The thread that last judged it, and that thread's note.
  Id thread = 0;
  Note* note = nullptr; ///< For the first row.
};

struct Site;

/// What only an instruction that is checked, or stepped, needs.
struct SiteBody {
  Site* successor = nullptr; ///< The site that followed last time, which usually follows again.
  std::uint64_t visits = 0;
  /// Whether the next instruction needs no more than `computed` and `loaded` applied.
  bool is_plain = false;
  bool moves_data = false; ///< It loads, stores or copies.
  std::uint8_t withdrawals = 0;
  bool needs_judge = false; ///< Its row rests on something that no shortcut tests.
  SlotMask computed = 0;
  SlotMask loaded = 0;
  SlotMask copied = 0; ///< Registers that it copies or stores.
  std::array<SiteView, 2> views{};
  Instruction instruction{};
  std::array<std::uint8_t, max_instruction_size> bytes{};
  Segment* segments = nullptr;   ///< Those that start here.
  ShortcutList call_shortcuts{}; ///< For the view from its callee.
};

/// One address to which control comes. Threads read it without a lock, so a field never changes
/// once it is in use, but for the atomic ones. Other code at the address gets another site.
struct Site {
  Address pc = 0; ///< With the mode bit.
  RunningFunction* function = nullptr;
  std::atomic<SiteBody*> body_ = nullptr;
  bool under_test = false;
  bool starts_function = false;
  bool starts_fde = false;
  bool may_change = false; ///< Generated code.
  bool stale = false;      ///< Read only under the lock.

  // Of the instruction, once it has been decoded.
  std::uint8_t size = 0;
  std::uint8_t return_distance = 0; ///< To where a call returns, or a branch falls through.
  Flow flow = Flow::next;
  DelaySlot delay_slot = DelaySlot::none;
  Slot link = no_slot; ///< Where a call leaves its return address; `no_slot` when it pushes it.
  bool is_direct = false;
  bool loads_stack_pointer = false;
  bool ends_generated_function = false;
  std::uint64_t fingerprint = 0;

  /// A jump, or a call within a function, that proved to be a real call by being returned to.
  std::atomic<bool> acts_as_call = false;
  /// As the call or the start of a stack's first frame, or as a signal's stub.
  std::atomic<bool> has_been_walked = false;
  enum class Helper : std::uint8_t { unknown, no, saves_for_caller };
  std::atomic<Helper> helper = Helper::unknown;

  SiteBody& body() const { return *body_.load(std::memory_order_acquire); }
  bool has_body() const { return body_.load(std::memory_order_acquire) != nullptr; }
  Address end() const { return pc + size; }
  Address after() const { return pc + return_distance; }
};

} // namespace jitrig
