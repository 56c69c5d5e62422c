#pragma once

// A real reader is asked at *samples*: one visit for each distinct state of an instruction. What it
// makes of one is a *reading*.

#include "harness/oracle/evidence.hpp"

namespace jitrig {

/// Unique in a run, and never zero. A thread's later ones are greater.
using Id = std::uint64_t;

/// One instruction of one instance, from one side.
struct Spot {
  Id instance = 0;
  std::uint64_t offset = 0;
  View view = View::interrupted;
  Readers readers = 0; ///< Who use the row in question.
};

/// One frame of a true stack.
struct TrueFrame {
  Spot spot{}; ///< Its instance is zero where no function is known.
  std::uint32_t version = 0;
  Address pc = 0; ///< Where it will go on, without the mode bit.
  /// A reader may give any of these for it, since some step back into the call.
  AddressRange named_by{};
  Address sp = 0;
  bool is_signal_stub = false; ///< A reader may leave it out.
};

constexpr std::size_t max_sampled_frames = 64;

struct Sample {
  std::vector<TrueFrame> frames{}; ///< The interrupted one, and then its callers.
  /// How many of them a reader must give. The rest are the C runtime's, or on another stack.
  std::uint32_t required = 0;
  /// The frame that the sample is about: 1 where chosen code has just called other code.
  std::uint32_t subject = 0;
  /// How many of them reach past every call that no earlier sample has crossed.
  std::uint32_t fresh = 0;
  bool is_whole = false; ///< The last frame is the first of its thread.
};

struct Reading {
  enum class Outcome : std::uint8_t {
    agrees,
    lost_caller,
    extra_caller,
    wrong_caller,
    wrong_registers,
    wrong_name,
    wrong_line,
    crash,
    hang,
    deadlock,
    unasked, ///< `detail` says why.
  };

  Reader role = Reader::exceptions; ///< That of a walker.
  std::string reader{};             ///< As findings name it.
  Outcome outcome = Outcome::agrees;
  std::uint32_t subject = 0;
  std::uint32_t level = 0;         ///< Of the frame at which it goes wrong.
  std::vector<TrueFrame> frames{}; ///< As far as they bear on the outcome.
  SlotMask columns = 0;            ///< The registers that are wrong.
  std::string detail{};            ///< What the reader gave or did. It may hold addresses.
  std::string backtrace{};         ///< The reader's own, if it names its frames.
  std::string replay{};            ///< What `--debug-walk` takes to come to it again.
};

} // namespace jitrig
