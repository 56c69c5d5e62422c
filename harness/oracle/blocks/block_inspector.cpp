#include "harness/oracle/blocks/block_inspector.hpp"

#include "harness/oracle/prologue.hpp"
#include "harness/unwind/trace.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// What is withdrawn more often than this, as in `longjmp`, is not worth a shortcut.
constexpr std::uint8_t max_withdrawals = 2;
/// This many of a list may each be for one depth, or one place of the chain's link.
constexpr unsigned early_shortcuts = 12;
/// After this many searches of a list have had to give up detail, the cache gives it up too.
constexpr std::uint16_t max_misfits = 1000;

/// How long a list may be for a shortcut from this shape to be added. Where many paths meet, frames
/// give up detail until they are alike.
unsigned room_for(const Shape& shape) {
  switch (shape.knowledge.sight) {
  case Sight::exact:
    return 4;
  case Sight::blurred:
    return shape.held.empty() ? 16 : 8;
  default:
    return shape.held.empty() ? 64 : 24;
  }
}

/// Most generated code runs only a few times, which cost less than making a shortcut would. Needs
/// the lock.
bool take_plain_visit(ShortcutList& list, const Site& site) {
  constexpr std::uint8_t max_plain_visits = 4;
  const bool is_plain = site.is_unpublished && list.plain_visits < max_plain_visits;
  list.plain_visits += is_plain ? 1 : 0;
  return is_plain;
}

unsigned length_of(const Shortcut* newest) { return newest != nullptr ? newest->rank : 0; }

/// Works out the state after a step, whose effects have been applied to the frame. No rule reads a
/// register that cannot be worked out, so a preserved one need only differ from every entry value.
void advance(const Abi& abi, const Segment::Step& step, Activation& frame, RegisterSet& registers) {
  constexpr std::uint64_t junk = 0xa5a5'a5a5'a5a5'a5a5;
  const SlotMask readable = registers.known;
  // A table that comes later may read any of these.
  const SlotMask left_unknown =
      step.site->instance->is_observed ? step.site->instance->preserved : 0;
  advance_registers(abi, step.site->body().instruction, step.maybe, registers);
  for_each_slot(readable & ~registers.known, [&](Slot slot) {
    const std::optional<Column> origin = frame.knowledge().provenance.origin_of(slot);
    if (origin || (frame.entry.known & ~left_unknown & slot_bit(slot)) != 0) {
      registers.set(slot, origin ? frame.entry[*origin] : frame.entry[slot] ^ junk);
    }
  });
}

/// Returns whether a row was compared.
bool follow_call_site(const ShortcutCache::Entry& entry, Activation& caller, Activation& callee) {
  caller.shape = entry.to;
  callee.callers_shape = entry.is_held ? entry.to : nullptr;
  return entry.is_checking;
}

} // namespace

BlockInspector::BlockInspector(Oracle& oracle, FlatMachine& machine, std::uintptr_t& mark)
    : Inspector(oracle, false), machine_(machine), mark_(mark), tester_(abi_, machine) {}

const Shortcut* BlockInspector::own_shortcuts(const ShortcutList& list) const {
  const auto found = own_lists_.empty() ? own_lists_.end() : own_lists_.find(&list);
  return found != own_lists_.end() ? found->second.newest : nullptr;
}

unsigned BlockInspector::count_shortcuts(const ShortcutList& list) const {
  return length_of(list.newest) + length_of(own_shortcuts(list));
}

const Shape& BlockInspector::shape_of(Activation& frame) {
  if (frame.shape == nullptr) {
    const Locked locked(lock_);
    frame.shape = oracle_.shapes.find(*frame.own, frame.caller_sp);
  }
  return *frame.shape;
}

/// The frame's shape is made vaguer until it has a shortcut or there is room for one.
template <typename Registers>
const Shortcut* BlockInspector::search(ShortcutList& list, RegisterSum given, Activation& frame,
                                       Registers& registers) {
  const std::uintptr_t key = ShortcutCache::key_of(list);
  const std::array lists{own_shortcuts(list), list.newest.load(std::memory_order_acquire)};
  if (lists[0] == nullptr && lists[1] == nullptr) {
    return nullptr;
  }
  ShortcutCache::Search wanted{key, &shape_of(frame), frame.caller_sp - registers.value(sp_),
                               given};
  bool has_misfitted = false;
  for (;; frame.shape = frame.shape->vaguer) {
    bool has_other_depths = false;
    bool has_failed = false;
    for (const Shortcut* shortcut : lists) {
      for (; shortcut != nullptr; shortcut = shortcut->older) {
        if (shortcut->from != frame.shape) {
          continue;
        }
        if (!tester_.allows_depth(*shortcut, wanted.depth)) {
          has_other_depths = true;
        } else if (!tester_.passes(*shortcut, frame, registers)) {
          has_failed = true;
        } else {
          if (const std::uint16_t misfits = list.misfits.load(std::memory_order_relaxed);
              has_misfitted && misfits < max_misfits) {
            list.misfits.store(misfits + 1, std::memory_order_relaxed);
          } else {
            cache_.add(wanted, *shortcut);
          }
          return shortcut;
        }
      }
    }
    if (length_of(lists[0]) + length_of(lists[1]) < room_for(*frame.shape) ||
        frame.shape->vaguer == frame.shape) {
      return nullptr;
    }
    wanted.needs_same_depth |= has_other_depths;
    has_misfitted |= has_failed;
  }
}

void BlockInspector::take(const Shortcut& shortcut, Segment& segment, Activation& frame) {
  cache_.count(shortcut, 1);
  current_ = &segment;
  shape_before_ = std::exchange(frame.shape, shortcut.to);
  if (shortcut.is_checking) {
    machine_.stand_at(segment.first->pc);
    note_chosen_code(*segment.first, machine_);
  }
}

/// Its block is planned again, since it may now need fewer probes.
void BlockInspector::note_hot(const Segment& segment) {
  const Site& last = *segment.steps.back().site;
  SiteBody& body = last.body();
  if (!body.is_hot && !last.stale &&
      ((body.computed | body.loaded) & last.instance->preserved) != 0) {
    body.is_hot = true;
    oracle_.sites.plan_again(last);
  }
}

void BlockInspector::reread_and_run(Segment& segment, Address sp, Address given) {
  latest_look_ = company_.look();
  if (Activation& frame = tracker_.stack().top();
      frame.shape != nullptr && !frame.shape->held_slots.pass(frame, machine_)) [[unlikely]] {
    frame.doubt_held_checks();
  }
  run(segment, sp, given);
}

/// For a frame in which no chosen code has been checked yet.
[[gnu::noinline]] void BlockInspector::run_first(Segment& segment, Address sp, Address given) {
  Activation& frame = tracker_.stack().top();
  if (!frame.has_truth() && !frame.is_away() &&
      segment.has_run_without_truth.load(std::memory_order_relaxed)) {
    current_ = nullptr;
  } else if (ShortcutCache::Entry* entry =
                 frame.has_truth() ? cached(segment, frame, sp, given) : nullptr;
             entry == nullptr || !entry->is_checking || entry->needs_tests ||
             !frame.caller_checked) {
    run_first_with_tests(segment, entry);
  } else {
    frame.ran_chosen_code = true;
    follow(*entry, segment, frame);
  }
}

[[gnu::noinline]] void BlockInspector::run_first_with_tests(Segment& segment,
                                                            ShortcutCache::Entry* entry) {
  Activation& frame = tracker_.stack().top();
  if (entry == nullptr || !entry->is_checking ||
      !tester_.passes(*entry->shortcut, frame, machine_)) {
    run_otherwise(segment);
    return;
  }
  follow(*entry, segment, frame);
  machine_.stand_at(segment.first->pc);
  note_chosen_code(*segment.first, machine_);
}

[[gnu::noinline]] void BlockInspector::run_with_tests(Segment& segment,
                                                      ShortcutCache::Entry& entry) {
  Activation& frame = tracker_.stack().top();
  if (tester_.passes(*entry.shortcut, frame, machine_)) [[likely]] {
    follow(entry, segment, frame);
  } else {
    run_otherwise(segment);
  }
}

[[gnu::noinline]] void BlockInspector::run_otherwise(Segment& segment) {
  tracker_.follow_stack_pointer(machine_);
  Activation& frame = tracker_.stack().top();
  machine_.stand_at(segment.first->pc);
  current_ = nullptr;
  if (!frame.has_truth()) {
    if (!segment.has_run_without_truth.load(std::memory_order_relaxed)) {
      const Locked locked(lock_);
      segment.has_run_without_truth = true;
      for (const Segment::Step& step : segment.steps) {
        visit(*step.site, machine_);
        note_missing_truth(*step.site, machine_);
      }
    }
    return;
  }
  const bool is_interrupted = frame.kind == Activation::Kind::interrupted;
  if (const Shortcut* shortcut =
          is_interrupted ? nullptr : search(segment, segment.given, frame, machine_)) {
    take(*shortcut, segment, frame);
    return;
  }

  const Locked locked(lock_);
  const bool is_unseen = frame.peek().sight == Sight::unseen;
  const bool is_plain = take_plain_visit(segment, *segment.first);
  if (is_interrupted || (is_plain && !is_unseen)) {
    current_ = &segment;
    shape_before_ = nullptr;
    knowledge_before_ = frame.knowledge();
    judge_segment(segment, RegisterSet(machine_.registers(all_slots)), nullptr);
    return;
  }
  const Shape& from = shape_of(frame);
  const RegisterSet registers = machine_.registers(all_slots);
  ShortcutBuilder builder(abi_, judge_, frame, from, registers,
                          count_shortcuts(segment) < early_shortcuts);
  if (is_unseen) {
    regain_sight(*segment.first, registers, builder);
  }
  judge_segment(segment, registers, &builder);
  builder.conclude(machine_);
  frame.shape = builder.shortcut().to =
      oracle_.shapes.find(frame.knowledge(), frame.caller_sp, builder.still_held());
  builder.shortcut().counted = builder.counts_visits() ? &segment : nullptr;
  if (std::ranges::all_of(segment.steps,
                          [&](const Segment::Step& step) { return is_settled(*step.site); })) {
    remember(segment, *segment.first->instance, builder, frame, machine_);
  }
  current_ = &segment;
  shape_before_ = &from;
  report_checks();
}

void BlockInspector::judge_segment(const Segment& segment, const RegisterSet& registers,
                                   ShortcutBuilder* builder) {
  Activation& frame = tracker_.stack().top();
  RegisterSet now = registers;
  MachineAt state(machine_, now);
  RegisterSet intact = registers;
  for (const Segment::Step& step : segment.steps) {
    Site& site = *step.site;
    const bool is_last = &step == &segment.steps.back();
    state.stand_at(site.pc);
    const bool is_due = visit(site, state);
    if (is_due && step.is_checked) {
      const bool is_compared = check_instruction(site, now, state);
      if (builder != nullptr) {
        show_builder(site, subject_of(site, View::interrupted, now, frame, state), is_compared,
                     *builder);
      }
      note_chosen_code(site, machine_);
      if (builder != nullptr) {
        builder->shortcut().is_checking = true;
      }
    }
    if (builder != nullptr) {
      builder->note_effects(step, intact, frame.knowledge().provenance,
                            is_last ? segment.watched : 0);
    }
    apply_effects(site, intact, step.maybe);
    intact.known &= ~(site.body().computed | site.body().loaded);
    if (!is_last) {
      advance(abi_, step, frame, now);
    }
  }
}

void BlockInspector::show_builder(Site& site, const Subject& subject, bool is_compared,
                                  ShortcutBuilder& builder) {
  if (const Invariants* invariants = site.body().from(subject.view).invariants.get()) {
    builder.note_observation(site, subject, *invariants, oracle_.rows.chain_at(site.pc));
  }
  if (is_compared) {
    builder.note_judgement(site, subject, notebook_.note_of(site, subject.view, subject.machine));
  }
}

/// Chosen code is entered by a jump, in a frame whose instructions have run unobserved so far.
void BlockInspector::regain_sight(Site& site, const RegisterSet& registers,
                                  ShortcutBuilder& builder) {
  Activation& frame = tracker_.stack().top();
  const Slot link = abi_.slot_of(abi_.link_register);
  const auto pushed = static_cast<std::int32_t>(abi_.pushed_by_call());
  const auto is_right = [&](const ValueCheck& check) {
    const std::optional<std::uint64_t> value =
        check.source != no_slot
            ? registers.get(check.source)
            : machine_.read_unsigned(frame.caller_sp + static_cast<Address>(check.offset),
                                     check.size, abi_.byte_order);
    return value && ((*value ^ frame.entry[check.column]) & check.bits) == 0;
  };
  const auto assume = [&](const ValueCheck& check) { builder.assume(check); };
  builder.assume_depth();

  // A tail call, as from a PLT, starts a function as a call would.
  std::vector<ValueCheck> as_called{{.bits = abi_.wrap(~abi_.ignored_return_bits),
                                     .offset = -pushed,
                                     .source = link,
                                     .column = return_address_column,
                                     .size = static_cast<std::uint8_t>(pushed)}};
  for_each_slot(preserved_ & frame.entry.known,
                [&](Slot slot) { as_called.push_back(unchanged(abi_, slot)); });
  const FoundRow* found = oracle_.rows.at(site, View::interrupted, machine_);
  const PreparedRow* row = found != nullptr ? found->row.get() : nullptr;
  Knowledge& known = frame.knowledge();
  const SlotMask waived = known.waived;
  if (site.starts_function &&
      registers.values[sp_] + static_cast<Address>(pushed) == frame.caller_sp &&
      (row == nullptr || (row->ruled() & preserved_) == 0) &&
      std::ranges::all_of(as_called, is_right)) {
    std::ranges::for_each(as_called, assume);
    known.start(abi_, preserved_, link, frame.caller_sp);
    known.waived = waived;
    return;
  }

  // Otherwise, as in a trace, the saves that its prologue must have made are all that is known.
  known.provenance.start(0, no_slot);
  for (const Provenance::Home& home : opening_saves(oracle_.sites, frame, machine_)) {
    const auto offset = static_cast<std::int64_t>(home.address - frame.caller_sp);
    const ValueCheck check{.bits =
                               home.origin == return_address_column
                                   ? abi_.wrap(~(abi_.ignored_return_bits | abi_.signature_bits))
                                   : judge_.preserved_bits(home.origin),
                           .offset = static_cast<std::int32_t>(offset),
                           .column = home.origin,
                           .size = home.size};
    const Address lowest =
        registers.values[sp_] + static_cast<Address>(abi_.stack_bias) - abi_.red_zone;
    if (check.offset == offset && home.address >= lowest && is_right(check)) {
      assume(check);
      known.provenance.add_home(home);
    }
  }
  known.provenance.forget_registers();
  known.sight = Sight::exact;
  builder.assume_entry(*frame.entry_site);
}

/// Whether later visits to the site need nothing but comparisons.
bool BlockInspector::is_settled(const Site& site) const {
  const SiteBody& body = site.body();
  const bool is_limited = oracle_.options.visit_limit != 0 && site.is_chosen;
  return (!is_limited || body.visits > visit_limit_) && !body.needs_judge &&
         body.withdrawals <= max_withdrawals && traced_categories == 0;
}

template <typename Registers>
void BlockInspector::remember(ShortcutList& list, Instance& owner, ShortcutBuilder& builder,
                              const Activation& frame, Registers& registers) {
  if (!builder.is_whole() || count_shortcuts(list) >= room_for(*builder.shortcut().from) ||
      !tester_.allows_depth(builder.shortcut(), frame.caller_sp - registers.value(sp_)) ||
      !tester_.passes(builder.shortcut(), frame, registers)) {
    return;
  }
  const bool is_private = builder.is_private();
  Shortcut& kept = builder.keep(owner);
  kept.older = is_private ? own_shortcuts(list) : list.newest.load();
  kept.rank = static_cast<std::uint8_t>(length_of(kept.older) + 1);
  if (is_private) {
    own_lists_[&list] = {&kept, &owner};
  } else {
    list.newest.store(&kept, std::memory_order_release);
  }
}

bool BlockInspector::check_call_site(std::size_t depth, Machine& machine) {
  Activation& callee = tracker_.stack().at(depth);
  Activation& caller = tracker_.stack().at(depth - 1);
  const Site& call = *callee.call_site;
  const ShortcutCache::Entry* entry =
      caller.kind != Activation::Kind::interrupted && call.has_body()
          ? cache_.find(call.body().call_shortcuts, caller.shape)
          : nullptr;
  if (entry == nullptr || !entry->allows(caller.caller_sp - callee.entry[sp_])) [[unlikely]] {
    return judge_call_site(depth, machine);
  }
  return entry->needs_tests ? test_call_site(depth, machine, *entry)
                            : follow_call_site(*entry, caller, callee);
}

[[gnu::noinline]] bool BlockInspector::test_call_site(std::size_t depth, Machine& machine,
                                                      const ShortcutCache::Entry& entry) {
  Activation& callee = tracker_.stack().at(depth);
  Activation& caller = tracker_.stack().at(depth - 1);
  EntryRegisters registers{callee.entry};
  return tester_.passes(*entry.shortcut, caller, registers)
             ? follow_call_site(entry, caller, callee)
             : judge_call_site(depth, machine);
}

[[gnu::noinline]] bool BlockInspector::judge_call_site(std::size_t depth, Machine& machine) {
  const Activation& callee = tracker_.stack().at(depth);
  Activation& caller = tracker_.stack().at(depth - 1);
  Site& call = *callee.call_site;
  if (caller.kind == Activation::Kind::interrupted || !call.has_body()) {
    return Inspector::check_call_site(depth, machine);
  }
  ShortcutList& list = call.body().call_shortcuts;
  EntryRegisters registers{callee.entry};
  if (const Shortcut* shortcut = search(list, {}, caller, registers)) {
    caller.shape = shortcut->to;
    return shortcut->is_checking;
  }

  const Locked locked(lock_);
  const bool is_plain = take_plain_visit(list, call);
  if (is_plain) {
    return Inspector::check_call_site(depth, machine);
  }
  const Shape& from = shape_of(caller);
  const RegisterSet at_call = callee.entry.unpack();
  ShortcutBuilder builder(abi_, judge_, caller, from, at_call,
                          count_shortcuts(list) < early_shortcuts);
  const bool is_compared = Inspector::check_call_site(depth, machine);
  show_builder(call, subject_of(call, View::from_callee, at_call, caller, machine), is_compared,
               builder);
  builder.shortcut().is_checking = is_compared;
  builder.conclude(machine);
  std::vector<ValueCheck> held = builder.still_held();
  std::erase_if(held, [&](const ValueCheck& check) {
    return check.source != no_slot && !oracle_.shapes.survives_calls(check);
  });
  caller.shape = builder.shortcut().to = oracle_.shapes.find(from.knowledge, shape_caller_sp, held);
  if (is_settled(call)) {
    remember(list, *call.instance, builder, caller, registers);
  }
  return is_compared;
}

void BlockInspector::on_withdrawn(Site& site) {
  SiteBody& body = site.body();
  if (body.withdrawals > max_withdrawals) {
    return;
  }
  ++body.withdrawals;
  bool had_shortcuts = false;
  const auto clear = [&](ShortcutList& list) {
    had_shortcuts |= count_shortcuts(list) != 0;
    list.newest = nullptr;
    own_lists_.erase(&list);
  };
  clear(body.call_shortcuts);
  // Each segment that holds it starts at the same site, or at one of those just before.
  constexpr Address max_segment_size = 4096;
  for (const Site* first : oracle_.sites.all_in(
           {site.pc - std::min(site.pc - site.instance->range.begin, max_segment_size),
            site.end()})) {
    for (Segment* segment = first->has_body() ? first->body().segments : nullptr;
         segment != nullptr; segment = segment->next_alike) {
      if (site.pc <= segment->steps.back().site->pc) {
        clear(*segment);
      }
    }
    // It was planned by invariants that are gone.
    if (first->end() == site.pc && first->has_body() && first->body().is_hot) {
      first->body().is_hot = false;
      oracle_.sites.plan_again(*first);
    }
  }
  if (had_shortcuts) {
    ShortcutCache::expire_all();
  }
}

void BlockInspector::keep_sites(InUse& in_use) {
  tracker_.stack().keep_sites(in_use);
  keep_site(reinterpret_cast<const Site*>(mark_ & ~awaits_delay_slot), in_use);
  for (const CutTransfer& cut : cut_transfers_) {
    keep_site(cut.from, in_use);
  }
  current_ = nullptr;
  cache_.clear();
  std::erase_if(own_lists_, [](const auto& list) { return list.second.owner->has_ended; });
  for (const auto& [list, own] : own_lists_) {
    in_use.insert(own.owner);
  }
}

void BlockInspector::arrive_near_delay_slot(std::uintptr_t mark, Site& to) {
  Site& from = *reinterpret_cast<Site*>(mark & ~awaits_delay_slot);
  if ((mark & awaits_delay_slot) != 0 && to.pc == from.end()) {
    mark_ = reinterpret_cast<std::uintptr_t>(&from);
    return;
  }
  tracker_.follow(from, to, machine_.value(sp_), machine_);
  const auto resumed = std::ranges::find_if(cut_transfers_, [&](const CutTransfer& cut) {
    return from.flow == Flow::system_call && cut.from->end() == to.pc &&
           cut.sp == machine_.value(sp_);
  });
  if (resumed != cut_transfers_.end()) {
    mark_ = reinterpret_cast<std::uintptr_t>(resumed->from);
    cut_transfers_.erase(resumed, cut_transfers_.end());
  }
}

void BlockInspector::rewind(Address pc) {
  if (const auto* from = reinterpret_cast<const Site*>(mark_ & ~awaits_delay_slot)) {
    // A branch that has a delay slot cannot fail, so it was the slot.
    mark_ = from->delay_slot != DelaySlot::none ? mark_ | awaits_delay_slot : 0;
  }
  const Segment* segment = std::exchange(current_, nullptr);
  const Address slack = abi_.has_delay_slots ? abi_.instruction_alignment : 0;
  if (segment == nullptr || pc + slack < segment->first->pc ||
      pc > segment->steps.back().site->pc) {
    return;
  }
  // The segment's effects were applied in advance.
  Activation& frame = tracker_.stack().top();
  if (pc != segment->first->pc) {
    revise(frame, {Revision::Kind::cut_short});
  } else if (shape_before_ != nullptr) {
    frame.shape = shape_before_->unverified;
  } else {
    frame.knowledge() = knowledge_before_;
  }
}

void BlockInspector::before_signal(Address pc) {
  const Locked locked(lock_);
  if (auto* from = reinterpret_cast<Site*>(mark_ & ~awaits_delay_slot)) {
    const bool awaits_slot = (mark_ & awaits_delay_slot) != 0;
    if (awaits_slot && pc == from->end()) {
      cut_transfers_.push_back({from, machine_.value(sp_)});
    } else if (!awaits_slot || pc != from->pc) {
      arrive(oracle_.sites.place(pc), machine_.value(sp_));
    }
  }
  mark_ = 0;
  current_ = nullptr;
  interrupted_pc_ = pc;
  interrupted_.known = machine_.copy_registers(all_slots, interrupted_.values);
}

void BlockInspector::after_signal(Address pc) {
  // The stack pointer stays where there was no room for a frame.
  if (machine_.value(sp_) != interrupted_.values[sp_]) {
    const Locked locked(lock_);
    machine_.stand_at(pc);
    enter_handler(interrupted_pc_, interrupted_, oracle_.sites.place(pc), machine_);
  }
}

void BlockInspector::after_fork(bool has_new_stack) {
  tracker_.disown();
  notebook_.start_again();
  own_lists_.clear();
  cache_.clear();
  reported_checks_ = checks_;
  if (has_new_stack) {
    tracker_.restart();
  }
}

} // namespace jitrig
