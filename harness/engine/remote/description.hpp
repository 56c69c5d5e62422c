#pragma once

// GDB's target descriptions: XML documents that name and number a target's registers.

#include "targets/engine_binding.hpp"

#include <functional>

namespace jitrig {

/// A "target.xml" in which each register's number is its index in the binding. Registers without a
/// feature are left out.
std::string write_description(const EngineBinding& binding);

struct DescribedRegister {
  std::string name{};
  unsigned number = 0;
  std::size_t size = 0; ///< In bytes.
};

using DocumentSource = std::function<std::optional<std::string>(std::string_view annex)>;

/// The registers of "target.xml" and of what it includes, by ascending number. Empty when a
/// document is missing or malformed.
std::vector<DescribedRegister> read_description(const DocumentSource& source);

} // namespace jitrig
