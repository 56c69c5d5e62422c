#pragma once

#include "harness/oracle/records.hpp"
#include "harness/support/cold_bytes.hpp"

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

namespace jitrig {

/// All that has been heard of one instance that a record may name, or whose rows may be replaced.
struct History {
  struct Version {
    Time time = 0;
    std::vector<MemoryPiece> changes{}; ///< To the one before, by offset.
    std::vector<std::uint32_t> ran{};   ///< Offsets.
  };

  record::Instance instance{}; ///< With the code of its first version.
  bool is_unpublished = false; ///< As far as its own process knew.
  Time end = end_of_time;
  std::vector<Version> versions{};
  Bytes sizes{};                  ///< Of the instructions that ran, by offset.
  ColdBytes first_observations{}; ///< Packed, like the next, which follow them.
  Bytes packed_observations{};
  /// By spot, from `Histories::open` until the last of its attachments has been judged.
  std::vector<record::Observation> observations{};
  std::size_t unjudged_attachments = 0;

  // Of unpublished code, which has no other place for them.
  std::vector<record::Visits> visits{};
  std::map<std::uint64_t, std::string_view> unchecked{};
  Habits habits{};

  /// Makes the code of one version that of the next.
  static void patch(Bytes& code, const std::vector<MemoryPiece>& changes);
  Bytes code_of(std::uint32_t version) const;
  /// Once it is open. Each visit counts once, however many records describe its instruction.
  std::uint64_t take_visits(std::uint64_t offset);
};

/// About 500 MB.
constexpr std::size_t max_observations = 2'000'000;

/// The histories of one target, and what became of the activations that were observed.
class Histories {
public:
  void start(record::Instance instance, bool is_unpublished);
  /// Null for an instance that has none.
  History* find(Id instance);
  void add(const record::PackedObservation& observation);
  void add(record::Outcome outcome) { outcomes_.push_back(std::move(outcome)); }

  /// After the last record.
  void close();
  /// After `close`. By spot, and without those that were withdrawn.
  std::vector<record::Observation> unpack(const History& history) const;
  /// After `close`. Makes its observations and its visits ready for the judge.
  void open(History& history) const;
  /// In the order of starting.
  std::deque<History>& all() { return histories_; }
  /// After `close`. Null if its activation never ended.
  const record::Outcome* outcome_of(const record::Observation& observation) const;
  /// After `close`. Whether its truth is not its own, but that of a frame which had called unseen.
  bool is_of_proved_call(const record::Observation& observation) const {
    const record::Outcome* outcome = outcome_of(observation);
    return outcome != nullptr && outcome->kind == record::Outcome::Kind::proved_call;
  }
  /// Whether an observation there was dropped for the limit.
  bool has_overflowed(const History& history, std::uint64_t offset) const {
    const auto found = overflowed_.find(&history);
    return found != overflowed_.end() && found->second.contains(offset);
  }
  std::size_t observations() const { return observations_; }

private:
  std::deque<History> histories_;
  std::unordered_map<Id, History*> by_id_;
  std::deque<record::Outcome> outcomes_; ///< By activation, once it is closed.
  std::map<const History*, std::set<std::uint64_t>> overflowed_;
  std::size_t observations_ = 0;
  History* latest_ = nullptr; ///< To have been found.
  History* latest_observed_ = nullptr;
};

} // namespace jitrig
