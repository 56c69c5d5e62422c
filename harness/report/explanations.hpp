#pragma once

// What each finding's code means. The text is that of docs/findings.md, which is built in.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitrig {

/// Plain text, in which `backquotes` mark code. Only the example has line breaks.
struct Explanation {
  std::string code{};
  std::string topic{}; ///< The heading under which it stands, with others of its kind.
  std::string summary{};
  std::string example{};
  std::string why{};
  std::string mend{};
};

/// In the order of the page.
const std::vector<Explanation>& all_explanations();
std::optional<Explanation> explain(std::string_view code);

} // namespace jitrig
