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

} // namespace

void Tally::add(record::Judgement judgement) {
  const Spot& spot = judgement.spot;
  Notes& notes = notes_[{{spot.offset, spot.view}, spot.readers}];
  if (judgement.was_clean && notes.clean_count != 0) {
    --notes.clean_count;
    notes.clean = notes.clean_count != 0 ? std::move(notes.clean) : Evidence{};
  }
  // A note speaks only for itself, so nothing that another has found is touched.
  std::erase_if(notes.others, [&](const Said& said) { return said.note == judgement.note; });
  if (judgement.evidence.is_clean()) {
    ++notes.clean_count;
    merge(notes.clean, judgement.evidence);
  } else if (judgement.evidence.checked || !judgement.evidence.mismatches.empty()) {
    notes.others.push_back({judgement.note, std::move(judgement.evidence)});
  }
}

void Tally::drop_stops() {
  std::erase_if(notes_,
                [](const auto& notes) { return notes.first.where.view == View::interrupted; });
}

void Tally::settle(FunctionRecord& function) {
  struct Audience {
    Readers readers = 0;
    Evidence evidence{};
  };
  std::map<FunctionRecord::Where, std::vector<Audience>> rows;
  for (auto& [key, notes] : std::exchange(notes_, {})) {
    Evidence all = std::move(notes.clean);
    for (const Said& said : notes.others) {
      merge(all, said.evidence);
    }
    for (Mismatch& mismatch : all.mismatches) {
      mismatch.readers = key.readers;
    }
    if (all.truth) {
      function.judged |= all.checked && all.doubt == Doubt::none ? key.readers : 0;
      rows[key.where].push_back({key.readers, std::move(all)});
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
