#include "testing/skips.hpp"

#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"

#include <cstdio>
#include <cstdlib>

namespace jitrig::testing {
namespace {

/// Each line of the list is a glob for a file's name, a space, and a glob for the reason.
bool is_listed_skip(const std::string& list, const std::string& file, const std::string& reason) {
  for (const std::string_view line : split(list, '\n')) {
    const std::size_t space = line.find(' ');
    if (space != std::string_view::npos && !line.starts_with('#') &&
        matches_glob(std::string(line.substr(0, space)), file) &&
        matches_glob(std::string(trim(line.substr(space))), reason)) {
      return true;
    }
  }
  return false;
}

/// CTest calls a test skipped when it sees these words, even if the test has failed.
void tell_ctest_of_skip(int status, void* /*unused*/) {
  if (status == 0) {
    std::puts("test skipped: see above");
  }
}

} // namespace

void leave_out(const std::string& reason, std::source_location place) {
  const std::string file = std::filesystem::path(place.file_name()).filename();
  const char* list = std::getenv("JITRIG_ALLOW_SKIPS");
  if (list != nullptr && *list != '\0' && !is_listed_skip(read_text_file(list), file, reason)) {
    FAIL_CHECK(list << " does not allow this skip:\n" << file << ' ' << reason);
  } else {
    WARN("left out of " << file << ": " << reason);
  }
}

void report_skip(const std::string& reason, std::source_location place) {
  leave_out(reason, place);
  SUCCEED("A test that asserts nothing fails, unless it says why.");
  [[maybe_unused]] static const int once = on_exit(tell_ctest_of_skip, nullptr);
}

} // namespace jitrig::testing
