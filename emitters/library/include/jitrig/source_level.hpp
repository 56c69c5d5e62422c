#pragma once

// What a function may say beyond its lines and its frame. Offsets are bytes from its start.

#include <jitrig/frame_event.hpp>

#include <string>

namespace jitrig::emit {

struct OffsetRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0; ///< The first byte after it.

  friend bool operator==(const OffsetRange&, const OffsetRange&) = default;
};

/// A call that was inlined or, with no name, a block that has variables of its own.
struct SourceScope {
  std::string name{};
  /// Zero for the function itself, and N for its Nth scope, which must come before this one.
  std::uint32_t parent = 0;
  std::vector<OffsetRange>
      ranges{}; ///< Ascending, within the parent's, and apart from its siblings'.
  std::uint32_t call_line = 0;
  std::string call_file{}; ///< Empty for the function's own.

  friend bool operator==(const SourceScope&, const SourceScope&) = default;
};

struct SourceType;

struct SourceMember {
  std::string name{};
  const SourceType* type = nullptr;
  std::uint32_t offset = 0;
};

/// Types are told apart by their addresses, and need last only as long as the call that gets them.
struct SourceType {
  enum class Kind : std::uint8_t { signed_integer, unsigned_integer, floating, pointer, structure };

  Kind kind = Kind::signed_integer;
  std::string name{};                  ///< A pointer has none.
  std::uint32_t size = 0;              ///< A pointer's is the target's.
  const SourceType* pointee = nullptr; ///< Null for void.
  std::vector<SourceMember> members{};
};

/// From `at` up to the next entry, the variable is here.
struct VariableLocation {
  enum class Kind : std::uint8_t {
    optimized_out,
    in_register,
    in_frame,  ///< At the CFA + `value`.
    in_memory, ///< At `reg` + `value`.
    constant,  ///< `value` holds its bits.
  };

  std::uint64_t at = 0;
  Kind kind = Kind::optimized_out;
  DwarfRegister reg = 0;
  std::int64_t value = 0;

  friend bool operator==(const VariableLocation&, const VariableLocation&) = default;
};

struct SourceVariable {
  std::string name{};
  const SourceType* type = nullptr;
  /// Ascending by `at`. It is optimised out before the first.
  std::vector<VariableLocation> locations{};
  std::uint32_t scope = 0; ///< As `SourceScope::parent`.
  bool is_parameter = false;

  friend bool operator==(const SourceVariable&, const SourceVariable&) = default;
};

/// Where an exception goes when it comes out of some calls. Handlers that have the same calls must
/// be neighbours, with one landing pad, and are tried in turn. The pad is given the exception and a
/// selector: zero to clean up, and N when the function's Nth handler catches it.
struct ExceptionHandler {
  enum class Kind : std::uint8_t { clean_up, catch_all, catch_type };

  OffsetRange calls{}; ///< It must hold the last byte before each call's return address.
  std::uint64_t landing_pad = 0;
  Kind kind = Kind::clean_up;
  std::uint64_t type_info = 0; ///< For `catch_type`: the address of its `std::type_info`.

  friend bool operator==(const ExceptionHandler&, const ExceptionHandler&) = default;
};

} // namespace jitrig::emit
