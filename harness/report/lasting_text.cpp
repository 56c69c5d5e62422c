#include "harness/report/lasting_text.hpp"

#include "harness/support/text.hpp"

#include <algorithm>
#include <cctype>
#include <regex>

namespace jitrig {
namespace {

bool is_in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

} // namespace

std::string without_numbering(const std::string& glob) {
  std::string text = glob;
  if (const std::size_t first = text.find('/'), last = text.rfind('/'); first != last) {
    text.replace(first, last - first, "*");
  }
  // A number within a word, as in add32, tells one function from another.
  std::string lasting;
  for (auto at = text.begin(); at != text.end();) {
    const auto end = is_in_word(*at) ? std::find_if_not(at, text.end(), is_in_word) : at + 1;
    const std::string_view word(at, end);
    const bool is_joined = at != text.begin() && at[-1] != ' ';
    lasting += is_joined && parse_unsigned(word)                              ? "[0-9]*"
               : word.starts_with("0x") && parse_unsigned(word.substr(2), 16) ? "0x*"
                                                                              : word;
    at = end;
  }
  return lasting;
}

std::string lasting_message(std::string message) {
  message.resize(std::min(message.size(), message.find(" (and in ")));
  for (const std::string_view prefix : {"offset ", "0x"}) {
    for (std::size_t at = message.find(prefix); at != std::string::npos;
         at = message.find(prefix, at)) {
      at += prefix.size();
      const std::size_t end =
          message.find_first_not_of(prefix == "0x" ? "0123456789abcdef" : "0123456789abcdefx", at);
      if (end != at &&
          (prefix == "0x" || std::isdigit(static_cast<unsigned char>(message[at])) != 0)) {
        message.replace(at, end - at, "*");
      }
    }
  }
  // So long a distance is between two stacks, which lie elsewhere in each run.
  static const std::regex distance(R"(([+-])\d{7,})");
  message = std::regex_replace(message, distance, "*");
  // The count of unregistered instructions depends on the run.
  const std::size_t unregistered = message.find("generated code ran");
  return unregistered == std::string::npos ? message : message.substr(unregistered);
}

std::string without_version(const std::string& name) {
  const std::size_t version = name.find(".so.");
  return escape_glob(name.substr(0, version)) + (version == std::string::npos ? "" : ".so.*");
}

std::vector<std::string> lasting_registers(const Finding& finding) {
  return finding.code.starts_with("frame-") ? std::vector<std::string>{} : finding.registers;
}

} // namespace jitrig
