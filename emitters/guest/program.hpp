#pragma once

// What a guest is made of: functions, the debug objects that describe them, and what `main` does
// with both. The shortest program:
//
//   Program program;
//   program.functions = {{.name = "F", .code = Stub{.frame = {.saves = 3}, .body = {{.line =
//   2}}}}}; program.actions = {Register{.objects = {"F"}}, Call{.function = "F"}}; const Guest
//   guest = build_guest(program, target);

#include "emitters/guest/managed.hpp"
#include "emitters/guest/stub.hpp"
#include "targets/target.hpp"

#include <jitrig/emit.hpp>

#include <functional>
#include <map>
#include <stdexcept>
#include <variant>

namespace jitrig::guest {

struct BuiltFunction;

/// Functions by name, each with its mode bit.
using SymbolTable = std::map<std::string, Address, std::less<>>;

/// Machine code as given, with rows as given.
struct RawCode {
  struct Piece {
    enum class Kind : std::uint8_t { bytes, call, jump, address };

    Kind kind = Kind::bytes;
    Bytes bytes{};
    std::string symbol{};
    /// With `at` counted from the end of this piece, as a directive after it would be.
    std::vector<FrameEvent> events{};
    std::uint32_t line = 0;
  };

  std::vector<Piece> pieces{};
  std::vector<FrameEvent> events{}; ///< With `at` from the function's start.
  std::vector<emit::Line> lines{};
};

/// Code from a compiler, which brings its own debug object.
struct CompiledCode {
  struct Linked {
    Bytes image{};
    Bytes object{};
    std::vector<emit::Function> functions{}; ///< Without events.
  };

  std::uint64_t size = 0; ///< At least that of the linked image.
  std::uint64_t alignment = 16;
  SymbolTable exports{}; ///< From the image's start.
  std::function<Linked(Address origin, const SymbolTable& symbols)> link{};
};

struct Function {
  std::string name{};
  std::variant<Stub, RawCode, CompiledCode, ManagedCode> code{};
  std::string file{};     ///< By default the name, with ".src".
  std::uint32_t line = 0; ///< Of the prologue; by default the first statement's.
  /// Part of the executable, and never registered.
  bool is_host = false;
  /// The target of the other instruction set, for ARM code among Thumb and the reverse.
  const Target* instruction_set = nullptr;
  std::string at{};                 ///< An earlier function, whose address this one reuses.
  std::optional<Address> address{}; ///< Or a fixed one, away from the guest's own memory.
  /// Changes what the debug object says of the function, and leaves its code alone.
  std::function<void(BuiltFunction&)> edit{};
};

inline std::string file_of(const Function& function) {
  return function.file.empty() ? function.name + ".src" : function.file;
}

/// A function that no `Object` lists gets one of its own name, with the default shape.
struct Object {
  std::string name{};
  std::vector<std::string> functions{};
  emit::Options options{};
  /// Has its symbols name function descriptors, where the ABI has them.
  bool function_descriptors = false;
  bool wrong_byte_order = false;
  std::function<void(Bytes&)> edit{}; ///< Damages the finished file.
};

enum class Notify : std::uint8_t { each, last, none };

/// What is wrong with the list when the debugger hears of the action's last entry.
enum class LinkFault : std::uint8_t {
  none,
  lost_entry,   ///< The entry that was first has dropped out, as after a race.
  no_back_link, ///< The entry that was first does not point back.
  cycle,
  wild_pointer,
};

/// A way to publish code.
enum class Channel : std::uint8_t { gdb, register_frame, jitdump, perf_map };

/// Copies the objects' code into place, unless it is there, and publishes it.
struct Register {
  std::vector<std::string> objects{};
  Notify notify = Notify::each;
  LinkFault fault = LinkFault::none;
  /// Uses a second descriptor and registration function, local ones of the same names.
  bool second_descriptor = false;
  bool copies_code = true; ///< False leaves that to a later `Load`.
  std::vector<Channel> through{Channel::gdb};
  Bytes frame_table{}; ///< For `__register_frame`, in place of the one that the rows make.
};

/// Takes back what can be taken back, and leaves the code.
struct Unregister {
  std::vector<std::string> objects{};
  Notify notify = Notify::each;
};

/// Copies the code into place and tells nobody.
struct Load {
  std::vector<std::string> objects{};
};

/// Overwrites the code with zeros, registered or not.
struct Free {
  std::vector<std::string> objects{};
};

using RegisterValues = std::map<DwarfRegister, std::uint64_t>;

/// Has `interpreter` call the function, or jump to it if it is a trace.
struct Call {
  std::string function{};
  std::int64_t argument = 0;
  /// Any other result makes the guest exit with `wrong_result_status`.
  std::optional<std::int64_t> result{};
};

/// Enters a function in a state taken from another program. The guest makes a real call with
/// `caller`'s registers, loads `registers`, and jumps. It exits when that call returns.
struct Replay {
  std::string function{};
  std::uint64_t offset = 0;
  RegisterValues caller{}; ///< Before the call; may include the stack pointer.
  RegisterValues registers{};
  std::optional<Address> return_address_at{};     ///< A slot of a frame that is already built.
  std::vector<DwarfRegister> return_address_in{}; ///< Integer registers with a copy of it.
};

using Action = std::variant<Register, Unregister, Load, Free, Call, Replay>;

/// Readable and writable memory at a fixed address.
struct MemoryBlock {
  Address address = 0;
  std::uint64_t size = 0;
  Bytes contents{}; ///< Zeros follow.
};

/// Beside its own functions, a program may call the host's `helper`, which returns its argument,
/// and `quit`, which ends the process with status zero.
struct Program {
  std::vector<Function> functions{};
  std::vector<Object> objects{};
  std::vector<Action> actions{};
  std::vector<MemoryBlock> memory{};
  FrameShape interpreter{.saves = 2, .locals = 32};
  /// Handles SIGALRM. By default the host's `signal_handler` does, if any stub sends the signal.
  std::string signal_handler{};
};

constexpr int wrong_result_status = 3;

/// A mistake in a `Program`.
class ProgramError : public std::invalid_argument {
public:
  struct Subject {
    std::string function{};
    std::string object{};
    std::optional<std::size_t> action{};
  };

  ProgramError(Subject subject, const std::string& message)
      : std::invalid_argument(message), subject_(std::move(subject)) {}

  const Subject& subject() const { return subject_; }

private:
  Subject subject_;
};

} // namespace jitrig::guest
