#pragma once

// A stub's blocks, inlined calls and variables. Whatever moves a variable records its location, as
// the assembler does with rows, so the code and its description match by construction.

#include "emitters/guest/routine.hpp"

namespace jitrig::guest {

/// The most that variables need at one time.
struct Room {
  unsigned registers = 0;
  int words = 0;
};

Room room_for_variables(const Stub& stub);

class Scopes {
public:
  struct Local {
    std::size_t index = 0; ///< Into the function's variables.
    Binding::Type type{};
    Binding::Home home = Binding::Home::nowhere;
    std::optional<DwarfRegister> reg{};
    std::optional<int> word{}; ///< Among the frame's locals.
    emit::VariableLocation location{};
  };
  struct Block {
    std::uint32_t scope = 0; ///< As `SourceVariable::scope`.
    std::map<std::string, Local> locals{};
    Room taken{}; ///< With the blocks around it.
  };
  /// The blocks that some code is in, the outermost first.
  using Nest = std::vector<Block>;

  /// Just after the prologue.
  Scopes(Routine& routine, int first_word);

  /// `scope` needs only its name and its call.
  void enter(emit::SourceScope scope);
  void leave();
  /// `constant` is the value, if that is known.
  void let(const Binding& binding, std::optional<std::int64_t> constant = {});
  void move(const Binding& binding);
  /// Binds a parameter in the caller's code, so that it is there at the callee's first instruction.
  void enter_inlined(emit::SourceScope scope, const std::optional<Binding>& parameter);
  void let_parameter(const Binding& binding);

  /// An epilogue takes every home away.
  void hide_variables();
  const Nest& nest() const { return nest_; }
  /// Goes on in the blocks of an earlier place, or after an epilogue.
  void resume(Nest nest);
  /// After the last instruction.
  void finish();

private:
  Local& declare(const Binding& binding);
  void store(Local& local, Binding::Home home, DwarfRegister from,
             std::optional<std::int64_t> constant);
  emit::VariableLocation stack_location(int word) const;
  void describe(std::size_t variable, emit::VariableLocation location);
  void extend_ranges();

  Routine& routine_;
  Assembler& code_;
  BuiltFunction& function_;
  int first_word_;
  std::optional<std::int64_t> locals_from_cfa_;
  Nest nest_{Block{}};
  std::uint64_t ranges_end_ = 0;
};

/// One of a stub's four types, for as long as the program runs.
const emit::SourceType& source_type(const Abi& abi, Binding::Type type);

} // namespace jitrig::guest
