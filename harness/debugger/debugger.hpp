#pragma once

// A real debugger, as named actions with structured answers.

#include "harness/debugger/probe.hpp"
#include "harness/debugger/transcript.hpp"
#include "harness/support/error.hpp"

#include <memory>
#include <set>
#include <variant>

namespace jitrig {

/// The debugger declined an action, and can go on. Its death is a plain `Error`.
class Refusal : public Error {
public:
  using Error::Error;
};

struct SourceLine {
  std::string file{};
  std::uint64_t line = 0;
};

/// A function's name, a source line, or an address without the mode bit.
using Location = std::variant<std::string, SourceLine, Address>;

struct Breakpoint {
  std::uint64_t id = 0;
  bool pending = false;
  std::vector<Address> addresses{};
};

enum class Motion : std::uint8_t {
  run,
  step_into,
  step_over,
  step_instruction,
  finish,
  /// Runs on without stepping over a breakpoint at the current instruction.
  retry_instruction,
};

struct DebuggerStop {
  enum class Reason : std::uint8_t { breakpoint, arrived, signal, exited, killed };

  Reason reason = Reason::arrived;
  Address pc = 0;
  std::uint64_t breakpoint = 0; ///< The oldest of those that were hit.
  std::string signal{};         ///< Such as "SIGSEGV".
  int exit_status = 0;

  bool is_final() const { return reason == Reason::exited || reason == Reason::killed; }
};

struct StackFrame {
  Address pc = 0;         ///< In a caller, where it will resume.
  std::string function{}; ///< Empty when unknown.
  SourceLine source{};
  bool is_signal_trampoline = false;
};

/// "TRACE_1 x.lua:2", with "??" for an unknown function and "<signal>" for a trampoline.
std::string describe(const StackFrame& frame);
/// One numbered line a frame, with its address.
std::string describe(const std::vector<StackFrame>& backtrace);

/// The first 128 bits of a register.
struct RegisterValue {
  std::uint64_t low = 0;
  std::optional<std::uint64_t> high{};
};

/// Nothing unless `digits` are hexadecimal. More than 16 of them give it a high half.
std::optional<RegisterValue> parse_register_value(std::string_view digits);

struct SavedRegister {
  std::string name{};
  Address address = 0;
};

struct LineStart {
  Address address = 0;
  std::uint64_t line = 0; ///< Zero for none, and for a line of another file.
};

struct ShownInstruction {
  Address address = 0;
  std::string function{};
  std::string text{};
};

struct ShownVariable {
  std::string name{};
  /// Such as "5", "0x10" or "{first = 1, second = 2}". Nothing where the debugger gives none.
  std::optional<std::string> value{};
};

enum class DebuggerFeature : std::uint8_t {
  signed_return_addresses,
  /// Unwinding through the kernel's return trampoline, which has neither a symbol nor rows.
  bare_signal_trampolines,
  /// Knowing that registers other than the integer ones can be callee-saved.
  all_saved_registers,
};

/// Frame 0 is the innermost.
class Debugger {
public:
  Debugger() = default;
  Debugger(const Debugger&) = delete;
  Debugger& operator=(const Debugger&) = delete;
  virtual ~Debugger() = default;

  virtual std::string version() = 0;
  /// Nothing when it can debug the target.
  virtual std::optional<std::string> why_unsupported(const Target& target) = 0;
  /// Once attached: nothing when it has the feature.
  virtual std::optional<std::string> why_lacking(DebuggerFeature feature) = 0;

  /// One of the user's, in the debugger's own language and in jitrig's working directory.
  virtual void run_command(const std::string& command) = 0;

  virtual void attach(const std::filesystem::path& socket) = 0;
  virtual void detach() = 0;

  /// A name or a line that is not known yet makes a pending breakpoint.
  virtual Breakpoint add_breakpoint(const Location& location) = 0;
  virtual void remove_breakpoint(const Breakpoint& breakpoint) = 0;
  /// Has a signal that is usually passed on silently, such as "SIGALRM", stop the guest.
  virtual void stop_at_signal(const std::string& name) = 0;
  /// Passes on the signal that the guest last stopped with.
  virtual DebuggerStop resume(Motion motion) = 0;

  /// Goes past `main`.
  virtual std::vector<StackFrame> backtrace(std::size_t most_frames) = 0;
  /// Whether the debugger has made the frame up, for a function that was left by a tail call.
  virtual bool is_tail_call(std::size_t frame) = 0;
  /// Whether it is a call that was inlined into the next frame.
  virtual bool is_inlined(std::size_t frame) = 0;
  /// The parameters and the locals that are in scope.
  virtual std::vector<ShownVariable> variables(std::size_t frame) = 0;
  virtual bool has_register(const std::string& name) = 0;
  /// Nothing for one that the debugger cannot give.
  virtual std::vector<std::optional<RegisterValue>>
  registers(std::size_t frame, const std::vector<std::string>& names) = 0;
  /// Where the frame keeps its caller's registers. Nothing when the debugger has no such view.
  virtual std::optional<std::vector<SavedRegister>> saved_registers(std::size_t frame) = 0;
  virtual Bytes read_memory(AddressRange range) = 0;

  virtual bool knows_function(const std::string& name) = 0;
  /// Where the line changes in `code`, by address.
  virtual std::vector<LineStart> line_table(const std::string& file, AddressRange code) = 0;
  /// The text of the source line at `address`, as the debugger lists it.
  virtual std::string list(Address address) = 0;
  /// The whole function that the debugger believes to hold `address`.
  virtual std::vector<ShownInstruction> disassemble(Address address) = 0;

  /// Callers' registers that it did not unwind, and that were therefore not compared.
  std::set<std::string> lost_registers;
};

/// Throws `Error`, which names the command that failed.
void run_commands(Debugger& debugger, const std::vector<std::string>& commands);

/// How long a debugger waits for the engine. By default it asks again within seconds, as a busy
/// machine can make it do, and then takes each answer for that to the next request.
inline constexpr int reply_patience_seconds = 3600;

struct DebuggerLaunch {
  DebuggerPrograms programs{};
  std::filesystem::path guest{}; ///< May be empty.
  /// The debugger's working directory, where it finds source files. It must be writable.
  std::filesystem::path directory{};
  std::filesystem::path sysroot{};
};

/// Returns while the debugger is still starting. It reads no init files, loads no scripts and asks
/// no server for symbols. Throws `Unsupported` when it is not installed.
std::unique_ptr<Debugger> start_debugger(DebuggerKind kind, const DebuggerLaunch& launch,
                                         Transcript& transcript);

} // namespace jitrig
