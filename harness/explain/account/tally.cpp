#include "harness/explain/account/tally.hpp"

#include <utility>

namespace jitrig {
namespace {

/// A column that is wrong in the same way for several readers is one fault.
void join_readers(Evidence& first, Evidence& other) {
  std::vector<Mismatch> apart;
  for (Mismatch& mismatch : other.mismatches) {
    const auto same = std::ranges::find_if(first.mismatches, [&](const Mismatch& known) {
      return known.column == mismatch.column && known.kind == mismatch.kind &&
             known.declared == mismatch.declared && known.cfa_error == mismatch.cfa_error;
    });
    if (same != first.mismatches.end()) {
      same->readers |= mismatch.readers;
    } else {
      apart.push_back(std::move(mismatch));
    }
  }
  other.mismatches = std::move(apart);
}

/// Most instructions have the same clean evidence as a recent one.
std::shared_ptr<const Evidence> share_clean(Evidence evidence) {
  thread_local std::array<std::shared_ptr<const Evidence>, 61> recent;
  std::shared_ptr<const Evidence>& shared =
      recent[reinterpret_cast<std::uintptr_t>(evidence.truth.get()) % recent.size()];
  if (!shared || *shared != evidence) {
    shared = std::make_shared<Evidence>(std::move(evidence));
  }
  return shared;
}

} // namespace

void Tally::add(record::Judgement judgement) {
  const Key key{judgement.spot.offset, judgement.spot.view, judgement.spot.readers};
  CleanNotes& clean = clean_[key];
  if (judgement.was_clean && clean.count != 0) {
    --clean.count;
    clean.evidence = clean.count != 0 ? std::move(clean.evidence) : nullptr;
  }
  // A note speaks only for itself, so nothing that another has found is touched.
  if (const auto others = others_.find(key); others != others_.end()) {
    others->second.erase(judgement.note);
  }
  if (judgement.evidence.is_clean()) {
    ++clean.count;
    Evidence merged = clean.evidence ? *clean.evidence : Evidence{};
    merge(merged, judgement.evidence);
    clean.evidence = share_clean(std::move(merged));
  } else if (judgement.evidence.checked || !judgement.evidence.mismatches.empty()) {
    others_[key].emplace(judgement.note, std::move(judgement.evidence));
  }
}

void Tally::drop_stops() {
  std::erase_if(clean_, [](const auto& notes) { return notes.first.view == View::interrupted; });
}

void Tally::settle(FunctionRecord& function) {
  struct Audience {
    Readers readers = 0;
    Evidence evidence{};
  };
  std::map<FunctionRecord::Where, std::vector<Audience>> rows;
  const auto others = std::exchange(others_, {});
  for (const auto& [key, clean] : std::exchange(clean_, {})) {
    Evidence all = clean.evidence ? *clean.evidence : Evidence{};
    if (const auto said = others.find(key); said != others.end()) {
      for (const auto& [note, evidence] : said->second) {
        merge(all, evidence);
      }
    }
    for (Mismatch& mismatch : all.mismatches) {
      mismatch.readers = key.readers;
    }
    if (all.truth) {
      function.judged |= all.checked && all.doubt == Doubt::none ? key.readers : 0;
      rows[{key.offset, key.view}].push_back({key.readers, std::move(all)});
    }
  }
  for (auto& [where, here] : rows) {
    std::ranges::sort(here, std::greater{}, [](const Audience& row) {
      return std::pair((row.readers & reader_bit(Reader::debugger)) != 0, row.readers);
    });
    Evidence& first = function.evidence[where] = std::move(here.front().evidence);
    for (Audience& other : std::span(here).subspan(1)) {
      first.doubt = std::max(first.doubt, other.evidence.doubt);
      join_readers(first, other.evidence);
      if (!other.evidence.mismatches.empty()) {
        function.other_evidence[other.readers][where] = std::move(other.evidence);
      }
    }
  }
}

} // namespace jitrig
