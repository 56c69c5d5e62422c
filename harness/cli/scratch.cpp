#include "harness/cli/scratch.hpp"

#include "harness/support/error.hpp"
#include "harness/support/process.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>

namespace jitrig {
namespace {

[[noreturn]] void clean_up_after_parent(const FileDescriptor& lifeline,
                                        const std::filesystem::path& folder) {
  // In a session of its own, it survives Ctrl-C and a signal to jitrig's process group.
  setsid();
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != lifeline.get()) {
      close(stream);
    }
  }
  lifeline.read_all();
  // An emulator or a debugger that is still dying may create a file under us.
  constexpr int attempts = 20;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    std::error_code error;
    std::filesystem::remove_all(folder, error);
    if (!error) {
      break;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  _exit(0);
}

} // namespace

Scratch::Scratch() {
  try {
    folder_.emplace();
  } catch (const Error&) {
    return; // A command that needs a temporary directory will meet the same error, and report it.
  }
  TemporaryDirectory::parent = folder_->path();
  Pipe pipe = Pipe::open();
  janitor_ = fork();
  if (janitor_ == 0) {
    pipe.write_end = {};
    clean_up_after_parent(pipe.read_end, folder_->path());
  }
  lifeline_ = std::move(pipe.write_end);
}

Scratch::~Scratch() {
  const int cause = errno;
  TemporaryDirectory::parent.clear();
  folder_.reset();
  if (janitor_ > 0) {
    kill(janitor_, SIGKILL);
    while (waitpid(janitor_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  errno = cause;
}

} // namespace jitrig
