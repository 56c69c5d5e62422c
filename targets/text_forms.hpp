#pragma once

// Listings for the families that Debian's Capstone does not know, from a table of encodings.

#include "targets/bytes.hpp"

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace jitrig {

/// Instructions that have the same operands, and whose encodings are evenly spaced.
struct TextForm {
  std::uint32_t first = 0; ///< With zeros for the operands.
  std::uint32_t step = 0;
  std::string_view names{};    ///< Between spaces, with "-" where there is none.
  std::string_view operands{}; ///< A character for each, and punctuation, as in "d,i(s)".
};

struct OperandText {
  std::string text{};
  std::uint32_t bits = 0; ///< Those of the instruction that it takes.
};

/// By the first form that fits.
std::optional<std::string> spell_instruction(std::uint32_t word, std::span<const TextForm> forms,
                                             const std::function<OperandText(char)>& operand);

std::string hex_operand(std::uint64_t value);

} // namespace jitrig
