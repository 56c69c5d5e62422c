#include "harness/cli/artifacts.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace jitrig {
namespace {

constexpr std::string_view result_file = "result.json";
constexpr std::size_t longest_folder_name = 120;

std::string folder_name(const Result& result) {
  std::string name = cell_name(result);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '-');
  name.erase(0, name.size() - std::min(name.size(), longest_folder_name));
  return name.substr(std::min(name.find_first_not_of('-'), name.size() - 1));
}

bool holds_same_cell(const std::filesystem::path& folder, const Result& result) {
  try {
    const auto earlier = parse_json_report(read_text_file(folder / result_file), result_file);
    return earlier.size() == 1 && cell_name(earlier[0]) == valid_utf8(cell_name(result));
  } catch (const Error&) {
    return false;
  }
}

std::filesystem::path claim_folder(const std::filesystem::path& root, const Result& result) {
  std::filesystem::create_directories(root);
  const std::string name = folder_name(result);
  for (int attempt = 1;; ++attempt) {
    auto folder = root / (attempt == 1 ? name : fmt::format("{}.{}", name, attempt));
    if (holds_same_cell(folder, result)) {
      std::filesystem::remove_all(folder);
    }
    if (!std::filesystem::exists(std::filesystem::symlink_status(folder)) &&
        std::filesystem::create_directory(folder)) {
      return folder;
    }
  }
}

void copy_regular_files(const std::filesystem::path& from, const std::filesystem::path& to) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(from)) {
    if (entry.is_regular_file()) {
      const auto copy = to / entry.path().lexically_relative(from);
      std::filesystem::create_directories(copy.parent_path());
      std::filesystem::copy_file(entry.path(), copy);
    }
  }
}

} // namespace

std::string keep_artifacts(const std::filesystem::path& work_directory,
                           const std::filesystem::path& root, Result& result) {
  std::filesystem::path folder;
  try {
    folder = claim_folder(std::filesystem::absolute(root), result);
    copy_regular_files(work_directory, folder);
    result.artifacts = folder.lexically_normal().string();
    write_file(folder / result_file, json_report({&result, 1}));
    return "";
  } catch (const std::runtime_error& error) {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
    result.artifacts.clear();
    return error.what();
  }
}

} // namespace jitrig
