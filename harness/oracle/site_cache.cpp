#include "harness/oracle/site_cache.hpp"
#include "harness/oracle/row_finder.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace jitrig {
namespace {

constexpr Address site_page_size = 256;
constexpr std::uint64_t max_function_bytes = 1U << 20U;

using InstructionBytes = std::array<std::uint8_t, max_instruction_size>;

/// As many of an instruction's bytes as can be read.
ByteView read_instruction(Memory& memory, Address address, InstructionBytes& into) {
  constexpr Address smallest_page = 4096;
  const std::size_t in_page = smallest_page - address % smallest_page;
  for (const std::size_t size : {into.size(), std::min(into.size(), in_page)}) {
    if (memory.read(address, std::span(into).first(size))) {
      return std::span(into).first(size);
    }
  }
  return {};
}

Slot link_of(const Abi& abi, const Instruction& call) {
  if (!abi.link_register) {
    return no_slot;
  }
  const Slot usual = abi.slot_of(*abi.link_register);
  const Slot sp = abi.slot_of(abi.stack_pointer);
  Slot link = usual;
  for (const Effect& effect : call.effects) {
    if (effect.to == usual) {
      return usual;
    }
    link = effect.to != sp && effect.to != no_slot ? effect.to : link;
  }
  return link;
}

void summarise_effects(SiteBody& body) {
  for (const Effect& effect : body.instruction.effects) {
    const bool is_copy = effect.kind == Effect::Kind::add_constant && effect.value == 0;
    const bool is_load = effect.kind == Effect::Kind::load || effect.kind == Effect::Kind::opaque;
    body.moves_data |= is_copy || is_load || effect.kind == Effect::Kind::store;
    if (is_copy || effect.kind == Effect::Kind::store) {
      body.copied |= slot_bit(effect.from);
    }
    if (effect.kind != Effect::Kind::store) {
      (is_load || is_copy ? body.loaded : body.computed) |= slot_bit(effect.to);
    }
  }
}

} // namespace

Bytes read_function_code(const CodeFunction& function, Memory& memory) {
  const AddressRange range = function.range;
  return read_readable(memory,
                       {range.begin, range.begin + std::min(range.size(), max_function_bytes)});
}

SiteCache::SiteCache(const Target& target, CodeMap& code, Selection selection,
                     bool checks_unpublished)
    : abi_(target.abi), code_(code), selection_(std::move(selection)),
      checks_unpublished_(checks_unpublished), decoder_(target.decoder()) {}

Instruction SiteCache::decode(Address pc, Memory& memory) const {
  InstructionBytes buffer;
  const ByteView code = read_instruction(memory, abi_.without_mode(pc), buffer);
  std::optional<Instruction> instruction = decoder_->decode(code, pc);
  return instruction ? std::move(*instruction)
                     : Instruction{.size = abi_.instruction_alignment, .effects_known = false};
}

std::uint64_t SiteCache::fingerprint(const Site& site, Memory& memory) const {
  InstructionBytes bytes{};
  memory.read(abi_.without_mode(site.pc), std::span(bytes).first(site.size));
  return load_in_place(bytes.data(), 8, ByteOrder::little) ^
         mix_hash(0, load_in_place(bytes.data() + 8, 8, ByteOrder::little));
}

const Site* SiteCache::find(Address pc) const {
  if (const auto page = pages_.find(pc / site_page_size); page != pages_.end()) {
    if (const auto found = std::ranges::find(page->second, pc, &Site::pc);
        found != page->second.end()) {
      return *found;
    }
  }
  return nullptr;
}

Site& SiteCache::place(Address pc) {
  Site*& recent = recent_[(pc ^ pc >> 10U) % recent_.size()];
  if (recent != nullptr && recent->pc == pc && !recent->stale) {
    return *recent;
  }
  std::vector<Site*>& page = pages_[pc / site_page_size];
  if (const auto found = std::ranges::find(page, pc, &Site::pc); found != page.end()) {
    return *(recent = *found);
  }
  const Address address = abi_.without_mode(pc);
  RunningFunction* function = function_at(address);
  Site& site = sites_.emplace_back();
  site.pc = pc;
  site.function = function;
  const CodeUnit* unit = function != nullptr ? function->unit.get() : code_.unit_at(address);
  site.may_change = unit == nullptr || unit->is_generated();
  if (function != nullptr) {
    const std::uint64_t offset = address - function->range.begin;
    site.under_test = function->under_test;
    site.starts_function = offset == 0 || offset == function->local_entry;
    // Any call into a gap is of a function.
    site.starts_fde = function->is_gap || function->unit->origin == Origin::unpublished ||
                      (offset != 0 && function->unit->starts_fde(address));
  }
  page.push_back(&site);
  return *(recent = &site);
}

Site& SiteCache::before(Address return_address) {
  RunningFunction* function = function_at(abi_.without_mode(return_address) - 1);
  Site*& site = before_[return_address];
  if (site == nullptr || site->function != function) {
    site = &sites_.emplace_back();
    site->pc = return_address - abi_.instruction_alignment;
    site->return_distance = abi_.instruction_alignment;
    site->function = function;
    site->body_ = &bodies_.emplace_back();
  }
  return *site;
}

/// The site that stands for the bytes which are there now.
Site& SiteCache::renewed(Address pc, Memory& memory) {
  Site* site = &place(pc);
  if (site->size != 0 && !is_current(*site, memory)) {
    site->stale = true;
    std::erase(pages_[pc / site_page_size], site);
    site = &place(pc);
  }
  if (site->size == 0 && site->function == nullptr && on_ownerless &&
      code_.unit_at(abi_.without_mode(pc)) == nullptr) {
    on_ownerless(pc, memory);
    site = &place(pc);
  }
  return *site;
}

void SiteCache::describe(Site& site, const Instruction& instruction, Memory& memory) const {
  site.size = instruction.size;
  site.return_distance = static_cast<std::uint8_t>(instruction.size_with_delay_slot(abi_));
  site.flow = instruction.flow;
  site.delay_slot = instruction.delay_slot;
  site.link = instruction.flow == Flow::call ? link_of(abi_, instruction) : no_slot;
  site.is_direct = instruction.target.has_value();
  site.loads_stack_pointer = jitrig::loads_stack_pointer(abi_, instruction);
  site.ends_generated_function = site.under_test && site.function->unit->is_registered() &&
                                 abi_.without_mode(site.after()) >= site.function->range.end;
  site.fingerprint = fingerprint(site, memory);
}

Site& SiteCache::described(Address pc, const Instruction& instruction, Memory& memory) {
  Site& site = renewed(pc, memory);
  if (site.size == 0) {
    describe(site, instruction, memory);
  }
  return site;
}

Site& SiteCache::at(Address pc, Memory& memory) {
  Site* site = &renewed(pc, memory);
  if (site->has_body()) {
    return *site;
  }
  Instruction instruction = decode(pc, memory);
  if (site->under_test) {
    const bool is_replaced =
        was_replaced(*site->function, abi_.without_mode(pc), instruction, memory);
    if (drop_outdated_units(*site->function, is_replaced, memory)) {
      return at(pc, memory);
    }
    if (is_replaced) {
      invalidate(site->function->range, true);
      site = &place(pc);
      site->function->replaced = true;
    }
    if (Bytes& code = site->function->detail().code; code.empty()) {
      code = read_function_code(*site->function, memory);
      site->function->uses_vectors = decoder_->may_use_vectors(code);
    }
  }
  if (site->size == 0) {
    describe(*site, instruction, memory);
  }
  add_body(*site, std::move(instruction), memory);
  return *site;
}

SiteBody& SiteCache::body_of(Site& site, Memory& memory) {
  return site.has_body() ? site.body() : add_body(site, decode(site.pc, memory), memory);
}

SiteBody& SiteCache::add_body(Site& site, Instruction instruction, Memory& memory) {
  SiteBody& body = bodies_.emplace_back();
  read_instruction(memory, abi_.without_mode(site.pc), body.bytes);
  body.is_plain = instruction.effects_known && !instruction.conditional &&
                  instruction.predicates == 0 && !instruction.toggles_signature &&
                  !site.loads_stack_pointer;
  body.instruction = std::move(instruction);
  summarise_effects(body);
  site.body_.store(&body, std::memory_order_release);
  return body;
}

void SiteCache::invalidate(AddressRange range, bool owner_changed) {
  const Address first = range.begin - std::min<Address>(range.begin, max_instruction_size);
  for (auto page = pages_.lower_bound(first / site_page_size);
       page != pages_.end() && page->first <= range.end / site_page_size; ++page) {
    std::erase_if(page->second, [&](Site* site) {
      const Address address = abi_.without_mode(site->pc);
      return site->stale = range.overlaps({address, address + std::max<Address>(site->size, 1)});
    });
  }
  if (!owner_changed) {
    return;
  }
  auto live = live_functions_.lower_bound(range.begin);
  if (live != live_functions_.begin() && std::prev(live)->second->range.overlaps(range)) {
    --live;
  }
  while (live != live_functions_.end() && live->first < range.end) {
    live = live_functions_.erase(live);
  }
  if (on_retired) {
    on_retired(range);
  }
}

bool SiteCache::is_chosen(const CodeFunction& function) const {
  return !selection_.under_test || selection_.under_test(function) ||
         implementations_.contains({function.unit, function.range.begin});
}

void SiteCache::choose_function_at(Address address) {
  CodeUnit* unit = code_.unit_at(address);
  std::optional<CodeFunction> function =
      unit != nullptr ? unit->function_at(address) : std::nullopt;
  if (!function && unit != nullptr) {
    function = unit->gap_at(address);
  }
  if (function && !is_chosen(*function)) {
    implementations_.emplace(function->unit, function->range.begin);
    invalidate(function->range, true);
  }
}

RunningFunction* SiteCache::function_at(Address address) {
  CodeUnit* unit = code_.unit_at(address);
  if (unit == nullptr) {
    return nullptr;
  }
  // Most often it is known, and a look at the symbols alone shows that.
  const FunctionSymbol* symbol = unit->object.function_at(address);
  if (const auto after = live_functions_.upper_bound(address); after != live_functions_.begin()) {
    RunningFunction* near = std::prev(after)->second;
    if (symbol != nullptr && near->unit.get() == unit && near->range == symbol->range) {
      return near;
    }
  }
  std::optional<CodeFunction> function = unit->function_at(address);
  if (!function) {
    function = unit->gap_at(address);
    if (!function || !is_chosen(*function)) {
      return nullptr;
    }
  }
  RunningFunction*& live = live_functions_[function->range.begin];
  if (live == nullptr || live->unit != function->unit || live->range != function->range) {
    std::vector<std::shared_ptr<CodeUnit>> others;
    for (const Origin origin : {Origin::jitdump, Origin::perf_map, Origin::registered_frames}) {
      if (CodeUnit* other = origin < unit->origin ? code_.unit_at(address, origin) : nullptr;
          other != nullptr && !other->has_only_personality()) {
        others.push_back(other->shared_from_this());
      }
    }
    live = &add_function(std::move(*function), std::move(others), address);
  }
  return live;
}

RunningFunction& SiteCache::add_function(CodeFunction described,
                                         std::vector<std::shared_ptr<CodeUnit>> other_units,
                                         Address address) {
  RunningFunction& function = functions_.emplace_back();
  static_cast<CodeFunction&>(function) = std::move(described);
  const CodeUnit& unit = *function.unit;
  function.under_test = is_chosen(function);
  // A program that gives debuggers rows does not mean a table without any to describe its code.
  const bool is_undescribed = unit.origin == Origin::unpublished ||
                              (!unit.refusal.empty() && unit.has_only_personality() &&
                               code_.overlap({0, ~Address{0}}, Origin::jit_interface) != nullptr);
  if (is_undescribed && !(function.under_test && checks_unpublished_)) {
    function.is_provisional = true;
    function.under_test = !selection_.may_be_under_test || selection_.may_be_under_test(unit);
  }
  const auto preserved = selection_.preserved ? selection_.preserved(function) : std::nullopt;
  function.preserved = preserved.value_or(abi_.callee_saved_slots());
  function.mode = unit.object.mode_at(function.range.begin).value_or(abi_.mode_bits);
  function.aliases = {};
  other_units.push_back(function.unit);
  for (const std::shared_ptr<CodeUnit>& each : other_units) {
    function.origins |= origin_bit(each->origin);
    if (const Fde* fde = each->lent.bytes.empty() ? nullptr : each->object.cfi().find(address)) {
      const CfiSection& section = *fde->cie->section;
      function.lender = each.get();
      function.lent_fde = range_from(section.address_of(fde->bytes), fde->bytes.size());
    }
  }
  other_units.pop_back();
  function.other_units = std::move(other_units);
  function.tables = function.under_test ? find_tables(function, address) : 0;
  return function;
}

/// perf's files never say that code is gone, so its bytes must. Returns whether any unit was
/// dropped.
bool SiteCache::drop_outdated_units(RunningFunction& function, bool was_replaced, Memory& memory) {
  if (!function.unit->is_generated() || (!was_replaced && !function.detail().code.empty())) {
    return false;
  }
  const auto is_unlike_record = [&](const CodeUnit& unit) {
    const AddressRange range = unit.object.functions().at(0).range;
    const ByteView recorded = unit.object.bytes_at(range);
    const Bytes now = read_readable(memory, range_from(range.begin, recorded.size()));
    const std::size_t same = std::transform_reduce(now.begin(), now.end(), recorded.begin(),
                                                   std::size_t{0}, std::plus{}, std::equal_to{});
    return same * 2 < recorded.size();
  };
  std::vector<std::shared_ptr<CodeUnit>> outdated = function.other_units;
  outdated.push_back(function.unit);
  std::erase_if(outdated, [&](const std::shared_ptr<CodeUnit>& unit) {
    return unit->is_registered() || !(was_replaced || is_unlike_record(*unit));
  });
  for (const std::shared_ptr<CodeUnit>& unit : outdated) {
    code_.remove(*unit);
  }
  // What is still registered must be seen to be stale.
  return !outdated.empty() && !(was_replaced && function.unit->is_registered());
}

bool SiteCache::was_replaced(RunningFunction& function, Address address,
                             const Instruction& instruction, Memory& memory) const {
  InstructionBytes buffer{};
  read_instruction(memory, address, buffer);
  const ByteView now = ByteView(buffer).first(instruction.size);
  const Bytes& code = function.detail().code;
  const std::uint64_t offset = address - function.range.begin;
  if (!function.unit->is_generated() || offset + now.size() > code.size() ||
      std::ranges::equal(now, ByteView(code).subspan(offset, now.size()))) {
    return false;
  }
  // A patched jump changes a few instructions. Another function changes a good share of them.
  const Bytes current = read_function_code(function, memory);
  std::vector<std::uint64_t>& executed = function.detail().executed;
  std::ranges::sort(executed);
  executed.erase(std::unique(executed.begin(), executed.end()), executed.end());
  // Where a record may yet come for the new code, the least change to the frame is enough.
  const CodeUnit& unit = *function.unit;
  const bool may_await_table = unit.origin == Origin::unpublished ||
                               (unit.origin == Origin::jitdump && !unit.has_only_names());
  if (may_await_table && instruction.flow == Flow::next &&
      std::ranges::binary_search(executed, offset)) {
    const Slot sp = abi_.slot_of(abi_.stack_pointer);
    const auto touches_frame = [&](const Effect& effect) {
      return effect.to == sp || effect.base == sp;
    };
    if (std::ranges::any_of(instruction.effects, touches_frame)) {
      return true;
    }
  }
  std::size_t changed = 0;
  std::size_t ran = 0;
  for (const std::uint64_t at : executed) {
    const std::size_t end = std::min<std::size_t>({at + 4, current.size(), code.size()});
    ran += at < end ? 1 : 0;
    changed += at < end && std::memcmp(&current[at], &code[at], end - at) != 0 ? 1 : 0;
  }
  return changed > 2 && changed * 3 > ran;
}

} // namespace jitrig
