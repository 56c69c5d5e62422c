#pragma once

// Decides, once for each block that an engine translates, where the oracle must be called.
//
//   Code that is not chosen   at calls, returns, jumps that may leave a function, and loads of the
//                             stack pointer
//   Chosen code               also wherever the row, a watched register or a saved slot can change

#include "harness/code/sources/loaded_files.hpp"
#include "harness/oracle/row_finder.hpp"
#include "harness/oracle/site_cache.hpp"

namespace jitrig {

/// A thread's mark is the site of a transfer whose destination is yet to be seen, with this bit set
/// while its delay slot is yet to run in another block.
constexpr std::uintptr_t awaits_delay_slot = 1;

/// Something to do before an instruction.
struct Probe {
  enum class Kind : std::uint8_t {
    arrive,
    arrive_and_run,
    start_and_run, ///< The first segment of a block.
    run,
    hook,    ///< A source of code listens here.
    vectors, ///< Their rules are checked apart.
    sample,  ///< Real readers may be asked here.
    opening, ///< Its function's parameters are being followed.
    load_stack_pointer,
    mark,
  };

  std::size_t index = 0;
  Kind kind = Kind::arrive;
  void* data = nullptr;    ///< A `Site`, a `Segment`, or the mark.
  bool needs_mark = false; ///< It is skipped if the thread has none.
};

struct Block {
  std::span<const Address>
      bounds{}; ///< Where each instruction starts, and then where the last ends.
  std::uint8_t mode = 0;
  std::uint8_t predicated = 0;  ///< At most this many of the first may be skipped.
  bool returns_at_once = false; ///< It is no code, but a helper that the engine runs.
  bool is_marked = false;       ///< It is for the threads that come to it with a mark.
  bool is_called = false;       ///< The thread that asks has just called it.
};

/// Used under the process's lock.
class Planner {
public:
  /// With `splits_all`, each instruction is a segment of its own.
  Planner(SiteCache& sites, const RowFinder& rows, const CodeMap& code, const LoadedFiles& files,
          Scribe& scribe, bool splits_all, bool samples);

  /// Those whose value the engine can give to a probe.
  void passes_registers(SlotMask slots) { passed_ = slots; }
  /// In order. Good until the next plan.
  const std::vector<Probe>& plan(const Block& block, Memory& memory);

private:
  /// What an instruction leaves for the next one to deal with.
  struct Progress {
    std::optional<std::size_t> arrival_at{}; ///< The next index at which a transfer may arrive.
    bool surely_arrives = false;
    std::size_t predicated_until = 0;
    std::optional<std::size_t> branch_before{}; ///< For its delay slot.
    bool is_after_call = false;
    bool is_annulled_at_times = false;
    bool writes_link = false;
  };

  void find_owners(const Block& block, Memory& memory);
  void try_plan(const Block& block, Memory& memory);
  bool may_have_chosen_code(const Block& block);
  void plan_unchosen(const Block& block, std::size_t index, Progress& progress, Memory& memory);
  void plan_chosen(const Block& block, std::size_t index, Site& site, Progress& progress,
                   Memory& memory);
  void plan_arrival(std::size_t index, Site& site, Progress& progress);
  void plan_transfer(const Block& block, std::size_t index, Site& site, Progress& progress);
  bool is_observed(const Instruction& transfer, Address pc, const Progress& progress);
  SlotMask observed_after(const Site& site) const;
  bool must_split_before(const Site& site, const FoundRow* rows, SlotMask watched) const;
  RegisterSum sum_to_guard() const;
  void close_segment();
  bool follows_call(const Site& site, Memory& memory) const;

  const Abi& abi_;
  SiteCache& sites_;
  InstanceMap& instances_;
  const RowFinder& finder_;
  const CodeMap& code_;
  const LoadedFiles& files_;
  Scribe& scribe_;
  bool splits_all_;
  bool samples_;
  Slot sp_;
  SlotMask link_;
  SlotMask passed_ = 0;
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
