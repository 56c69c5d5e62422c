#include "harness/report/html.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/json.hpp"
#include "harness/report/summary.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

constexpr std::string_view page_template =
#include "report_page.inc"
    ;
constexpr std::string_view data_marker = "<!-- data -->";

/// JSON has '<' only inside strings. Without any, no text can end the element.
std::string data_element(std::string_view id, std::string_view json) {
  std::string html = fmt::format(R"(<script type="application/json" id="{}">)", id);
  for (const char letter : json) {
    html += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return html + "</script>\n";
}

std::string json_indices(std::span<const Result> results, const std::vector<const Result*>& some) {
  std::vector<std::string> indices;
  indices.reserve(some.size());
  for (const Result* result : some) {
    indices.push_back(std::to_string(result - results.data()));
  }
  return '[' + join(indices, ",") + ']';
}

std::string json_disagreements(std::span<const Result> results,
                               const std::vector<Disagreement>& disagreements) {
  std::vector<std::string> objects;
  objects.reserve(disagreements.size());
  for (const Disagreement& one : disagreements) {
    objects.push_back(fmt::format(R"({{"results":{},"matching":{}}})",
                                  json_indices(results, one.results),
                                  json_indices(results, one.matching_execution)));
  }
  return '[' + join(objects, ",") + ']';
}

/// What the console works out too, as indices of results, so that the two cannot differ.
std::string json_overview(std::span<const Result> results) {
  std::vector<const Result*> one_of_each_target;
  for (const std::string& target : matrix_columns(results)) {
    one_of_each_target.push_back(&*std::ranges::find(results, target, &Result::target));
  }
  return fmt::format(R"({{"targets":{},"debuggers":{},"hosts":{}}})",
                     json_indices(results, one_of_each_target),
                     json_disagreements(results, debugger_disagreements(results)),
                     json_disagreements(results, host_disagreements(results)));
}

} // namespace

std::string html_report(std::span<const Result> results) {
  const std::string plain = format_matrix(results, {}) + format_totals(results, {});
  std::string page(page_template);
  return page.replace(page.find(data_marker), data_marker.size(),
                      fmt::format("<noscript><pre>{}</pre></noscript>\n{}{}", markup_text(plain),
                                  data_element("report", json_report(results)),
                                  data_element("overview", json_overview(results))));
}

} // namespace jitrig
