// A jitdump is often buffered, and a perf map may be written only at exit. So a little of what was
// true at each instruction of generated code is kept, and is judged when its record comes.
#pragma once

#include "harness/code/sources/source.hpp"
#include "harness/oracle/judge/judge.hpp"

#include <deque>
#include <unordered_map>

namespace jitrig {

class Notebook;
class Oracle;

/// About 300 MB.
constexpr std::size_t max_moments = 1'000'000;

/// Used under the process's lock.
class Hindsight {
public:
  explicit Hindsight(Oracle& oracle) : oracle_(oracle) {}

  /// From now on, code that is published in other ways is remembered too.
  void expect_records() { expects_records_ = true; }
  /// Whether a record for the function may yet come.
  bool awaits(const RunningFunction& function) const {
    constexpr Origins unnamed = origin_bit(Origin::unpublished);
    return function.under_test && function.unit->is_generated() &&
           (function.origins & origin_bit(Origin::jitdump)) == 0 &&
           (expects_records_ || function.origins == unnamed);
  }
  /// The site is about to run for the first time.
  void note_run(const Site& site) { step_of(site); }
  /// Keeps the first moment, and one more with a frame of another size.
  void keep(const Site& site, const Subject& subject);
  /// Its moments were measured against the wrong truth.
  void forget(const Site& site) { step_of(site).moments.clear(); }

  /// Gives each unit the instructions that it describes and that have run, and judges them.
  void adopt(const PerfFile::Units& units, Memory& memory);

private:
  /// Only the values that are known, since there are many of these.
  struct PackedRegisters {
    SlotMask known = 0;
    std::vector<std::uint64_t> values{};

    explicit PackedRegisters(const RegisterSet& registers);
    RegisterSet unpack() const;
    friend bool operator==(const PackedRegisters&, const PackedRegisters&) = default;
  };
  /// What neighbouring instructions mostly share.
  struct Frame {
    Address return_address = 0;
    Address caller_sp = 0;
    PackedRegisters entry;
    std::vector<MemoryPiece> stack{};
    friend bool operator==(const Frame&, const Frame&) = default;
  };
  struct Moment {
    View view = View::interrupted;
    std::uint32_t frame_size = 0;
    std::shared_ptr<const Frame> frame{};
    std::shared_ptr<const Knowledge> knowledge{};
    PackedRegisters registers;
  };
  struct Step {
    const Site* site = nullptr;
    RunningFunction* owner = nullptr; ///< Whom its evidence belongs to by now.
    Origins origins = 0;
    std::vector<Moment> moments{};
  };
  /// The instructions of one function that have run, by address.
  using Run = std::map<Address, Step>;

  Step& step_of(const Site& site);
  std::vector<Run*> runs_in(AddressRange range, Origin origin) const;
  bool is_run_of(const Run& run, AddressRange range, ByteView code, bool exactly) const;
  void adopt(const std::shared_ptr<CodeUnit>& unit, bool exactly, Notebook& notebook,
             Memory& memory);
  void judge(const Step& step, RunningFunction& function, Notebook& notebook, Memory& memory);

  Oracle& oracle_;
  bool expects_records_ = false;
  std::unordered_map<const RunningFunction*, Run> runs_;
  std::map<Address, std::vector<Run*>> by_page_;                   ///< The oldest first.
  std::unordered_map<const CodeUnit*, RunningFunction*> adopters_; ///< Of the units at hand.
  std::deque<RunningFunction> judged_;
  std::shared_ptr<const Frame> last_frame_;
  std::shared_ptr<const Knowledge> last_knowledge_;
  std::size_t moments_ = 0;
};

} // namespace jitrig
