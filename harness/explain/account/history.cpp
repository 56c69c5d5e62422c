#include "harness/explain/account/history.hpp"

#include "harness/oracle/packing.hpp"
#include "harness/support/error.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace jitrig {

void History::patch(Bytes& code, const std::vector<MemoryPiece>& changes) {
  for (const MemoryPiece& change : changes) {
    if (change.address <= code.size() && change.bytes.size() <= code.size() - change.address) {
      std::ranges::copy(change.bytes, code.begin() + static_cast<std::ptrdiff_t>(change.address));
    }
  }
}

std::uint64_t History::take_visits(std::uint64_t offset) {
  std::uint64_t count = 0;
  for (record::Visits& some :
       std::ranges::equal_range(visits, offset, {}, &record::Visits::offset)) {
    count += std::exchange(some.count, 0);
  }
  return count;
}

Bytes History::code_of(std::uint32_t version) const {
  Bytes code = instance.code;
  for (const Version& each : std::span(versions).first(version + 1)) {
    patch(code, each.changes);
  }
  return code;
}

void Histories::start(record::Instance instance, bool is_unpublished) {
  History& history = histories_.emplace_back();
  history.versions.push_back({instance.time});
  history.sizes.resize(instance.code.size());
  history.is_unpublished = is_unpublished;
  by_id_[instance.id] = &history;
  history.instance = std::move(instance);
}

History* Histories::find(Id instance) {
  if (latest_ == nullptr || latest_->instance.id != instance) {
    const auto found = by_id_.find(instance);
    latest_ = found != by_id_.end() ? found->second : nullptr;
  }
  return latest_;
}

void Histories::add(const record::PackedObservation& observation) {
  History* history = find(observation.instance);
  if (history == nullptr) {
    throw Error("the evidence is damaged: an observation names no instance");
  }
  if (observations_ == max_observations) {
    overflowed_[history].insert(observation.offset);
    return;
  }
  ++observations_;
  // Most functions get no more.
  History* left = std::exchange(latest_observed_, history);
  if (left != history && left != nullptr && left->first_observations.empty()) {
    left->first_observations = ColdBytes(std::exchange(left->packed_observations, {}));
  }
  history->packed_observations.insert(history->packed_observations.end(), observation.bytes.begin(),
                                      observation.bytes.end());
}

const record::Outcome* Histories::outcome_of(const record::Observation& observation) const {
  const auto [first, last] = std::ranges::equal_range(outcomes_, observation.frame->activation, {},
                                                      &record::Outcome::activation);
  const auto found = std::find_if(first, last, [&](const auto& outcome) {
    return outcome.first <= observation.id && observation.id <= outcome.last;
  });
  return found != last ? &*found : nullptr;
}

void Histories::close() { std::ranges::stable_sort(outcomes_, {}, &record::Outcome::activation); }

void Histories::open(History& history) const {
  history.observations = unpack(history);
  for (const record::Observation& observation : history.observations) {
    if (history.is_unpublished && observation.spot.view == View::interrupted) {
      history.visits.push_back({history.instance.id, observation.spot.offset, 1});
    }
  }
  std::ranges::sort(history.visits, {}, &record::Visits::offset);
}

std::vector<record::Observation> Histories::unpack(const History& history) const {
  Bytes packed = history.first_observations.thaw();
  packed.insert(packed.end(), history.packed_observations.begin(),
                history.packed_observations.end());
  std::vector<record::Observation> all = unpack_observations(packed);
  std::erase_if(all, [&](const record::Observation& observation) {
    const record::Outcome* outcome = outcome_of(observation);
    return outcome != nullptr && outcome->kind == record::Outcome::Kind::withdrawn;
  });
  std::ranges::sort(all, {}, [](const record::Observation& observation) {
    return std::tuple(observation.spot.offset, observation.spot.view, observation.version,
                      observation.id);
  });
  return all;
}

} // namespace jitrig
