#pragma once

#include "targets/bytes.hpp"

#include <optional>

namespace jitrig::x86 {

/// The size of a VEX or EVEX instruction, or of one in the 0F maps to which extensions are still
/// being added. Capstone lacks many of these, and none of them changes the flow.
std::optional<std::size_t> size_of_extension(ByteView code, bool is_64);

/// The ModRM byte, and the SIB byte and displacement that it asks for.
std::size_t size_of_modrm(std::uint8_t modrm, std::uint8_t sib, bool addresses_16);
bool is_legacy_prefix(std::uint8_t byte);

bool is_evex(ByteView code, bool is_64);

/// False when the stack pointer is surely no register operand that can be loaded.
bool may_name_stack_pointer(ByteView code, bool is_64);

} // namespace jitrig::x86
