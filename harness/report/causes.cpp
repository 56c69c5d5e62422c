#include "harness/report/causes.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <tuple>

namespace jitrig {
namespace {

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// Lower is worse.
auto gravity(const Finding& finding) {
  return std::tuple(finding.code != program_failed, finding.expected,
                    finding.severity == Severity::warning, library_of(finding), finding.severity,
                    finding.is_static);
}

} // namespace

std::string_view library_of(const Finding& finding) {
  return finding.is_in_system_library ? std::string_view(finding.producer) : "";
}

std::string wording_of(const Finding& finding) {
  const std::string& message = finding.message;
  std::string wording =
      std::string(library_of(finding)) + ':' + finding.code + ':' + finding.real_reader;
  for (auto at = message.begin(); at != message.end();) {
    const auto end = std::find_if_not(at, message.end(), is_in_name);
    const std::string_view word(at, end);
    const bool is_quoted =
        at != message.begin() && at[-1] == '\'' && end != message.end() && *end == '\'';
    const bool varies = word.find_first_of("0123456789_") != std::string_view::npos ||
                        word == finding.function || is_quoted ||
                        std::ranges::count(finding.registers, word) != 0;
    // Lists of any length read alike, and so do their verbs and nouns.
    if (varies) {
      wording += wording.ends_with('#') ? "" : "#";
    } else if (word != "and" && word != "is" && word != "are" && word != "has" && word != "have") {
      wording += word.substr(0, word.size() - (word.ends_with('s') ? 1 : 0));
    }
    at = std::find_if(end, message.end(), is_in_name);
  }
  return wording;
}

std::vector<CommonCause> group_by_cause(std::span<const Result> results) {
  std::vector<CommonCause> causes;
  std::map<std::tuple<std::string_view, std::string, bool, bool>, std::size_t> by_wording;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Result& result = results[index];
    std::map<std::tuple<std::string_view, std::string_view, std::string_view, bool, bool,
                        std::string_view>,
             std::size_t>
        by_function;
    for (std::size_t number = 0; number < result.findings.size(); ++number) {
      const Finding& finding = result.findings[number];
      const bool is_warning = finding.severity == Severity::warning;
      const auto [own, is_first] = by_function.try_emplace(
          {finding.producer, finding.function, finding.code, finding.expected, is_warning,
           finding.real_reader.empty() ? std::string_view() : finding.message});
      if (is_first || finding.offsets.empty()) {
        own->second =
            by_wording
                .try_emplace({result.target, wording_of(finding), finding.expected, is_warning},
                             causes.size())
                .first->second;
      }
      CommonCause& cause =
          own->second < causes.size() ? causes[own->second] : causes.emplace_back();
      cause.members.push_back({index, number});
      if (gravity(finding) < gravity(cause.example(results))) {
        std::rotate(cause.members.begin(), cause.members.end() - 1, cause.members.end());
      }
    }
  }
  for (CommonCause& cause : causes) {
    std::set<std::pair<std::size_t, std::string_view>> functions;
    std::set<std::size_t> files;
    for (const auto [result, finding] : cause.members) {
      if (const std::string& name = results[result].findings[finding].function; !name.empty()) {
        functions.emplace(result, name);
      }
      files.insert(result);
    }
    cause.functions = functions.size();
    cause.files = files.size();
  }
  std::ranges::stable_sort(causes, {}, [&](const CommonCause& cause) {
    return std::pair(gravity(cause.example(results)), ~cause.functions);
  });
  return causes;
}

std::string_view next_step(const Finding& finding) {
  static const std::map<std::string_view, std::string_view> steps{
      {"frame-lost", "keep the frame pointer for the chain, or publish a table"},
      {"frame-skipped", "give the function a frame of its own, or accept this in a baseline"},
      {"callers-lack-frame-pointers", "build the callers with -fno-omit-frame-pointer"},
      {"backtrace-stopped",
       "build it with -funwind-tables, and take the trace outside noexcept code"},
      {"wrong-location", "end the location where the value leaves it, and give its next one"},
      {"wrong-variable", "give the variable's true location at these instructions"},
      {"wrong-inlined-frame", "give the inlined call its true ranges and line"},
      {"debugger-misread", "report it to the debugger's maintainers"},
      {"profiler-misread", "report it to perf's maintainers"},
      {"lost-record", "write the record as perf needs it"},
      {"no-table", "publish a table for that reader; --suggest --unwinder assembly writes one"},
      {"unusable-table", "publish the table in the form that its reader takes"},
      {"exception-stopped", "give that frame a right table, and a call-site entry for the call"},
      {"wrong-landing", "state the pushed arguments with DW_CFA_GNU_args_size"},
      {"wrong-signature", "sign with the CFA, and mark the second key with .cfi_b_key_frame"},
      {"false-signal-frame", "drop .cfi_signal_frame"},
      {"signal-stub", "mark the stub .cfi_signal_frame, and start its FDE one byte early"},
      {"endless-stack", "end the walk with .cfi_undefined on the return address"},
      {"lost-in-switch", "describe the frame that resumes, or end the walk with .cfi_undefined"},
      {"register-not-preserved", "save the register, or declare the convention with --preserves"},
      {"stale-entry", "withdraw the old object before the memory is reused"},
      {"unregistered-code", "check it with --unwinder frame-pointer"},
      {program_failed, "mend the program, or expect this end with --program-status"}};
  if (!finding.advice.empty()) {
    return finding.advice;
  }
  if (finding.is_in_system_library) {
    return finding.severity == Severity::warning ? "" : "report it to the library's maintainers";
  }
  if (const auto step = steps.find(finding.code); step != steps.end()) {
    return step->second;
  }
  return finding.severity == Severity::object    ? "mend what writes or registers the object"
         : finding.severity == Severity::warning ? ""
                                                 : "--suggest prints the right directives";
}

} // namespace jitrig
