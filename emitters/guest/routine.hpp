#pragma once

#include "emitters/guest/workshop.hpp"

namespace jitrig::guest {

/// Values for callee-saved registers, in the guest's data: a load each is the shortest way to give
/// every one a value of full width.
struct RegisterPool {
  Address address = 0;
  RegisterValues values{};

  static RegisterPool create(Workshop& shop, const RegisterValues& values);
  /// Values that no other pool or register has.
  static RegisterPool distinct(Workshop& shop, const std::vector<DwarfRegister>& registers);
};

/// One function in the making: an assembler, its source lines, and the names that it refers to.
class Routine {
public:
  Routine(Workshop& shop, const Target& target, std::string name, std::string file, Address origin);

  Assembler& code() { return *code_; }
  const Abi& abi() const { return code_->abi(); }
  BuiltFunction& function() { return function_; }

  // The three scratch registers.
  DwarfRegister value() const { return code_->roles().scratch[0]; }
  DwarfRegister temporary() const { return code_->roles().scratch[1]; }
  DwarfRegister spare() const { return code_->roles().scratch[2]; }

  /// The word with that index, from `base` or among the locals.
  MemoryOperand word(DwarfRegister base, int index) const;
  MemoryOperand local(int index) const;

  /// Starts a source line, and gives the text that a debugger is to list for it. `file` is
  /// empty for the function's own.
  void line(std::uint32_t number, const std::string& text, const std::string& file = {});
  /// Starts the next line of the host's source.
  void note(const std::string& text);
  /// The next line is where a breakpoint on the function belongs.
  void end_prologue();
  /// Names the next instruction, for `Workshop::mark`.
  void mark(const std::string& name);

  /// Branches, unless the value meets the condition, to a label that the caller is to bind.
  Label skip_unless(Condition condition);
  void change_value(std::optional<std::int64_t> set, std::int32_t add);

  /// Builds a frame, and takes the argument as the value.
  void enter(const FrameRequest& request);
  /// Uses `temporary`.
  void load_pool(const RegisterPool& pool);
  /// Passes the value and takes the result.
  void call(std::string_view name);
  void call_register(DwarfRegister callee);
  void call_with(std::string_view name, std::uint64_t argument);
  void return_value();

  Unit::Output finish();

private:
  Workshop& shop_;
  std::unique_ptr<Assembler> code_;
  BuiltFunction function_;
  bool prologue_ended_ = false;
};

/// Adds one of the guest's own functions.
void add_host_routine(Workshop& shop, const std::string& name, Role role,
                      std::function<void(Routine&)> write);

bool is_floating(const Abi& abi, DwarfRegister reg);

} // namespace jitrig::guest
