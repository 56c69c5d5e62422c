#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace jitrig {

/// The Debian package that each file belongs to, or an empty name. dpkg's lists are looked for in
/// the nearest folder above the file that has var/lib/dpkg, so a sysroot may bring its own.
std::vector<std::string> find_packages(const std::vector<std::filesystem::path>& files);

} // namespace jitrig
