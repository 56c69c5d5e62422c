#pragma once

// A command is a file NAME_command.cpp that defines `make_NAME_command`, and a line in
// commands.def. Its options are data, which the parser, the help and the completion all read.

#include "targets/target.hpp"

#include <filesystem>
#include <memory>
#include <string>
#include <variant>

namespace jitrig {

struct Option {
  /// "--jobs", "-j,--jobs", or a positional argument's name, such as "SCENARIO". A positional list
  /// also takes everything after "--".
  std::string names{};
  /// A `bool` is a flag. An option with a list may be repeated.
  std::variant<bool*, std::string*, std::filesystem::path*, std::uint64_t*, double*,
               std::vector<std::string>*>
      value{};
  /// As the help shows it. Completion offers files for FILE and PATH, folders for DIR, and targets
  /// for TARGET. One that ends in ",..." makes a list split at commas.
  std::string value_name{};
  std::string help{};
  bool required = false;
  /// When there are any, the value must be one of them, in any letter case.
  std::vector<std::string> choices{};
};

/// Thrown by a command that took a signal in order to clean up. jitrig then dies of that signal.
struct Interrupted {
  int signal = 0;
};

class Command {
public:
  virtual ~Command() = default;

  virtual std::string summary() const = 0;
  /// They point into the command, and are filled in before `run`.
  virtual std::vector<Option> options() = 0;
  /// Returns the exit status. An exception is printed, and makes it 2.
  virtual int run() = 0;
};

#define JITRIG_COMMAND(name) std::unique_ptr<Command> make_##name##_command();
#include "harness/cli/commands.def"
#undef JITRIG_COMMAND

struct NamedCommand {
  std::string name{};
  std::unique_ptr<Command> command{};
};

std::vector<NamedCommand> all_commands();

/// Throws `Error`, with the nearest name, for an unknown one.
const Target& require_target(std::string_view spelling);
/// Without repeats, in the registry's order. None, or "all", selects every target.
std::vector<const Target*> require_targets(const std::vector<std::string>& spellings);

/// The folder of scenarios that came with this program. Throws `Error` when it is gone.
std::filesystem::path bundled_scenarios();
/// `argument` itself if that file or folder exists, and otherwise the bundled one of that name, so
/// that "first-trace" and "bugs/NAME:broken" work anywhere. Throws `Error` when there is neither.
std::filesystem::path locate_scenario(const std::filesystem::path& argument);

/// How this program was started, for commands that a user can paste.
const std::string& program_name();

/// Parses the arguments, runs the command and returns the exit status.
int run_command_line(int argc, const char* const* argv);

} // namespace jitrig
