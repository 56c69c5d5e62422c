#pragma once

// Describe generated code, and get an object file that debuggers and unwinders understand.
// Errors are return values; the only exception is std::bad_alloc.

#include <jitrig/frame_event.hpp>
#include <jitrig/source_level.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jitrig::emit {

/// From `at` up to the next entry, the code belongs to this source line.
struct Line {
  std::uint64_t at = 0; ///< Bytes from the function's start.
  std::uint32_t line = 0;
  std::string file{}; ///< Empty for the function's own.
  /// Marks where a breakpoint on the function belongs; without a mark, on its first instruction.
  /// DWARF 2 cannot say this, and leaves the debugger to guess.
  bool ends_prologue = false;
};

/// What a function pointer names under PowerPC's ELFv1.
struct FunctionDescriptor {
  std::uint64_t address = 0;
  std::uint64_t toc = 0;
};

struct Function {
  std::string name{};
  std::uint64_t address = 0; ///< Of the first instruction. Thumb's mode bit may be set.
  std::uint64_t size = 0;
  std::string file{};
  std::vector<Line> lines{}; ///< Ascending by `at`.
  /// Changes to the row that the ABI gives a function on entry, ascending by `at`. An `escape`
  /// may count on a code alignment factor of 1, and a data factor of minus the size of an address.
  std::vector<FrameEvent> events{};

  /// False leaves the function out of the unwind table.
  bool has_rows = true;
  /// Its caller was interrupted rather than making a call, as for a signal's return trampoline.
  bool is_signal_frame = false;
  /// Where it is not the ABI's.
  std::optional<DwarfRegister> return_column{};
  /// The address bits that select the instruction set: 0 for ARM, 1 for Thumb. By default, those
  /// of `address` or of the target.
  std::optional<std::uint8_t> mode_bits{};
  std::optional<FunctionDescriptor> descriptor{};
  /// Bytes from the global entry point to the local one, under PowerPC's ELFv2.
  std::uint8_t local_entry_offset = 0;
  /// It signs its return address with AArch64's key B.
  bool uses_second_key = false;

  std::vector<SourceScope> scopes{};
  std::vector<SourceVariable> variables{}; ///< Parameters in their order.
  std::vector<ExceptionHandler>
      handlers{}; ///< Ascending. Only the process's own unwinder reads them.
};

enum class ObjectType : std::uint8_t { relocatable, executable, shared };
enum class FrameSection : std::uint8_t { eh_frame, debug_frame };

struct Options {
  ObjectType type = ObjectType::executable;
  FrameSection frame_section = FrameSection::eh_frame;
  /// `.eh_frame` gives addresses from the start of `.text`, as LuaJIT's does. GDB reads these;
  /// LLDB and readelf do not.
  bool text_relative = false;
  std::uint8_t dwarf_version = 4; ///< 2 to 5.
  /// Functions at most this far apart share a section, which then claims the bytes between them.
  /// Raise it to the code's alignment, unless other objects' code may lie there.
  std::uint64_t max_padding = 15;
  std::string directory{}; ///< Where relative file names start.
  /// On registering, add the names to /tmp/perf-PID.map.
  bool writes_perf_map = false;
  /// On registering, add the code, lines and rows to a jitdump. See `jitdump_padding`.
  bool writes_jitdump = false;
};

enum class ErrorCode : std::uint8_t {
  none,
  unknown_target,
  bad_option,
  bad_function, ///< Its name, address, size, scopes, variables or handlers, or an overlap.
  bad_line,
  bad_event,
  too_large, ///< For the object format.
  unsupported,
  busy,
};

/// True when something went wrong.
struct [[nodiscard]] Error {
  ErrorCode code = ErrorCode::none;
  std::string message{}; ///< Names the function, the place and the cause.

  explicit operator bool() const { return code != ErrorCode::none; }
};

/// Replaces `object` with an ELF file that describes `functions`, given in any order, or empties it
/// on an error. `target` is a name such as "aarch64", or a GNU triple; it need not be the host.
Error write_object(std::string_view target, std::span<const Function> functions,
                   const Options& options, std::vector<std::uint8_t>& object);

/// The target that this program was built for, or empty when it is none of ours. On 32-bit ARM it
/// is "arm", and a Thumb function's address must have its mode bit.
std::string_view host_target();

/// The DWARF number of a register such as "rbx" or "x19".
std::optional<DwarfRegister> find_register(std::string_view target, std::string_view name);

} // namespace jitrig::emit
