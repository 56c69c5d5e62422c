#include "harness/report/explanations.hpp"

#include "harness/support/text.hpp"

#include <algorithm>

namespace jitrig {
namespace {

constexpr std::string_view findings_page =
#include "findings_page.inc"
    ;

/// "[text](target)" becomes "text", and "*text*" too.
std::string without_markdown(std::string_view line) {
  std::string text;
  bool is_code = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    is_code = is_code != (line[i] == '`');
    if (!is_code && line.substr(i).starts_with("](")) {
      i = std::min(line.find(')', i), line.size());
    } else if (is_code || (line[i] != '[' && line[i] != '*')) {
      text += line[i];
    }
  }
  return text;
}

/// An entry is a "### `code`" heading, a summary, a fenced example, and two labelled paragraphs.
std::vector<Explanation> read_explanations(std::string_view page) {
  constexpr std::string_view why_label = "**Why it matters.** ";
  constexpr std::string_view mend_label = "**The usual mend.** ";
  std::vector<Explanation> entries;
  std::string topic;
  std::string* part = nullptr; // Null outside an entry.
  const auto add_prose = [&](std::string_view line) {
    *part += (part->empty() ? "" : " ") + without_markdown(line);
  };
  for (const std::string_view line : split(page, '\n')) {
    if (line.starts_with("## ")) {
      topic = line.substr(3);
      part = nullptr;
    } else if (line.starts_with("### ")) {
      entries.push_back({.code = std::string(split(line, '`').at(1)), .topic = topic});
      part = &entries.back().summary;
    } else if (part == nullptr) {
      continue;
    } else if (line.starts_with("```")) {
      part = part == &entries.back().example ? &entries.back().why : &entries.back().example;
    } else if (part == &entries.back().example) {
      *part += (part->empty() ? "" : "\n") + std::string(line);
    } else if (line.starts_with(why_label)) {
      add_prose(line.substr(why_label.size()));
    } else if (line.starts_with(mend_label)) {
      part = &entries.back().mend;
      add_prose(line.substr(mend_label.size()));
    } else if (!line.empty()) {
      add_prose(line);
    }
  }
  return entries;
}

} // namespace

const std::vector<Explanation>& all_explanations() {
  static const std::vector<Explanation> entries = read_explanations(findings_page);
  return entries;
}

std::optional<Explanation> explain(std::string_view code) {
  const auto found = std::ranges::find(all_explanations(), code, &Explanation::code);
  return found != all_explanations().end() ? std::optional(*found) : std::nullopt;
}

} // namespace jitrig
