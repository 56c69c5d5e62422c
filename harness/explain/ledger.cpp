#include "harness/explain/ledger.hpp"

#include "harness/explain/advice/frame_chain.hpp"
#include "harness/explain/coverage.hpp"
#include "harness/explain/diagnosis.hpp"
#include "harness/oracle/scribe.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/descriptors/descriptor_unwinder.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

template <typename Map> auto& announced(Map& map, Id id) {
  const auto found = map.find(id);
  if (found == map.end()) {
    throw Error("the evidence is damaged: a record names what no other has announced");
  }
  return found->second;
}

bool is_start_up_stub(const FunctionRecord& function) {
  return function.under_test && function.unit->is_start_up_stub(function.range.begin);
}

void locate_finding(const FunctionRecord& function, Finding& finding) {
  const CodeUnit& unit = *function.unit;
  finding.place = unit.is_generated() ? "" : unit.name_by_offset(function.range.begin);
  // Reading a library's lines takes long, and is not worth it for a warning.
  if (!finding.offsets.empty() && finding.severity != Severity::warning) {
    std::tie(finding.source, finding.line) =
        unit.object.source_at(function.range.begin + finding.offsets.front());
  }
}

} // namespace

Ledger::Ledger(const Target& target, UnwinderKind unwinder, AdviceOptions advice)
    : target_(target), unwinder_(unwinder), advice_(advice), registrations_(target.abi) {}

void Ledger::write(Record record) {
  std::visit([this](auto& each) { add(std::move(each)); }, record);
}

Ledger::Entry& Ledger::entry_of(Id id) const { return *announced(by_id_, id); }

const CodeUnit& Ledger::unit(Id id) const { return *announced(placed_units_, id).unit; }

void Ledger::add(record::Unit&& unit) {
  placed_units_[unit.id] = {unit.unit, unit.unit->object.load_bias() - unit.load_bias};
  if (unit.unit->is_generated()) {
    registrations_.add(unit);
  }
  if (unit.unit->is_generated() || known_files_.insert(unit.unit.get()).second) {
    units_.push_back(std::move(unit.unit));
  }
}

void Ledger::add(record::Function&& function) {
  const auto& [unit, shift] = announced(placed_units_, function.unit);
  const AddressRange range{function.range.begin + shift, function.range.end + shift};
  const std::pair place(unit.get(), range.begin);
  // Another process may have run the same function.
  for (auto [other, end] = by_place_.equal_range(place); other != end; ++other) {
    FunctionRecord& known = other->second->function;
    if (known.range == range && known.replaced == function.replaced &&
        (!unit->is_registered() || known.code == function.code)) {
      known.under_test |= function.under_test;
      known.origins |= function.origins;
      known.tables |= function.tables;
      by_id_[function.id] = other->second;
      return;
    }
  }
  Entry& entry = entries_.emplace_back();
  entry.function = {.unit = unit,
                    .name = std::move(function.name),
                    .range = range,
                    .under_test = function.under_test,
                    .replaced = function.replaced,
                    .is_provisional = function.is_provisional,
                    .origins = function.origins,
                    .tables = function.tables,
                    .preserved = function.preserved,
                    .mode = function.mode,
                    .code = std::move(function.code)};
  by_id_[function.id] = &entry;
  by_place_.emplace(place, &entry);
  order_.push_back(&entry.function);
}

void Ledger::add(record::Instruction&& instruction) {
  FunctionRecord& ran = function(instruction.function);
  ran.executed.insert(instruction.offset);
  ran.mode = instruction.offset == 0 ? instruction.mode : ran.mode;
  if (instruction.offset <= ran.code.size() &&
      instruction.patched.size() <= ran.code.size() - instruction.offset) {
    std::ranges::copy(instruction.patched,
                      ran.code.begin() + static_cast<std::ptrdiff_t>(instruction.offset));
  }
}

void Ledger::add(record::Observation&& observation) {
  const Spot& spot = observation.spot;
  Tally& tally = entry_of(spot.function).tallies[{{spot.offset, spot.view}, spot.readers}];
  if (observation.was_clean && tally.clean_threads != 0 && --tally.clean_threads == 0) {
    tally.clean = {};
  }
  std::erase_if(tally.faulty, [&](const auto& said) { return said.first == observation.thread; });
  if (observation.evidence.is_clean()) {
    ++tally.clean_threads;
    merge(tally.clean, observation.evidence);
  } else if (!observation.evidence.mismatches.empty()) {
    tally.faulty.emplace_back(observation.thread, std::move(observation.evidence));
  }
}

void Ledger::hand_over(const record::Adopted& adopted) {
  Entry& from = entry_of(adopted.from);
  Entry nobody;
  Entry& to = adopted.to != 0 ? entry_of(adopted.to) : nobody;
  const Address begin = from.function.range.begin;
  const std::uint64_t first = adopted.range.begin - std::min(adopted.range.begin, begin);
  const std::uint64_t end = adopted.range.end - begin;
  const std::uint64_t shift = begin - to.function.range.begin;

  const bool was_unpublished = from.function.unit->origin == Origin::unpublished;
  const auto is_outdated = [&](const Evidence& evidence) {
    return !adopted.keeps_chain &&
           (was_unpublished || (evidence.declared && evidence.declared->row().follows_chain));
  };
  std::vector<std::pair<decltype(Entry::tallies)::key_type, Tally>> moved;
  for (auto at = from.tallies.lower_bound({{first, View::interrupted}, 0});
       at != from.tallies.end() && at->first.first.first < end; at = from.tallies.erase(at)) {
    const Tally& tally = at->second;
    if (!is_outdated(tally.faulty.empty() ? tally.clean : tally.faulty.front().second)) {
      moved.emplace_back(at->first, std::move(at->second)).first.first.first += shift;
    }
  }
  for (auto& [key, tally] : moved) {
    Tally& kept = to.tallies[key];
    if (tally.clean.truth) {
      merge(kept.clean, tally.clean);
    }
    std::ranges::move(tally.faulty, std::back_inserter(kept.faulty));
  }
  to.function.origins |= adopted.origins | (was_unpublished ? 0 : from.function.origins);
  to.function.tables |= adopted.tables | (was_unpublished ? 0 : from.function.tables);
  if (&from == &to) {
    return;
  }
  to.function.clobbered |= from.function.clobbered;
  to.function.unchecked.insert(from.function.unchecked.begin(), from.function.unchecked.end());
  std::set<std::uint64_t>& executed = from.function.executed;
  for (auto at = executed.lower_bound(first); at != executed.end() && *at < end;
       at = executed.erase(at)) {
    to.function.executed.insert(*at + shift);
  }
  auto& samples = from.function.samples;
  for (auto at = samples.lower_bound({first, View::interrupted});
       at != samples.end() && at->first.first < end; at = samples.erase(at)) {
    for (std::unique_ptr<record::Sample>& sample : at->second) {
      const Spot& spot =
          sample->spot = {adopted.to, sample->spot.offset + shift, sample->spot.view};
      to.function.samples[{spot.offset, spot.view}].push_back(std::move(sample));
    }
  }
}

/// Merges the threads' evidence. At each place, the row that a debugger reads comes first.
void Ledger::settle(Entry& entry) {
  FunctionRecord& function = entry.function;
  const auto rank = [](Readers readers) {
    return std::pair((readers & reader_bit(Reader::debugger)) != 0, readers);
  };
  std::map<FunctionRecord::Where, Readers> first_readers;
  for (auto& [key, tally] : std::exchange(entry.tallies, {})) {
    for (const auto& [thread, evidence] : tally.faulty) {
      merge(tally.clean, evidence);
    }
    auto [where, readers] = key;
    for (Mismatch& mismatch : tally.clean.mismatches) {
      mismatch.readers = readers;
    }
    if (!tally.clean.truth) {
      continue;
    }
    const auto [first, is_first] = first_readers.try_emplace(where, readers);
    if (is_first || rank(readers) > rank(first->second)) {
      std::swap(function.evidence[where], tally.clean);
      std::swap(first->second, readers);
    }
    if (!is_first && !tally.clean.mismatches.empty()) {
      function.other_evidence[readers][where] = std::move(tally.clean);
    }
  }
  // A column that is wrong for several readers is one fault.
  for (auto& [readers, others] : function.other_evidence) {
    for (auto& [where, other] : others) {
      Evidence& first = function.evidence.at(where);
      std::erase_if(other.mismatches, [&](const Mismatch& mismatch) {
        const auto same = std::ranges::find_if(first.mismatches, [&](const Mismatch& known) {
          return known.column == mismatch.column && known.kind == mismatch.kind &&
                 known.declared == mismatch.declared && known.cfa_error == mismatch.cfa_error;
        });
        return same != first.mismatches.end() && (same->readers |= mismatch.readers) != 0;
      });
    }
  }
}

void Ledger::add(std::unique_ptr<record::Sample>&& sample) {
  constexpr std::size_t max_for_one_spot = 16;
  auto& kept = function(sample->spot.function).samples[{sample->spot.offset, sample->spot.view}];
  if (samples_ < max_samples && kept.size() < max_for_one_spot) {
    ++samples_;
    kept.push_back(std::move(sample));
  }
}

void Ledger::sort_functions() {
  std::ranges::stable_sort(order_, {}, [](const FunctionRecord* function) {
    const CodeUnit& unit = *function->unit;
    // Generated units are numbered, so a shorter name comes first.
    return std::tuple<bool, const std::string&, std::size_t, const std::string&, Address>(
        !unit.is_generated(), unit.path, unit.name.size(), unit.name, function->range.begin);
  });
}

void Ledger::report(Result& result) {
  for (const record::Adopted& adopted : adoptions_) {
    hand_over(adopted);
  }
  std::ranges::for_each(entries_, settle);
  Result unpublished;
  set_aside_unpublished_code(unpublished);
  const Abi& abi = target_.abi;
  const std::unique_ptr<Decoder> decoder = target_.decoder();
  result.instructions_checked += static_cast<std::uint64_t>(checks_);
  std::vector<std::string> stubs;
  for (const FunctionRecord* function : order_) {
    if (is_start_up_stub(*function)) {
      stubs.push_back(function->name);
      continue;
    }
    const std::size_t earlier = result.findings.size();
    // Its truth was recorded only so that its table can be written.
    if (function->unit->origin != Origin::unpublished || unwinder_ == UnwinderKind::frame_pointer) {
      std::ranges::move(diagnose(abi, *decoder, *function), std::back_inserter(result.findings));
    }
    if (function->under_test) {
      result.functions.push_back(report_coverage(abi, *decoder, *function));
      result.functions.back().is_generated = function->unit->is_generated();
      result.functions.back().published = origin_names(function->origins);
      result.functions.back().tables = reader_names(function->tables);
      advise(abi, *function, unwinder_, advice_, result);
    }
    for (Finding& finding : std::span(result.findings).subspan(earlier)) {
      locate_finding(*function, finding);
    }
  }
  if (!stubs.empty()) {
    result.findings.push_back(
        {.code = "start-up-stubs",
         .severity = Severity::warning,
         .message = "the C runtime's start-up stubs have no rows, as in any program"});
    result.unchecked.push_back("the start-up stubs " + join_first(stubs));
  }
  warn_of_callers_without_chain(order_, result.findings);
  std::ranges::move(describe_unchecked(abi, order_), std::back_inserter(result.unchecked));
  result.unchecked.insert(result.unchecked.end(), unreadable_files_.begin(),
                          unreadable_files_.end());
  if (unreadable_ != 0) {
    result.unchecked.push_back("the engine cannot read " + name_registers(abi, unreadable_) +
                               ", so rules for them are not checked");
  }
  if (unwinder_ == UnwinderKind::descriptors) {
    restate_for_descriptors(result.findings);
  }
  registrations_.report(result);
  std::ranges::move(unpublished.findings, std::back_inserter(result.findings));
}

/// Leaves in `order_` only the functions that count.
void Ledger::set_aside_unpublished_code(Result& result) {
  std::set<const FunctionRecord*> adopted;
  for (const record::Adopted& adoption : adoptions_) {
    adopted.insert(&function(adoption.from));
  }
  std::set<Address> instructions;
  std::erase_if(order_, [&](const FunctionRecord* each) {
    for (const std::uint64_t offset :
         each->is_provisional ? each->executed : std::set<std::uint64_t>{}) {
      instructions.insert(each->range.begin + offset);
    }
    return each->is_provisional || (each->executed.empty() && adopted.contains(each));
  });
  has_unpublished_code_ = !instructions.empty();
  if (has_unpublished_code_) {
    result.findings.push_back(
        {.code = "unregistered-code",
         .severity = Severity::warning,
         .message = fmt::format(
             "{} of generated code ran without being registered, between {:#x} and {:#x}",
             counted(instructions.size(), "instruction"), *instructions.begin(),
             *instructions.rbegin())});
  }
}

} // namespace jitrig
