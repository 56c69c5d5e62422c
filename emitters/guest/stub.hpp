#pragma once

// A function, described once for every target. A stub takes one word, its *value*, works on it and
// returns it, as the C function `long f(long)` would.

#include "targets/assembler.hpp"

#include <string>

namespace jitrig::guest {

struct FrameShape {
  /// How many callee-saved registers to save and then overwrite. A target that has fewer saves all.
  unsigned saves = 0;
  unsigned floating_saves = 0;
  std::vector<DwarfRegister> registers{}; ///< Further ones, from `RegisterRoles`' lists.
  std::uint32_t locals = 0;               ///< Raised to what the body needs.
  bool frame_pointer = false;             ///< Implied by `Statement::allocate`.
  bool sign_return_address = false;       ///< Ignored where the ABI has no signatures.
};

enum class Condition : std::uint8_t { always, zero, nonzero };

/// How a statement leaves the function.
enum class Exit : std::uint8_t {
  none,
  ret,
  tail_call, ///< To `Statement::destination`.
  jump,      ///< To `Statement::destination`, a trace whose `parent` is this function.
  resume,    ///< From a trace, to the statement after its parent's jump.
  trap,      ///< Raises SIGILL.
  never,     ///< The statement's call does not return, so nothing follows it.
  /// Parks this frame, and calls `Statement::destination` on the guest's second stack.
  start_fiber,
  /// Parks this frame, and returns from the one that was parked, which has the same shape.
  switch_stacks,
};

/// Puts a variable somewhere.
struct Binding {
  enum class Home : std::uint8_t { stack, saved_register, constant, nowhere };
  /// Each is the value's word, taken another way. A pair has the value, and then one more.
  enum class Type : std::uint8_t { integer, pointer, floating, pair };

  std::string name{};
  Home home = Home::stack;
  Type type = Type::integer; ///< The first binding of a variable decides.
};

/// The function whose code a statement's `body` is.
struct InlinedCall {
  std::string name{};
  std::string file{};
  std::uint32_t line = 0;
  std::optional<Binding> parameter{};
};

enum class Handling : std::uint8_t { none, catches, cleans_up };

/// Does each thing that is asked for, in the order of these members. An empty one is a nop.
struct Statement {
  std::uint32_t line = 0;             ///< Zero continues the previous line.
  Condition when = Condition::always; ///< Tests the value, and may skip the whole statement.
  bool is_cold = false; ///< Its code lies after the function's end, so its scopes have a hole.
  std::optional<std::int64_t> set{};
  std::int32_t add = 0; ///< Within 1,000 of zero.
  unsigned nops = 0;
  /// Moves the stack pointer down, or up when negative. Rounded to the stack's alignment. Not
  /// inside a loop or a condition, where paths with different frames would join.
  std::int32_t grow = 0;
  std::uint32_t allocate = 0;    ///< Like alloca: the amount comes from a register.
  bool signal = false;           ///< Sends the process SIGALRM.
  std::string call{};            ///< Passes the value, and takes the result as the new one.
  bool indirect = false;         ///< Calls through a register.
  unsigned repeat = 1;           ///< How often `body` runs, as a loop when more than once.
  std::vector<Statement> body{}; ///< A block: variables that it starts end with it.
  std::optional<InlinedCall> inlined{};
  bool throws = false; ///< The value.
  /// What becomes of a throw from the statement so far. `handler` runs with the thrown value, and
  /// then the statement goes on or, after cleaning up, the throw does.
  Handling handling = Handling::none;
  std::vector<Statement> handler{};
  std::optional<Binding> let{};  ///< Gives a variable of this block the value, or starts one.
  std::optional<Binding> move{}; ///< Takes one to another home, and spoils the old one.
  Exit exit = Exit::none;
  std::string destination{};
  bool ends_walk = true; ///< Whether the rows say that a fiber's stack ends where it is started.
};

struct Stub {
  FrameShape frame{};
  /// Makes this a trace: it is entered by a jump from that stub, or from "interpreter", and runs in
  /// its parent's frame. `frame` is then unused.
  std::string parent{};
  std::vector<Statement> body{};      ///< Running off its end returns.
  std::optional<Binding> parameter{}; ///< Has the value that the function was given.
};

} // namespace jitrig::guest
