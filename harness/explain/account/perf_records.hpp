#pragma once

#include "harness/code/sources/jitdump.hpp"
#include "harness/oracle/records.hpp"

#include <deque>

namespace jitrig {

/// A publication, with when it was made and by whom.
struct PerfRecord {
  Publication publication{};
  Id process = 0;
  Time time = 0;
  /// False where it is only when the record reached its file, which may be long after it was made.
  bool is_time_exact = true;
  /// It only says that the memory was unmapped, which ends what earlier records say of it.
  bool is_unmapping = false;
  bool has_run = false;
};

/// What the processes of one target have written to perf's files.
class PerfRecords {
public:
  PerfRecords(const Abi& abi, std::function<void(SourceFault)> on_fault)
      : abi_(abi), on_fault_(std::move(on_fault)) {}

  void add(const record::Process& process);
  void add(const record::JitdumpPart& part);
  void add(record::MapLines lines);
  void add_unmapping(Id process, AddressRange range, Time time);
  /// After the last record. Reports the jitdumps that end in the middle of one.
  void close();

  /// In the order of coming.
  std::deque<PerfRecord>& all() { return records_; }
  const std::deque<PerfRecord>& all() const { return records_; }
  /// The process from whose `exec` all of its forks stem.
  Id family_of(Id process) const;
  /// Whether the process made the record, or inherited the memory that it describes.
  bool is_seen_by(const PerfRecord& record, Id process) const;

private:
  struct Process {
    record::Process start{};
    Id family = 0;
  };
  struct FamilyPid {
    Id family = 0;
    std::uint32_t pid = 0;

    friend auto operator<=>(const FamilyPid&, const FamilyPid&) = default;
  };

  const Process& process_of(Id id) const;

  const Abi& abi_;
  std::function<void(SourceFault)> on_fault_;
  std::unordered_map<Id, Process> processes_;
  std::map<FamilyPid, Id> by_pid_;
  std::map<Id, Jitdump> jitdumps_;
  std::map<Id, record::JitdumpPart> rests_; ///< Another process may yet finish them.
  std::deque<PerfRecord> records_;
};

} // namespace jitrig
