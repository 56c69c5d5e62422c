#include "harness/oracle/instance_map.hpp"

#include "harness/code/function_end.hpp"
#include "harness/code/likeness.hpp"
#include "harness/object/byte_reader.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/exidx_table.hpp"
#include "harness/oracle/checks/opening_recorder.hpp"
#include "harness/oracle/row_finder.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {
namespace {

/// Whether memory still holds this part of the instance's code.
bool is_intact(Instance& instance, AddressRange part, Memory& memory) {
  const ByteView kept =
      clipped(instance.detail().code, part.begin - instance.range.begin, part.size());
  const AddressRange range = range_from(part.begin, kept.size());
  const std::uint8_t* now = memory.view(range);
  return now != nullptr ? std::ranges::equal(kept, ByteView(now, kept.size()))
                        : std::ranges::equal(kept, read_readable(memory, range));
}

std::optional<CodeFunction> any_code_at(CodeUnit& unit, Address address) {
  std::optional<CodeFunction> function = unit.function_at(address);
  return function ? function : unit.nameless_code_at(address);
}

} // namespace

InstanceMap::InstanceMap(const Abi& abi, Decoder& decoder, const CodeMap& code, Scribe& scribe,
                         InstanceOptions options)
    : abi_(abi), decoder_(decoder), code_(code), scribe_(scribe), options_(std::move(options)),
      chooser_(abi, options_.choice),
      preserved_(abi.callee_saved_slots() | chooser_.all_preserved()),
      no_unit_(make_empty_unit(abi, Origin::unpublished)) {}

bool InstanceMap::is_chosen(const CodeFunction& function) const {
  const Origin origin = function.unit->origin;
  const bool awaits_name =
      origin == Origin::unpublished || (origin == Origin::registered_frames && perf_files_ != 0);
  return chooser_.chooses(function) || (awaits_name && chooser_.may_choose_unnamed_code()) ||
         (options_.also_chooses && options_.also_chooses(function)) ||
         implementations_.contains(function.range.begin);
}

/// A runtime may have built some of its generated code into its own file, as V8 has its builtins.
/// That has no table there, and a jitdump is free to describe it.
bool InstanceMap::awaits_jitdump(CodeUnit& file, Address address) const {
  if (!expects_records(Origin::jitdump) || !chooser_.may_choose_unnamed_code() ||
      file.object.cfi().find(address) != nullptr || file.object.exidx().find(address) != nullptr) {
    return false;
  }
  std::optional<CodeFunction> function = any_code_at(file, address);
  return function && !is_chosen(*function);
}

/// A program that gives debuggers rows does not mean a table without any to describe its code.
CodeUnit* InstanceMap::describing_unit(Address address) const {
  CodeUnit* unit = code_.unit_at(address);
  if (unit != nullptr && !unit->is_generated()) {
    return awaits_jitdump(*unit, address) ? nullptr : unit;
  }
  const bool is_mere_arena = unit != nullptr && !unit->refusal.empty() &&
                             unit->has_only_personality() &&
                             code_.overlap({0, ~Address{0}}, Origin::jit_interface) != nullptr;
  return is_mere_arena ? nullptr : unit;
}

Instance* InstanceMap::at(Address address) {
  return latest_range_.contains(address) ? latest_ : at(address, describing_unit(address));
}

Instance* InstanceMap::at(Address address, CodeUnit* unit) {
  if (unit != nullptr) {
    return described_at(address, *unit);
  }
  const auto after = unpublished_.upper_bound(address);
  if (after == unpublished_.begin() || address >= std::prev(after)->second.end) {
    return nullptr;
  }
  const auto& [start, owner] = *std::prev(after);
  if (!owner.instance->is_in_file) {
    latest_ = owner.instance.get();
    latest_range_ = {start, owner.end};
  }
  return owner.instance.get();
}

InstanceMap::Owners::iterator InstanceMap::find(Owners& owners, const CodeUnit& unit,
                                                AddressRange range) {
  const auto [first, last] = owners.equal_range(range.begin);
  const auto found = std::find_if(first, last, [&](const auto& owner) {
    return owner.second.instance->unit.get() == &unit && owner.second.instance->range == range;
  });
  return found != last ? found : owners.end();
}

Instance* InstanceMap::described_at(Address address, CodeUnit& unit) {
  // Most often it is known, and a look at the symbols alone shows that.
  const FunctionSymbol* symbol = unit.object.function_at(address);
  auto known = symbol != nullptr ? find(described_, unit, symbol->range) : described_.end();
  if (known != described_.end()) {
    return known->second.instance.get();
  }
  std::optional<CodeFunction> function = any_code_at(unit, address);
  if (!function || (function->is_nameless && !is_chosen(*function))) {
    return nullptr;
  }
  known = find(described_, unit, function->range);
  if (known != described_.end()) {
    return known->second.instance.get();
  }
  Instance& instance = start(described_, std::move(*function));
  if (unit.is_registered()) {
    unshed_.insert(&instance);
  }
  CodeUnit* registered = code_.unit_at(address, Origin::registered_frames);
  if (registered != nullptr && registered != &unit && !registered->has_only_personality()) {
    instance.second_unit = registered->shared_from_this();
  }
  const CodeUnit& lender = instance.second_unit ? *instance.second_unit : unit;
  if (const Fde* fde = lender.lent.bytes.empty() ? nullptr : lender.object.cfi().find(address)) {
    instance.lender = &lender;
    instance.lent_fde = range_from(fde->cie->section->address_of(fde->bytes), fde->bytes.size());
  }
  // perf reads a jitdump's table whatever else there is, but a chain matters only for want of one.
  const bool awaits_record =
      expects_records(Origin::jitdump) || (perf_files_ != 0 && unit.has_only_personality());
  instance.is_observed =
      instance.is_chosen && (options_.observes_all || (unit.is_generated() && awaits_record));
  instance.tables = instance.is_chosen ? find_tables(instance, address) : 0;
  return &instance;
}

Instance& InstanceMap::start(Owners& owners, CodeFunction function) {
  const auto owner =
      owners.emplace(function.range.begin, Owner{function.range.end, std::make_unique<Instance>()});
  Instance& instance = *owner->second.instance;
  instance.is_chosen = is_chosen(function);
  instance.preserved = chooser_.preserved(function).value_or(abi_.callee_saved_slots());
  instance.mode = function.unit->object.mode_at(function.range.begin).value_or(abi_.mode_bits);
  instance.thrower = &code_.thrower.profile();
  function.aliases = {};
  static_cast<CodeFunction&>(instance) = std::move(function);
  return instance;
}

Instance* InstanceMap::about_to_run(Address pc, Memory& memory) {
  const Address address = abi_.without_mode(pc);
  if (latest_range_.contains(address)) {
    return latest_;
  }
  CodeUnit* unit = describing_unit(address);
  if (Instance* known = at(address, unit); known != nullptr || unit != nullptr) {
    return known;
  }
  const bool may_be_unpublished =
      code_.unit_at(address, Origin::file) != nullptr || (is_generated && is_generated(pc, memory));
  unit = describing_unit(address); // The question may have added one.
  return may_be_unpublished && unit == nullptr ? &start_unpublished(pc, memory) : at(address, unit);
}

void InstanceMap::note_callee(Address pc, Memory& memory) {
  const Address address = abi_.without_mode(pc);
  const Instance* around = at(address);
  if (around != nullptr && around->is_unpublished() && around->range.begin != address) {
    Owner& owner = unpublished_.find(around->range.begin)->second;
    change({address, std::exchange(owner.end, address)});
    start_unpublished(pc, memory);
  }
}

Instance& InstanceMap::start_unpublished(Address pc, Memory& memory) {
  const Address address = abi_.without_mode(pc);
  const auto next = unpublished_.upper_bound(address);
  Address limit =
      std::min(code_.next_claim(address), next != unpublished_.end() ? next->first : ~Address{0});
  CodeUnit* file = code_.unit_at(address, Origin::file);
  if (file != nullptr) {
    std::optional<CodeFunction> function = any_code_at(*file, address);
    limit = std::min(limit, function ? function->range.end : limit);
  }
  Instance& instance =
      start(unpublished_, {.unit = no_unit_,
                           .name = fmt::format("generated_{}", ++unpublished_count_),
                           .range = guess_function(abi_, decoder_, pc, limit, memory)});
  instance.is_observed = true;
  instance.is_in_file = file != nullptr;
  instance.preserved = preserved_;
  instance.mode = static_cast<std::uint8_t>(pc & abi_.mode_mask);
  read_code(instance, memory);
  change(instance.range);
  scribe_.announce(instance, memory, aliases_of ? aliases_of(address) : std::vector<Address>{});
  return instance;
}

void InstanceMap::read_code(Instance& instance, Memory& memory) {
  Instance::Detail& detail = instance.detail();
  detail.process = scribe_.process();
  detail.time = current_time();
  detail.code = read_listed_code(instance.range, memory);
  detail.sizes.resize(detail.code.size());
  instance.uses_vectors = !instance.is_unpublished() && decoder_.may_use_vectors(detail.code);
  if (instance.is_chosen && instance.unit->object.describes_parameters()) {
    instance.opening_budget = OpeningRecorder::budget;
  }
}

bool InstanceMap::add_instruction(Instance& instance, AddressRange instruction, Memory& memory) {
  if (instance.has_ended || (!instance.is_chosen && !instance.is_unpublished())) {
    return true;
  }
  if (instance.detail().time == 0) {
    read_code(instance, memory);
  }
  if (instance.unit->is_generated() && !is_intact(instance, instruction, memory) &&
      !follow_change(instance, memory)) {
    return false;
  }
  Bytes& sizes = instance.detail().sizes;
  if (const std::uint64_t offset = instruction.begin - instance.range.begin;
      offset < sizes.size()) {
    sizes[offset] = static_cast<std::uint8_t>(instruction.size());
  }
  return true;
}

bool InstanceMap::verify(Instance& instance, Address address, Memory& memory) {
  // An engine translates code again when its page is written, so far changes are seen from there.
  constexpr Address reach = 1U << 14U;
  const AddressRange near{address - std::min(reach, address - instance.range.begin),
                          address + reach};
  return !instance.unit->is_generated() || !instance.detail_ || is_intact(instance, near, memory) ||
         follow_change(instance, memory);
}

bool InstanceMap::follow_change(Instance& instance, Memory& memory) {
  Instance::Detail& detail = instance.detail();
  const Address start = instance.range.begin;
  Bytes now = detail.code;
  std::ranges::copy(read_readable(memory, range_from(start, now.size())), now.begin());
  const bool has_only_chain = instance.is_unpublished() && !expects_records(Origin::jitdump);
  const Likeness likeness =
      compare_code(decoder_, chain_registers(abi_) | (has_only_chain ? 0 : preserved_),
                   {start | instance.mode, detail.code, detail.sizes}, now);
  if (likeness == Likeness::identical) {
    return true;
  }
  // A forked child may not add versions to what its parent goes on with.
  if (likeness == Likeness::patched && detail.process == scribe_.process()) {
    scribe_.note_patch(instance, now);
    detail.code = std::move(now);
    return true;
  }
  Owners& owners = instance.is_unpublished() ? unpublished_ : described_;
  end(owners, find(owners, *instance.unit, instance.range), false);
  if (Instance* successor = instance.is_unpublished() ? nullptr : at(start)) {
    successor->replaced = instance.replaced || likeness == Likeness::other;
  }
  return false;
}

void InstanceMap::change(AddressRange range) {
  ++generation_;
  latest_range_ = {};
  on_change(range);
}

InstanceMap::Owners::iterator InstanceMap::end(Owners& owners, Owners::iterator owner,
                                               bool is_unmapped) {
  const AddressRange owned{owner->first, owner->second.end};
  owner->second.instance->has_ended = true;
  unshed_.erase(owner->second.instance.get());
  scribe_.note_end(*ended_.emplace_back(std::move(owner->second.instance)), is_unmapped);
  const auto next = owners.erase(owner);
  change(owned);
  return next;
}

void InstanceMap::end_in(Owners& owners, AddressRange range, bool is_unmapped) {
  auto owner = owners.lower_bound(range.begin);
  if (owner != owners.begin() && std::prev(owner)->second.end > range.begin) {
    --owner;
  }
  while (owner != owners.end() && owner->first < range.end) {
    owner = end(owners, owner, is_unmapped);
  }
}

void InstanceMap::end_all(AddressRange range) {
  end_in(described_, range, false);
  end_in(unpublished_, range, false);
  implementations_.erase(implementations_.lower_bound(range.begin),
                         implementations_.lower_bound(range.end));
  change(range);
}

void InstanceMap::unmap(AddressRange range) { end_in(unpublished_, range, true); }

void InstanceMap::choose_function_at(Address address) {
  CodeUnit* unit = code_.unit_at(address);
  if (unit == nullptr) {
    return;
  }
  std::optional<CodeFunction> function = any_code_at(*unit, address);
  if (function && !is_chosen(*function)) {
    end_all(function->range);
    implementations_.insert(function->range.begin);
  }
}

void InstanceMap::shed(const InUse& in_use) {
  if (!is_crowded()) {
    return;
  }
  for (Instance* instance : std::exchange(unshed_, {})) {
    // A jump that has proved to be a call would have to be learnt again.
    const bool has_learnt = std::ranges::any_of(
        instance->sites, [](const Site& site) { return site.acts_as_call.load(); });
    if (in_use.contains(instance)) {
      unshed_.insert(instance);
    } else if (!has_learnt) {
      change(instance->range);
      instance->sites.clear();
      instance->workings_.reset();
      instance->unit->shed();
    }
  }
  next_shedding_ = 2 * unshed_.size() + many_units;
}

void InstanceMap::free_ended(const InUse& in_use) {
  std::erase_if(ended_, [&](const auto& instance) { return !in_use.contains(instance.get()); });
}

} // namespace jitrig
