#include "harness/oracle/samples/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

using Addresses = std::span<const Address>;

/// `given` starts with what stands in the place of the frame `wanted`, and is not it.
Reading explain_difference(const Sample& sample, std::size_t wanted, Addresses given) {
  using enum Reading::Outcome;
  const auto reading = [&](Reading::Outcome outcome, std::string detail) {
    return reading_of(sample, outcome, wanted - 1, std::move(detail));
  };
  if (given.empty()) {
    return reading(lost_caller, "ends before this frame");
  }
  for (std::size_t later = wanted + 1; later < sample.frames.size(); ++later) {
    if (sample.frames[later].named_by.contains(given.front())) {
      return reading(lost_caller, fmt::format("skips to #{}", later));
    }
  }
  const bool comes_later = std::ranges::any_of(
      given, [&](Address address) { return sample.frames[wanted].named_by.contains(address); });
  return comes_later ? reading(extra_caller, fmt::format("gives {:#x} first", given.front()))
                     : reading(wrong_caller, fmt::format("gives {:#x} instead", given.front()));
}

/// How far a reading got.
std::size_t reach_of(const Reading& reading) {
  return reading.outcome == Reading::Outcome::agrees ? max_sampled_frames : reading.level;
}

} // namespace

Reading reading_of(const Sample& sample, Reading::Outcome outcome, std::size_t level,
                   std::string detail) {
  const std::size_t kept = std::min(std::max<std::size_t>(level + 2, 2), sample.frames.size());
  return {.outcome = outcome,
          .subject = sample.subject,
          .level = static_cast<std::uint32_t>(level),
          .frames = {sample.frames.begin(), sample.frames.begin() + static_cast<long>(kept)},
          .detail = std::move(detail)};
}

Reading compare_with_callers(const Sample& sample, Addresses callers) {
  // Some readers end their list with the zero that ends the stack.
  while (!callers.empty() && callers.back() == 0) {
    callers = callers.first(callers.size() - 1);
  }
  for (std::size_t index = 1; index < sample.frames.size(); ++index) {
    const TrueFrame& frame = sample.frames[index];
    if (!callers.empty() && frame.named_by.contains(callers.front())) {
      callers = callers.subspan(1);
    } else if (!frame.is_signal_stub) {
      return index < sample.required ? explain_difference(sample, index, callers)
                                     : reading_of(sample, Reading::Outcome::agrees, 0);
    }
  }
  return sample.is_whole && !callers.empty()
             ? reading_of(sample, Reading::Outcome::extra_caller, sample.frames.size() - 1,
                          fmt::format("goes on to {:#x}", callers.front()))
             : reading_of(sample, Reading::Outcome::agrees, 0);
}

Reading compare_walk(const Sample& sample, Addresses walk, Address stub) {
  constexpr Address slack = 8; // SPARC's return addresses lie this far past what is saved.
  const auto from_first_in = [&](AddressRange range) {
    return Addresses(std::ranges::find_if(walk, [&](Address pc) { return range.contains(pc); }),
                     walk.end());
  };
  const AddressRange interrupted = sample.frames[0].named_by;
  Addresses rest = from_first_in({stub - slack, stub + 1});
  if (!rest.empty()) {
    rest = rest.subspan(1);
  } else if (rest = from_first_in(interrupted); rest.empty()) {
    rest = from_first_in(sample.frames[1].named_by);
  }
  Reading reading = compare_with_callers(sample, rest);
  // In a recursion, the interrupted instruction may also be where its caller goes on.
  if (!rest.empty() && interrupted.contains(rest.front())) {
    Reading after = compare_with_callers(sample, rest.subspan(1));
    return reach_of(after) >= reach_of(reading) ? after : reading;
  }
  return reading;
}

} // namespace jitrig
