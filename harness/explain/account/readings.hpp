#pragma once

// What real readers made of the samples, set beside the oracle's verdict on the tables.
//
//     Table       Real reader   Report
//     wrong       wrong         the table's finding, confirmed
//     right       wrong         a finding against the reader
//     wrong       right         the table's finding, and that this reader survives it
//     not known   either        the reader alone decides

#include "harness/explain/function_record.hpp"

#include <functional>

namespace jitrig {

/// Where a frame is, once every record has been given its code.
struct LocatedFrame {
  FunctionRecord* function = nullptr; ///< Null where none is known.
  FunctionRecord::Where where{};
  const Publication* publication = nullptr; ///< What one of perf's files says of it.
};

using FrameLocator = std::function<LocatedFrame(const TrueFrame&)>;

/// Adds to the functions' findings, which must be complete, and says in `result` what was confirmed
/// and what could not be compared.
void weigh_readings(const Abi& abi, Decoder& decoder, std::span<const Reading> readings,
                    const FrameLocator& locate, Result& result);

} // namespace jitrig
