#include "harness/support/outputs.hpp"

#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {

void require_replaceable(const std::filesystem::path& path, std::string_view kind,
                         const std::function<bool(std::string_view)>& is_earlier) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    return;
  }
  if (const std::string contents = read_text_file(path);
      !contents.empty() && !is_earlier(contents)) {
    throw Error(fmt::format("will not replace {}: it is not {} that jitrig wrote",
                            printable(path.string()), kind));
  }
}

bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  std::error_code ignored;
  const auto resolved = [&](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
  };
  return !one.empty() && !other.empty() &&
         (std::filesystem::equivalent(one, other, ignored) ||
          (resolved(one) == resolved(other) && !ignored));
}

} // namespace jitrig
