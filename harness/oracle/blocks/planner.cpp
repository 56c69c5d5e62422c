#include "harness/oracle/blocks/planner.hpp"

#include "harness/code/likeness.hpp"
#include "harness/oracle/judge/invariants.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// Whether it matters where the effect's address lies.
bool needs_guard(const Effect& effect, SlotMask watched) {
  return effect.kind == Effect::Kind::store ||
         (effect.kind == Effect::Kind::load && (watched & slot_bit(effect.to)) != 0);
}

bool stores(const Instruction& instruction) {
  return std::ranges::count(instruction.effects, Effect::Kind::store, &Effect::kind) != 0;
}

bool has_delay_slot(DelaySlot slot) {
  return slot == DelaySlot::always || slot == DelaySlot::if_taken;
}

} // namespace

Planner::Planner(SiteCache& sites, const RowFinder& rows, const CodeMap& code,
                 const LoadedFiles& files, Scribe& scribe, bool splits_all, bool samples)
    : abi_(sites.abi()), sites_(sites), instances_(sites.instances()), finder_(rows), code_(code),
      files_(files), scribe_(scribe), splits_all_(splits_all), samples_(samples),
      sp_(abi_.slot_of(abi_.stack_pointer)), link_(slot_bit(abi_.slot_of(abi_.link_register))) {}

const std::vector<Probe>& Planner::plan(const Block& block, Memory& memory) {
  // It starts again if it finds on the way that some of the code has another owner.
  std::uint64_t generation = 0;
  do {
    find_owners(block, memory);
    generation = instances_.generation();
    try_plan(block, memory);
  } while (generation != instances_.generation());
  return probes_;
}

/// Generated code may be new, or may have changed since it last ran.
void Planner::find_owners(const Block& block, Memory& memory) {
  const Instance* first =
      instances_.expects_records(Origin::jitdump) ? instances_.at(block.bounds.front()) : nullptr;
  if (code_.unit_at(block.bounds.front(), Origin::file) != nullptr &&
      code_.unit_at(block.bounds.back() - 1, Origin::file) != nullptr &&
      (!instances_.expects_records(Origin::jitdump) || (first != nullptr && !first->is_in_file))) {
    return;
  }
  const Instance* verified = nullptr;
  for (const Address address : block.bounds.first(block.bounds.size() - 1)) {
    Instance* instance = instances_.at(address);
    if (instance != nullptr && instance != verified) {
      instances_.verify(*instance, address, memory);
    }
    if (block.is_called && address == block.bounds.front()) {
      instances_.note_callee(address | block.mode, memory);
    }
    verified = instances_.about_to_run(address | block.mode, memory);
  }
}

void Planner::try_plan(const Block& block, Memory& memory) {
  probes_.clear();
  steps_.clear();
  Progress progress{.surely_arrives = block.is_marked, .predicated_until = block.predicated};
  // A delay slot in a block of its own may hand a mark on to a block that was chained without one.
  if (block.is_marked || abi_.has_delay_slots) {
    progress.arrival_at = 0;
  }
  if (block.returns_at_once) {
    Site& site = sites_.described(block.bounds[0] | block.mode,
                                  {.size = abi_.instruction_alignment, .flow = Flow::ret}, memory);
    plan_arrival(0, site, progress);
    plan_transfer(block, 0, site, progress);
    return;
  }
  const bool may_be_chosen = may_have_chosen_code(block);
  for (std::size_t index = 0; index + 1 < block.bounds.size(); ++index) {
    const Instance* instance = may_be_chosen ? instances_.at(block.bounds[index]) : nullptr;
    Site* site = instance != nullptr && instance->is_chosen
                     ? &sites_.at(block.bounds[index] | block.mode, memory)
                     : nullptr;
    if (site != nullptr && site->is_chosen) {
      plan_chosen(block, index, *site, progress, memory);
    } else {
      close_segment();
      plan_unchosen(block, index, progress, memory);
    }
  }
  close_segment();
}

bool Planner::may_have_chosen_code(const Block& block) {
  const Instance* first = instances_.at(block.bounds[0]);
  const Address end = block.bounds.back();
  if (first != nullptr) {
    return first->is_chosen || end > first->range.end;
  }
  return code_.unit_at(block.bounds[0], Origin::file) == nullptr ||
         instances_.at(end - 1) != nullptr;
}

void Planner::plan_arrival(std::size_t index, Site& site, Progress& progress) {
  if (progress.arrival_at == index) {
    probes_.push_back({index, Probe::Kind::arrive, &site, !progress.surely_arrives});
  }
  if (files_.listener_at(abi_.without_mode(site.pc)) != nullptr ||
      (site.starts_function && site.instance->lender != nullptr)) {
    probes_.push_back({index, Probe::Kind::hook, &site});
  }
}

void Planner::plan_transfer(const Block& block, std::size_t index, Site& site, Progress& progress) {
  const bool has_slot = has_delay_slot(site.delay_slot);
  const bool is_slot_elsewhere = has_slot && index + 2 == block.bounds.size();
  probes_.push_back(
      {index, Probe::Kind::mark,
       reinterpret_cast<std::uint8_t*>(&site) + (is_slot_elsewhere ? awaits_delay_slot : 0)});
  progress.arrival_at = index + (has_slot ? 2 : 1);
  progress.surely_arrives = false;
}

/// Whether a transfer in code that is not chosen could matter to the call stack.
bool Planner::is_observed(const Instruction& transfer, Address pc, const Progress& progress) {
  if (transfer.flow != Flow::jump || !transfer.target) {
    return transfer.flow != Flow::next && transfer.flow != Flow::trap;
  }
  const Address target = abi_.without_mode(*transfer.target);
  if (const Instance* instance = instances_.at(abi_.without_mode(pc))) {
    return !instance->range.contains(target);
  }
  // With no function to leave, it matters only as a call made by hand, or as a way into one.
  return (progress.writes_link && !transfer.conditional) ||
         code_.unit_at(target) != code_.unit_at(abi_.without_mode(pc));
}

void Planner::plan_unchosen(const Block& block, std::size_t index, Progress& progress,
                            Memory& memory) {
  const AddressRange range{block.bounds[index], block.bounds[index + 1]};
  const Address pc = range.begin | block.mode;
  if (progress.arrival_at == index || (samples_ && index == 0) ||
      files_.listener_at(range.begin) != nullptr) {
    Site& site = sites_.place(pc);
    plan_arrival(index, site, progress);
    if (samples_ && site.starts_function && !site.is_chosen) {
      probes_.push_back({index, Probe::Kind::sample, &site});
    }
  }
  if (index + 2 < block.bounds.size()) {
    const std::uint8_t* code = memory.view(range);
    if (code != nullptr && !sites_.decoder().may_load_stack_pointer({code, range.size()})) {
      return;
    }
  }
  const Instruction instruction = sites_.decode(pc, memory);
  for (const Effect& effect : instruction.effects) {
    progress.writes_link |= (link_ & slot_bit(effect.to)) != 0;
  }
  if (Site* site = loads_stack_pointer(abi_, instruction) ? &sites_.at(pc, memory) : nullptr;
      site != nullptr && site->loads_stack_pointer) {
    probes_.push_back({index, Probe::Kind::load_stack_pointer, site});
  }
  if (progress.arrival_at <= index && is_observed(instruction, pc, progress)) {
    plan_transfer(block, index, sites_.described(pc, instruction, memory), progress);
  }
}

/// For a block that starts in what may be a delay slot.
bool Planner::follows_call(const Site& site, Memory& memory) const {
  return abi_.has_delay_slots && !site.starts_function &&
         sites_.decode(site.pc - abi_.instruction_alignment, memory).flow == Flow::call;
}

/// The registers whose values an observation of the next instruction needs. In hot code, those that
/// are in none of its invariants never will be again.
SlotMask Planner::observed_after(const Site& site) const {
  const SlotMask all = site.instance->preserved | link_;
  const Site* next =
      site.body().is_hot && site.flow == Flow::next ? sites_.find(site.end()) : nullptr;
  const Invariants* invariants = next != nullptr && next->has_body()
                                     ? next->body().from(View::interrupted).invariants.get()
                                     : nullptr;
  return invariants != nullptr ? all & (invariants->registers() | chain_registers(abi_)) : all;
}

bool Planner::must_split_before(const Site& site, const FoundRow* rows, SlotMask watched) const {
  const Instruction& instruction = site.body().instruction;

  // An address must follow from the registers at the segment's start.
  const bool needs_fresh_address =
      std::ranges::any_of(instruction.effects, [&](const Effect& effect) {
        return needs_guard(effect, watched) &&
               (written_ & (slot_bit(effect.base) | slot_bit(effect.index))) != 0;
      });
  // A window that overflows is tried again, so the segment must be able to start over from there.
  const bool moves_window = abi_.has_register_windows && instruction.effects.size() > 16;
  return is_complete_ || site.instance != steps_.back().site->instance ||
         (rows != nullptr && !say_the_same(*rows, *rows_)) || needs_fresh_address || moves_window;
}

void Planner::plan_chosen(const Block& block, std::size_t index, Site& site, Progress& progress,
                          Memory& memory) {
  const Instruction& instruction = site.body().instruction;
  const bool is_in_slot = index != 0 && progress.branch_before == index - 1;
  const Segment::Step step{.site = &site,
                           .maybe = instruction.conditional || index < progress.predicated_until ||
                                    (is_in_slot && progress.is_annulled_at_times),
                           .is_checked = !(index == 0 ? follows_call(site, memory)
                                                      : is_in_slot && progress.is_after_call)};
  const FoundRow* rows = finder_.at(site, View::interrupted, memory);
  const SlotMask preserved = site.instance->preserved;
  // A block that is translated again is about to run again, perhaps under another record.
  if (site.body().visits != 0 && site.instance->is_observed) {
    scribe_.note_run(site, memory);
  }
  SlotMask watched = slot_bit(sp_) | (site.instance->is_observed ? observed_after(site) : 0);
  bool depends_on_pc = false;
  for (const FoundRow* found = rows; found != nullptr; found = found->other.get()) {
    const PreparedRow* row = found->row.get();
    watched |= row != nullptr ? row->inputs() | (preserved & ~row->ruled()) : preserved | link_;
    depends_on_pc |= row != nullptr && row->depends_on_pc();
  }

  const std::size_t probe_count = probes_.size();
  plan_arrival(index, site, progress);
  if (!steps_.empty() &&
      (probes_.size() != probe_count || must_split_before(site, rows, watched))) {
    close_segment();
  }
  if (steps_.empty()) {
    if (probes_.size() != probe_count && probes_.back().kind == Probe::Kind::arrive) {
      probes_.back() = {index, Probe::Kind::arrive_and_run};
    } else {
      probes_.push_back({index, index == 0 ? Probe::Kind::start_and_run : Probe::Kind::run});
    }
    segment_probe_ = probes_.size() - 1;
    rows_ = rows;
    written_ = 0;
  }
  steps_.push_back(step);
  watched_ = watched;
  const SlotMask writes = site.body().computed | site.body().loaded;
  written_ |= writes;
  is_complete_ = (writes & watched_) != 0 || !instruction.effects_known || stores(instruction) ||
                 instruction.toggles_signature || depends_on_pc || !step.is_checked || splits_all_;

  if (samples_ && step.is_checked) {
    std::unique_ptr<SampledStates>& states = site.body().sampled;
    states = states ? std::move(states) : std::make_unique<SampledStates>();
    probes_.push_back({index, Probe::Kind::sample, &site});
  }
  if (site.instance->opening_budget > 0) {
    probes_.push_back({index, Probe::Kind::opening, &site});
  }
  if (site.instance->uses_vectors && step.is_checked) {
    probes_.push_back({index, Probe::Kind::vectors, &site});
  }
  if (site.loads_stack_pointer) {
    probes_.push_back({index, Probe::Kind::load_stack_pointer, &site});
  }
  if (instruction.predicates != 0) {
    progress.predicated_until = index + 1 + instruction.predicates;
  }
  if (has_delay_slot(site.delay_slot)) {
    progress.branch_before = index;
    progress.is_after_call = site.flow == Flow::call;
    progress.is_annulled_at_times = site.delay_slot == DelaySlot::if_taken;
  }
  const AddressRange function = site.instance->range;
  const bool may_fall_out = abi_.without_mode(site.after()) >= function.end;
  const bool stays = site.flow == Flow::next || site.flow == Flow::trap ||
                     (site.flow == Flow::jump && instruction.target &&
                      function.contains(abi_.without_mode(*instruction.target)));
  // A slot that stands alone in its block leaves the mark of its branch as it is.
  const bool may_be_slot =
      is_in_slot || (abi_.has_delay_slots && block.bounds.size() == 2 && site.flow == Flow::next);
  if (!may_be_slot && (!stays || may_fall_out)) {
    plan_transfer(block, index, site, progress);
  }
}

/// The address of the access that ends the segment, or else the frame pointer.
RegisterSum Planner::sum_to_guard() const {
  RegisterSum sum{abi_.slot_of(abi_.frame_pointer)};
  for (const Effect& effect : steps_.back().site->body().instruction.effects) {
    const RegisterSum address{effect.base, effect.index};
    if (needs_guard(effect, watched_) && effect.base != no_slot && address != RegisterSum{sp_}) {
      sum = address;
    }
  }
  return ((slot_bit(sum.base) | slot_bit(sum.index)) & ~passed_) == 0 ? sum : RegisterSum{};
}

void Planner::close_segment() {
  if (steps_.empty()) {
    return;
  }
  Site& first = *steps_.front().site;
  Segment* segment = first.body().segments;
  while (segment != nullptr && !std::ranges::equal(segment->steps, steps_)) {
    segment = segment->next_alike;
  }
  if (segment == nullptr) {
    Instance& owner = *first.instance;
    segment = std::pmr::polymorphic_allocator<>(&owner.workings().arena).new_object<Segment>();
    segment->first = &first;
    segment->watched = watched_;
    segment->given = sum_to_guard();
    segment->steps = owner.keep<Segment::Step>(steps_);
    segment->next_alike = std::exchange(first.body().segments, segment);
  }
  probes_[segment_probe_].data = segment;
  steps_.clear();
}

} // namespace jitrig
