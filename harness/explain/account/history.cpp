#include "harness/explain/account/history.hpp"

#include "harness/support/error.hpp"

#include <algorithm>
#include <tuple>

namespace jitrig {

void History::patch(Bytes& code, const std::vector<MemoryPiece>& changes) {
  for (const MemoryPiece& change : changes) {
    if (change.address <= code.size() && change.bytes.size() <= code.size() - change.address) {
      std::ranges::copy(change.bytes, code.begin() + static_cast<std::ptrdiff_t>(change.address));
    }
  }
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
  const auto found = by_id_.find(instance);
  return found != by_id_.end() ? found->second : nullptr;
}

void Histories::add(record::Observation observation) {
  History* history = find(observation.spot.instance);
  if (history == nullptr) {
    throw Error("the evidence is damaged: an observation names no instance");
  }
  if (observations_ == max_observations) {
    history->overflowed.insert(observation.spot.offset);
    return;
  }
  ++observations_;
  packer_.append(std::move(observation), history->packed_observations);
}

const record::Outcome* Histories::outcome_of(const record::Observation& observation) const {
  const auto [first, last] = outcomes_.equal_range(observation.frame->activation);
  const auto found = std::find_if(first, last, [&](const auto& outcome) {
    return outcome.second.first <= observation.id && observation.id <= outcome.second.last;
  });
  return found != last ? &found->second : nullptr;
}

void Histories::close() {
  for (History& history : histories_) {
    std::ranges::sort(history.visits, {}, &record::Visits::offset);
  }
}

std::vector<record::Observation> Histories::unpack(const History& history) const {
  std::vector<record::Observation> all = unpack_observations(abi_, history.packed_observations);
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
