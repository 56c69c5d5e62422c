#include "harness/scenario/faults.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::scenario {
namespace {

using Built = guest::BuiltFunction;
using emit::VariableLocation;

constexpr std::int64_t max_source_shift = 1 << 20;

/// The first of that name.
template <typename Named> Named& find_by_name(std::vector<Named>& all, const std::string& name) {
  const auto found = std::ranges::find(all, name, &Named::name);
  if (found == all.end()) {
    throw std::invalid_argument(
        fmt::format("a fault names '{}', which the function does not have", name));
  }
  return *found;
}

std::uint64_t next_instruction(const Built& function, std::uint64_t offset) {
  const auto next = std::ranges::upper_bound(function.instruction_offsets, offset);
  return next != function.instruction_offsets.end() ? *next : function.size;
}

void remove_scope(Built& function, std::uint32_t number) {
  function.scopes.erase(function.scopes.begin() + number - 1);
  std::erase_if(function.variables,
                [&](const emit::SourceVariable& variable) { return variable.scope == number; });
  for (emit::SourceScope& scope : function.scopes) {
    scope.parent -= scope.parent > number ? 1 : 0;
  }
  for (emit::SourceVariable& variable : function.variables) {
    variable.scope -= variable.scope > number ? 1 : 0;
  }
}

/// From an inlined call, and so from the scopes in it.
void take_code_away(Built& function, const emit::SourceScope& call, emit::OffsetRange tail) {
  const auto first = static_cast<std::size_t>(&call - function.scopes.data());
  for (emit::SourceScope& scope : std::span(function.scopes).subspan(first)) {
    std::size_t ancestor = static_cast<std::size_t>(&scope - function.scopes.data()) + 1;
    while (ancestor > first + 1) {
      ancestor = function.scopes[ancestor - 1].parent;
    }
    if (ancestor != first + 1) {
      continue;
    }
    for (emit::OffsetRange& range : scope.ranges) {
      range.end = range.end <= tail.end ? std::min(range.end, tail.begin) : range.end;
    }
    std::erase_if(scope.ranges, [](emit::OffsetRange range) { return range.begin >= range.end; });
  }
  for (auto number = static_cast<std::uint32_t>(function.scopes.size()); number > 0; --number) {
    if (function.scopes[number - 1].ranges.empty()) {
      remove_scope(function, number);
    }
  }
}

void cut_range(Built& function, const std::string& name) {
  const emit::SourceScope& call = find_by_name(function.scopes, name);
  const std::uint64_t end = call.ranges.front().end;
  const std::uint64_t last = std::ranges::lower_bound(function.instruction_offsets, end)[-1];
  take_code_away(function, call, {last, end});
}

void drop_cold_ranges(Built& function, const std::string& name) {
  const emit::SourceScope& call = find_by_name(function.scopes, name);
  take_code_away(function, call, {call.ranges.front().end, function.size});
}

void drop_inlined_call(Built& function, const std::string& name) {
  find_by_name(function.scopes, name).name.clear();
}

void delay_location(Built& function, const std::string& name) {
  std::vector<VariableLocation>& all = find_by_name(function.variables, name).locations;
  if (!all.empty()) {
    all.front().at = next_instruction(function, all.front().at);
  }
}

void keep_location(Built& function, const std::string& name) {
  std::vector<VariableLocation>& all = find_by_name(function.variables, name).locations;
  all.resize(std::min<std::size_t>(all.size(), 1));
}

void drop_location(Built& function, const std::string& name) {
  find_by_name(function.variables, name).locations.clear();
}

void shift_frame_base(Built& function, std::int64_t bytes) {
  for (emit::SourceVariable& variable : function.variables) {
    for (VariableLocation& location : variable.locations) {
      const bool is_on_stack = location.kind == VariableLocation::Kind::in_frame ||
                               location.kind == VariableLocation::Kind::in_memory;
      location.value += is_on_stack ? bytes : 0;
    }
  }
}

void drop_handler(Built& function, std::int64_t index) {
  if (index >= 0 && index < std::ssize(function.handlers)) {
    function.handlers.erase(function.handlers.begin() + index);
  }
}

} // namespace

const Names& source_fault_kinds() {
  static const Names kinds{"cut_range",       "drop_cold_ranges", "drop_inlined_call",
                           "delay_location",  "keep_location",    "drop_location",
                           "shift_call_line", "shift_frame_base", "drop_handler"};
  return kinds;
}

FunctionEdit read_source_fault(const Table& fault, const Value& kind) {
  static const std::map<std::string, void (*)(Built&, const std::string&)> by_name{
      {"cut_range", cut_range},
      {"drop_cold_ranges", drop_cold_ranges},
      {"drop_inlined_call", drop_inlined_call},
      {"delay_location", delay_location},
      {"keep_location", keep_location},
      {"drop_location", drop_location}};
  if (const auto edit = by_name.find(kind.key()); edit != by_name.end()) {
    return [apply = edit->second, name = kind.name()](Built& function) { apply(function, name); };
  }
  if (kind.key() == "shift_call_line") {
    const std::int64_t by = fault.require("by").integer(-max_source_shift, max_source_shift);
    return [name = kind.name(), by](Built& function) {
      std::uint32_t& line = find_by_name(function.scopes, name).call_line;
      line = static_cast<std::uint32_t>(std::max<std::int64_t>(line + by, 1));
    };
  }
  return [apply = kind.key() == "drop_handler" ? drop_handler : shift_frame_base,
          number = kind.integer(-max_source_shift, max_source_shift)](Built& function) {
    apply(function, number);
  };
}

} // namespace jitrig::scenario
