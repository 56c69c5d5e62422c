#include "harness/runner/source_view.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace jitrig {
namespace {

constexpr std::size_t max_source_frames = 64;
constexpr std::string_view no_value = "optimised out";

/// The function itself, or a call that is inlined in it.
struct SourceFrame {
  std::string name{};
  std::uint32_t call_line = 0;         ///< Of the inlined call in it; zero for none.
  std::vector<std::uint32_t> scopes{}; ///< Its own, and its blocks.
  bool starts_here = false;
};

/// Innermost first.
std::vector<SourceFrame> source_frames_at(const guest::BuiltFunction& function,
                                          std::uint64_t offset) {
  std::vector<SourceFrame> frames{{.name = function.name, .scopes = {0}}};
  for (std::uint32_t number = 1; number <= function.scopes.size(); ++number) {
    const emit::SourceScope& scope = function.scopes[number - 1];
    const auto range = std::ranges::upper_bound(scope.ranges, offset, {}, &emit::OffsetRange::end);
    if (range == scope.ranges.end() || range->begin > offset) {
      continue;
    }
    if (!scope.name.empty()) {
      frames.back().call_line = scope.call_line;
      frames.push_back({.name = scope.name, .starts_here = range->begin == offset});
    }
    frames.back().scopes.push_back(number);
  }
  std::ranges::reverse(frames);
  return frames;
}

bool has_location_at(const emit::SourceVariable& variable, std::uint64_t offset) {
  const auto after =
      std::ranges::upper_bound(variable.locations, offset, {}, &emit::VariableLocation::at);
  return after != variable.locations.begin() &&
         after[-1].kind != emit::VariableLocation::Kind::optimized_out;
}

std::string text_of_float(std::uint32_t size, double number) {
  return size == 4 ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
}

std::string text_of_value(const Abi& abi, const emit::SourceType& type, std::uint64_t word) {
  const auto as_signed = [&](std::uint64_t bits) {
    return sign_extend(bits, abi.address_size * 8U);
  };
  switch (type.kind) {
  case emit::SourceType::Kind::pointer:
    return fmt::format("{:#x}", word);
  case emit::SourceType::Kind::floating:
    return text_of_float(type.size, type.size == 4
                                        ? std::bit_cast<float>(static_cast<std::uint32_t>(word))
                                        : std::bit_cast<double>(word));
  case emit::SourceType::Kind::structure:
    return fmt::format("{{first = {}, second = {}}}", as_signed(word), as_signed(word + 1));
  default:
    return std::to_string(as_signed(word));
  }
}

/// Debuggers choose their own digits for a float.
std::string text_of_shown(const emit::SourceType& type, const ShownVariable& shown) {
  if (shown.value && type.kind == emit::SourceType::Kind::floating) {
    return text_of_float(type.size, std::strtod(shown.value->c_str(), nullptr));
  }
  return shown.value.value_or(std::string(no_value));
}

class SourceComparison {
public:
  SourceComparison(Debugger& debugger, Stage& stage, const Abi& abi, SourceMismatch place,
                   Address caller_sp)
      : debugger_(debugger), stage_(stage), abi_(abi), function_(*place.function),
        mismatch_(std::move(place)), caller_sp_(caller_sp) {}

  /// `shown` are the debugger's frames for one real one, and start at `level`.
  std::optional<SourceMismatch> compare(std::span<const StackFrame> shown, std::size_t level) {
    std::vector<SourceFrame> frames = source_frames_at(function_, mismatch_.offset);
    // At a call's first instruction, a debugger may stand in the caller, so that `step` can enter.
    while (!mismatch_.is_in_caller && frames.size() > shown.size() && frames.front().starts_here) {
      frames.erase(frames.begin());
    }
    if (!have_same_frames(frames, shown)) {
      return mismatch_;
    }
    for (std::size_t index = 0; index < frames.size(); ++index) {
      if (!have_same_variables(frames[index], debugger_.variables(level + index))) {
        return mismatch_;
      }
    }
    return std::nullopt;
  }

private:
  bool have_same_frames(std::span<const SourceFrame> frames, std::span<const StackFrame> shown) {
    const auto add = [](std::string& text, const std::string& name, std::uint64_t line) {
      text += text.empty() ? name : fmt::format(" in {} at line {}", name, line);
    };
    std::string expected;
    std::string found;
    for (const SourceFrame& frame : frames) {
      add(expected, frame.name, frame.call_line);
    }
    for (const StackFrame& frame : shown) {
      add(found, frame.function, frame.source.line);
    }
    return agree("", expected, found);
  }

  bool have_same_variables(const SourceFrame& frame, std::vector<ShownVariable> shown) {
    for (std::size_t index = 0; index < function_.variables.size(); ++index) {
      const emit::SourceVariable& variable = function_.variables[index];
      if (std::ranges::count(frame.scopes, variable.scope) == 0 ||
          !has_location_at(variable, mismatch_.offset)) {
        continue;
      }
      const auto value = stage_.true_value({caller_sp_, function_.address, index});
      const std::string expected =
          value ? text_of_value(abi_, *variable.type, *value) : "never given a value";
      // An inner block may have another of the same name.
      auto same = std::ranges::find_if(shown, [&](const ShownVariable& each) {
        return each.name == variable.name && text_of_shown(*variable.type, each) == expected;
      });
      if (same == shown.end()) {
        same = std::ranges::find(shown, variable.name, &ShownVariable::name);
        return agree(variable.name, expected,
                     text_of_shown(*variable.type, same != shown.end() ? *same : ShownVariable{}));
      }
      shown.erase(same);
    }
    const auto extra = std::ranges::find_if(
        shown, [](const ShownVariable& each) { return each.value.has_value(); });
    return extra == shown.end() || agree(extra->name, std::string(no_value), *extra->value);
  }

  bool agree(const std::string& variable, const std::string& expected, const std::string& found) {
    mismatch_.variable = variable;
    mismatch_.expected = expected;
    mismatch_.found = found;
    return expected == found;
  }

  Debugger& debugger_;
  Stage& stage_;
  const Abi& abi_;
  const guest::BuiltFunction& function_;
  SourceMismatch mismatch_;
  Address caller_sp_;
};

bool has_source_level(const guest::BuiltFunction* function) {
  return function != nullptr && (!function->scopes.empty() || !function->variables.empty());
}

} // namespace

std::optional<SourceMismatch> compare_source_view(Debugger& debugger, Stage& stage,
                                                  const GuestLayout& layout,
                                                  std::size_t& compared) {
  if (std::ranges::none_of(layout.guest().functions, [](const guest::BuiltFunction& function) {
        return has_source_level(&function);
      })) {
    return std::nullopt;
  }
  const Abi& abi = layout.abi();
  const std::vector<TrueCaller> callers = stage.true_callers();
  const std::vector<StackFrame> shown = debugger.backtrace(max_source_frames);
  TrueCaller inner{.return_address = stage.pc(), .interrupted = true};
  std::size_t level = 0;
  for (const TrueCaller& caller : callers) {
    const Address pc = abi.without_mode(inner.return_address);
    while (level < shown.size() && abi.wrap(abi.without_mode(shown[level].pc)) != pc) {
      ++level;
    }
    const Address address = pc - (inner.interrupted ? 0 : 1);
    const guest::BuiltFunction* function = layout.function_at(address);
    std::size_t end = level + 1;
    while (end < shown.size() && has_source_level(function) && debugger.is_inlined(end - 1)) {
      ++end;
    }
    if (end >= shown.size()) {
      break;
    }
    if (has_source_level(function)) {
      ++compared;
      const SourceMismatch place{function, address - function->address, !inner.interrupted};
      if (auto mismatch = SourceComparison(debugger, stage, abi, place, caller.sp)
                              .compare(std::span(shown).subspan(level, end - level), level)) {
        return mismatch;
      }
    }
    level = end;
    inner = caller;
  }
  return std::nullopt;
}

} // namespace jitrig
