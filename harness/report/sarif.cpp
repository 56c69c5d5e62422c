#include "harness/report/sarif.hpp"

#include "harness/report/causes.hpp"
#include "harness/report/explanations.hpp"
#include "harness/report/lasting_text.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>

namespace jitrig {
namespace {

using Sarif = nlohmann::ordered_json;

std::string uri_of(const std::filesystem::path& file) {
  const std::filesystem::path within = file.lexically_proximate(std::filesystem::current_path());
  const bool is_outside = file.is_absolute() && *within.begin() == "..";
  std::string uri = is_outside ? "file://" : "";
  for (const unsigned char byte : (is_outside ? file : within).lexically_normal().string()) {
    const bool is_plain =
        std::isalnum(byte) != 0 || byte == '/' || byte == '.' || byte == '_' || byte == '-';
    uri += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return uri;
}

/// A viewer would take brackets for a link.
Sarif sarif_message(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    plain += letter == '[' || letter == ']' || letter == '\\' ? "\\" : "";
    plain += letter;
  }
  return {{"text", plain}};
}

/// The same in every run that has the fault. A JIT's functions differ from run to run, so their
/// names are no part of it.
std::string fingerprint_of(const Result& result, const Finding& finding) {
  const std::string owner = finding.producer.empty()
                                ? std::filesystem::path(result.scenario).filename().string()
                                : finding.producer;
  return join({result.target, without_version(owner), finding.is_generated ? "" : finding.function,
               finding.code, join(lasting_registers(finding), ","),
               finding.pattern.empty() ? without_numbering(lasting_message(finding.message))
                                       : finding.pattern},
              "|");
}

Sarif sarif_finding(const Result& result, const Finding& finding, const std::string& fingerprint) {
  const std::string name = demangled(finding.function);
  Sarif location;
  location["physicalLocation"]["artifactLocation"]["uri"] =
      uri_of(finding.line != 0 ? finding.source : result.scenario);
  if (finding.line != 0) {
    location["physicalLocation"]["region"]["startLine"] = finding.line;
  }
  if (!name.empty()) {
    location["logicalLocations"].push_back({{"name", name}, {"kind", "function"}});
  }
  Sarif entry{{"ruleId", finding.code},
              {"level", finding.severity == Severity::warning ? "warning" : "error"},
              {"message", sarif_message(fmt::format(
                              "{}{} ({}, {})", name.empty() ? "" : name + ": ", finding.message,
                              result.target, severity_name(finding.severity)))},
              {"locations", Sarif::array({location})}};
  // GitHub reads the first of these alone.
  entry["partialFingerprints"] = {{"primaryLocationLineHash", fingerprint},
                                  {"jitrigCause/v1", fingerprint}};
  return entry;
}

std::string sarif_text(const Sarif& value) {
  return value.dump(-1, ' ', false, Sarif::error_handler_t::replace);
}

Sarif sarif_rules(std::span<const Result> results) {
  std::map<std::string, std::string_view> steps;
  for (const Result& result : results) {
    for (const Finding& finding : result.findings) {
      if (!finding.expected) {
        steps.try_emplace(finding.code, next_step(finding));
      }
    }
  }
  Sarif rules = Sarif::array();
  for (const auto& [code, step] : steps) {
    Sarif rule{{"id", code}, {"help", sarif_message(step)}};
    if (const std::optional<Explanation> explanation = explain(code)) {
      rule["shortDescription"] = sarif_message(explanation->summary);
      rule["fullDescription"] = sarif_message(explanation->why);
      rule["help"] = sarif_message(
          fmt::format("{} For an example, run: jitrig explain {}", explanation->mend, code));
    }
    rules.push_back(std::move(rule));
  }
  return rules;
}

} // namespace

void write_sarif_report(std::span<const Result> results, const ReportSink& sink) {
  sink(fmt::format(
      R"({{"version":"2.1.0","runs":[{{"tool":{{"driver":{{"name":"jitrig","rules":{}}}}},)",
      sarif_text(sarif_rules(results))));
  sink(fmt::format(R"("invocations":[{{"executionSuccessful":{},"toolExecutionNotifications":[)",
                   exit_status_of(results, false) <= exit_status::failed));
  std::string_view separator;
  const auto add = [&](const Sarif& element) {
    sink(std::exchange(separator, ","));
    sink(sarif_text(element));
  };
  for (const Result& result : results) {
    // A run that failed or checked nothing must not look clean for want of findings.
    if (result.status != Status::pass && !(result.reason.empty() && result.failures.empty())) {
      add({{"level", fails_run(result.status) ? "error" : "warning"},
           {"message", sarif_message(cell_name(result) + ": " + headline(result))}});
    }
  }
  sink(R"(]}],"results":[)");
  separator = "";
  // By hash, to save memory. A collision would only renumber an alert.
  std::map<std::size_t, std::size_t> occurrences;
  for (const Result& result : results) {
    for (const Finding& finding : result.findings) {
      // GitHub ignores a suppression, and would show a known finding as a new alert.
      if (finding.expected) {
        continue;
      }
      const std::string fingerprint = fingerprint_of(result, finding);
      const std::size_t occurrence = ++occurrences[std::hash<std::string>{}(fingerprint)];
      if (occurrence == 1 || !finding.is_generated) {
        add(sarif_finding(result, finding, fmt::format("{}:{}", fingerprint, occurrence)));
      }
    }
  }
  sink("]}]}\n");
}

} // namespace jitrig
