#include "harness/report/causes.hpp"

#include "harness/report/mechanism.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

namespace jitrig {
namespace {

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// The same for findings whose words agree, numbers and names aside.
std::string wording_of(const Finding& finding) {
  const std::string& message = finding.message;
  std::string wording = finding.code + ':';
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

/// What all the findings of a cause have in common.
struct CauseKey {
  std::string_view target{};
  std::string_view owner{};
  Severity severity = Severity::async;
  bool expected = false;
  bool is_in_system_library = false;
  std::string subject{};

  auto operator<=>(const CauseKey&) const = default;
};

std::vector<CommonCause> gather_causes(std::span<const Result> results) {
  std::vector<CommonCause> causes;
  std::map<CauseKey, std::size_t> by_fault;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Result& result = results[index];
    // After one push without a row, a function's CFA is wrong in a new way at each further push.
    std::map<CauseKey, std::size_t> by_function;
    for (std::size_t number = 0; number < result.findings.size(); ++number) {
      const Finding& finding = result.findings[number];
      CauseKey key{result.target,
                   finding.real_reader.empty() ? finding.producer : finding.real_reader,
                   finding.severity,
                   finding.expected,
                   finding.is_in_system_library,
                   finding.code + ' ' + finding.function};
      const auto [own, is_first] = by_function.try_emplace(key);
      if (is_first || finding.offsets.empty() || !finding.real_reader.empty()) {
        std::string mechanism = mechanism_of(finding);
        key.subject = mechanism.empty() ? wording_of(finding) : mechanism;
        own->second = by_fault.try_emplace(key, causes.size()).first->second;
        if (own->second == causes.size()) {
          causes.push_back({.owner = std::string(key.owner), .mechanism = std::move(mechanism)});
        }
      }
      std::vector<CommonCause::Site>& sites = causes[own->second].sites;
      if (sites.empty() || sites.back().result != index) {
        sites.push_back({index});
      }
      sites.back().findings.push_back(number);
    }
  }
  return causes;
}

/// A compiler's bug is one bug wherever its output went, but assembly has an author in each
/// package. So has code of unknown make, unless so many packages share the fault that it is the
/// toolchain's.
std::vector<CommonCause> split_by_author(CommonCause cause, std::span<const Result> results) {
  constexpr std::size_t packages_that_show_a_toolchain = 10;
  std::map<std::string_view, std::vector<CommonCause::Site>> by_package;
  for (const CommonCause::Site& site : cause.sites) {
    by_package[results[site.result].package].push_back(site);
  }
  const bool is_unknown =
      cause.owner.empty() || cause.owner.find("unrecorded") != std::string::npos;
  if (is_unknown ? by_package.size() >= packages_that_show_a_toolchain
                 : !cause.owner.ends_with("assembly")) {
    return {std::move(cause)};
  }
  std::vector<CommonCause> parts;
  for (auto& [package, sites] : by_package) {
    const char* joint = cause.owner.empty() || package.empty() ? "" : " in ";
    parts.push_back(
        {std::move(sites), fmt::format("{}{}{}", cause.owner, joint, package), cause.mechanism});
  }
  return parts;
}

/// A file that was built with no table fails no run, but every reader is lost in it.
bool is_harmless(const Finding& finding) {
  return finding.severity == Severity::warning && finding.code != "missing-rows";
}

/// Reading the code shows only where a row is wrong. An exception starts from a call.
std::vector<std::string> readers_broken_by(const Finding& finding) {
  if (is_harmless(finding)) {
    return {};
  }
  if (!finding.readers.empty() || !finding.is_static || finding.severity == Severity::object) {
    return finding.readers;
  }
  return finding.severity == Severity::call_site
             ? std::vector<std::string>{"exceptions", "debugger", "perf"}
             : std::vector<std::string>{"debugger", "perf"};
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (!name.empty() && std::ranges::count(names, name) == 0) {
    names.push_back(name);
  }
}

void measure_site(CommonCause::Site& site, const Result& result, CommonCause& cause) {
  std::set<std::string_view> functions;
  for (const std::size_t number : site.findings) {
    const Finding& finding = result.findings[number];
    functions.insert(finding.function);
    site.instructions += instructions_spoilt(finding);
    for (const std::string& reader : readers_broken_by(finding)) {
      add_once(cause.readers, reader);
    }
  }
  site.functions = functions.size() - functions.count("");
  // What execution proved is the better example.
  std::ranges::stable_sort(site.findings, std::greater{}, [&](std::size_t number) {
    const Finding& finding = result.findings[number];
    return std::pair(!finding.is_static, instructions_spoilt(finding));
  });
}

void measure_cause(CommonCause& cause, std::span<const Result> results) {
  // A wrong call spoils every sample that is taken while its callee runs.
  constexpr double weight_of_call_site = 4;
  double reach = 0;
  for (CommonCause::Site& site : cause.sites) {
    measure_site(site, results[site.result], cause);
    cause.findings += site.findings.size();
    cause.functions += site.functions;
    cause.instructions += site.instructions;
    // The root makes one instruction in each of many files weigh more than many in one file.
    reach += std::sqrt(std::max<std::uint64_t>(site.instructions, site.findings.size()));
  }
  std::ranges::stable_sort(cause.sites, std::greater{}, &CommonCause::Site::instructions);
  for (const CommonCause::Site& site : cause.sites) {
    add_once(cause.packages, results[site.result].package);
  }
  cause.harm = reach * static_cast<double>(std::max<std::size_t>(cause.readers.size(), 1)) *
               (cause.example(results).severity == Severity::call_site ? weight_of_call_site : 1);
}

} // namespace

std::vector<CommonCause::Member> CommonCause::members() const {
  std::vector<Member> all;
  for (const Site& site : sites) {
    for (const std::size_t finding : site.findings) {
      all.push_back({site.result, finding});
    }
  }
  return all;
}

std::vector<CommonCause> group_by_cause(std::span<const Result> results) {
  std::vector<CommonCause> causes;
  for (CommonCause& cause : gather_causes(results)) {
    std::ranges::move(split_by_author(std::move(cause), results), std::back_inserter(causes));
  }
  for (CommonCause& cause : causes) {
    measure_cause(cause, results);
  }
  std::ranges::stable_sort(causes, {}, [&](const CommonCause& cause) {
    const Finding& example = cause.example(results);
    return std::tuple(example.code != program_failed, example.expected, is_harmless(example),
                      library_of(example), -cause.harm, example.severity);
  });
  return causes;
}

std::string title_of(const CommonCause& cause, std::span<const Result> results) {
  const std::string& what =
      cause.mechanism.empty() ? cause.example(results).message : cause.mechanism;
  return cause.owner.empty() ? what
                             : fmt::format("{} on {}: {}", cause.owner,
                                           results[cause.sites.front().result].target, what);
}

std::string_view library_of(const Finding& finding) {
  return finding.is_in_system_library ? std::string_view(finding.producer) : "";
}

std::uint64_t instructions_spoilt(const Finding& finding) {
  return std::max<std::uint64_t>(finding.instructions, finding.offsets.size());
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
