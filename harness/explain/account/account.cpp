#include "harness/explain/account/account.hpp"

namespace jitrig {
namespace {

[[noreturn]] void throw_unannounced() {
  throw Error("the evidence is damaged: a record names what no other has announced");
}

} // namespace

Account::Account(const Target& target, AccountOptions options)
    : target_(target), options_(std::move(options)), chooser_(target.abi, options_.choice),
      registrations_(target.abi),
      records_(target.abi, [this](SourceFault fault) { registrations_.add(std::move(fault)); }) {
  for (const Origin origin : {Origin::unpublished, Origin::perf_map, Origin::jitdump}) {
    empty_units_[origin] = make_empty_unit(target.abi, origin);
  }
}

void Account::write(Record&& record) {
  std::visit([this](auto& each) { add(std::move(each)); }, record);
}

Account::Entry* Account::find_entry(Id instance) const {
  const auto found = by_instance_.find(instance);
  return found != by_instance_.end() ? found->second : nullptr;
}

Account::Entry& Account::entry_of(Id instance) const {
  Entry* entry = find_entry(instance);
  if (entry == nullptr) {
    throw_unannounced();
  }
  return *entry;
}

History& Account::history_of(Id instance) {
  History* history = histories_.find(instance);
  if (history == nullptr) {
    throw_unannounced();
  }
  return *history;
}

void Account::add(record::Unit&& unit) {
  placed_units_[unit.id] = {unit.unit, unit.unit->object.load_bias() - unit.load_bias};
  if (unit.unit->is_registered()) {
    registrations_.add(unit);
  } else if (known_files_.contains(unit.unit.get())) {
    return;
  } else {
    known_files_.insert(unit.unit.get());
  }
  units_.push_back(std::move(unit.unit));
}

/// Other instances of the same function may have run: in another process, or before a reload.
Account::Entry& Account::entry_for(const record::Instance& instance, const PlacedUnit& placed) {
  const AddressRange range{instance.range.begin + placed.shift, instance.range.end + placed.shift};
  const Place place{placed.unit.get(), range.begin};
  for (auto [other, end] = by_place_.equal_range(place); other != end; ++other) {
    const FunctionRecord& known = other->second->function;
    if (known.range == range && known.replaced == instance.replaced) {
      return *other->second;
    }
  }
  Entry& entry = entries_.emplace_back();
  entry.function = {.unit = placed.unit,
                    .name = instance.name,
                    .range = range,
                    .replaced = instance.replaced,
                    .mode = instance.mode,
                    .preserved = instance.preserved};
  by_place_.emplace(place, &entry);
  return entry;
}

void Account::add(record::Instance&& instance) {
  const auto placed = placed_units_.find(instance.unit);
  if (placed == placed_units_.end()) {
    throw_unannounced();
  }
  const CodeUnit& unit = *placed->second.unit;
  if (unit.origin != Origin::unpublished) {
    Entry& entry = entry_for(instance, placed->second);
    entry.function.is_chosen |= instance.is_chosen;
    entry.function.origins |= instance.origins;
    entry.function.tables |= instance.tables;
    entry.function.thrower = &reader_profiles()[instance.thrower % reader_profiles().size()];
    entry.function.code = instance.code;
    entry.instances.push_back(instance.id);
    by_instance_[instance.id] = &entry;
  }
  if (unit.is_generated() || (options_.advice.suggest && instance.is_chosen)) {
    histories_.start(std::move(instance), unit.origin == Origin::unpublished);
  }
}

void Account::add(record::Patch&& patch) {
  if (Entry* entry = find_entry(patch.instance)) {
    History::patch(entry->function.code, patch.changes);
  }
  history_of(patch.instance).versions.push_back({patch.time, std::move(patch.changes)});
}

void Account::add(record::InstanceEnd&& end) {
  History& history = history_of(end.instance);
  history.end = end.time;
  if (end.is_unmapped) {
    records_.add_unmapping(history.instance.process, history.instance.range, end.time);
  }
}

void Account::add(record::Instruction&& instruction) {
  if (Entry* entry = find_entry(instruction.instance)) {
    entry->function.executed[instruction.offset] = instruction.size;
    entry->function.mode = instruction.offset == 0 ? instruction.mode : entry->function.mode;
  }
  History* history = histories_.find(instruction.instance);
  if (history != nullptr && instruction.version < history->versions.size() &&
      instruction.offset < history->sizes.size()) {
    history->sizes[instruction.offset] = instruction.size;
    history->versions[instruction.version].ran.push_back(
        static_cast<std::uint32_t>(instruction.offset));
  }
}

void Account::add(record::Judgement&& judgement) {
  entry_of(judgement.spot.instance).tally.add(std::move(judgement));
}

void Account::add(record::Unchecked&& unchecked) {
  Entry* entry = find_entry(unchecked.instance);
  (entry != nullptr ? entry->function.unchecked : history_of(unchecked.instance).unchecked)
      .emplace(unchecked.offset, keep_text(std::move(unchecked.reason)));
}

void Account::add(record::Opening&& opening) {
  // Each process of a long build would add its own.
  constexpr std::size_t max_openings = 16;
  if (std::vector<record::Opening>& openings = function(opening.instance).openings;
      openings.size() < max_openings) {
    openings.push_back(std::move(opening));
  }
}

void Account::add(record::Convention&& convention) {
  Entry* entry = find_entry(convention.instance);
  (entry != nullptr ? entry->function.habits : history_of(convention.instance).habits)
      .add(convention.habits);
}

} // namespace jitrig
