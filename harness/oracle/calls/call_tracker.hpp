#pragma once

#include "harness/oracle/calls/parked_stacks.hpp"
#include "harness/oracle/calls/transfer.hpp"
#include "harness/oracle/process_lock.hpp"

namespace jitrig {

/// What a tracker asks of whoever judges its frames.
class FrameKeeper {
public:
  FrameKeeper() = default;
  FrameKeeper(const FrameKeeper&) = delete;
  FrameKeeper& operator=(const FrameKeeper&) = delete;
  virtual ~FrameKeeper() = default;

  /// Chosen code has called, and the callee is now on top.
  virtual void on_chosen_call(const Site& chosen, Machine& machine) = 0;
  /// The top frame is returning, and it or its caller is chosen. The caller's frame must be left
  /// holding only what is still true.
  virtual void on_chosen_return(Machine& machine) = 0;
  /// Execution has gone on from the last instruction of a generated function.
  virtual void on_overrun(Site& last) = 0;
  /// The top frame is left for `to`, by a switch or a non-local exit. Its rows may have led there.
  virtual void on_leaving(const Site& to, bool is_on_same_stack, Machine& machine) = 0;
  /// Execution lands at `to` in the frame at `depth`. Those above it are still there.
  virtual void on_landing(std::size_t depth, const Site& from, Site& to, Machine& machine) = 0;
  /// The top frame has waited, and `through` has switched to it. It is about to return.
  virtual void on_resumed(const Site& through, Machine& machine) = 0;
  /// What the frame has shown since belongs to a callee.
  virtual void on_proved_call(Activation& frame, const Activation::PossibleCall& call) = 0;
  /// What the frame showed from this change on was measured against the wrong truth.
  virtual void withdraw(Activation& frame, std::size_t first_change, const char* reason) = 0;
  virtual void revise(Activation& frame, const Revision& revision) = 0;
};

/// Keeps the truth for the stack that a thread is on: a frame for each call in progress. It knows
/// nothing of tables.
class CallTracker {
public:
  /// With `sees_unchosen_code` false, only the transfers of such code are shown to it.
  CallTracker(const Abi& abi, const ShapeTable& shapes, SlotMask preserved, ParkedStacks& parked,
              const ProcessLock& lock, FrameKeeper& keeper, bool sees_unchosen_code);

  /// Control has gone from one site to the other.
  template <typename AnyMachine>
  [[gnu::always_inline]] void follow(Site& from, Site& to, Address sp, AnyMachine& machine) {
    if (from.flow == Flow::ret && TransferClassifier::is_exact_return(stack_.top(), to.pc, sp)) {
      return_from_top(machine);
    } else if (TransferClassifier::is_plain_call(from, to)) {
      follow_call(from, to, sp, machine);
    } else if (TransferClassifier::is_plain_branch(stack_.top(), from, to, sp)) {
      note_sight(to);
    } else {
      follow_jump(from, to, sp, machine);
    }
  }
  /// Before an instruction whose site loads the stack pointer.
  void note_stack_load(const Instruction& instruction, Machine& machine);
  /// Before the top frame is used. One that has gone on to a third stack has been moved or
  /// switched.
  void follow_stack_pointer(Machine& machine) {
    if (stack_.top().is_away()) [[unlikely]] {
      look_while_away(machine.value(sp_), machine);
    }
  }
  /// The kernel has built a frame for a signal, and `first` is about to run. Returns the address of
  /// the trampoline that the handler will return to, where that is known.
  std::optional<Address> enter_handler(Address interrupted_pc, const RegisterSet& interrupted,
                                       Site& first, Machine& machine);
  /// The thread goes on with a stack that has no callers, as a cloned one does.
  void restart();
  /// The evidence of the frames so far is another thread's, as it is in a forked child.
  void disown();
  /// Drops the frames that never returned.
  void finish();

  // For an engine that lets stretches run unseen; in dozes.cpp.
  bool is_located() const { return is_located_; }
  void lose_sight(const Site* last, Machine& machine);
  /// Tries to tell which activation `site` runs in. `decode` gives the instruction at a pc.
  void locate(Site& site, Machine& machine, const std::function<Instruction(Address)>& decode);

  CallStack& stack() { return stack_; }
  const CallStack& stack() const { return stack_; }
  /// The frame at `depth`, with all of its `Truth` filled in.
  Activation& with_surroundings(std::size_t depth);
  /// The callers of the current instruction, innermost first, as far as they are known.
  std::vector<TrueCaller> true_callers(std::size_t limit = max_call_depth) const;

private:
  // These two are out of line, so that `follow` needs no frame.
  template <typename AnyMachine>
  [[gnu::noinline]] void follow_call(Site& from, Site& to, Address sp, AnyMachine& machine) {
    // A delay slot may have changed the return address.
    if (from.delay_slot == DelaySlot::none ||
        machine.value(from.link) + abi_.return_address_offset == from.after()) {
      call(&from, to, from.link, from.after(), sp, machine);
    } else {
      follow_otherwise(from, to, sp, machine);
    }
  }
  template <typename AnyMachine>
  [[gnu::noinline]] void follow_jump(Site& from, Site& to, Address sp, AnyMachine& machine) {
    const Activation& frame = stack_.top();
    if (!has_just_switched_ && classifier_.is_plain_tail_call(frame, from, to, sp, machine)) {
      start_tail_call(to, machine);
      note_sight(to);
    } else if (!has_just_switched_ &&
               classifier_.repeats_possible_call(frame, from, to, sp, machine)) {
      note_sight(to);
    } else {
      follow_otherwise(from, to, sp, machine);
    }
  }
  template <typename AnyMachine>
  [[gnu::always_inline]] Activation& enter(Activation::Kind kind, Site& entry, Slot link,
                                           Address return_address, Address sp,
                                           AnyMachine& machine) {
    const Shape* shape = shapes_.on_entry(link);
    Activation& frame = stack_.push(kind, is_unseen(entry) ? shape->unseen : shape);
    frame.has_own_link = link != link_;
    // A call through another register leaves the caller's own return address where it was.
    const SlotMask carried = frame.has_own_link ? carried_ | slot_bit(link_) : carried_;
    frame.entry.known = machine.copy_registers(carried, frame.entry.values()) | slot_bit(sp_);
    frame.entry.values()[sp_] = frame.caller_sp = sp + pushed_;
    frame.lowest_level = sp;
    frame.return_address = return_address;
    frame.entry[return_address_column] = return_address - abi_.return_address_offset;
    frame.entry_site = &entry;
    return frame;
  }
  /// `site` is null when the return address does not follow it.
  template <typename AnyMachine>
  [[gnu::always_inline]] void call(Site* site, Site& to, Slot link, Address return_address,
                                   Address sp, AnyMachine& machine) {
    if (stack_.top().is_away()) [[unlikely]] {
      look_while_away(sp + pushed_, machine);
      stack_.top().first_change_away = Activation::no_change;
    }
    if (Activation& caller = stack_.top(); !caller.is_away()) {
      caller.lowest_level = std::min(caller.lowest_level, sp);
      caller.highest_level = std::max(caller.highest_level, sp + pushed_);
    }
    enter(Activation::Kind::called, to, link, return_address, sp, machine).call_site = site;
    if (site != nullptr && site->is_chosen) {
      keeper_.on_chosen_call(*site, machine);
    }
  }
  [[gnu::always_inline]] void return_from_top(Machine& machine) {
    const Activation& frame = stack_.top();
    if (frame.touches_chosen_code() || frame.after_doze || stack_.depth() <= unverified_below_) {
      return_with_checks(machine);
    } else {
      stack_.pop();
      stack_.top().doubt_held_checks();
    }
  }
  bool is_unseen(const Site& site) const { return !sees_unchosen_code_ && !site.is_chosen; }
  /// The top frame goes on at `to`.
  [[gnu::always_inline]] void note_sight(const Site& to) {
    if (Activation& top = stack_.top(); is_unseen(to) && top.shape != nullptr) {
      top.shape = top.shape->unseen;
    } else if (is_unseen(to) && top.own->sight != Sight::unseen) {
      top.own->lose_sight(Sight::unseen);
    }
  }

  void follow_otherwise(Site& from, Site& to, Address sp, Machine& machine);
  void add_possible_call(Site& from, Address return_address, Address caller_sp, Machine& machine);
  void act(const Transfer& transfer, Site& from, Site& to, Address sp, Machine& machine);
  void leave_frame(const Transfer& transfer, const Site& from, Site& to, Machine& machine);
  void return_with_checks(Machine& machine);
  void return_past(std::size_t depth, Machine& machine);
  void start_tail_call(Site& to, Machine& machine);
  void follow_moved_return_address(Address sp, Machine& machine);
  void push_unknown();
  // Switches; in switches.cpp.
  void look_while_away(Address sp, Machine& machine);
  bool follow_move(Address sp, Machine& machine);
  Address top_of_frame_left_at(Address sp) const;
  void switch_stacks(const Site& from, Site& to, Address sp, Machine& machine);
  bool resume(ParkedStacks::Parked& parked, const Site* through, Site& to, Address sp,
              Machine& machine);
  void start_stack(Site& to, Address sp, Machine& machine);
  void park(CallStack stack, Machine& machine);
  void park_all(Machine& machine);
  void park_fiber_above(std::size_t depth, Machine& machine);
  void verify_top(Machine& machine);
  void abandon_above(std::size_t depth);
  void revise_top(Revision::Kind kind) { keeper_.revise(stack_.top(), {kind}); }

  void locate_at_entry(Site& site, Address sp, Machine& machine,
                       const std::function<Instruction(Address)>& decode);
  bool rejoin_frame(const Site& site, Address sp);

  const Abi& abi_;
  const ShapeTable& shapes_;
  ParkedStacks& parked_;
  const ProcessLock& lock_;
  FrameKeeper& keeper_;
  CallStack stack_;
  TransferClassifier classifier_;
  Slot sp_;
  Slot fp_;
  Slot link_;
  bool sees_unchosen_code_;
  Address pushed_;
  SlotMask preserved_;
  /// What a callee's view of its caller holds: the above, and registers that describe the machine.
  SlotMask carried_;

  std::uint64_t thread_ = 0; ///< Zero until it parks a stack.
  /// Frames under this depth have waited, and their memory may have been put to other use.
  std::size_t unverified_below_ = 0;
  bool has_just_switched_ = false;
  bool is_located_ = true;
  Address sp_at_doze_ = 0;
  std::size_t depth_at_doze_ = 0;
  const Instance* instance_at_doze_ = nullptr;
};

} // namespace jitrig
