#include "harness/repro/script.hpp"

#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::repro {
namespace {

/// A frame's row shows in its caller's registers, and a call site's one frame further out.
constexpr std::size_t frames_with_registers = 2;

/// Through the caller of the outermost generated frame.
std::span<const RecordedCaller> compared_callers(const Checkpoint& stop) {
  std::size_t count = 1;
  for (std::size_t index = 0; index < stop.callers.size(); ++index) {
    const guest::BuiltFunction* function = stop.callers[index].function;
    if (function != nullptr && function->role == guest::Role::jit) {
      count = index + 2;
    }
  }
  if (stop.table_is_wrong) {
    count = std::max(count, frames_with_registers);
  }
  return std::span(stop.callers).first(std::min(count, stop.callers.size()));
}

class ScriptWriter {
public:
  ScriptWriter(const ScriptDialect& dialect, const Recording& recording)
      : dialect_(dialect), trace_(recording.trace), script_{dialect.preamble} {}

  Script write(std::span<const Checkpoint> stops) {
    for (const Checkpoint& stop : stops) {
      std::size_t depth = 0;
      for (const RecordedCaller& caller : compared_callers(stop)) {
        if (depth++ < frames_with_registers && caller.called_at) {
          calls_.emplace(*caller.called_at, calls_.size() + 1);
        }
      }
    }
    auto call = calls_.begin();
    for (const Checkpoint& stop : stops) {
      for (; call != calls_.end() && call->first <= stop.moment; ++call) {
        run_to(call->first);
        add(dialect_.note_call, call->second);
      }
      run_to(stop.moment);
      examine(stop, static_cast<std::size_t>(&stop - stops.data()) + 1);
    }
    add(dialect_.end, script_end);
    return std::move(script_);
  }

private:
  void add(std::string_view format, const auto&... values) {
    script_.commands += fmt::format(fmt::runtime(format), values...) + '\n';
  }

  void run_to(Moment moment) {
    if (moment == now_) {
      return;
    }
    const auto between = std::span(trace_).subspan(now_ + 1, moment - now_ - 1);
    add(dialect_.run_to, trace_[moment], std::ranges::count(between, trace_[moment]));
    now_ = moment;
  }

  void examine(const Checkpoint& stop, std::size_t number) {
    add(dialect_.begin_stop, fmt::format("{}{}", stop_heading, number));
    if (stop.function->role == guest::Role::jit) {
      expect_place(*stop.function, trace_[stop.moment] - stop.function->address, number);
    }
    add(dialect_.begin_callers);
    std::size_t depth = 0;
    for (const RecordedCaller& caller : compared_callers(stop)) {
      add(dialect_.to_caller, caller.function != nullptr ? caller.resumes_at : 0);
      if (depth++ < frames_with_registers && caller.called_at) {
        add(dialect_.compare_call, calls_.at(*caller.called_at));
      }
    }
  }

  void expect(std::size_t number, std::string_view command, const std::string& answer) {
    add(command, number);
    script_.expected_output += fmt::format("stop {}: {}\n", number, answer);
  }

  void expect_place(const guest::BuiltFunction& function, std::uint64_t offset,
                    std::size_t number) {
    // GDB makes up its own name for the code behind a function descriptor.
    if (printable(function.name) == function.name && !function.descriptor) {
      expect(number, dialect_.say_symbol,
             function.name + (offset == 0 ? "" : fmt::format(" + {}", offset)) + " in section");
    }
    const auto after = std::ranges::upper_bound(function.lines, offset, {}, &emit::Line::at);
    // At an inlined call's first instruction, a debugger may give the line of the call.
    if (after != function.lines.begin() && function.scopes.empty() &&
        !function.instruction_offsets.empty()) {
      expect(number, dialect_.say_line, fmt::format("Line {} of", std::prev(after)->line));
    }
  }

  const ScriptDialect& dialect_;
  const std::vector<Address>& trace_;
  Script script_;
  std::map<Moment, std::size_t> calls_;
  Moment now_ = 0;
};

} // namespace

Script write_script(const ScriptDialect& dialect, const Recording& recording,
                    std::span<const Checkpoint> stops) {
  return ScriptWriter(dialect, recording).write(stops);
}

} // namespace jitrig::repro
