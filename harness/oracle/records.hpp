#pragma once

// All that the oracle tells the outside, as it happens. Records name each other by number and
// places by offset, so those of several threads and processes can be merged, and each is whole
// without the rest of its process's life.

#include "harness/code/sources/jit_interface.hpp"
#include "harness/oracle/calls/knowledge.hpp"
#include "harness/oracle/evidence.hpp"

namespace jitrig {

/// Of a unit, a function or a thread; unique in a run, and never zero.
using Id = std::uint64_t;

/// One instruction of one function, from one side.
struct Spot {
  Id function = 0;
  std::uint64_t offset = 0;
  View view = View::interrupted;
  Readers readers = 0; ///< Who use the row in question.
};

namespace record {

struct Unit {
  Id id = 0;
  std::shared_ptr<CodeUnit> unit{};
  /// In this process. A reader may hold one copy of a file for all that load it.
  Address load_bias = 0;
};

/// A file that the program maps as code, but that we cannot read.
struct UnreadableFile {
  std::string name{};
  std::string reason{};
};

/// What was registered is no object that can be read.
struct RefusedObject {
  Bytes bytes{};
};

/// Generated code whose object does not hold it.
struct UnitCode {
  Id unit = 0;
  bool is_running = false; ///< Some JITs register an object before they write its code.
  std::vector<MemoryPiece> pieces{};
};

struct Function {
  Id id = 0;
  Id unit = 0;
  std::string name{};
  AddressRange range{};
  bool under_test = false; ///< Others have evidence only as the callers of tested code.
  bool replaced = false;   ///< Other code ran here before, under the same registration.
  bool is_provisional = false;
  Origins origins = 0;
  Readers tables = 0;
  SlotMask preserved = 0;
  std::uint8_t mode = 0;
  Bytes code{};
};

/// An instruction of tested code is about to run for the first time.
struct Instruction {
  Id function = 0;
  std::uint64_t offset = 0;
  std::uint8_t mode = 0;
  Bytes patched{}; ///< Its bytes, where they are no longer those of `Function::code`.
};

/// Replaces what the same thread said before of the same spot.
struct Observation {
  Id thread = 0;
  Spot spot{};
  bool was_clean = false; ///< What it said before.
  Evidence evidence{};
};

/// Why some of a function could not be checked.
struct Gap {
  Id function = 0;
  std::string reason{};
};

/// A function has returned with these registers changed, so it does not preserve them.
struct Clobbered {
  Id function = 0;
  SlotMask slots = 0;
};

/// Registers that had to be compared, but that the engine cannot read.
struct UnreadableRegisters {
  SlotMask slots = 0;
};

struct Checks {
  std::int64_t count = 0; ///< Since the thread last said.
};

/// A record has come for code that has run. What was seen in `range` belongs to the function `to`,
/// which is zero if that is not chosen.
struct Adopted {
  Id from = 0;
  Id to = 0;
  AddressRange range{};
  Origins origins = 0;
  Readers tables = 0;
  bool keeps_chain = false; ///< Whether perf still walks the frame chain there.
};

struct InterfaceUsed {
  InterfaceUse use = InterfaceUse::absent;
  std::string detail{};
};

/// A moment of execution, from which another table can be judged without a second run.
struct Sample {
  Spot spot{};
  std::uint8_t mode = 0;
  std::uint8_t return_distance = 0;
  RegisterSet registers{};
  TrueCaller caller{};
  Knowledge knowledge{};
  std::vector<MemoryPiece> stack{};
};

/// A whole frame at an instruction that has just been seen wrong.
struct Snapshot {
  Spot spot{};
  Row declared{};
  Row truth{};
  RegisterSet registers{};
  RegisterSet caller{};
  Address caller_sp = 0;
  Address link_value = 0; ///< The return address, as a call leaves it.
  Address stack_address = 0;
  Bytes stack{};
};

} // namespace record

using Record =
    std::variant<record::Unit, record::UnreadableFile, record::RefusedObject, record::UnitCode,
                 record::Function, record::Instruction, record::Observation, record::Gap,
                 record::Clobbered, record::UnreadableRegisters, record::Checks, record::Adopted,
                 SourceFault, record::InterfaceUsed, std::unique_ptr<record::Sample>,
                 std::unique_ptr<record::Snapshot>>;

/// Where records go.
class Journal {
public:
  Journal() = default;
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  virtual ~Journal() = default;

  virtual void write(Record record) = 0;
  virtual Id new_id() { return ++last_id_; }

private:
  Id last_id_ = 0;
};

} // namespace jitrig
