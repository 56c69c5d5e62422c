#pragma once

// All that the oracle tells the outside, as it happens. Records name each other by number and
// places by offset, so those of several threads and processes can be merged, and each is whole
// without the rest of its process's life.

#include "harness/code/sources/jit_interface.hpp"
#include "harness/oracle/calls/knowledge.hpp"
#include "harness/oracle/calls/truth.hpp"
#include "harness/oracle/samples/sample.hpp"

namespace jitrig {

/// How a function has been seen to treat its caller.
struct Habits {
  SlotMask clobbered = 0; ///< It has returned with these changed.
  SlotMask gives_pc = 0;  ///< Those of them that then held its return address, as a thunk's result.
  SlotMask restored = 0;  ///< It has overwritten these, and returned with them loaded again.
  /// It has called on into the middle of its caller, as the helper that grows a split stack does.
  bool continues_caller = false;
  bool serves_chain = false; ///< Code that is held to the frame chain has called it.

  void add(const Habits& other) {
    clobbered |= other.clobbered;
    gives_pc |= other.gives_pc;
    restored |= other.restored;
    continues_caller |= other.continues_caller;
    serves_chain |= other.serves_chain;
  }
};

namespace record {

/// A program has started, or has forked.
struct Process {
  Id id = 0;
  Id parent = 0;
  std::uint32_t pid = 0;
  Time time = 0;
};

struct Unit {
  Id id = 0;
  std::shared_ptr<CodeUnit> unit{};
  /// In this process. A reader may hold one copy of a file for all that load it.
  Address load_bias = 0;
};

/// Something that the oracle could not read, as a report says it.
struct Unreadable {
  std::string sentence{};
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

/// Whole records, which every process that shares the file may send.
struct JitdumpPart {
  Id file = 0;
  Id process = 0; ///< That opened it.
  Time time = 0;
  std::uint64_t offset = 0;
  Bytes bytes{};
  bool is_rest = false;     ///< Instead, what followed the last whole one as the process ended.
  std::uint32_t number = 0; ///< In the file's name.
};

/// What one write added to a perf map.
struct MapLines {
  Id process = 0;
  Time time = 0;
  std::vector<Publication> lines{};
};

struct Instance {
  Id id = 0;
  Id unit = 0;
  Id process = 0;
  Time time = 0; ///< When `code` was read.
  std::string name{};
  AddressRange range{};
  bool is_chosen = false;  ///< Others have evidence only as the callers of chosen code.
  bool replaced = false;   ///< Other code ran here before, under the same registration.
  bool is_in_file = false; ///< Though unpublished, it is generated code only if a record says so.
  Origins origins = 0;
  Readers tables = 0;
  std::uint8_t thrower = 0; ///< An index into `reader_profiles`.
  SlotMask preserved = 0;
  std::uint8_t mode = 0;
  Bytes code{};
  std::vector<Address> aliases{}; ///< Where else its start is mapped.
};

/// Starts the instance's next version.
struct Patch {
  Id instance = 0;
  Time time = 0;
  std::vector<MemoryPiece> changes{}; ///< By offset.
};

/// Generated code is gone.
struct InstanceEnd {
  Id instance = 0;
  Time time = 0;
  bool is_unmapped = false;
};

/// An instruction is about to run for the first time in this version of its instance.
struct Instruction {
  Id instance = 0;
  std::uint64_t offset = 0;
  std::uint32_t version = 0;
  std::uint8_t size = 0;
  std::uint8_t mode = 0;
};

/// What one thread has found at one spot. A later one with the same `note` adds to it, or takes
/// back what was measured against a wrong truth.
struct Judgement {
  Id note = 0;
  Spot spot{};
  bool was_clean = false; ///< What it said before.
  Evidence evidence{};
};

struct ObservationHead {
  Id id = 0;
  Spot spot{};
  std::uint32_t version = 0;
  bool is_first = false; ///< No earlier one stands for any later visit.
  std::uint8_t mode = 0;
  std::uint8_t return_distance = 0;
  bool links_own_frames = false;
};

/// A state that no earlier one at its spot stands for. Any table can be judged by it.
struct Observation : ObservationHead {
  /// What neighbouring instructions mostly share.
  struct Frame {
    Id activation = 0;
    Truth truth{};
    std::vector<MemoryPiece> stack{};
  };

  TargetRegisters registers{};
  std::shared_ptr<const Frame> frame{};
  std::shared_ptr<const Knowledge> knowledge{};
};

/// An `Observation`, as it is sent and kept.
struct PackedObservation {
  Id instance = 0;
  std::uint64_t offset = 0;
  Bytes bytes{};
};

/// What became of an activation, which bears on its observations from `first` to `last`.
struct Outcome {
  enum class Kind : std::uint8_t {
    returned,
    left_on_same_stack,
    switched,
    withdrawn,
    proved_call, ///< They were of a callee, whose caller is `next`.
  };

  Id activation = 0;
  Id first = 0;
  Id last = 0;
  Kind kind = Kind::returned;
  Return how{};
  TargetRegisters next{}; ///< What it was left for, with the pc in the return address's column.
};

/// Of an instruction that is only observed, since the last of these. An observation stands for its
/// own visit.
struct Visits {
  Id instance = 0;
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
};

/// Why an instruction could not be checked on some visit.
struct Unchecked {
  Id instance = 0;
  std::uint64_t offset = 0;
  std::string reason{};
};

/// What calls and returns have shown of a function's convention.
struct Convention {
  Id instance = 0;
  Habits habits{};
};

/// A backtrace from the one crosses the other. Only where names or a jitdump choose the code.
struct Call {
  Id callee = 0;
  Id caller = 0;
};

/// A wrong rule for a register that has no column, as a vector has none.
struct VectorFault {
  Spot spot{};
  std::string code{};
  std::string message{};
};

/// An activation's first instructions, to which its function's parameters are held.
struct Opening {
  struct Step {
    std::uint64_t offset = 0;
    SlotMask changed = 0; ///< The integer registers that differ from the step before.
  };

  Id instance = 0;
  Address cfa = 0;
  std::vector<Step> steps{};
  std::vector<std::uint64_t> values{}; ///< Of each step's changed registers, in turn.
};

/// Registers that had to be compared, but that the engine cannot read.
struct UnreadableRegisters {
  SlotMask slots = 0;
};

struct Checks {
  std::int64_t count = 0; ///< Since the thread last said.
};

struct InterfaceUsed {
  InterfaceUse use = InterfaceUse::absent;
  std::string detail{};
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
    std::variant<record::Process, record::Unit, record::Unreadable, record::RefusedObject,
                 record::UnitCode, record::JitdumpPart, record::MapLines, record::Instance,
                 record::Patch, record::InstanceEnd, record::Instruction, record::Judgement,
                 record::PackedObservation, record::Outcome, record::Visits, record::Unchecked,
                 record::Convention, record::Call, record::VectorFault, record::Opening,
                 record::UnreadableRegisters, record::Checks, Reading, SourceFault,
                 record::InterfaceUsed, std::unique_ptr<record::Snapshot>>;

/// Where records go.
class Journal {
public:
  Journal() = default;
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  virtual ~Journal() = default;

  virtual void write(Record&& record) = 0;
  virtual Id new_id() { return ++last_id_; }

private:
  Id last_id_ = 0;
};

} // namespace jitrig
