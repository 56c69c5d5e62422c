#include "harness/oracle/samples/sampler.hpp"

#include "targets/elf_facts.hpp"

#include <algorithm>
#include <bit>

namespace jitrig {
namespace {

/// Past this many states of one instruction, as under `alloca`, only a depth's magnitude counts.
constexpr std::size_t exact_states = 4;
/// The C runtime's first frames, in which readers stop as they please.
constexpr std::size_t start_up_frames = 2;
/// libgcc moves an interrupted address by a little, to suit its own look-up.
constexpr Address max_adjustment = 8;

std::int32_t magnitude_of(std::int32_t depth) {
  return static_cast<std::int32_t>(std::bit_width(static_cast<std::uint32_t>(depth)));
}

} // namespace

/// Returns whether it is new.
bool Sampler::note_state(Site& site, const Activation& frame, Machine& machine) const {
  SampledStates& states = *site.body().sampled;
  const SampledState now = state_of(frame, machine.value(sp_), machine.value(fp_));
  states.latest = now;
  const bool is_exact = states.all.size() < exact_states;
  const bool is_known = std::ranges::any_of(states.all, [&](SampledState known) {
    return is_exact ? known == now : magnitude_of(known.sp_depth) == magnitude_of(now.sp_depth);
  });
  if (!is_known) {
    states.all.push_back(now);
  }
  return !is_known;
}

TrueFrame Sampler::stopped_frame(const Site& site, Address sp, Memory& memory) {
  const Address pc = abi_.without_mode(site.pc);
  TrueFrame frame{.pc = pc, .named_by = {pc - max_adjustment, pc + max_adjustment}, .sp = sp};
  if (site.instance != nullptr) {
    frame.spot = scribe_.spot_of(site, View::interrupted, memory);
    frame.version = site.instance->versions - 1;
  }
  return frame;
}

TrueFrame Sampler::caller_of(const CallStack& stack, std::size_t depth, Memory& memory) {
  const Activation& callee = stack.at(depth);
  if (callee.kind == Truth::Kind::interrupted) {
    return stopped_frame(sites_.place(callee.return_address), callee.caller_sp, memory);
  }
  const Address pc = abi_.without_mode(callee.return_address);
  const Site* call = callee.call_site;
  if (call == nullptr) {
    return {.pc = pc,
            .named_by = {pc - max_adjustment, pc + 1},
            .sp = callee.caller_sp,
            .is_signal_stub = stack.at(depth - 1).kind == Truth::Kind::interrupted};
  }
  TrueFrame frame = stopped_frame(*call, callee.caller_sp, memory);
  frame.spot.view = View::from_callee;
  frame.named_by = {std::min(frame.pc, pc - 1), pc + 1};
  frame.pc = pc;
  return frame;
}

std::optional<Sample> Sampler::take(Site& site, const CallStack& stack, Machine& machine) {
  const Activation& top = stack.top();
  const bool is_new = site.is_chosen && note_state(site, top, machine);
  // The table of a callee that was not chosen has no verdict, and is trusted only with no frame.
  const bool is_trusted =
      site.is_chosen || machine.value(sp_) + abi_.pushed_by_call() == top.caller_sp;
  if (!is_new && !(awaits_crossing(top) && is_trusted)) {
    return std::nullopt;
  }
  Sample sample{.frames = {stopped_frame(site, machine.value(sp_), machine)},
                .subject = site.is_chosen ? 0U : 1U};
  std::size_t depth = stack.depth() - 1;
  std::size_t through_chosen = 2; // As far as the last caller that a chosen frame has.
  bool is_in_chosen = false;
  std::size_t on_own_stack = max_sampled_frames;
  for (; sample.frames.size() < max_sampled_frames && stack.at(depth).has_truth() &&
         stack.at(depth).kind != Truth::Kind::started;
       --depth) {
    const Activation& callee = stack.at(depth);
    on_own_stack = callee.is_away() ? std::min(on_own_stack, sample.frames.size()) : on_own_stack;
    sample.frames.push_back(caller_of(stack, depth, machine));
    through_chosen = is_in_chosen ? sample.frames.size() : through_chosen;
    is_in_chosen = callee.call_site != nullptr && callee.call_site->is_chosen;
    if (awaits_crossing(callee)) {
      sample.fresh = static_cast<std::uint32_t>(sample.frames.size() + 1);
    }
  }
  const std::size_t count = sample.frames.size();
  sample.is_whole = stack.at(depth).is_first && !stack.at(depth).is_under_start &&
                    !stack.at(depth).has_truth() && on_own_stack == max_sampled_frames;
  // ARM's unwinders do not report the frame that ends a stack, wherever that is.
  const std::size_t optional_frames = sample.is_whole             ? start_up_frames
                                      : elf_facts(abi_).has_exidx ? 1
                                                                  : 0;
  const std::size_t before_start_up = count - std::min(count, optional_frames);
  sample.required = static_cast<std::uint32_t>(
      std::min({std::max(before_start_up, through_chosen), count, on_own_stack}));
  sample.fresh = std::min(std::max(sample.fresh, 2U), sample.required);
  if (awaits_crossing(top)) {
    // The frame that made the call may be the last that a reader must give.
    top.call_site->crossings += sample.required > 2 ? 1 : max_crossings;
  }
  return sample.required > sample.subject + 1 ? std::optional(std::move(sample)) : std::nullopt;
}

void Sampler::note_reach(const CallStack& stack, std::size_t level) {
  for (std::size_t above = 1; above <= level && above < stack.depth(); ++above) {
    if (Site* call = stack.at(stack.depth() - above).call_site) {
      call->crossings = max_crossings;
    }
  }
}

} // namespace jitrig
