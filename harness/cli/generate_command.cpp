// The manual page and the shell completion, from the options that the commands declare.

#include "harness/cli/command.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/files.hpp"
#include "harness/support/outputs.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

constexpr std::string_view manual_template = R"(.TH JITRIG 1 "" "jitrig {version}"
.SH NAME
jitrig \- test JIT debug information on any CPU
.SH SYNOPSIS
.B jitrig
.I COMMAND
.RI [ OPTION ...]
.br
.B jitrig \-\-version
.SH DESCRIPTION
jitrig runs generated code under emulation, and checks at every instruction that a debugger, a
profiler or an exception would find the right caller. The truth comes from execution, never from
the tables under test.
.PP
The targets are {targets}.
Usual spellings and GNU triples work too.
.SH COMMANDS
{commands}.SH EXIT STATUS
.TP
0
All that ran held.
.TP
1
A FAIL, XPASS or TIMEOUT, or with \-\-strict an UNSUPPORTED.
.TP
2
An ERROR, bad usage, bad input or a missing tool.
.TP
4
Nothing was checked.
.SH ENVIRONMENT
.TP
.B JITRIG_TRACE
The default for \-\-trace.
.TP
.B NO_COLOR
Turns colour off, unless \-\-color is always.
.TP
.B TMPDIR
Where sockets and working files go. They are removed even when jitrig is killed.
.SH EXAMPLES
.nf
jitrig run first\-trace \-\-target aarch64
jitrig check \-\- ./luajit hot.lua
.fi
.SH SEE ALSO
.BR gdb (1),
.BR qemu\-user (1),
and the guides in share/doc/jitrig under the installation's prefix.
)";

constexpr std::string_view completion_template = R"(# Completion of jitrig's commands, for bash.

_jitrig_offer_words() {{
  local listed=${{current%"${{current##*,}}"}}
  mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$1" -- "${{current##*,}}")
}}

_jitrig_offer_paths() {{
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}}

_jitrig() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} options=
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _jitrig_offer_words '{commands} --help --version'
    return
  fi
  if [[ $current == = ]]; then
    current=
  elif [[ $previous == = ]]; then
    previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  case "${{COMP_WORDS[1]}} $previous" in
{values}  esac
  case ${{COMP_WORDS[1]}} in
{options}  esac
  if [[ $current == -* && " ${{COMP_WORDS[*]:0:COMP_CWORD}} " != *" -- "* ]]; then
    _jitrig_offer_words "$options"
  else
    _jitrig_offer_paths -f
  fi
}}

complete -F _jitrig jitrig
)";

std::vector<std::string> all_target_names() {
  std::vector<std::string> names;
  for (const Target* target : all_targets()) {
    names.push_back(target->abi.name);
  }
  return names;
}

std::string roff_text(std::string_view text) {
  std::string escaped = text.starts_with('.') || text.starts_with('\'') ? "\\&" : "";
  for (const char letter : text) {
    escaped += letter == '-' ? "\\-" : letter == '\\' ? "\\e" : std::string(1, letter);
  }
  return escaped;
}

std::string manual_section(const NamedCommand& named) {
  std::string usage = named.name + " [OPTION...]";
  std::string entries;
  for (const Option& option : named.command->options()) {
    const bool is_positional = !option.names.starts_with('-');
    if (is_positional) {
      const bool is_list = std::holds_alternative<std::vector<std::string>*>(option.value);
      const std::string word = option.names + (is_list ? "..." : "");
      usage += option.required ? ' ' + word : " [" + word + ']';
    }
    entries += fmt::format(
        ".TP\n\\fB{}\\fR{}\n{}.{}\n", roff_text(option.names),
        is_positional || option.value_name.empty()
            ? ""
            : " \\fI" + roff_text(option.value_name) + "\\fR",
        roff_text(option.help),
        option.choices.empty() ? "" : roff_text(" Values: " + join(option.choices, ", ") + '.'));
  }
  return fmt::format(".SS jitrig {}\n{}.\n{}", roff_text(usage),
                     roff_text(named.command->summary()), entries);
}

std::string manual_page() {
  std::string commands;
  for (const NamedCommand& named : all_commands()) {
    commands += manual_section(named);
  }
  return fmt::format(manual_template, fmt::arg("version", JITRIG_VERSION),
                     fmt::arg("targets", join_as_prose(all_target_names())),
                     fmt::arg("commands", commands));
}

/// The shell command that offers an option's values.
std::string value_completion(const Option& option) {
  if (!option.choices.empty() || option.value_name.starts_with("TARGET")) {
    return "_jitrig_offer_words " +
           shell_quote(join(option.choices.empty() ? all_target_names() : option.choices, " "));
  }
  if (option.value_name == "DIR") {
    return "_jitrig_offer_paths -d";
  }
  return std::holds_alternative<std::filesystem::path*>(option.value) ? "_jitrig_offer_paths -f"
                                                                      : ":";
}

std::string bash_completion() {
  std::vector<std::string> commands;
  std::string values;
  std::string options;
  for (const NamedCommand& named : all_commands()) {
    commands.push_back(named.name);
    std::vector<std::string> names{"--help"};
    for (const Option& option : named.command->options()) {
      for (const std::string_view name : split(option.names, ',')) {
        if (!name.starts_with('-')) {
          continue;
        }
        names.emplace_back(name);
        if (!std::holds_alternative<bool*>(option.value)) {
          values += fmt::format("    '{} {}') {}; return ;;\n", named.name, name,
                                value_completion(option));
        }
      }
    }
    options += fmt::format("    {}) options='{}' ;;\n", named.name, join(names, " "));
  }
  return fmt::format(completion_template, fmt::arg("commands", join(commands, " ")),
                     fmt::arg("values", values), fmt::arg("options", options));
}

class GenerateCommand final : public Command {
public:
  std::string summary() const override { return "Print the manual page, or completion for bash"; }

  std::vector<Option> options() override {
    return {{"WHAT", &what_, "WHAT", "What to print", true, {"manual", "completion"}},
            {"-o,--output", &output_, "FILE", "Write it to this file"}};
  }

  int run() override {
    const std::string text = what_ == "manual" ? manual_page() : bash_completion();
    require_replaceable(output_, what_ == "manual" ? "a manual page" : "a completion script",
                        [&](std::string_view old) {
                          return old.starts_with(what_ == "manual" ? ".TH JITRIG 1"
                                                                   : "# Completion of jitrig");
                        });
    output_.empty() ? fmt::print("{}", text) : write_file(output_, text);
    return exit_status::held;
  }

private:
  std::string what_;
  std::filesystem::path output_;
};

} // namespace

std::unique_ptr<Command> make_generate_command() { return std::make_unique<GenerateCommand>(); }

} // namespace jitrig
