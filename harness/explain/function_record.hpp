#pragma once

#include "harness/object/byte_reader.hpp"
#include "harness/oracle/records.hpp"
#include "harness/report/result.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace jitrig {

/// All that is known of one function, from every instance of it in every thread and process.
struct FunctionRecord {
  /// An offset, and the side that it is seen from.
  struct Where {
    std::uint64_t offset = 0;
    View view = View::interrupted;

    friend auto operator<=>(const Where&, const Where&) = default;
  };

  std::shared_ptr<CodeUnit> unit{};
  std::string name{};
  AddressRange range{};   ///< As `unit` places it.
  bool is_chosen = false; ///< Others have evidence only as the callers of chosen code.
  bool replaced = false;  ///< Other code ran here before, under the same registration.
  bool has_run = false;
  bool is_stub = false; ///< Of the linker's or the C runtime's.
  Origins origins = 0;  ///< Every way in which it was published.
  Readers tables = 0;   ///< The readers that have a table for it.
  Readers judged = 0;   ///< Those whose table was held to execution.
  const ReaderProfile* thrower = &usual_profile(Reader::exceptions); ///< Its process's.
  std::uint8_t mode = 0;
  SlotMask preserved = 0;
  Habits habits{};
  /// The callee-saved registers that it, or other code of its producer, returns changed.
  SlotMask given_up = 0;
  Bytes code{}; ///< As it last ran.

  std::map<Where, Evidence> evidence{};
  /// Of the readers whose row at a place is another than the one in `evidence`.
  std::map<Readers, std::map<Where, Evidence>> other_evidence{};
  std::vector<record::VectorFault> vector_faults{};
  std::vector<record::Opening> openings{};
  /// Only where other rows are to be tried.
  std::map<Where, std::vector<record::Observation>> observations{};
  std::map<std::uint64_t, std::uint8_t> executed{}; ///< The size of each instruction, by offset.
  /// Why instructions could not be checked on some visit. The account keeps the texts.
  std::map<std::uint64_t, std::string_view> unchecked{};
  std::set<std::uint64_t> read_rightly{}; ///< By a real reader.
  std::vector<Finding> findings{};

  std::optional<Instruction> decode(Decoder& decoder, std::uint64_t offset) const {
    return decoder.decode(clipped(code, offset), (range.begin + offset) | mode);
  }
  /// Leaves what says which function it is.
  void forget_evidence() {
    code = {};
    evidence = {};
    other_evidence = {};
    openings = {};
    observations = {};
    executed = {};
    unchecked = {};
    read_rightly = {};
  }
};

} // namespace jitrig
