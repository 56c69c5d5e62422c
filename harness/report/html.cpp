#include "harness/report/html.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/summary.hpp"

namespace jitrig {

std::string html_report(std::span<const Result> results) {
  return "<!doctype html><meta charset=utf-8><pre>" + markup_text(format_matrix(results, {})) +
         "</pre>\n";
}

} // namespace jitrig
