#include "harness/check/known_fault.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/lasting_text.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <regex>

namespace jitrig {
namespace {

/// Without the folder, which may move. That of "lib/x.a(y.o)" is "x.a(y.o)".
std::string file_name_of(const Result& result) {
  return std::filesystem::path(result.scenario).filename();
}

/// JSON holds only UTF-8, so any other byte is spelled out, as it is in a report.
std::string glob_for(const std::string& text) { return escape_glob(valid_utf8(text)); }

bool fits(const std::string& glob, const std::string& text) {
  return glob == text || matches_glob(glob, text) || matches_glob(glob, valid_utf8(text));
}

bool has_message(const KnownFault& fault, const Finding& finding) {
  return fault.message.empty() || fits(fault.message, finding.message) ||
         fits(fault.message, lasting_message(finding.message));
}

/// Empty where it would say which paths ran, or how far apart two stacks happened to be.
std::string message_for(const Finding& finding) {
  static const std::regex varies(R"(\d{4} bytes|at run time|no rule)");
  return std::regex_search(finding.message, varies) ? ""
                                                    : lasting_message(glob_for(finding.message));
}

bool names(const KnownFault& fault, const Finding& finding) {
  // A function goes by its place where its debug file is not installed.
  return fits(fault.function, finding.function) ||
         (!finding.place.empty() && fault.function == finding.place);
}

/// Version 1 called a folded frame a CFA that is too high, and gave a convention for each function.
bool has_older_wording(const KnownFault& fault, const Finding& finding) {
  const bool is_too_high = fault.message.empty() || matches_glob("*too high*", fault.message);
  return (fault.code == "wrong-cfa" && is_too_high && finding.code == "frame-skipped" &&
          finding.message.starts_with("the rows")) ||
         (fault.code == finding.code && finding.message.starts_with("code from"));
}

/// The message of `dump` names the first wrong register, which a convention may since have excused.
bool has_lost_registers(const KnownFault& fault, const Finding& finding) {
  return !fault.file.empty() && finding.code == "wrong-rule" &&
         finding.registers.size() < fault.registers.size();
}

/// The same bug has a vaguer code on a path that did not run, where only reading finds it.
bool has_cause_of(const KnownFault& fault, const Finding& finding) {
  const bool has_code = fault.code == finding.code ||
                        ((fault.is_static || finding.is_static) && !fault.registers.empty() &&
                         !lasting_registers(finding).empty());
  // A missing rule is wrong from the save on, and reading starts wherever execution stopped.
  const bool has_pattern =
      fault.pattern == finding.pattern || (fault.code == "missing-rule" && finding.is_static);
  return has_code && has_pattern && fits(fault.producer, finding.producer) &&
         has_message(fault, finding);
}

bool lists(const KnownFault& fault, const std::string& name) {
  return std::ranges::count(fault.registers, name) != 0;
}

/// Which instructions ran decides whether a known fault is seen from a callee this time.
bool is_no_graver(Severity found, Severity known) {
  return found == known || (known == Severity::call_site && found == Severity::async);
}

/// An entry does not say which instructions were wrong, so all of them must have been checked.
bool has_checked_all_of(const std::string& glob, const Result& result) {
  bool has_any = glob.empty();
  for (const FunctionReport& report : result.functions) {
    if (fits(glob, report.name)) {
      if (report.instructions == 0 || !report.unchecked_offsets.empty()) {
        return false;
      }
      has_any = true;
    }
  }
  return has_any;
}

} // namespace

KnownFault KnownFault::by_name(const Result& result, const Finding& finding) {
  const auto function =
      std::ranges::find(result.functions, finding.function, &FunctionReport::name);
  const bool is_numbered = function == result.functions.end() ? finding.severity == Severity::object
                                                              : function->is_generated;
  KnownFault fault{.target = result.target,
                   .function = glob_for(finding.function),
                   .code = finding.code,
                   .severity = finding.severity,
                   .registers = lasting_registers(finding),
                   .message = message_for(finding),
                   .file = result.engine.empty() ? without_version(valid_utf8(file_name_of(result)))
                                                 : ""};
  if (is_numbered) {
    fault.function = without_numbering(fault.function);
    // These may name a second function.
    fault.message =
        finding.severity == Severity::object ? without_numbering(fault.message) : fault.message;
  }
  return fault;
}

KnownFault KnownFault::by_cause(const Result& result, const Finding& finding) {
  const std::string name = glob_for(finding.function);
  return {.target = result.target,
          .producer = without_version(valid_utf8(finding.producer)),
          .code = finding.code,
          .severity = finding.severity,
          .registers = lasting_registers(finding),
          .pattern = finding.pattern,
          .message = finding.pattern.empty() ? without_numbering(message_for(finding)) : "",
          .is_static = finding.is_static,
          .example = finding.is_generated ? without_numbering(name) : name};
}

std::string KnownFault::only_file() const {
  return file.find_first_of("*?[\\") == std::string::npos ? file : "";
}

std::string KnownFault::file_of(const Result& result) { return valid_utf8(file_name_of(result)); }

bool KnownFault::concerns(const Result& result) const {
  return target == result.target && (file.empty() || fits(file, file_name_of(result)));
}

bool KnownFault::covers(const Finding& finding) const {
  if (!is_no_graver(finding.severity, severity) || finding.code == program_failed) {
    return false;
  }
  const bool has_registers =
      registers.empty() || std::ranges::all_of(finding.registers, [&](const std::string& name) {
        return lists(*this, name);
      });
  if (is_by_cause()) {
    return has_registers && has_cause_of(*this, finding);
  }
  return has_older_wording(*this, finding)
             ? names(*this, finding)
             : code == finding.code && has_registers && names(*this, finding) &&
                   (has_message(*this, finding) || has_lost_registers(*this, finding));
}

bool KnownFault::is_same_bug(const Finding& finding) const {
  const std::vector<std::string> found = lasting_registers(finding);
  const auto is_listed = [&](const std::string& name) { return lists(*this, name); };
  return is_by_cause() && has_cause_of(*this, finding) &&
         (is_no_graver(finding.severity, severity) || is_no_graver(severity, finding.severity)) &&
         (found.empty() || std::ranges::any_of(found, is_listed));
}

void KnownFault::widen_to(const Finding& finding) {
  severity = std::min(severity, finding.severity);
  for (const std::string& name : lasting_registers(finding)) {
    if (!lists(*this, name)) {
      registers.push_back(name);
    }
  }
}

std::uint64_t KnownFault::spread_in(const Result& result) const {
  std::map<std::string_view, std::uint64_t> by_name;
  for (const Finding& finding : concerns(result) ? result.findings : std::span<const Finding>()) {
    if (covers(finding)) {
      by_name[finding.function] = std::max(by_name[finding.function], 1 + finding.repeats);
    }
  }
  std::uint64_t spread = 0;
  for (const auto& [name, count] : by_name) {
    spread += count;
  }
  return spread;
}

std::uint64_t KnownFault::checked_functions_in(const Result& result) const {
  return static_cast<std::uint64_t>(
      std::ranges::count_if(result.functions, [&](const FunctionReport& report) {
        return report.instructions != 0 && fits(producer, report.producer);
      }));
}

bool KnownFault::was_checked_by(const Result& result, Reach reach) const {
  if (!concerns(result) || result.status == Status::error || reach.is_sampled) {
    return false;
  }
  const std::string& glob = is_by_cause() ? example : function;
  if (is_by_cause()) {
    // So many functions do not all go uncompiled by chance, in a run that is about as large.
    constexpr std::uint64_t common = 10;
    const std::uint64_t checked = checked_functions_in(result);
    if (functions >= common && out_of != 0 && checked * 10 >= out_of * 9) {
      return true;
    }
    if (checked < std::max(functions, out_of / 2) || example.empty()) {
      return false;
    }
  }
  return !(reach.is_narrowed && (glob.empty() || has_wildcard(glob))) &&
         has_checked_all_of(glob, result);
}

std::string KnownFault::place() const {
  if (!is_by_cause()) {
    return function.empty() ? "" : "in " + function;
  }
  return fmt::format("in code from {}{}", producer,
                     pattern.empty() || pattern == "any" ? "" : ", after " + pattern);
}

std::string KnownFault::describe() const {
  std::vector<std::string> words{target, code, place()};
  std::erase(words, "");
  const std::string detail = message.empty() ? join(registers, ", ") : message;
  return harmless_line(join(words, " ") + (detail.empty() ? "" : ": " + detail) +
                       (is_by_cause() ? fmt::format(" ({})", counted(functions, "function")) : ""));
}

} // namespace jitrig
