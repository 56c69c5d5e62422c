#pragma once

#include "emitters/guest/frame_plan.hpp"
#include "emitters/guest/routine.hpp"

namespace jitrig::guest {

/// The same on every target.
constexpr std::uint64_t alarm_signal = 14;

/// `pool` holds what the stub puts in the registers that it saved.
void write_stub(Workshop& shop, Routine& routine, const Function& function, const FramePlan& plan,
                const RegisterPool& pool);

/// The mark at which a parent goes on after `child`: a trace, or "" for any.
std::string resume_mark(std::string_view parent, std::string_view child);

/// As a line of source, for `list`.
std::string statement_text(const Statement& statement);

} // namespace jitrig::guest
