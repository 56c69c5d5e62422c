#pragma once

// Code may run a million times before its table comes. What must be kept of those visits is little:
// the first, and each one that breaks something which held on all before it. A row that is right on
// these, and that reads only what has always held, is right on every visit.
//
//     push rbp            visit 1: rbp is in its register, and at CFA-16    kept
//     test rdx, rdx       visit 2: the same                                 counted
//     cmovnz rbp, rdx     visit 3: rbp is at CFA-16 only                    kept
//  >  call rsi            visit 4: like either                              counted

#include "harness/oracle/judge/judge.hpp"

namespace jitrig {

/// What has been true on every visit to one spot.
struct Invariants {
  /// A register that points into the frame.
  struct Pointer {
    Slot slot = no_slot;
    Address depth = 0; ///< Below the caller's stack pointer.

    friend bool operator==(const Pointer&, const Pointer&) = default;
  };

  std::vector<Pointer> pointers{};
  std::vector<ValueCheck> places{}; ///< Where the entry values are.
  std::optional<bool> is_signed{};  ///< The return address.
  /// That depends on links which may lie anywhere, so it is an invariant of its own.
  bool is_chain_right = false;

  /// Takes all that is true at a first visit, but for the chain.
  void start(const Abi& abi, const Subject& subject);
  /// Whether they all are at a later one, likewise.
  bool hold(const Abi& abi, const Subject& subject) const;
  /// Drops what is not.
  void narrow(const Abi& abi, const Subject& subject);
  /// Whether the row reads nothing else, for any of `columns`.
  bool cover(const Abi& abi, const PreparedRow& row, SlotMask columns) const;
  bool has_pointer(Slot slot) const;
  /// Those that point into the frame, or hold an entry value.
  SlotMask registers() const;
  std::size_t hash() const;

  friend bool operator==(const Invariants&, const Invariants&) = default;
};

/// The top of a frame, where its saves are looked for if they were not seen being made.
AddressRange top_of_frame(const Abi& abi, const Subject& subject);

} // namespace jitrig
