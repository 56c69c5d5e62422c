#pragma once

#include <filesystem>

namespace jitrig::testing {

std::filesystem::path source_directory();
std::filesystem::path build_directory();
/// The command-line program that this build made.
std::filesystem::path jitrig_program();

} // namespace jitrig::testing
