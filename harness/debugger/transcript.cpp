#include "harness/debugger/transcript.hpp"

#include <fcntl.h>
#include <fmt/core.h>

namespace jitrig {

Transcript::Transcript(const std::filesystem::path& file)
    : file_(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (!file_.is_open()) {
    throw_system_error("cannot create " + file.string());
  }
}

void Transcript::add(std::string_view prefix, std::string_view line) {
  const std::string entry = fmt::format("{}{}\n", prefix, line);
  if (file_.is_open() && !file_.write_all(entry)) {
    throw_system_error("cannot write the debugger's transcript");
  }
  if (text_.size() > 2 * kept_bytes) {
    text_.replace(0, text_.find('\n', text_.size() - kept_bytes), "[earlier lines left out]");
  }
  text_ += entry;
}

} // namespace jitrig
