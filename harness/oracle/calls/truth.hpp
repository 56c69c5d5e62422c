#pragma once

#include "harness/oracle/evidence.hpp"

namespace jitrig {

/// What an unwinder must give back from one call in progress.
struct Truth {
  enum class Kind : std::uint8_t {
    called,
    /// Found at a function's first instruction after a doze. It may have been jumped to, so what it
    /// shows counts only once it returns as a call would.
    assumed,
    /// A fiber's first function, whose return address is whatever it was given.
    started,
    /// A signal: the "caller" is the interrupted state, and the code is the return trampoline.
    interrupted,
    /// No caller is known: the outermost frame, or code that switched stacks.
    unknown,
  };

  /// What an unwinder must give back one step further on. Zeros where that is not known.
  struct Outer {
    Address return_address = 0;
    Address caller_sp = 0;
    Address frame_pointer = 0;

    friend bool operator==(const Outer&, const Outer&) = default;
  };

  Kind kind = Kind::unknown;
  bool has_loaded_sp = false; ///< Since it last went on in another function.
  Address return_address = 0; ///< Where execution resumes, with the mode bit.
  Address caller_sp = 0;
  /// The stack pointer with which it left its own stack; zero while it is there.
  Address departure = 0;
  /// As the caller had them, its stack pointer included. The return address's column has what the
  /// call left, and is not counted as known.
  TargetRegisters entry{};
  // Few rows need these two, so they are filled in only when the judge is asked.
  Outer outer{};
  Address inner_entry = 0; ///< Where it was entered, unless that is known to start a function.

  bool has_truth() const { return kind != Kind::unknown; }
  bool is_away() const { return departure != 0; }
  /// Whether its rows may end the walk, as they do where a stack starts.
  bool starts_stack() const { return kind == Kind::started || is_away(); }
  TrueCaller caller() const {
    return {return_address, caller_sp, entry.unpack(), kind == Kind::interrupted};
  }
  friend bool operator==(const Truth&, const Truth&) = default;
};

} // namespace jitrig
