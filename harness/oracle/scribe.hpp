#pragma once

#include "harness/oracle/judge/judge.hpp"

namespace jitrig {

/// About 200 MB.
constexpr std::size_t max_samples = 50'000;

/// The parts of a frame that a right row could read. `registers` are the frame's own.
std::vector<MemoryPiece> read_frame(const Abi& abi, const Subject& subject,
                                    const RegisterSet& registers);

/// Turns what the oracle sees into records, and announces each unit and function before the first
/// record that names it. It is used under the process's lock.
class Scribe {
public:
  /// With `keeps_text`, a NOBITS `.text` is recorded whole, and not only its functions.
  Scribe(const Abi& abi, Journal& journal, bool keeps_text)
      : abi_(abi), journal_(journal), keeps_text_(keeps_text) {}

  Journal& journal() const { return journal_; }
  Id announce(CodeUnit& unit);
  Id announce(RunningFunction& function, Memory& memory);
  Spot spot_of(const Site& site, View view, Memory& memory);

  void note_publication(CodeUnit& unit, Memory& memory);
  /// For a site of tested code. Returns whether it is the first of its function to run.
  bool note_first_visit(const Site& site, Memory& memory);
  /// The function must have been announced.
  void note_gap(RunningFunction& function, const std::string& reason);
  void take_sample(const Site& site, const Subject& subject);
  /// Does nothing without a row, or for a frame that is too large or on another stack.
  void take_snapshot(const Site& site, const Subject& subject, const Evidence& evidence);

private:
  void note_code(CodeUnit& unit, bool is_running, Memory& memory);

  const Abi& abi_;
  Journal& journal_;
  bool keeps_text_;
  std::size_t samples_ = 0;
  std::uint64_t snapshot_bytes_ = 0;
};

} // namespace jitrig
