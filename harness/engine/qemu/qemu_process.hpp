#pragma once

#include "harness/engine/launch.hpp"
#include "harness/support/process.hpp"

namespace jitrig {

/// QEMU in user mode, waiting at the guest's first instruction for its one connection. Alone, it
/// serves `--direct`.
class QemuProcess {
public:
  /// Returns once the socket accepts. Throws as `start_qemu` does.
  QemuProcess(const Target& target, const LaunchOptions& options);

  /// A Unix socket in a private directory.
  const std::filesystem::path& socket_path() const { return socket_path_; }
  Process& process() { return process_; }

private:
  void wait_until_listening(const std::string& name, const std::filesystem::path& program);

  TemporaryDirectory directory_;
  std::filesystem::path socket_path_;
  Process process_;
};

} // namespace jitrig
