#pragma once

#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// Lengths and offsets in 32-bit DWARF stay below this.
constexpr std::uint64_t max_dwarf_section_size = 0xfffffff0;

inline Error refuse(ErrorCode code, const Function& function, std::string_view cause) {
  return {code, "function '" + function.name + "': " + std::string(cause)};
}

inline Error refuse(ErrorCode code, const Function& function, std::uint64_t at,
                    std::string_view cause) {
  return refuse(code, function, "at offset " + std::to_string(at) + ", " + std::string(cause));
}

/// ELF and DWARF end their strings with a zero, so none can hold one.
inline bool has_zero_byte(std::string_view text) {
  return text.find('\0') != std::string_view::npos;
}

} // namespace jitrig::emit
