#include "harness/cli/ctest_listing.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/verdict.hpp"
#include "harness/scenario/scenario.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// A bracket argument, in which CMake expands nothing.
std::string cmake_quote(const std::string& word) {
  std::string bar = "=";
  while ((word + ']').find(']' + bar + ']') != std::string::npos) {
    bar += '=';
  }
  // CMake drops a newline that directly follows the opening bracket.
  return fmt::format("[{0}[{1}{2}]{0}]", bar, word.starts_with('\n') ? "\n" : "", word);
}

} // namespace

std::string ctest_declaration(const Cell& cell, const std::vector<std::string>& command) {
  const Result names = empty_result(cell);
  const std::string name = cmake_quote(harmless_line(cell_name(names)));
  std::string text = "add_test(" + name;
  for (const std::string& word : command) {
    text += ' ' + cmake_quote(word);
  }
  const auto folder =
      std::filesystem::absolute(cell.scenario->path).lexically_normal().parent_path();
  const std::string labels = fmt::format("scenario;{};{};{};{}", names.target, names.engine,
                                         names.debugger, folder.filename().string());
  return fmt::format("{})\nset_tests_properties({} PROPERTIES LABELS {} SKIP_RETURN_CODE {})\n",
                     text, name, cmake_quote(labels), exit_status::nothing_checked);
}

} // namespace jitrig
