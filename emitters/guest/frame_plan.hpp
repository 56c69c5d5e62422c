#pragma once

#include "emitters/guest/workshop.hpp"

namespace jitrig::guest {

constexpr std::string_view interpreter_name = "interpreter";
/// The local that holds the value across system calls. Loop counters follow it.
constexpr int parked_value_local = 0;

/// The frame that a stub runs in. A trace shares its parent's, which therefore has to meet the
/// needs of all its traces.
struct FramePlan {
  FrameRequest request{};
  std::uint32_t grown = 0; ///< On entry, so only in a trace.
  int first_counter = parked_value_local + 1;
  int first_variable = 0; ///< Among the locals, after the counters.
  bool has_traces = false;
};

/// For each stub and for `interpreter`. Throws `ProgramError`.
std::map<std::string, FramePlan, std::less<>> plan_frames(const Workshop& shop);

/// Calls `visit` for each statement, those inside others too.
void for_each_statement(const std::vector<Statement>& body,
                        const std::function<void(const Statement&)>& visit);
inline bool switches_stacks(const Statement& statement) {
  return statement.exit == Exit::start_fiber || statement.exit == Exit::switch_stacks;
}

/// Whether a loop's counter cannot stay in a scratch register.
bool counts_in_memory(const Statement& statement);
/// `Statement::grow`, rounded away from zero.
std::int32_t aligned_growth(const Abi& abi, std::int32_t bytes);

} // namespace jitrig::guest
