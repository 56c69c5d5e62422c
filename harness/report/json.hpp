#pragma once

#include "harness/report/overview.hpp"

#include <string_view>

namespace jitrig {

constexpr int report_version = 1;

/// Throws `Error` for text that nests far deeper than any file of ours. Call it before parsing.
void limit_json_depth(std::string_view text);

void write_json_report(const Overview& overview, const ReportSink& sink);
/// The first line of every report.
std::string json_report_start();
std::string json_report(std::span<const Result> results);
/// Ignores fields that it does not know. Throws `Error`, which starts with `source`, for anything
/// but a report of our version.
std::vector<Result> parse_json_report(std::string_view text, std::string_view source);

/// With its quotes.
std::string json_string(std::string_view text);

using FieldNames = std::span<const std::string_view>;

/// A result, a finding, a listing or shares, as the report has it, on one line. Fields with the
/// names in `omitted` are left out at any depth.
template <typename Part>
void write_json(const Part& part, const ReportSink& sink, FieldNames omitted = {});
/// Only for text that `write_json` wrote.
template <typename Part> Part parse_json(std::string_view text);

} // namespace jitrig
