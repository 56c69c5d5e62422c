#include "harness/runner/lockstep.hpp"

#include "harness/support/sorted.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

constexpr std::size_t frames_in_finding = 12;

} // namespace

DebuggerStop Lockstep::run(Address from) {
  DebuggerStop stop{.pc = from};
  do {
    const std::vector<TrueCaller> callers = callers_of_interest(stop.pc);
    if (callers.empty()) {
      stop = run_to_jit_code();
    } else {
      compare(callers);
      stop = debugger_.resume(Motion::step_instruction);
    }
  } while (stop.reason == DebuggerStop::Reason::arrived);
  return stop;
}

std::vector<TrueCaller> Lockstep::callers_of_interest(Address pc) {
  std::vector<TrueCaller> callers = stage_.true_callers();
  std::size_t count = layout_.is_jit_code(pc) ? 1 : 0;
  for (std::size_t i = 0; i < callers.size(); ++i) {
    if (layout_.is_jit_code(layout_.abi().without_mode(callers[i].return_address) - 1)) {
      count = i + 2;
    }
  }
  callers.resize(std::min(count, callers.size()));
  return callers;
}

void Lockstep::compare(const std::vector<TrueCaller>& callers) {
  ++comparisons_;
  const auto mismatch = compare_callers(debugger_, *layout_.guest().target, callers);
  if (!mismatch) {
    compare_source();
    return;
  }
  // A caller is at its call, which may be its last instruction.
  const Address pc = layout_.abi().without_mode(mismatch->pc) - (mismatch->level == 0 ? 0 : 1);
  const guest::BuiltFunction* function = layout_.function_at(pc);
  std::uint64_t offset = pc;
  if (function != nullptr) {
    const std::vector<std::uint64_t> starts = layout_.instruction_offsets(*function);
    const auto after = std::ranges::upper_bound(starts, pc - function->address);
    offset = after == starts.begin() ? 0 : *(after - 1);
  }
  if (std::ranges::none_of(misreadings_, [&](const Misreading& earlier) {
        return earlier.function == function && earlier.offset == offset &&
               (earlier.mismatch.level == 0) == (mismatch->level == 0);
      })) {
    misreadings_.push_back(
        {function, offset, *mismatch, describe(debugger_.backtrace(frames_in_finding))});
  }
}

void Lockstep::compare_source() {
  std::size_t compared = 0;
  const auto wrong = compare_source_view(debugger_, stage_, layout_, compared);
  if (!wrong) {
    return;
  }
  const std::vector<std::uint64_t>& starts = wrong->function->instruction_offsets;
  const std::uint64_t offset = std::ranges::upper_bound(starts, wrong->offset)[-1];
  const std::string subject = wrong->variable.empty() ? "the code" : "'" + wrong->variable + "'";
  auto same = std::ranges::find_if(source_findings_, [&](const Finding& finding) {
    return finding.function == wrong->function->name && finding.message.starts_with(subject);
  });
  if (same == source_findings_.end()) {
    same = source_findings_.insert(
        same, {.code = wrong->variable.empty() ? "wrong-inlined-frame" : "wrong-variable",
               .severity = Severity::object,
               .function = wrong->function->name,
               .message = fmt::format("{} is {} at +{:#x}, but the debugger says {}", subject,
                                      wrong->expected, offset, wrong->found),
               .backtrace = describe(debugger_.backtrace(frames_in_finding))});
  }
  insert_in_order(same->offsets, offset);
}

DebuggerStop Lockstep::run_to_jit_code() {
  std::vector<Breakpoint> entries;
  for (const guest::BuiltFunction& function : layout_.guest().functions) {
    if (function.role == guest::Role::jit) {
      entries.push_back(debugger_.add_breakpoint(function.address));
    }
  }
  DebuggerStop stop = debugger_.resume(Motion::run);
  for (const Breakpoint& entry : entries) {
    if (stop.reason == DebuggerStop::Reason::breakpoint && stop.breakpoint == entry.id) {
      stop.reason = DebuggerStop::Reason::arrived;
    }
    debugger_.remove_breakpoint(entry);
  }
  return stop;
}

void Lockstep::report(Result& result) const {
  if (comparisons_ == 0) {
    result.unchecked.emplace_back("lockstep: the debugger stepped through no JIT code");
  }
  const std::string debugger = title_of(find_debugger_kind(result.debugger).value());
  std::vector<Finding> own;
  for (const Misreading& wrong : misreadings_) {
    const std::string function = wrong.function != nullptr ? wrong.function->name : "??";
    const Severity severity = wrong.mismatch.level == 0 ? Severity::async : Severity::call_site;
    const auto cause = std::ranges::find_if(result.findings, [&](const Finding& finding) {
      return finding.function == function && finding.severity != Severity::warning &&
             (std::ranges::binary_search(finding.offsets, wrong.offset) ||
              (finding.severity == severity && severity == Severity::call_site));
    });
    if (cause != result.findings.end()) {
      if (cause->backtrace.empty()) {
        cause->backtrace = wrong.backtrace;
      }
      continue;
    }
    const auto same = std::ranges::find_if(own, [&](const Finding& finding) {
      return finding.function == function && finding.registers == wrong.mismatch.registers;
    });
    if (same == own.end()) {
      own.push_back({.code = "debugger-misread",
                     .severity = severity,
                     .function = function,
                     .offsets = {wrong.offset},
                     .registers = wrong.mismatch.registers,
                     .message = fmt::format(
                         "the table is right, but {} gets the caller's {} wrong: at +{} execution "
                         "says {}, and {} says {}",
                         debugger, join_as_prose(wrong.mismatch.registers), wrong.offset,
                         wrong.mismatch.expected, debugger, wrong.mismatch.found),
                     .backtrace = wrong.backtrace,
                     .advice = fmt::format("the fault is {}'s. This writes a bundle for its "
                                           "maintainers: jitrig repro SCENARIO --target {} "
                                           "--debugger {} -o DIR",
                                           debugger, result.target, result.debugger)});
    } else {
      same->severity = std::min(same->severity, severity);
      insert_in_order(same->offsets, wrong.offset);
    }
  }
  result.findings.insert(result.findings.end(), own.begin(), own.end());
  result.findings.insert(result.findings.end(), source_findings_.begin(), source_findings_.end());
}

} // namespace jitrig
