#pragma once

// The `execve` that starts a program in our QEMU, and what the plugin reads back of it.

#include "harness/relay/program.hpp"
#include "harness/support/files.hpp"
#include "harness/support/process.hpp"

namespace jitrig {

/// Descriptors of the process that calls `execve`, which must stay open across it.
struct LaunchFiles {
  int program = -1;
  int channel = -1;

  // A *secluded* process has changed its root, its mounts or its user, so names may no longer lead
  // to jitrig's files. It makes `root` its working folder, from where /proc leads to the other two.
  int root = -1;
  int qemu_folder = -1;
  int plugin = -1;
  int working_folder = -1; ///< To return to.

  bool is_secluded() const { return root >= 0; }
};

/// What a secluded process needs, opened while names still lead there. Some may not be open.
struct Lifelines {
  explicit Lifelines(const CheckSettings& settings);

  FileDescriptor root;
  FileDescriptor qemu_folder;
  FileDescriptor plugin;
};

/// Notes where this process's own loader and libraries are, which QEMU's are taken to be beside.
void find_host_libraries(CheckSettings& settings);

ExecCall qemu_launch(const ResolvedProgram& program, std::vector<std::string> environment,
                     const CheckSettings& settings, const LaunchFiles& files);

struct Launch {
  LaunchFiles files{};
  const Target* target = nullptr;
  std::string name{}; ///< As in `ResolvedProgram`, both.
  std::string path{};
};

/// From the plugin's arguments. Throws `Error`.
Launch read_launch(std::span<char* const> arguments);
/// The program's environment reaches it through QEMU's own, with a disguise on each variable that
/// would affect QEMU itself. This undoes that in place.
void reveal_variable(char* variable);

} // namespace jitrig
