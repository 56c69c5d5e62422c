#pragma once

#include "harness/code/chooser.hpp"
#include "harness/explain/account/late_judge.hpp"
#include "harness/explain/account/readings.hpp"
#include "harness/explain/advice/advisor.hpp"
#include "harness/explain/coverage.hpp"
#include "harness/explain/registrations.hpp"
#include "targets/target.hpp"

#include <deque>
#include <unordered_map>
#include <unordered_set>

namespace jitrig {

struct AccountOptions {
  UnwinderOptions unwinder{};
  AdviceOptions advice{};
  CodeChoice choice{};
  bool takes_snapshots = false;
  /// Functions are reported by file and address, which unlike the order of first running does not
  /// depend on timing.
  bool sorts_functions = false;
  /// Whether to say what real readers would lose or refuse beside the rows. A scenario is of no
  /// real process.
  bool is_of_real_process = false;
  bool has_real_readers = false;
  bool reads_unpublished_code = false; ///< One of them gives such code its verdict.
  bool lists_instructions = false;     ///< With their verdicts, so that runs can be merged.
};

/// The one place where the records of all the threads and processes of a target add up. Each
/// instruction of generated or chosen code that ran is in it, as proved, wrong or unchecked.
class Account final : public Journal {
public:
  explicit Account(const Target& target, AccountOptions options = {});

  /// Throws `Error` for one that names what was never announced.
  void write(Record&& record) override;

  /// Gives each of perf's records the code that it describes. Only readings may come after it.
  void close();
  /// After `close`.
  LocatedFrame locate(const TrueFrame& frame) const;
  /// Judges what perf's files describe, and adds the findings, the functions with their coverage,
  /// and what was not checked. Call it once, after the last record. It closes the account.
  void report(Result& result);

  const Target& target() const { return target_; }
  const Chooser& chooser() const { return chooser_; }
  /// So far. It counts a late table's instructions once each.
  std::uint64_t progress() const {
    return static_cast<std::uint64_t>(checks_) + histories_.observations();
  }
  const std::vector<std::shared_ptr<CodeUnit>>& units() const { return units_; }
  FunctionRecord& function(Id instance) const { return entry_of(instance).function; }
  const Registrations& registrations() const { return registrations_; }

  // After `report`.

  /// Those that ran and count. Only those with a finding still have their evidence.
  const std::vector<FunctionRecord*>& functions() const { return functions_; }
  /// What perf's files name, or with `only_idle` those of them that never ran.
  std::vector<CodeFunction> named_in_records(bool only_idle = false) const;
  /// Whether generated code ran that nothing describes, and that was not checked.
  bool has_unpublished_code() const { return has_unpublished_code_; }
  const std::vector<std::unique_ptr<record::Snapshot>>& snapshots() const { return snapshots_; }

private:
  struct Entry {
    FunctionRecord function{};
    Tally tally{};
    std::vector<Id> instances{};
    std::vector<Attachment> attachments{};
    std::shared_ptr<CodeUnit> light_unit{}; ///< Stands for a record's, which is large.
  };
  /// The part of an instance that a record has given to an entry.
  struct Described {
    Entry* entry = nullptr;
    const Publication* publication = nullptr;
    Address instance_start = 0;
    std::uint32_t first_version = 0;
  };
  struct PlacedUnit {
    std::shared_ptr<CodeUnit> unit{};
    Address shift = 0; ///< From the addresses of the process that announced it to the unit's.
  };
  struct Place {
    const CodeUnit* unit = nullptr;
    Address start = 0;

    friend auto operator<=>(const Place&, const Place&) = default;
  };

  void add(record::Unit&& unit);
  void add(record::Unreadable&& thing) { unreadable_things_.insert(std::move(thing.sentence)); }
  void add(record::Process&& process) { records_.add(process); }
  void add(record::JitdumpPart&& part) { records_.add(part); }
  void add(record::MapLines&& lines) { records_.add(std::move(lines)); }
  void add(record::Instance&& instance);
  void add(record::Patch&& patch);
  void add(record::InstanceEnd&& end);
  void add(record::Instruction&& instruction);
  void add(record::Judgement&& judgement);
  void add(record::PackedObservation&& observation) { histories_.add(observation); }
  void add(record::Outcome&& outcome) { histories_.add(std::move(outcome)); }
  void add(record::Visits&& visits) { history_of(visits.instance).visits.push_back(visits); }
  void add(record::Unchecked&& unchecked);
  void add(record::Convention&& convention);
  void add(record::Call&& call) { callers_.emplace(call.callee, call.caller); }
  void add(record::VectorFault&& fault) {
    function(fault.spot.instance).vector_faults.push_back(std::move(fault));
  }
  void add(record::Opening&& opening);
  void add(record::UnreadableRegisters&& registers) { unreadable_ |= registers.slots; }
  void add(Reading&& reading) { readings_.push_back(std::move(reading)); }
  void add(record::Checks&& checks) { checks_ += checks.count; }
  void add(std::unique_ptr<record::Snapshot>&& snapshot) {
    snapshots_.push_back(std::move(snapshot));
  }
  template <typename OfRegistration> void add(OfRegistration&& record) {
    registrations_.add(std::forward<OfRegistration>(record));
  }

  Entry& entry_of(Id instance) const;
  /// Null for unpublished code, which gets its entries from the records that describe it.
  Entry* find_entry(Id instance) const;
  History& history_of(Id instance);
  Entry& entry_for(const record::Instance& instance, const PlacedUnit& placed);
  std::string_view keep_text(std::string text) { return *texts_.insert(std::move(text)).first; }

  // In closing.cpp.
  void attach_records(Decoder& decoder, Result& result);
  void attach(Attachment attachment, std::map<const PerfRecord*, Entry*>& entries);
  void leave_unpublished(Attachment attachment, const Timeline& timeline,
                         std::vector<Address>& unchecked, Result& result);
  CodeFunction describe(const Publication& publication) const;
  std::vector<Entry*> entries_that_count();
  void judge_late(Entry& entry, LateJudge& judge);
  void judge(Entry& entry, LateJudge& late, Decoder& decoder);
  void sum_up(Entry& entry, Decoder& decoder, UncheckedNotes& notes, Result& result);
  void warn_of_cut_chains(Decoder& decoder, Result& result) const;
  void take_history(const Attachment& attachment, FunctionRecord& function);
  void keep_observations(const History& history, Address start, FunctionRecord& function) const;

  const Target& target_;
  AccountOptions options_;
  Chooser chooser_;
  std::unordered_map<Id, PlacedUnit> placed_units_;
  std::vector<std::shared_ptr<CodeUnit>> units_;
  std::set<const CodeUnit*> known_files_;
  /// They stand for the units of perf's files, each of which is made only while it is judged.
  std::map<Origin, std::shared_ptr<CodeUnit>> empty_units_;
  std::deque<Entry> entries_;
  std::unordered_map<Id, Entry*> by_instance_;
  std::multimap<Place, Entry*> by_place_;
  std::unordered_multimap<Id, Id> callers_;
  Registrations registrations_;
  Histories histories_;
  PerfRecords records_;
  std::deque<PerfRecord> own_records_; ///< For unpublished code that is checked all the same.
  std::optional<Result> unpublished_;  ///< What `close` found of code that nothing describes.
  std::unordered_multimap<Id, Described> described_; ///< Only for real readers.
  std::vector<Reading> readings_;
  std::vector<FunctionRecord*> functions_;
  std::vector<std::unique_ptr<record::Snapshot>> snapshots_;
  bool has_unpublished_code_ = false;
  std::unordered_set<std::string> texts_;
  std::set<std::string> unreadable_things_;
  SlotMask unreadable_ = 0;
  std::int64_t checks_ = 0;
  std::size_t followed_parameters_ = 0;
};

} // namespace jitrig
