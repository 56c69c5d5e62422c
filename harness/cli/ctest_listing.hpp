#pragma once

#include "harness/runner/cell.hpp"

namespace jitrig {

/// CMake commands that declare a cell as a CTest test, which runs `command`.
std::string ctest_declaration(const Cell& cell, const std::vector<std::string>& command);

} // namespace jitrig
