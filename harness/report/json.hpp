#pragma once

#include "harness/report/result.hpp"

#include <string_view>

namespace jitrig {

constexpr int report_version = 1;

/// Throws `Error` for text that nests far deeper than any file of ours. Call it before parsing.
void limit_json_depth(std::string_view text);

std::string json_report(std::span<const Result> results);
/// Ignores fields that it does not know. Throws `Error`, which starts with `source`, for anything
/// but a report of our version.
std::vector<Result> parse_json_report(std::string_view text, std::string_view source);

} // namespace jitrig
