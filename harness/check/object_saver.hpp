#pragma once

#include "harness/check/check.hpp"

namespace jitrig {

/// Writes each registered object to `folder` as NUMBER.elf (or .bin, when it is not ELF), with the
/// code of a NOBITS `.text` beside it as NUMBER.text.bin, where `dump` looks for it. Throws `Error`
/// when the folder cannot be made.
std::unique_ptr<CheckExtension> make_object_saver(const std::filesystem::path& folder);

} // namespace jitrig
