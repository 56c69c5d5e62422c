#pragma once

#include "harness/support/files.hpp"

#include <sys/types.h>

#include <functional>
#include <optional>
#include <vector>

namespace jitrig {

struct ProcessOptions {
  std::vector<std::string> arguments{}; ///< The first is the program. No shell reads them.
  /// Descriptors for the standard streams; the default shares ours.
  int input = 0;
  int output = 1;
  int errors = 2;
  std::filesystem::path directory{};
  std::vector<std::string> environment{}; ///< "NAME=value" sets, and "NAME" alone removes.
};

struct ProcessEnd {
  int exit_status = 0;
  int signal = 0; ///< The host's number, or zero when it exited.

  bool succeeded() const { return exit_status == 0 && signal == 0; }
  /// "exited with status 3" or "was killed by SIGSEGV".
  std::string describe() const;
  static ProcessEnd from_wait_status(int status);
};

/// A child that outlives neither this object nor the thread that started it, even when jitrig is
/// killed.
class Process {
public:
  /// Throws `Error` when the program cannot be started.
  explicit Process(const ProcessOptions& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  ProcessEnd wait();
  /// Nothing while it runs.
  std::optional<ProcessEnd> poll();
  void send_signal(int signal) const;

private:
  pid_t id_ = -1;
  std::optional<ProcessEnd> end_;
};

struct Pipe {
  FileDescriptor read_end;
  FileDescriptor write_end;

  static Pipe open();
};

/// The two forms of a list of arguments or variables.
std::vector<std::string> strings_of(char* const* pointers);
std::vector<char*> null_terminated(std::vector<std::string>& strings);
/// Ours, with changes as in `ProcessOptions`.
std::vector<std::string> changed_environment(const std::vector<std::string>& changes);

struct ExecCall {
  std::string path{};
  std::vector<std::string> arguments{};
  std::vector<std::string> environment{};
};

/// Blocks and ignores the signals that jitrig was started with, and no others.
void restore_inherited_signals();
/// Does that first. Returns only on failure, with `errno` set.
void replace_process(ExecCall call);
/// What all its threads have used, in the kernel too.
double own_processor_seconds();

FileDescriptor open_null_device();
/// For a child, just after `fork`. False when the parent has already gone.
bool die_with_parent(pid_t parent);

struct ProgramOutput {
  ProcessEnd end{};
  std::string output{};
  std::string errors{};
};

/// Runs a program to its end, with no input, and captures both streams.
ProgramOutput run_program(ProcessOptions options);

/// The first of `names` that is an executable on the PATH, or as written when it has a slash.
std::optional<std::filesystem::path> find_program(const std::vector<std::string>& names);

} // namespace jitrig
