#include "harness/oracle/site_cache.hpp"

#include "targets/elf_facts.hpp"

#include <algorithm>

namespace jitrig {
namespace {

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

SiteCache::SiteCache(const Abi& abi, Decoder& decoder, InstanceMap& instances)
    : abi_(abi), decoder_(decoder), instances_(instances) {
  instances.on_change = [this](AddressRange range) { retire(range); };
}

Instruction SiteCache::decode(Address pc, Memory& memory) const {
  InstructionBytes buffer;
  const ByteView code = read_instruction(memory, abi_.without_mode(pc), buffer);
  std::optional<Instruction> instruction = decoder_.decode(code, pc);
  return instruction ? std::move(*instruction)
                     : Instruction{.size = abi_.instruction_alignment, .effects_known = false};
}

std::uint64_t SiteCache::fingerprint(const Site& site, Memory& memory) const {
  InstructionBytes bytes{};
  memory.read(abi_.without_mode(site.pc), std::span(bytes).first(site.size));
  return load_unsigned({bytes.data(), 8}, ByteOrder::little) ^
         mix_hash(0, load_unsigned({bytes.data() + 8, 8}, ByteOrder::little));
}

Site* SiteCache::Page::find(Address pc) const {
  const auto found =
      ever_used[pc % page_size] ? std::ranges::find(sites, pc, &Placed::pc) : sites.end();
  return found != sites.end() ? found->site : nullptr;
}

Site* SiteCache::find(Address pc) const {
  const auto page = pages_.find(pc / page_size);
  return page != pages_.end() ? page->second.find(pc) : nullptr;
}

std::vector<Site*> SiteCache::all_in(AddressRange range) const {
  std::vector<Site*> sites;
  for (auto page = pages_.lower_bound(range.begin / page_size);
       page != pages_.end() && page->first <= range.end / page_size; ++page) {
    for (const auto [pc, site] : page->second.sites) {
      if (range.contains(pc)) {
        sites.push_back(site);
      }
    }
  }
  return sites;
}

Site& SiteCache::add_site(Address pc, Instance* instance) {
  Site& site = (instance != nullptr ? instance->sites : ownerless_).emplace_front();
  site.pc = pc;
  site.instance = instance;
  site.is_unpublished = instance != nullptr && instance->is_unpublished();
  return site;
}

Site& SiteCache::place(Address pc) {
  Placed& recent = recent_[(pc ^ pc >> 10U) % recent_.size()];
  if (recent.pc == pc && recent.site != nullptr && !recent.site->stale) {
    return *recent.site;
  }
  if (latest_page_ == pages_.end() || latest_page_->first != pc / page_size) {
    latest_page_ = pages_.try_emplace(pc / page_size).first;
  }
  Page& page = latest_page_->second;
  if (Site* known = page.find(pc)) {
    recent = {pc, known};
    return *known;
  }
  const Address address = abi_.without_mode(pc);
  Instance* instance = instances_.at(address);
  Site& site = add_site(pc, instance);
  site.may_change = instance == nullptr || instance->unit->is_generated();
  if (instance != nullptr) {
    const std::uint64_t offset = address - instance->range.begin;
    site.is_chosen = instance->is_chosen;
    site.starts_function = offset == 0 || offset == instance->local_entry;
    // Where the bounds are a guess, any call is of a function.
    // A stripped file does not say which functions have a second way in.
    constexpr std::uint64_t usual_local_entry = 8;
    site.starts_fde = instance->is_nameless || site.is_unpublished ||
                      (offset == usual_local_entry && elf_facts(abi_).has_local_entries) ||
                      (offset != 0 && instance->unit->starts_fde(address));
  }
  recent = page.sites.emplace_back(Placed{pc, &site});
  page.ever_used[pc % page_size] = true;
  return site;
}

Site& SiteCache::before(Address return_address) {
  Instance* instance = instances_.at(abi_.without_mode(return_address) - 1);
  Site*& site = before_[return_address];
  if (site == nullptr || site->instance != instance) {
    site = &add_site(return_address - abi_.instruction_alignment, instance);
    site->return_distance = abi_.instruction_alignment;
    add_body(*site, {});
  }
  return *site;
}

/// The site that stands for the bytes which are there now.
Site& SiteCache::renewed(Address pc, Memory& memory) {
  Site& old = place(pc);
  if (old.size != 0 && !is_current(old, memory)) {
    retire(range_from(abi_.without_mode(pc), 1));
  } else if (old.instance != nullptr) {
    return old;
  }
  if (const Site& site = place(pc); site.size == 0 && site.instance == nullptr) {
    instances_.about_to_run(pc, memory);
  }
  return place(pc);
}

/// The registers that the instructions which lead straight to the site make of the stack pointer,
/// as `lea rax, [rsp-8200]` does before `mov rsp, rax`.
SlotMask SiteCache::computed_from_stack_pointer(const Site& site, Memory& memory) const {
  constexpr Address max_lead = 256; // Bounds the work. What is missed counts as loaded.
  const SlotMask sp = slot_bit(abi_.slot_of(abi_.stack_pointer));
  const Address address = abi_.without_mode(site.pc);
  const Address lead = site.instance != nullptr ? address - site.instance->range.begin : max_lead;
  SlotMask computed = sp;
  Address pc = site.pc - std::min({lead, max_lead, address});
  while (pc < site.pc) {
    const Instruction instruction = decode(pc, memory);
    SlotMask next = instruction.flow == Flow::call ? computed & instances_.preserved() : computed;
    for (const Effect& effect : instruction.effects) {
      const bool is_arithmetic = effect.kind <= Effect::Kind::set_bits;
      const SlotMask bases =
          slot_bit(effect.from) | (effect.kind == Effect::Kind::add ? slot_bit(effect.index) : 0);
      next &= ~slot_bit(effect.to);
      next |= is_arithmetic && (computed & bases) != 0 ? slot_bit(effect.to) : 0;
    }
    const bool goes_on =
        instruction.conditional || instruction.flow == Flow::next || instruction.flow == Flow::call;
    // What was made of the old stack pointer says nothing once that has been loaded.
    const bool starts_afresh = !instruction.effects_known || !goes_on ||
                               ((next & sp) == 0 && loads_stack_pointer(abi_, instruction));
    computed = (starts_afresh ? 0 : next) | sp;
    pc += instruction.size;
  }
  return pc == site.pc ? computed : sp;
}

void SiteCache::describe(Site& site, const Instruction& instruction, Memory& memory) const {
  site.size = instruction.size;
  site.return_distance = static_cast<std::uint8_t>(instruction.size_with_delay_slot(abi_));
  site.flow = instruction.flow;
  site.delay_slot = instruction.delay_slot;
  site.link = instruction.flow == Flow::call ? link_of(abi_, instruction) : no_slot;
  site.is_direct = instruction.target.has_value();
  if (const Effect* load = stack_pointer_load(abi_, instruction)) {
    site.loads_stack_pointer =
        load->kind != Effect::Kind::add_constant ||
        (computed_from_stack_pointer(site, memory) & slot_bit(load->from)) == 0;
  }
  site.ends_generated_function = site.is_chosen && site.instance->unit->is_registered() &&
                                 abi_.without_mode(site.after()) >= site.instance->range.end;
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
  Site& site = renewed(pc, memory);
  if (site.has_body()) {
    return site;
  }
  Instruction instruction = decode(pc, memory);
  const AddressRange range = range_from(abi_.without_mode(pc), instruction.size);
  if (site.instance != nullptr && !instances_.add_instruction(*site.instance, range, memory)) {
    return at(pc, memory);
  }
  if (site.size == 0) {
    describe(site, instruction, memory);
  }
  add_body(site, std::move(instruction));
  return site;
}

SiteBody& SiteCache::body_of(Site& site, Memory& memory) {
  if (!site.has_body() && !site.stale) {
    at(site.pc, memory);
  }
  return site.has_body() ? site.body() : add_body(site, decode(site.pc, memory));
}

SiteBody& SiteCache::add_body(Site& site, Instruction instruction) {
  auto body = std::make_unique<SiteBody>();
  body->is_plain = instruction.effects_known && !instruction.conditional &&
                   instruction.predicates == 0 && !instruction.toggles_signature &&
                   !site.loads_stack_pointer;
  body->instruction = std::move(instruction);
  body->instruction.effects.shrink_to_fit();
  summarise_effects(*body);
  site.body_.store(body.release(), std::memory_order_release);
  return site.body();
}

void SiteCache::retire(AddressRange range) {
  const Address first = range.begin - std::min<Address>(range.begin, max_instruction_size);
  latest_page_ = pages_.end();
  auto page = pages_.lower_bound(first / page_size);
  while (page != pages_.end() && page->first <= range.end / page_size) {
    for (const auto [pc, site] : page->second.sites) {
      const Address address = abi_.without_mode(pc);
      site->stale = range.overlaps({address, address + std::max<Address>(site->size, 1)});
    }
    std::erase_if(page->second.sites, [](Placed placed) { return placed.site->stale; });
    page = page->second.sites.empty() ? pages_.erase(page) : std::next(page);
  }
  if (on_retired) {
    on_retired(range);
  }
}

void SiteCache::free_ended(const InUse& in_use) {
  instances_.shed(in_use);
  recent_ = {};
  before_.clear();
  ownerless_.remove_if([&](const Site& site) { return site.stale && !in_use.contains(&site); });
  instances_.free_ended(in_use);
}

} // namespace jitrig
