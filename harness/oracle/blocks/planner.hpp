#pragma once

// Decides, once for each block that an engine translates, where the oracle must be called.
//
//   Code that is not chosen   at calls, returns, jumps that may leave a function, and loads of the
//                             stack pointer
//   Chosen code               also wherever the row, a watched register or a saved slot can change

#include "harness/oracle/oracle.hpp"

namespace jitrig {

/// A run of instructions within which nothing changes that a row's verdict depends on. So the real
/// state at its start serves for all of them.
struct Segment {
  struct Step {
    Site* site = nullptr;
    bool maybe = false; ///< It may be skipped.
    /// A call's delay slot has the row that its callee sees, and is judged by that view alone.
    bool is_checked = true;

    friend bool operator==(const Step&, const Step&) = default;
  };

  ShortcutList shortcuts{};
  Site* first = nullptr;
  std::atomic<bool> has_run_without_truth = false;
  SlotMask watched = 0;
  std::vector<Step> steps{};
  Segment* next_alike = nullptr; ///< Starts at the same site.
};

/// A thread's mark is the site of a transfer whose destination is yet to be seen, with this bit set
/// while its delay slot is yet to run in another block.
constexpr std::uintptr_t awaits_delay_slot = 1;

/// Something to do before an instruction.
struct Probe {
  enum class Kind : std::uint8_t {
    arrive,         ///< If the thread has a mark.
    arrive_and_run, ///< The same, and then the segment.
    run,
    hook, ///< A source of code listens here.
    load_stack_pointer,
    mark,
  };

  std::size_t index = 0;
  Kind kind = Kind::arrive;
  void* data = nullptr; ///< A `Site`, a `Segment`, or the mark.
};

struct Block {
  std::span<const Address>
      bounds{}; ///< Where each instruction starts, and then where the last ends.
  std::uint8_t mode = 0;
  std::uint8_t predicated = 0;  ///< At most this many of the first may be skipped.
  bool returns_at_once = false; ///< It is no code, but a helper that the engine runs.
};

/// Used under the process's lock.
class Planner {
public:
  explicit Planner(Oracle& oracle);

  /// In order. Good until the next plan.
  const std::vector<Probe>& plan(const Block& block, Memory& memory);

private:
  /// What an instruction leaves for the next one to deal with.
  struct Progress {
    std::size_t arrival_at = 0; ///< The next index at which a transfer may arrive.
    std::size_t predicated_until = 0;
    std::optional<std::size_t> branch_before{}; ///< For its delay slot.
    bool is_after_call = false;
    bool is_annulled_at_times = false;
    bool writes_link = false;
  };

  bool try_plan(const Block& block, Memory& memory);
  bool may_have_chosen_code(const Block& block);
  void plan_unchosen(const Block& block, std::size_t index, Progress& progress, Memory& memory);
  void plan_chosen(const Block& block, std::size_t index, Site& site, Progress& progress,
                   Memory& memory);
  void plan_arrival(std::size_t index, Site& site, Progress& progress);
  void plan_transfer(const Block& block, std::size_t index, Site& site, Progress& progress);
  bool is_observed(const Instruction& transfer, Address pc, const Progress& progress);
  bool must_split_before(const Site& site, const FoundRow& rows) const;
  void close_segment();
  bool follows_call(const Site& site, Memory& memory) const;

  Oracle& oracle_;
  const Abi& abi_;
  Slot sp_;
  SlotMask link_;
  std::deque<Segment> segments_;
  std::vector<Probe> probes_;

  // The segment that is being gathered.
  std::vector<Segment::Step> steps_;
  std::size_t segment_probe_ = 0;
  const FoundRow* rows_ = nullptr;
  SlotMask watched_ = 0;
  SlotMask written_ = 0;
  bool is_complete_ = false;
};

} // namespace jitrig
