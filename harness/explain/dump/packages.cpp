// `dpkg-query --search` does not know that /lib is /usr/lib, and needs more of a sysroot than
// lists.

#include "harness/explain/dump/packages.hpp"

#include <fstream>
#include <map>

namespace jitrig {
namespace {

constexpr std::string_view dpkg_lists = "var/lib/dpkg/info";

/// The positions of files in the caller's list, by their path from a root.
using WantedFiles = std::multimap<std::string, std::size_t, std::less<>>;

/// A package may list in /lib what now lies in /usr/lib.
std::string_view without_usr(std::string_view path) {
  return path.substr(path.starts_with("/usr/") ? 4 : 0);
}

void search_lists(const std::filesystem::path& root, const WantedFiles& wanted,
                  std::vector<std::string>& packages) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(root / dpkg_lists, ignored)) {
    if (entry.path().extension() != ".list") {
      continue;
    }
    const std::string name = entry.path().stem();
    std::ifstream list(entry.path());
    for (std::string line; std::getline(list, line);) {
      for (auto [file, end] = wanted.equal_range(without_usr(line)); file != end; ++file) {
        packages[file->second] = name.substr(0, name.find(':'));
      }
    }
  }
}

} // namespace

std::vector<std::string> find_packages(const std::vector<std::filesystem::path>& files) {
  std::map<std::filesystem::path, WantedFiles> by_root;
  for (std::size_t index = 0; index < files.size(); ++index) {
    std::error_code ignored;
    const std::filesystem::path file = std::filesystem::canonical(files[index], ignored);
    std::filesystem::path root = file.parent_path();
    while (root.has_relative_path() && !std::filesystem::is_directory(root / dpkg_lists, ignored)) {
      root = root.parent_path();
    }
    const std::string path = '/' + file.lexically_relative(root).string();
    // Reading the lists takes longer than linting a small file of the user's own.
    for (const std::string_view top : {"/usr/", "/lib", "/bin/", "/sbin/", "/opt/", "/boot/"}) {
      if (path.starts_with(top)) {
        by_root[root].emplace(without_usr(path), index);
      }
    }
  }
  std::vector<std::string> packages(files.size());
  for (const auto& [root, wanted] : by_root) {
    search_lists(root, wanted, packages);
  }
  return packages;
}

} // namespace jitrig
