#include "harness/oracle/blocks/block_inspector.hpp"

#include "harness/oracle/prologue.hpp"
#include "harness/unwind/trace.hpp"

#include <algorithm>
#include <mutex>

namespace jitrig {
namespace {

/// A process that is killed loses no more than this from its count.
constexpr std::int64_t checks_between_reports = 1 << 22;
/// What is withdrawn more often than this, as in `longjmp`, is not worth a shortcut.
constexpr std::uint8_t max_withdrawals = 2;

/// How long a list may be for a shortcut from this shape to be added. Where many paths meet, frames
/// give up detail until they are alike.
unsigned room_for(const Shape& shape) {
  switch (shape.knowledge.sight) {
  case Sight::exact:
    return 4;
  case Sight::blurred:
    return shape.held.empty() ? 16 : 8;
  default:
    return 24;
  }
}

unsigned length_of(const Shortcut* newest) { return newest != nullptr ? newest->rank : 0; }

/// The state before an instruction within a segment, as far as it follows from that at the start.
class WorkedOutMachine final : public Machine {
public:
  WorkedOutMachine(Machine& real, const RegisterSet& first) : real_(real), registers_(first) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    return real_.read(address, into);
  }
  const std::uint8_t* view(AddressRange range) override { return real_.view(range); }
  Address pc() override { return pc_; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }

  void stand_at(Address pc) { pc_ = pc; }
  /// After the step's effects have been applied to the frame. No rule reads a register that cannot
  /// be worked out, so a preserved one need only differ from every entry value.
  void advance(const Abi& abi, const Segment::Step& step, Activation& frame) {
    constexpr std::uint64_t junk = 0xa5a5'a5a5'a5a5'a5a5;
    const SlotMask readable = registers_.known;
    advance_registers(abi, step.site->body().instruction, step.maybe, registers_);
    for_each_slot(readable & ~registers_.known, [&](Slot slot) {
      const std::optional<Column> origin = frame.knowledge().provenance.origin_of(slot);
      if (origin || (frame.entry.known & slot_bit(slot)) != 0) {
        registers_.set(slot, origin ? frame.entry[*origin] : frame.entry[slot] ^ junk);
      }
    });
  }

private:
  Machine& real_;
  RegisterSet registers_;
  Address pc_ = 0;
};

} // namespace

BlockInspector::BlockInspector(Oracle& oracle, FlatMachine& machine, std::uintptr_t& mark,
                               std::pmr::memory_resource& shared_arena)
    : Inspector(oracle, false), machine_(machine), mark_(mark), tester_(abi_, machine),
      shared_arena_(shared_arena) {}

void BlockInspector::after_shortcut(const Shortcut& shortcut, const Segment& segment) {
  if (shortcut.is_testing) {
    machine_.stand_at(segment.first->pc);
    start_testing(*segment.first, machine_);
  }
  if (checks_ > next_report_) {
    const std::lock_guard lock(oracle_);
    report_checks();
    next_report_ = checks_ + checks_between_reports;
  }
}

const Shortcut* BlockInspector::own_shortcuts(const ShortcutList& list) const {
  const auto found = own_lists_.empty() ? own_lists_.end() : own_lists_.find(&list);
  return found != own_lists_.end() ? found->second : nullptr;
}

bool BlockInspector::has_room(const ShortcutList& list, const Shape& shape) const {
  return length_of(list.newest) + length_of(own_shortcuts(list)) < room_for(shape);
}

/// Gives the frame a shape, which is made vaguer until it has a shortcut or there is room for one.
template <typename Registers>
const Shortcut* BlockInspector::search(const ShortcutList& list, Activation& frame,
                                       Registers& registers) {
  if (frame.shape == nullptr) {
    const std::lock_guard lock(oracle_);
    frame.shape = oracle_.shapes.find(*frame.own, frame.caller_sp);
  }
  const Shortcut* own = own_shortcuts(list);
  const Shortcut* shared = list.newest.load(std::memory_order_acquire);
  for (;; frame.shape = frame.shape->vaguer) {
    for (const Shortcut* newest : {own, shared}) {
      if (const Shortcut* shortcut = find(newest, frame, registers, machine_.has_company())) {
        return shortcut;
      }
    }
    if (length_of(own) + length_of(shared) < room_for(*frame.shape) ||
        frame.shape->vaguer == frame.shape) {
      return nullptr;
    }
  }
}

void BlockInspector::run_otherwise(Segment& segment) {
  tracker_.follow_stack_pointer(machine_);
  Activation& frame = tracker_.stack().top();
  machine_.stand_at(segment.first->pc);
  current_ = nullptr;
  if (!frame.has_truth()) {
    if (!segment.has_run_without_truth.exchange(true, std::memory_order_relaxed)) {
      const std::lock_guard lock(oracle_);
      for (const Segment::Step& step : segment.steps) {
        visit(*step.site, machine_);
      }
      note_missing_truth(*segment.first);
    }
    return;
  }
  if (frame.kind == Activation::Kind::interrupted) {
    const std::lock_guard lock(oracle_);
    judge_segment(segment, RegisterSet(machine_.registers(all_slots)), nullptr);
    return;
  }
  if (const Shortcut* shortcut = search(segment.shortcuts, frame, machine_)) {
    take(*shortcut, segment, frame);
    return;
  }

  const std::lock_guard lock(oracle_);
  const Shape& from = *frame.shape;
  const RegisterSet registers = machine_.registers(all_slots);
  ShortcutBuilder builder(abi_, notebook_.judge(), frame, from, registers);
  const bool is_unseen = from.knowledge.sight == Sight::unseen;
  if (is_unseen) {
    regain_sight(*segment.first, registers, builder);
  }
  judge_segment(segment, registers, &builder);
  builder.conclude(is_unseen || fixes_depth(segment.shortcuts, builder), machine_);
  frame.shape = builder.shortcut().to =
      oracle_.shapes.find(frame.knowledge(), frame.caller_sp, builder.still_held());
  if (segment.first->function->is_provisional) {
    builder.shortcut().instructions = 0;
  }
  if (std::ranges::all_of(segment.steps,
                          [&](const Segment::Step& step) { return is_settled(*step.site); })) {
    remember(segment.shortcuts, builder, frame, machine_);
  }
  current_ = &segment;
  shape_before_ = &from;
  report_checks();
}

void BlockInspector::judge_segment(const Segment& segment, const RegisterSet& registers,
                                   ShortcutBuilder* builder) {
  Activation& frame = tracker_.stack().top();
  WorkedOutMachine state(machine_, registers);
  RegisterSet intact = registers;
  for (const Segment::Step& step : segment.steps) {
    Site& site = *step.site;
    state.stand_at(site.pc);
    if (visit(site, state) && step.is_checked) {
      const RegisterSet& now = state.registers(all_slots);
      if (check_instruction(site, now, state) && builder != nullptr) {
        builder->note_judgement(site,
                                {site.pc, View::interrupted, true, site.function->preserved, now,
                                 frame, frame.knowledge(), state},
                                notebook_.note_of(site, View::interrupted, state));
      }
      start_testing(site, machine_);
      if (builder != nullptr) {
        builder->shortcut().is_testing = true;
      }
    }
    if (builder != nullptr) {
      builder->note_effects(site.body(), intact, frame.knowledge().provenance, segment.watched);
    }
    apply_effects(site, intact, step.maybe);
    intact.known &= ~(site.body().computed | site.body().loaded);
    if (&step != &segment.steps.back()) {
      state.advance(abi_, step, frame);
    }
  }
}

/// Chosen code is entered by a jump, in a frame whose instructions have run unobserved so far.
void BlockInspector::regain_sight(Site& site, const RegisterSet& registers,
                                  ShortcutBuilder& builder) {
  Activation& frame = tracker_.stack().top();
  Judge& judge = notebook_.judge();
  const Slot link = abi_.link_register ? abi_.slot_of(*abi_.link_register) : no_slot;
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

  // A tail call, as from a PLT, starts a function as a call would.
  std::vector<ValueCheck> as_called{{.bits = abi_.wrap(~abi_.ignored_return_bits),
                                     .offset = -pushed,
                                     .source = link,
                                     .column = return_address_column,
                                     .size = static_cast<std::uint8_t>(pushed)}};
  for_each_slot(oracle_.preserved & frame.entry.known,
                [&](Slot slot) { as_called.push_back(unchanged(abi_, slot)); });
  const PreparedRow* row = oracle_.row_at(site, View::interrupted, machine_).row.get();
  Knowledge& known = frame.knowledge();
  const SlotMask waived = known.waived;
  if (site.starts_function &&
      registers.values[sp_] + static_cast<Address>(pushed) == frame.caller_sp &&
      (row == nullptr || (row->ruled() & oracle_.preserved) == 0) &&
      std::ranges::all_of(as_called, is_right)) {
    std::ranges::for_each(as_called, assume);
    known.start(abi_, oracle_.preserved, link, frame.caller_sp);
    known.waived = waived;
    return;
  }

  // Otherwise, as in a trace, the saves that its prologue must have made are all that is known.
  constexpr std::int64_t max_distance = 1 << 13;
  known.provenance.start(0, no_slot);
  for (const Provenance::Home& home : opening_saves(oracle_, frame, machine_)) {
    const auto offset = static_cast<std::int64_t>(home.address - frame.caller_sp);
    const ValueCheck check{.bits =
                               home.origin == return_address_column
                                   ? abi_.wrap(~(abi_.ignored_return_bits | abi_.signature_bits))
                                   : judge.preserved_bits(home.origin),
                           .offset = static_cast<std::int32_t>(offset),
                           .column = home.origin,
                           .size = home.size};
    const Address lowest =
        registers.values[sp_] + static_cast<Address>(abi_.stack_bias) - abi_.red_zone;
    if (std::abs(offset) <= max_distance && home.address >= lowest && is_right(check)) {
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
  const bool is_limited = oracle_.options.visit_limit != 0 && site.under_test;
  const bool wants_samples = oracle_.options.keeps_samples && site.under_test && body.visits < 2;
  return (!is_limited || body.visits > visit_limit_) && !wants_samples && !body.needs_judge &&
         body.withdrawals <= max_withdrawals && traced_categories == 0;
}

/// The evidence must show that a frame's size varies, and samples must have a few of its sizes.
bool BlockInspector::fixes_depth(const ShortcutList& list, const ShortcutBuilder& builder) const {
  const unsigned length = length_of(list.newest) + length_of(own_shortcuts(list));
  return length < 12 &&
         (!builder.has_seen_depths_vary() || (oracle_.options.keeps_samples && length < 3));
}

template <typename Registers>
void BlockInspector::remember(ShortcutList& list, ShortcutBuilder& builder, const Activation& frame,
                              Registers& registers) {
  if (!builder.is_whole() || !has_room(list, *builder.shortcut().from) ||
      !tester_.passes(builder.shortcut(), frame, registers, true)) {
    return;
  }
  const bool is_private = builder.is_private();
  Shortcut& kept = builder.keep(is_private ? own_arena_ : shared_arena_);
  kept.older = is_private ? own_shortcuts(list) : list.newest.load();
  kept.rank = static_cast<std::uint8_t>(length_of(kept.older) + 1);
  if (is_private) {
    own_lists_[&list] = &kept;
  } else {
    list.newest.store(&kept, std::memory_order_release);
  }
}

bool BlockInspector::check_call_site(std::size_t depth, Machine& machine) {
  const Activation& callee = tracker_.stack().at(depth);
  Activation& caller = tracker_.stack().at(depth - 1);
  Site& call = *callee.call_site;
  if (caller.kind == Activation::Kind::interrupted || !call.has_body()) {
    return Inspector::check_call_site(depth, machine);
  }
  ShortcutList& list = call.body().call_shortcuts;
  EntryRegisters registers{callee.entry};
  const Shortcut* shortcut =
      find(list.newest.load(std::memory_order_acquire), caller, registers, false);
  if (shortcut != nullptr || (shortcut = search(list, caller, registers)) != nullptr) {
    caller.shape = shortcut->to;
    return shortcut->instructions != 0;
  }

  const std::lock_guard lock(oracle_);
  const Shape& from = *caller.shape;
  const RegisterSet at_call = callee.entry.unpack();
  ShortcutBuilder builder(abi_, notebook_.judge(), caller, from, at_call);
  const bool is_compared = Inspector::check_call_site(depth, machine);
  if (is_compared) {
    builder.note_judgement(call,
                           {call.pc, View::from_callee, call.under_test, call.function->preserved,
                            at_call, caller, caller.knowledge(), machine},
                           notebook_.note_of(call, View::from_callee, machine));
  }
  builder.conclude(fixes_depth(list, builder), machine);
  std::vector<ValueCheck> held = builder.still_held();
  std::erase_if(held, [&](const ValueCheck& check) {
    return check.source != no_slot && !oracle_.shapes.survives_calls(check);
  });
  caller.shape = builder.shortcut().to =
      oracle_.shapes.find(from.knowledge, shape_caller_sp, std::move(held));
  if (is_settled(call)) {
    remember(list, builder, caller, registers);
  }
  return is_compared;
}

void BlockInspector::on_withdrawn(Site& site) {
  SiteBody& body = site.body();
  if (body.withdrawals > max_withdrawals) {
    return;
  }
  ++body.withdrawals;
  const auto clear = [&](ShortcutList& list) {
    list.newest = nullptr;
    own_lists_.erase(&list);
  };
  clear(body.call_shortcuts);
  for (Segment* segment : site.function->detail().segments) {
    if (segment->first->pc <= site.pc && site.pc <= segment->steps.back().site->pc) {
      clear(segment->shortcuts);
    }
  }
}

void BlockInspector::arrive_near_delay_slot(std::uintptr_t mark, Site& to) {
  Site& from = *reinterpret_cast<Site*>(mark & ~awaits_delay_slot);
  if ((mark & awaits_delay_slot) != 0 && to.pc == from.end()) {
    mark_ = reinterpret_cast<std::uintptr_t>(&from);
    return;
  }
  tracker_.follow(from, to, machine_);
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
  if (pc == segment->first->pc) {
    frame.shape = shape_before_->unverified;
  } else {
    revise(frame, {Revision::Kind::cut_short});
  }
}

void BlockInspector::before_signal(Address pc) {
  const std::lock_guard lock(oracle_);
  if (auto* from = reinterpret_cast<Site*>(mark_ & ~awaits_delay_slot)) {
    const bool awaits_slot = (mark_ & awaits_delay_slot) != 0;
    if (awaits_slot && pc == from->end()) {
      cut_transfers_.push_back({from, machine_.value(sp_)});
    } else if (!awaits_slot || pc != from->pc) {
      arrive(oracle_.sites.place(pc));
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
    const std::lock_guard lock(oracle_);
    machine_.stand_at(pc);
    enter_handler(interrupted_pc_, interrupted_, oracle_.sites.place(pc), machine_);
  }
}

void BlockInspector::after_fork(bool has_new_stack) {
  tracker_.disown();
  notebook_.forget_all();
  own_lists_.clear();
  reported_checks_ = checks_;
  if (has_new_stack) {
    tracker_.restart();
  }
}

} // namespace jitrig
