#include "harness/explain/ledger.hpp"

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
        (!unit->is_generated() || known.code == function.code)) {
      known.under_test |= function.under_test;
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
  Tally& tally = entry_of(spot.function).tallies[{spot.offset, spot.view}];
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

void Ledger::add(record::UnregisteredCode&& code) {
  for_each_slot(code.starts, [&](unsigned offset) {
    const Address address = code.address + offset;
    unregistered_[address - address % page_size].set(address % page_size);
  });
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
  for (Entry& entry : entries_) {
    while (!entry.tallies.empty()) {
      auto node = entry.tallies.extract(entry.tallies.begin());
      Tally& tally = node.mapped();
      for (const auto& [thread, evidence] : tally.faulty) {
        merge(tally.clean, evidence);
      }
      if (tally.clean.truth) {
        entry.function.evidence.emplace_hint(entry.function.evidence.end(), node.key(),
                                             std::move(tally.clean));
      }
    }
  }
  const Abi& abi = target_.abi;
  const std::unique_ptr<Decoder> decoder = target_.decoder();
  result.instructions_checked += static_cast<std::uint64_t>(checks_);
  for (const FunctionRecord* function : order_) {
    std::ranges::move(diagnose(abi, *decoder, *function, unwinder_),
                      std::back_inserter(result.findings));
    if (function->under_test) {
      result.functions.push_back(report_coverage(abi, *decoder, *function));
      result.functions.back().is_generated = function->unit->is_generated();
      advise(abi, *function, unwinder_, advice_, result);
    }
  }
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
  report_unregistered_code(result);
}

void Ledger::report_unregistered_code(Result& result) const {
  if (unregistered_.empty()) {
    return;
  }
  std::uint64_t count = 0;
  for (const auto& [page, starts] : unregistered_) {
    count += starts.count();
  }
  const auto& [first_page, first_starts] = *unregistered_.begin();
  const auto& [last_page, last_starts] = *unregistered_.rbegin();
  std::size_t first = 0;
  std::size_t last = page_size - 1;
  while (!first_starts[first]) {
    ++first;
  }
  while (!last_starts[last]) {
    --last;
  }
  result.findings.push_back(
      {.code = "unregistered-code",
       .severity = Severity::warning,
       .message =
           fmt::format("{} of generated code ran without being registered, between {:#x} and {:#x}",
                       counted(count, "instruction"), first_page + first, last_page + last)});
}

} // namespace jitrig
