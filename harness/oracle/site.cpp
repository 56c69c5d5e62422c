#include "harness/oracle/site.hpp"

#include <algorithm>
#include <cstring>

namespace jitrig {
namespace {

constexpr Address site_page_size = 256;
/// A symbol may span a JIT's whole arena; its listing and coverage stop here.
constexpr std::uint64_t max_function_bytes = 1U << 20U;

} // namespace

Bytes read_readable(Memory& memory, AddressRange range) {
  constexpr Address smallest_page = 4096;
  // It grows with what can be read, since the size may come from the guest.
  Bytes bytes;
  std::size_t filled = 0;
  while (filled < range.size()) {
    const Address at = range.begin + filled;
    const std::size_t count =
        std::min<std::size_t>(range.size() - filled, smallest_page - at % smallest_page);
    bytes.resize(filled + count);
    if (!memory.read(at, std::span(bytes).subspan(filled, count))) {
      break;
    }
    filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

SiteCache::SiteCache(const Target& target, CodeMap& code, Selection selection)
    : abi_(target.abi), code_(code), selection_(std::move(selection)), decoder_(target.decoder()) {}

bool SiteCache::has_same_bytes(const Site& site, Memory& memory) const {
  const std::size_t size = site.instruction.size;
  std::array<std::uint8_t, max_instruction_size> copy;
  return memory.read(abi_.without_mode(site.pc), std::span(copy).first(size)) &&
         std::memcmp(copy.data(), site.bytes.data(), size) == 0;
}

Site& SiteCache::at(Address pc, Memory& memory) {
  const auto [entry, is_new] = sites_.try_emplace(pc);
  Site& site = entry->second;
  if (is_new) {
    site.pc = pc;
    pages_[pc / site_page_size].push_back(&site);
  }
  if (site.stale || (site.may_change && !is_current(site, memory))) {
    build(site, memory);
  }
  return site;
}

const Site* SiteCache::find(Address pc) const {
  const auto found = sites_.find(pc);
  return found == sites_.end() || found->second.stale ? nullptr : &found->second;
}

void SiteCache::invalidate(AddressRange range, bool owner_changed) {
  const Address first = range.begin - std::min<Address>(range.begin, max_instruction_size);
  for (auto page = pages_.lower_bound(first / site_page_size);
       page != pages_.end() && page->first <= range.end / site_page_size; ++page) {
    for (Site* site : page->second) {
      site->stale |= range.overlaps({abi_.without_mode(site->pc), site->end()});
    }
  }
  if (!owner_changed) {
    return;
  }
  auto live = live_functions_.lower_bound(range.begin);
  if (live != live_functions_.begin() && std::prev(live)->second->range.overlaps(range)) {
    --live;
  }
  for (; live != live_functions_.end() && live->first < range.end;
       live = live_functions_.erase(live)) {
    live->second->retired = true;
  }
}

FunctionRecord* SiteCache::function_at(Address address, Memory& memory) {
  std::optional<CodeFunction> function = code_.function_at(address);
  if (!function) {
    return nullptr;
  }
  FunctionRecord*& live = live_functions_[function->range.begin];
  if (live == nullptr || live->module != function->module || live->range != function->range) {
    live = &functions_.emplace_back(FunctionRecord{std::move(*function)});
    live->under_test = !selection_.under_test || selection_.under_test(*live);
    const auto preserved = selection_.preserved ? selection_.preserved(*live) : std::nullopt;
    live->preserved = preserved.value_or(abi_.callee_saved_slots());
    live->mode = live->module->object.mode_at(live->range.begin).value_or(abi_.mode_bits);
  }
  if (live->under_test && live->code.empty()) {
    const AddressRange range = live->range;
    live->code = read_readable(
        memory, {range.begin, range.begin + std::min(range.size(), max_function_bytes)});
  }
  return live;
}

bool SiteCache::was_replaced(const FunctionRecord& function, Address address, ByteView now,
                             Memory& memory) const {
  const std::uint64_t offset = address - function.range.begin;
  if (!function.module->registered || offset + now.size() > function.code.size() ||
      std::ranges::equal(now, ByteView(function.code).subspan(offset, now.size()))) {
    return false;
  }
  // A patched jump changes a few instructions. Another function changes a good share of them.
  const Bytes current =
      read_readable(memory, {function.range.begin, function.range.begin + function.code.size()});
  std::size_t changed = 0;
  std::size_t ran = 0;
  for (const std::uint64_t at : function.executed) {
    const std::size_t end = std::min<std::size_t>(at + 4, current.size());
    ran += at < end ? 1 : 0;
    changed += at < end && std::memcmp(&current[at], &function.code[at], end - at) != 0 ? 1 : 0;
  }
  return changed > 2 && changed * 3 > ran;
}

void SiteCache::build(Site& site, Memory& memory) {
  const Address address = abi_.without_mode(site.pc);
  if (code_.on_ownerless && !code_.module_at(address)) {
    code_.on_ownerless(address);
  }
  const Bytes code = read_readable(memory, {address, address + max_instruction_size});
  site = {.pc = site.pc, .stale = false};
  std::ranges::copy(code, site.bytes.begin());
  site.instruction =
      decoder_->decode(code, site.pc)
          .value_or(Instruction{.size = static_cast<std::uint8_t>(
                                    std::min<std::size_t>(abi_.instruction_alignment, code.size())),
                                .effects_known = false});
  summarise_effects(site);

  const std::shared_ptr<Module> module = code_.module_at(address);
  site.may_change = !module || module->registered;
  if (!module) {
    ownerless_.insert(address);
  }
  site.function = function_at(address, memory);
  if (site.function == nullptr) {
    return;
  }
  if (was_replaced(*site.function, address, ByteView(code).first(site.instruction.size), memory)) {
    invalidate(site.function->range, true);
    site.stale = false;
    site.function = function_at(address, memory);
    site.function->replaced = true;
  }
  FunctionRecord& function = *site.function;
  site.under_test = function.under_test;
  site.starts_function =
      address == function.range.begin || address == function.range.begin + function.local_entry;
  if (site.under_test) {
    const std::uint64_t offset = address - function.range.begin;
    function.executed.insert(offset);
    function.mode = site.starts_function ? site.pc & abi_.mode_mask : function.mode;
    // JITs patch their code; show what ran last.
    if (offset + site.instruction.size <= function.code.size()) {
      std::copy_n(code.begin(), site.instruction.size,
                  function.code.begin() + static_cast<std::ptrdiff_t>(offset));
    }
  }
}

void SiteCache::summarise_effects(Site& site) const {
  const Instruction& instruction = site.instruction;
  const Slot sp = abi_.slot_of(abi_.stack_pointer);
  const Slot fp = abi_.slot_of(abi_.frame_pointer);
  for (const Effect& effect : instruction.effects) {
    const bool is_copy = effect.kind == Effect::Kind::add_constant && effect.value == 0;
    const bool is_load = effect.kind == Effect::Kind::load || effect.kind == Effect::Kind::opaque;
    site.moves_data |= is_copy || is_load || effect.kind == Effect::Kind::store;
    if (is_copy || effect.kind == Effect::Kind::store) {
      site.copied |= slot_bit(effect.from);
    }
    if (effect.kind != Effect::Kind::store) {
      (is_load || is_copy ? site.loaded : site.computed) |= slot_bit(effect.to);
      site.loads_stack_pointer |=
          effect.to == sp && (is_load || (effect.kind == Effect::Kind::add_constant &&
                                          effect.from != sp && effect.from != fp));
    }
  }
  site.is_plain = instruction.effects_known && !instruction.conditional &&
                  instruction.predicates == 0 && !instruction.toggles_signature &&
                  !site.loads_stack_pointer;
}

} // namespace jitrig
