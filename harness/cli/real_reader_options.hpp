#pragma once

#include "harness/check/walker_host.hpp"
#include "harness/cli/command.hpp"

namespace jitrig {

/// The options of `check` that bring in a real unwinder, debugger or profiler.
class RealReaderOptions {
public:
  std::vector<Option> with_options(std::vector<Option> options);
  /// Throws `Error` for options that do not go together, and for a missing tool.
  void add_extensions(CheckExtensions& extensions) const;

private:
  std::vector<std::string> commands_for(DebuggerKind kind) const;

  std::string walker_;
  std::string debugged_walk_;
  std::vector<std::string> debuggers_;
  bool lockstep_ = false;
  std::vector<std::string> commands_;
  DebuggerPrograms programs_;
  std::string profiler_;
  std::filesystem::path perf_;
};

} // namespace jitrig
