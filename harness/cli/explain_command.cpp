#include "harness/cli/command.hpp"
#include "harness/report/explanations.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig {

namespace {

void print_paragraph(std::string_view text) {
  constexpr std::string_view indent = "  ";
  constexpr std::size_t width = 80;
  std::string line;
  for (const std::string_view word : split(text, ' ')) {
    if (!line.empty() && indent.size() + line.size() + 1 + word.size() > width) {
      fmt::print("{}{}\n", indent, line);
      line.clear();
    }
    line += (line.empty() ? "" : " ") + std::string(word);
  }
  fmt::print("{}{}\n", indent, line);
}

void print_explanation(const Explanation& entry) {
  fmt::print("{}\n", entry.code);
  print_paragraph(entry.summary);
  fmt::print("\nExample\n");
  for (const std::string_view line : split(entry.example, '\n')) {
    fmt::print("  {}\n", line);
  }
  fmt::print("\nWhy it matters\n");
  print_paragraph(entry.why);
  fmt::print("\nThe usual mend\n");
  print_paragraph(entry.mend);
}

void print_codes_by_topic() {
  const std::vector<Explanation>& entries = all_explanations();
  for (auto entry = entries.begin(); entry != entries.end();) {
    const std::string& topic = entry->topic;
    std::vector<std::string> codes;
    for (; entry != entries.end() && entry->topic == topic; ++entry) {
      codes.push_back(entry->code);
    }
    fmt::print("{}\n", topic);
    print_paragraph(join(codes, ", "));
  }
}

/// Also as it is pasted from a report: "error[wrong-cfa]:".
Explanation require_explanation(std::string_view spelling) {
  const std::string_view opened = spelling.substr(spelling.find('[') + 1);
  const std::string code = to_lower(trim(opened.substr(0, opened.find(']'))));
  if (const auto entry = explain(code)) {
    return *entry;
  }
  std::vector<std::string> codes;
  for (const Explanation& entry : all_explanations()) {
    codes.push_back(entry.code);
  }
  throw Error(fmt::format("no finding has the code '{}'; the nearest is '{}'", printable(spelling),
                          nearest(code, codes)));
}

class ExplainCommand : public Command {
public:
  std::string summary() const override {
    return "Say what a finding's code means, why it matters, and how to mend it";
  }

  std::vector<Option> options() override {
    return {{.names = "CODE",
             .value = &code_,
             .value_name = "CODE",
             .help = "Such as wrong-cfa. With none, all the codes are listed"}};
  }

  int run() override {
    if (code_.empty()) {
      print_codes_by_topic();
    } else {
      print_explanation(require_explanation(code_));
    }
    return 0;
  }

private:
  std::string code_;
};

} // namespace

std::unique_ptr<Command> make_explain_command() { return std::make_unique<ExplainCommand>(); }

} // namespace jitrig
