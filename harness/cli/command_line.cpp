// The only file that includes CLI11, which is slow to compile.

#include "harness/cli/command.hpp"
#include "harness/cli/scratch.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <csignal>

namespace jitrig {
namespace {

std::string& started_as() {
  static std::string name = "jitrig";
  return name;
}

std::string checked_choice(const Option& option, const std::string& word) {
  if (option.choices.empty()) {
    return word;
  }
  const auto found = std::ranges::find(option.choices, to_lower(trim(word)), to_lower);
  if (found == option.choices.end()) {
    throw Error(
        fmt::format("{}: '{}' is not one of {}", option.names, word, join(option.choices, ", ")));
  }
  return *found;
}

/// Gives an option one word of the command line.
struct Assignment {
  const Option& option;
  const std::string& word;

  void operator()(bool* flag) const { *flag = true; }
  void operator()(std::string* text) const { *text = checked_choice(option, word); }
  void operator()(std::filesystem::path* path) const {
    if (word.empty()) {
      refuse("a path");
    }
    *path = word;
  }
  void operator()(std::uint64_t* number) const {
    const auto parsed =
        word.starts_with("0x") ? parse_unsigned(word.substr(2), 16) : parse_unsigned(word);
    if (!parsed) {
      refuse("a whole number");
    }
    *number = *parsed;
  }
  void operator()(double* number) const {
    const char* end = word.data() + word.size();
    const auto [rest, error] = std::from_chars(word.data(), end, *number);
    if (error != std::errc{} || rest != end || !std::isfinite(*number) || *number < 0) {
      refuse("a number from zero up");
    }
  }
  void operator()(std::vector<std::string>* list) const {
    if (!option.value_name.ends_with(",...")) {
      list->push_back(checked_choice(option, word));
      return;
    }
    for (const std::string_view part : split(word, ',')) {
      list->push_back(checked_choice(option, std::string(trim(part))));
    }
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    throw Error(fmt::format("{}: '{}' is not {}", option.names, word, wanted));
  }
};

bool is_list(const Option& option) {
  return std::holds_alternative<std::vector<std::string>*>(option.value);
}

bool is_positional_list(const Option& option) {
  return is_list(option) && !option.names.starts_with('-');
}

void declare_option(CLI::App& app, const Option& option, bool has_trailing_words) {
  if (bool* const* flag = std::get_if<bool*>(&option.value)) {
    app.add_flag(option.names, **flag, option.help);
    return;
  }
  const auto assign = [option](const CLI::results_t& words) {
    if (is_list(option)) {
      std::get<std::vector<std::string>*>(option.value)->clear(); // Of its default.
    }
    for (const std::string& word : words) {
      std::visit(Assignment{option, word}, option.value);
    }
    return true;
  };
  const std::string help = option.choices.empty()
                               ? option.help
                               : fmt::format("{} [{}]", option.help, join(option.choices, ", "));
  CLI::Option* declared = app.add_option(option.names, assign, help);
  declared->type_name(option.names.starts_with('-') ? option.value_name : "");
  declared->required(option.required && !(is_positional_list(option) && has_trailing_words));
  declared->multi_option_policy(is_list(option) ? CLI::MultiOptionPolicy::TakeAll
                                                : CLI::MultiOptionPolicy::TakeLast);
  if (is_positional_list(option)) {
    declared->expected(1, -1)->allow_extra_args();
  }
}

/// Those of one command, or for an empty name the first of each of the main ones.
std::string examples_of(const std::string& command) {
  constexpr std::array<std::string_view, 15> examples{
      "check -- node --perf-prof --perf-prof-unwinding-info app.js",
      "check --function 'my_*' --suggest -- ./program",
      "check --baseline unwind.json --junit unwind.xml -- make test",
      "dump --lint /usr/lib/x86_64-linux-gnu",
      "dump --rows --function memcpy libc.so.6",
      "explain wrong-cfa",
      "run luajit-aarch64-trace-rows:low_cfa -v",
      "run first-trace --target s390x",
      "emit first-trace --target riscv64 -o guest",
      "debug first-trace --target aarch64",
      "repro luajit-aarch64-trace-rows:low_cfa --target aarch64 -o bundle",
      "targets",
      "report one.json two.json --html all.html",
      "generate manual -o jitrig.1",
      "generate completion -o jitrig.bash"};
  std::string text = "Examples:";
  std::string_view last;
  for (const std::string_view example : examples) {
    const std::string_view name = example.substr(0, example.find(' '));
    if (command.empty() ? name != last && (name == "check" || name == "dump" || name == "run")
                        : name == command) {
      text += fmt::format("\n  jitrig {}", example);
    }
    last = name;
  }
  return text;
}

void refuse_unknown_command(const std::vector<NamedCommand>& commands, std::string_view word) {
  std::vector<std::string> names;
  names.reserve(commands.size());
  for (const NamedCommand& named : commands) {
    names.push_back(named.name);
  }
  throw Error(fmt::format("unknown command '{}'; the nearest is '{}'", word, nearest(word, names)));
}

int parse_and_run(std::span<const char* const> arguments) {
  CLI::App app("Checks that debuggers and unwinders find the right caller at every instruction of "
               "generated code, on any CPU.",
               "jitrig");
  app.set_version_flag("--version", "jitrig " JITRIG_VERSION);
  app.require_subcommand(0, 1);
  app.footer(examples_of(""));
  app.get_formatter()->column_width(32);

  const std::vector<NamedCommand> commands = all_commands();
  const std::string_view first = arguments.size() > 1 ? arguments[1] : "";
  const auto chosen = std::ranges::find(commands, first, &NamedCommand::name);
  if (chosen == commands.end() && !first.empty() && !first.starts_with('-')) {
    refuse_unknown_command(commands, first);
  }
  const std::vector<Option> options =
      chosen == commands.end() ? std::vector<Option>{} : chosen->command->options();
  // Words after "--" bypass CLI11, which would read brackets in them as a list.
  const auto list = std::ranges::find_if(options, is_positional_list);
  const auto separator = list == options.end()
                             ? arguments.end()
                             : std::ranges::find(arguments, std::string_view("--"));
  const auto trailing =
      std::span(separator + (separator == arguments.end() ? 0 : 1), arguments.end());
  for (const NamedCommand& named : commands) {
    CLI::App* subcommand = app.add_subcommand(named.name, named.command->summary());
    subcommand->footer(examples_of(named.name));
    for (const Option& option : named.name == first ? options : std::vector<Option>{}) {
      declare_option(*subcommand, option, !trailing.empty());
    }
  }

  try {
    app.parse(static_cast<int>(separator - arguments.begin()), arguments.data());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const bool lacks_separator = first == "check" && separator == arguments.end();
    throw Error(fmt::format("{}\n{}Try 'jitrig {}--help'.", error.what(),
                            lacks_separator ? "Put -- before the program and its arguments. " : "",
                            chosen == commands.end() ? "" : chosen->name + ' '));
  }
  if (chosen == commands.end()) {
    fmt::print(stderr, "{}", app.help());
    return exit_status::trouble;
  }
  if (list != options.end()) {
    auto& words = *std::get<std::vector<std::string>*>(list->value);
    words.insert(words.end(), trailing.begin(), trailing.end());
  }
  const Scratch scratch;
  return chosen->command->run();
}

} // namespace

const std::string& program_name() { return started_as(); }

int run_command_line(int argc, const char* const* argv) {
  // A peer that dies, or a file that is too large, must be an error that we can report.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, [](int) {});
  std::signal(SIGCHLD, SIG_DFL); // Inherited as ignored, it would hide how children end.
  try {
    if (argc > 0) {
      started_as() = argv[0];
    }
    const int status = parse_and_run({argv, static_cast<std::size_t>(argc)});
    if (std::fflush(stdout) != 0) {
      throw_system_error("cannot write to standard output");
    }
    if (std::ferror(stdout) != 0) {
      throw Error("some of the output could not be written");
    }
    return status;
  } catch (const Interrupted& interruption) {
    std::signal(interruption.signal, SIG_DFL);
    std::raise(interruption.signal);
  } catch (const std::bad_alloc&) {
    std::fputs("jitrig: out of memory\n", stderr);
  } catch (const std::exception& error) {
    // A reader that left early, such as `head`, needs no message.
    if (std::ferror(stdout) == 0 || errno != EPIPE) {
      std::fprintf(stderr, "jitrig: %s\n", harmless_text(error.what()).c_str());
    }
  }
  return exit_status::trouble;
}

} // namespace jitrig
