#include "harness/check/reader_verdicts.hpp"

#include <fmt/core.h>

namespace jitrig {

void judge_readers(const Account& account, Readers required, Result& result) {
  std::set<std::pair<std::string, std::string>> broken;
  for (const Finding& finding : result.findings) {
    for (const std::string& reader :
         finding.severity != Severity::warning ? finding.readers : std::vector<std::string>{}) {
      broken.emplace(reader, finding.function);
    }
  }
  for (const Reader reader : every_reader) {
    ReaderReport report{reader_name(reader)};
    const bool is_required = (required & reader_bit(reader)) != 0;
    const auto demand_table = [&](const std::string& function, const CodeUnit* unit) {
      result.findings.push_back(
          {.code = "no-table",
           .severity = Severity::call_site,
           .function = function,
           .message = fmt::format("--require {} finds no table that this reader uses", report.name),
           .readers = {report.name},
           .producer = unit != nullptr ? unit->producer() : "",
           .is_generated = unit != nullptr && unit->is_generated(),
           .is_in_system_library = unit != nullptr && unit->is_system_library});
    };
    for (const FunctionRecord* function : account.functions()) {
      if (!function->is_chosen || !function->has_run) {
        continue;
      }
      if ((function->tables & reader_bit(reader)) == 0) {
        ++report.has_no_table;
        if (is_required) {
          demand_table(function->name, function->unit.get());
        }
      } else if (broken.contains({report.name, function->name})) {
        ++report.gets_wrong;
      } else {
        ++((function->judged & reader_bit(reader)) != 0 ? report.crosses : report.unchecked);
      }
    }
    if (is_required && account.has_unpublished_code()) {
      demand_table("<unpublished>", nullptr);
    }
    if (report.crosses + report.gets_wrong + report.has_no_table + report.unchecked != 0) {
      result.readers.push_back(std::move(report));
    }
  }
}

} // namespace jitrig
