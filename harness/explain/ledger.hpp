#pragma once

#include "harness/explain/advice/advisor.hpp"
#include "harness/explain/registrations.hpp"
#include "targets/target.hpp"

#include <deque>
#include <unordered_map>

namespace jitrig {

/// Merges the records of all the threads and processes of one target, and draws the findings.
class Ledger final : public Journal {
public:
  Ledger(const Target& target, UnwinderKind unwinder = UnwinderKind::cfi,
         AdviceOptions advice = {});

  /// Throws `Error` for one that names what was never announced.
  void write(Record record) override;

  /// Adds the findings, the functions with their coverage, and what was not checked. Call it once,
  /// after the last record.
  void report(Result& result);
  /// By file and address, which unlike the order of first running does not depend on timing.
  void sort_functions();

  const Target& target() const { return target_; }
  std::int64_t checks() const { return checks_; }
  const std::vector<std::shared_ptr<CodeUnit>>& units() const { return units_; }
  const std::vector<FunctionRecord*>& functions() const { return order_; }
  FunctionRecord& function(Id id) const { return entry_of(id).function; }
  const CodeUnit& unit(Id id) const;
  const Registrations& registrations() const { return registrations_; }
  /// After `report`: whether generated code ran that nothing describes, and that was not checked.
  bool has_unpublished_code() const { return has_unpublished_code_; }
  const std::vector<std::unique_ptr<record::Snapshot>>& snapshots() const { return snapshots_; }

private:
  /// What each thread has last said of one spot.
  struct Tally {
    std::size_t clean_threads = 0;
    Evidence clean{};
    std::vector<std::pair<Id, Evidence>> faulty{};
  };
  struct Entry {
    FunctionRecord function{};
    std::map<std::pair<FunctionRecord::Where, Readers>, Tally> tallies{};
  };
  struct PlacedUnit {
    std::shared_ptr<CodeUnit> unit{};
    Address shift = 0; ///< From the addresses of the process that announced it to the unit's.
  };

  void add(record::Unit&& unit);
  void add(record::UnreadableFile&& file) {
    unreadable_files_.insert("the code of " + file.name + ", which cannot be read: " + file.reason);
  }
  void add(record::Function&& function);
  void add(record::Instruction&& instruction);
  void add(record::Observation&& observation);
  void add(record::Gap&& gap) { function(gap.function).unchecked.insert(std::move(gap.reason)); }
  void add(record::Clobbered&& clobbered) {
    function(clobbered.function).clobbered |= clobbered.slots;
  }
  void add(record::UnreadableRegisters&& registers) { unreadable_ |= registers.slots; }
  void add(record::Checks&& checks) { checks_ += checks.count; }
  void add(record::Adopted&& adopted) { adoptions_.push_back(adopted); }
  void add(std::unique_ptr<record::Sample>&& sample);
  void add(std::unique_ptr<record::Snapshot>&& snapshot) {
    snapshots_.push_back(std::move(snapshot));
  }
  template <typename OfRegistration> void add(OfRegistration&& record) {
    registrations_.add(std::forward<OfRegistration>(record));
  }

  Entry& entry_of(Id id) const;
  void hand_over(const record::Adopted& adopted);
  void set_aside_unpublished_code(Result& result);
  static void settle(Entry& entry);

  const Target& target_;
  UnwinderKind unwinder_;
  AdviceOptions advice_;
  std::unordered_map<Id, PlacedUnit> placed_units_;
  std::vector<std::shared_ptr<CodeUnit>> units_;
  std::set<const CodeUnit*> known_files_;
  std::deque<Entry> entries_;
  std::vector<FunctionRecord*> order_;
  std::unordered_map<Id, Entry*> by_id_;
  std::multimap<std::pair<const CodeUnit*, Address>, Entry*> by_place_;
  Registrations registrations_;
  std::vector<std::unique_ptr<record::Snapshot>> snapshots_;
  std::size_t samples_ = 0;
  std::vector<record::Adopted> adoptions_;
  bool has_unpublished_code_ = false;
  std::set<std::string> unreadable_files_;
  SlotMask unreadable_ = 0;
  std::int64_t checks_ = 0;
};

} // namespace jitrig
