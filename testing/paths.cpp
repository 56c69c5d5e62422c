#include "testing/paths.hpp"

namespace jitrig::testing {

std::filesystem::path source_directory() { return JITRIG_SOURCE_DIR; }

std::filesystem::path build_directory() { return JITRIG_BINARY_DIR; }

std::filesystem::path jitrig_program() { return build_directory() / "jitrig"; }

} // namespace jitrig::testing
