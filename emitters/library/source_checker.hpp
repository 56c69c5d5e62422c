#pragma once

#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// Refuses lines, scopes, variables, types and handlers that no reader could use, or that this
/// version of DWARF cannot hold.
Error check_source_level(const Abi& abi, std::span<const Function* const> functions,
                         std::uint8_t version);

inline std::uint32_t size_of(const Abi& abi, const SourceType& type) {
  return type.kind == SourceType::Kind::pointer ? abi.address_size : type.size;
}

/// The one that holds throughout the variable's scope; null if it needs a list, or has none.
const VariableLocation* only_location(const Function& function, const SourceVariable& variable);

} // namespace jitrig::emit
