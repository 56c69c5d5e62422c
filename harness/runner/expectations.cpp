#include "harness/runner/expectations.hpp"

#include "harness/runner/source_view.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

using Verdict = std::optional<Difference>;

/// Enough to show where a backtrace goes astray, and a bound on one that never ends.
constexpr std::size_t frames_past_expected = 8;

Verdict compare_text(const std::string& expected, const std::string& found) {
  return expected == found ? Verdict() : Difference{expected, found};
}

/// "+0: 2, +12: 3", with each run of one line given once.
std::string describe_lines(std::vector<LineStart> rows, Address start) {
  rows.erase(std::ranges::unique(rows, {}, &LineStart::line).begin(), rows.end());
  std::vector<std::string> parts;
  parts.reserve(rows.size());
  for (const LineStart& row : rows) {
    parts.push_back(fmt::format("+{}: {}", row.address - start,
                                row.line == 0 ? "no line" : fmt::format("line {}", row.line)));
  }
  return join(parts, ", ");
}

class StepChecks {
public:
  StepChecks(const Step& step, const StepOutcome& outcome, Debugger& debugger, Stage& stage,
             const GuestLayout& layout)
      : step_(step), outcome_(outcome), debugger_(debugger), stage_(stage), layout_(layout) {}

  Verdict stop() const {
    if (const auto missing = missing_stop()) {
      return Difference{*step_.stop, *missing};
    }
    const std::vector<StackFrame> frames = debugger_.backtrace(1);
    if (frames.empty()) {
      return Difference{*step_.stop, "no frame"};
    }
    const StackFrame& frame = frames.front();
    return frame_matches(*step_.stop, frame) ? Verdict() : Difference{*step_.stop, describe(frame)};
  }

  Verdict signal() const {
    const std::string found = outcome_.stop ? outcome_.stop->signal : "";
    return compare_text(*step_.signal, found.empty() ? "no signal" : found);
  }

  Verdict backtrace() const {
    const std::vector<std::string>& expected = *step_.backtrace;
    if (const auto missing = missing_stop()) {
      return Difference{join(expected, "\n"), *missing};
    }
    std::vector<StackFrame> frames = debugger_.backtrace(expected.size() + frames_past_expected);
    // What lies beyond main is compared only when the scenario lists it.
    const auto main = std::ranges::find(frames, "main", &StackFrame::function);
    if (main != frames.end()) {
      const auto through_main = static_cast<std::size_t>(main - frames.begin()) + 1;
      frames.resize(std::min(frames.size(), std::max(through_main, expected.size())));
    }
    if (std::ranges::equal(expected, frames, frame_matches)) {
      return std::nullopt;
    }
    std::vector<std::string> found;
    found.reserve(frames.size());
    for (const StackFrame& frame : frames) {
      found.push_back(describe(frame));
    }
    return Difference{join(expected, "\n"), join(found, "\n")};
  }

  Verdict pending() const {
    const auto state = [](bool is_pending) {
      return is_pending ? "a pending breakpoint" : "a resolved breakpoint";
    };
    const bool all_agree = std::ranges::all_of(outcome_.breakpoints, [&](const Breakpoint& added) {
      return added.pending == *step_.pending;
    });
    return all_agree ? Verdict() : Difference{state(*step_.pending), state(!*step_.pending)};
  }

  Verdict known() const { return compare_symbols(step_.known, true); }
  Verdict unknown() const { return compare_symbols(step_.unknown, false); }

  Verdict list() const {
    const auto line = parse_source_line(*step_.list);
    if (!line) {
      throw Error("`list` needs a file and a line, such as \"x.lua:2\"");
    }
    return compare_text(std::string(trim(layout_.source_text(*line))),
                        std::string(trim(debugger_.list(layout_.address_of(*step_.list)))));
  }

  /// The debugger must find the function's bounds, name, instruction set and bytes.
  Verdict disassemble() const {
    const guest::BuiltFunction& function = layout_.function(*step_.disassemble);
    std::vector<std::string> expected;
    for (const std::uint64_t offset : layout_.instruction_offsets(function)) {
      expected.push_back(fmt::format("{}+{}", function.name, offset));
    }
    std::vector<std::string> found;
    for (const ShownInstruction& shown : debugger_.disassemble(function.address)) {
      found.push_back(fmt::format("{}+{}", shown.function.empty() ? "??" : shown.function,
                                  shown.address - function.address));
    }
    if (expected != found) {
      return Difference{"instructions at " + join(expected, " "),
                        "instructions at " + join(found, " ")};
    }
    return compare_text(to_hex(function.code), to_hex(debugger_.read_memory(function.range())));
  }

  Verdict lines() const {
    const guest::BuiltFunction& function = layout_.function(*step_.lines);
    std::vector<LineStart> truth;
    for (const emit::Line& row : function.lines) {
      // Of several rows at one address, only the last describes an instruction.
      if (!truth.empty() && truth.back().address == function.address + row.at) {
        truth.pop_back();
      }
      const bool in_file = row.file.empty() || row.file == function.file;
      truth.push_back({function.address + row.at, in_file ? row.line : 0});
    }
    return compare_text(
        describe_lines(truth, function.address),
        describe_lines(debugger_.line_table(function.file, function.range()), function.address));
  }

  Verdict saved_registers() const {
    if (const auto missing = missing_stop()) {
      return Difference{"the callers' registers", *missing};
    }
    const std::vector<TrueCaller> callers = stage_.true_callers();
    if (callers.empty()) {
      throw Unsupported("no call was under way");
    }
    const auto mismatch = compare_callers_and_slots(debugger_, *layout_.guest().target, callers);
    if (!mismatch) {
      return std::nullopt;
    }
    const std::string frame = fmt::format("in the caller of {}: ", layout_.describe(mismatch->pc));
    return Difference{frame + mismatch->expected, frame + mismatch->found};
  }

  Verdict locations() const {
    for (const Breakpoint& added : outcome_.breakpoints) {
      if (added.addresses.size() != *step_.locations) {
        return Difference{counted(*step_.locations, "location"),
                          counted(added.addresses.size(), "location")};
      }
    }
    return std::nullopt;
  }

  Verdict variables() const {
    if (const auto missing = missing_stop()) {
      return Difference{"the variables", *missing};
    }
    std::size_t compared = 0;
    const auto wrong = compare_source_view(debugger_, stage_, layout_, compared);
    if (!wrong) {
      return compared != 0 ? Verdict() : Difference{"a frame with variables", "none"};
    }
    const std::string place = fmt::format("at {}+{}: {}", wrong->function->name, wrong->offset,
                                          wrong->variable.empty() ? "" : wrong->variable + " is ");
    return Difference{place + wrong->expected, place + wrong->found};
  }

  Verdict values() const {
    if (const auto missing = missing_stop()) {
      return Difference{"the variables", *missing};
    }
    const std::vector<ShownVariable> shown = debugger_.variables(0);
    for (const auto& [name, expected] : step_.values) {
      const auto variable = std::ranges::find(shown, name, &ShownVariable::name);
      const std::string found = variable != shown.end() ? variable->value.value_or("") : "";
      if (found != expected) {
        const auto say = [&, &its_name = name](const std::string& value) {
          return its_name + (value.empty() ? " has no value" : " = " + value);
        };
        return Difference{say(expected), say(found)};
      }
    }
    return std::nullopt;
  }

  Verdict register_values() const {
    for (const auto& [dwarf, expected] : step_.register_values) {
      const std::string name = layout_.abi().register_name(dwarf);
      const auto found = read_register(debugger_, *layout_.guest().target, dwarf);
      if (found != expected) {
        return Difference{fmt::format("{} = {:#x}", name, expected),
                          found ? fmt::format("{} = {:#x}", name, *found)
                                : name + " is unavailable"};
      }
    }
    return std::nullopt;
  }

  Verdict return_address_signed() const {
    const auto state = [](bool is_signed) {
      return is_signed ? "a signed return address" : "a plain return address";
    };
    return compare_text(state(*step_.return_address_signed),
                        missing_stop().value_or(state(stage_.return_address_is_signed())));
  }

private:
  /// What happened instead of the stop that the step describes.
  std::optional<std::string> missing_stop() const {
    if (outcome_.ran && !outcome_.stop) {
      return "no stop: the guest finished its action";
    }
    if (outcome_.stop && outcome_.stop->is_final()) {
      return "no stop: the guest ended";
    }
    return std::nullopt;
  }

  Verdict compare_symbols(const std::vector<std::string>& names, bool wanted) const {
    std::vector<std::string> wrong;
    std::ranges::copy_if(names, std::back_inserter(wrong), [&](const std::string& name) {
      return debugger_.knows_function(name) != wanted;
    });
    if (wrong.empty()) {
      return std::nullopt;
    }
    const auto state = [&](bool is_known) {
      return (is_known ? "a symbol for " : "no symbol for ") + join_as_prose(wrong);
    };
    return Difference{state(wanted), state(!wanted)};
  }

  const Step& step_;
  const StepOutcome& outcome_;
  Debugger& debugger_;
  Stage& stage_;
  const GuestLayout& layout_;
};

} // namespace

bool expects_stop(const Step& step) {
  return step.stop || step.signal || step.backtrace || step.saved_registers || step.variables ||
         !step.values.empty() || !step.register_values.empty() || step.return_address_signed;
}

bool has_expectations(const Step& step) {
  return expects_stop(step) || step.pending || step.locations || !step.known.empty() ||
         !step.unknown.empty() || step.list || step.disassemble || step.lines;
}

bool frame_matches(const std::string& pattern, const StackFrame& frame) {
  const std::string name = describe(
      StackFrame{.function = frame.function, .is_signal_trampoline = frame.is_signal_trampoline});
  const auto matches_with = [&](const std::string& file) {
    const std::string line = fmt::format("{}:{}", file, frame.source.line);
    return pattern == line || pattern == name + ' ' + line;
  };
  return pattern == name || matches_with(frame.source.file) ||
         matches_with(std::filesystem::path(frame.source.file).filename().string());
}

std::vector<Expectation> expectations_of(const Step& step, const StepOutcome& outcome,
                                         Debugger& debugger, Stage& stage,
                                         const GuestLayout& layout) {
  const StepChecks checks(step, outcome, debugger, stage, layout);
  std::vector<Expectation> expectations;
  const auto add = [&](bool wanted, const char* key, Verdict (StepChecks::*check)() const) {
    if (wanted) {
      expectations.push_back({key, [checks, check] { return (checks.*check)(); }});
    }
  };
  add(step.pending.has_value(), "pending", &StepChecks::pending);
  add(step.locations.has_value(), "locations", &StepChecks::locations);
  add(step.signal.has_value(), "signal", &StepChecks::signal);
  add(step.stop.has_value(), "stop", &StepChecks::stop);
  add(step.backtrace.has_value(), "backtrace", &StepChecks::backtrace);
  add(step.saved_registers, "saved_registers", &StepChecks::saved_registers);
  add(step.variables, "variables", &StepChecks::variables);
  add(!step.values.empty(), "values", &StepChecks::values);
  add(!step.register_values.empty(), "expect_registers", &StepChecks::register_values);
  add(step.return_address_signed.has_value(), "return_address_signed",
      &StepChecks::return_address_signed);
  add(!step.known.empty(), "known", &StepChecks::known);
  add(!step.unknown.empty(), "unknown", &StepChecks::unknown);
  add(step.list.has_value(), "list", &StepChecks::list);
  add(step.disassemble.has_value(), "disassemble", &StepChecks::disassemble);
  add(step.lines.has_value(), "lines", &StepChecks::lines);
  return expectations;
}

} // namespace jitrig
