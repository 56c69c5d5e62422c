#include "harness/cli/rerun.hpp"

#include "harness/report/escape.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace jitrig {
namespace {

/// Whoever pastes the command must not replace a report or a baseline by it.
constexpr std::array<std::string_view, 9> output_options{
    "--json",      "--junit",        "--html",  "--sarif",          "--color",
    "--host-name", "--save-objects", "--repro", "--update-baseline"};

/// One for each time that the option is given; a flag's is empty.
struct OptionValues {
  using Values = std::vector<std::string>;

  Values operator()(const bool* flag) const { return Values(*flag ? 1 : 0); }
  Values operator()(const std::string* text) const { return {*text}; }
  Values operator()(const std::filesystem::path* path) const { return {path->string()}; }
  Values operator()(const std::uint64_t* number) const { return {std::to_string(*number)}; }
  Values operator()(const double* number) const { return {fmt::format("{}", *number)}; }
  Values operator()(const Values* list) const { return *list; }
};

std::string pasteable_word(const std::string& word) {
  if (harmless_line(word) == word) {
    return shell_quote(word);
  }
  std::string format;
  for (const unsigned char byte : word) {
    const bool is_plain = std::isalnum(byte) != 0 || byte == '/' || byte == '.' || byte == '_';
    format += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return fmt::format("\"$(printf '{}')\"", format);
}

} // namespace

std::vector<std::string> given_options(Command& command, Command& fresh,
                                       const std::vector<std::string>& omitted) {
  const std::vector<Option> options = command.options();
  const std::vector<Option> defaults = fresh.options();
  std::vector<std::string> words;
  for (std::size_t index = 0; index < options.size(); ++index) {
    const Option& option = options[index];
    const std::string name(split(option.names, ',').back());
    const std::vector<std::string> values = std::visit(OptionValues{}, option.value);
    if (!name.starts_with('-') || std::ranges::count(output_options, name) != 0 ||
        std::ranges::count(omitted, name) != 0 ||
        values == std::visit(OptionValues{}, defaults[index].value)) {
      continue;
    }
    for (const std::string& value : values) {
      words.push_back(name);
      if (value.starts_with('-')) {
        words.back() += '=' + value;
      } else if (!std::holds_alternative<bool*>(option.value)) {
        words.push_back(value);
      }
    }
  }
  return words;
}

std::string pasteable_command(const std::vector<std::string>& arguments) {
  std::error_code ignored;
  const bool is_on_path = program_name().find('/') == std::string::npos;
  std::string command = pasteable_word(
      is_on_path ? program_name() : std::filesystem::absolute(program_name(), ignored).string());
  for (const std::string& argument : arguments) {
    command += ' ' + pasteable_word(argument);
  }
  return command;
}

std::string pasteable_command_here(const std::vector<std::string>& arguments) {
  std::error_code ignored;
  return fmt::format("cd {} && {}", pasteable_word(std::filesystem::current_path(ignored)),
                     pasteable_command(arguments));
}

} // namespace jitrig
