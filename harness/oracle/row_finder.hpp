// Which rows an instruction is held to: one for each reader that has a table, or the one of the
// unwinder that was asked for.
#pragma once

#include "harness/oracle/evidence.hpp"
#include "harness/oracle/site.hpp"

namespace jitrig {

inline FrameAddress frame_address(const Site& site, View view) {
  return view == View::interrupted ? FrameAddress(InterruptedPc{site.pc})
                                   : FrameAddress(ReturnAddress{site.after()});
}

/// The readers that have a table for the code at `address`, which is in the function.
Readers find_tables(const RunningFunction& function, Address address);

/// The function keeps the answer.
const FoundRow& find_rows(const Abi& abi, const UnwinderOptions& options, const Site& site,
                          View view, Memory& memory);

} // namespace jitrig
