#include "harness/scenario/faults.hpp"

#include "harness/support/error.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::scenario {

namespace {

using guest::BuiltFunction;
using EventKind = FrameEvent::Kind;

constexpr std::int64_t max_shift = std::int64_t{1} << 30U;

bool is_register_rule(const FrameEvent& event) {
  return event.kind >= EventKind::offset && event.kind <= EventKind::undefined;
}

/// A register by name, or by its position among those that the function saves and overwrites.
class SavedRegister {
public:
  explicit SavedRegister(const Value& value) {
    if (value.is(Node::Kind::integer)) {
      position_ = value.number<std::size_t>(0, max_slots);
    } else {
      named_ = value.dwarf_register();
    }
  }

  DwarfRegister in(const BuiltFunction& function) const {
    if (named_) {
      return *named_;
    }
    std::vector<DwarfRegister> saved;
    for (const FrameEvent& event : function.events) {
      if (is_register_rule(event) && std::ranges::count(saved, event.reg) == 0 &&
          (function.register_values.empty() || function.register_values.contains(event.reg))) {
        saved.push_back(event.reg);
      }
    }
    if (position_ >= saved.size()) {
      throw std::invalid_argument(
          fmt::format("a fault names save {}, and the rows describe {}", position_, saved.size()));
    }
    return saved[position_];
  }

private:
  std::optional<DwarfRegister> named_;
  std::size_t position_ = 0;
};

void shift_cfa(const Abi& abi, BuiltFunction& function, std::int64_t bytes) {
  const std::pair<DwarfRegister, std::int64_t> on_entry{abi.stack_pointer, abi.entry_cfa_offset()};
  std::vector states{on_entry};
  for (FrameEvent& event : function.events) {
    if (event.kind == EventKind::remember_state) {
      states.push_back(states.back());
    } else if (event.kind == EventKind::restore_state && states.size() > 1) {
      states.pop_back();
    } else if (event.kind <= EventKind::def_cfa_offset) {
      auto& cfa = states.back();
      cfa = {event.kind == EventKind::def_cfa_offset ? cfa.first : event.reg,
             event.kind == EventKind::def_cfa_register ? cfa.second : event.value};
      const auto shift = static_cast<std::uint64_t>(cfa == on_entry ? 0 : bytes);
      event = {event.at, EventKind::def_cfa, cfa.first,
               static_cast<std::int64_t>(static_cast<std::uint64_t>(cfa.second) + shift)};
    }
  }
}

/// Exchanges the two numbers in every rule.
void swap_registers(BuiltFunction& function, DwarfRegister one, DwarfRegister other) {
  for (FrameEvent& event : function.events) {
    if (is_register_rule(event) && (event.reg == one || event.reg == other)) {
      event.reg = event.reg == one ? other : one;
    }
  }
}

void delay_row(BuiltFunction& function, std::size_t index) {
  std::vector<std::uint64_t> starts;
  for (const FrameEvent& event : function.events) {
    if (starts.empty() || starts.back() != event.at) {
      starts.push_back(event.at);
    }
  }
  if (index >= starts.size()) {
    return;
  }
  const auto next = std::ranges::upper_bound(function.instruction_offsets, starts[index]);
  const std::uint64_t later = next == function.instruction_offsets.end() ? function.size : *next;
  for (FrameEvent& event : function.events) {
    event.at = event.at == starts[index] ? later : event.at;
  }
  std::erase_if(function.events,
                [&](const FrameEvent& event) { return event.at >= function.size; });
}

/// A stub remembers its rows before each epilogue, and restores them after it.
void drop_epilogue_rows(BuiltFunction& function) {
  std::vector<FrameEvent> kept;
  int depth = 0;
  for (const FrameEvent& event : function.events) {
    depth += event.kind == EventKind::remember_state ? 1 : 0;
    if (depth == 0) {
      kept.push_back(event);
    }
    depth -= event.kind == EventKind::restore_state ? 1 : 0;
  }
  function.events = std::move(kept);
}

FunctionEdit read_save_fault(const Table& fault, const Value& kind) {
  if (kind.key() == "swap_saves") {
    const std::vector<Value> pair = kind.elements();
    if (pair.size() != 2) {
      kind.fail("'swap_saves' needs two registers");
    }
    return [one = SavedRegister(pair[0]), other = SavedRegister(pair[1])](BuiltFunction& function) {
      swap_registers(function, one.in(function), other.in(function));
    };
  }
  const SavedRegister saved(kind);
  if (kind.key() == "renumber") {
    return [saved, to = fault.require("to").dwarf_register()](BuiltFunction& function) {
      swap_registers(function, saved.in(function), to);
    };
  }
  if (kind.key() == "drop_save") {
    return [saved](BuiltFunction& function) {
      std::erase_if(function.events, [reg = saved.in(function)](const FrameEvent& event) {
        return is_register_rule(event) && event.reg == reg;
      });
    };
  }
  return [saved, by = fault.require("by").integer(-max_shift, max_shift)](BuiltFunction& function) {
    const DwarfRegister reg = saved.in(function);
    for (FrameEvent& event : function.events) {
      const std::int64_t shift = event.kind == EventKind::offset && event.reg == reg ? by : 0;
      event.value = static_cast<std::int64_t>(static_cast<std::uint64_t>(event.value) +
                                              static_cast<std::uint64_t>(shift));
    }
  };
}

FunctionEdit read_function_fault(const Table& fault, const Value& kind) {
  if (std::ranges::count(source_fault_kinds(), kind.key()) != 0) {
    return read_source_fault(fault, kind);
  }
  if (kind.key() == "shift_cfa") {
    return [&abi = kind.abi(), by = kind.integer(-max_shift, max_shift)](BuiltFunction& function) {
      shift_cfa(abi, function, by);
    };
  }
  if (kind.key() == "delay_row") {
    return [index = kind.number<std::size_t>(0, max_shift)](BuiltFunction& function) {
      if (function.instruction_offsets.empty()) {
        throw std::invalid_argument("'delay_row' is for stubs; give raw bytes the row you mean");
      }
      delay_row(function, index);
    };
  }
  if (kind.key() == "drop_rows") {
    return kind.choice({"epilogue", "all"}) == 0
               ? FunctionEdit(drop_epilogue_rows)
               : [](BuiltFunction& function) { function.events.clear(); };
  }
  if (kind.key() == "shift_lines") {
    return [by = kind.integer(-max_shift, max_shift)](BuiltFunction& function) {
      for (emit::Line& line : function.lines) {
        line.line = static_cast<std::uint32_t>(std::max<std::int64_t>(line.line + by, 0));
      }
    };
  }
  if (kind.key() == "shift_size") {
    return [by = kind.integer(-max_shift, max_shift)](BuiltFunction& function) {
      function.size += static_cast<std::uint64_t>(by);
      std::erase_if(function.events, [&](const auto& event) { return event.at >= function.size; });
      std::erase_if(function.lines, [&](const auto& line) { return line.at >= function.size; });
    };
  }
  return read_save_fault(fault, kind);
}

bool same_description(const BuiltFunction& one, const BuiltFunction& other) {
  return one.size == other.size && one.events == other.events && one.scopes == other.scopes &&
         one.variables == other.variables && one.handlers == other.handlers &&
         std::ranges::equal(one.lines, other.lines, {}, &emit::Line::line, &emit::Line::line);
}

} // namespace

std::vector<FunctionEdit> read_function_faults(const Value& list) {
  Names kinds{"shift_cfa", "shift_save", "swap_saves",  "drop_save", "renumber",
              "delay_row", "drop_rows",  "shift_lines", "shift_size"};
  kinds.insert(kinds.end(), source_fault_kinds().begin(), source_fault_kinds().end());
  Names keys = kinds;
  keys.insert(keys.end(), {"by", "to"});
  std::vector<FunctionEdit> edits;
  for (const Table& fault : list.tables(keys)) {
    const Value kind = fault.require_one_of(kinds);
    if (kind.key() != "shift_save" && kind.key() != "shift_call_line") {
      fault.forbid({"by"}, "goes with 'shift_save' or 'shift_call_line'");
    }
    if (kind.key() != "renumber") {
      fault.forbid({"to"}, "goes with 'renumber'");
    }
    edits.emplace_back(
        [name = kind.key(), edit = read_function_fault(fault, kind)](BuiltFunction& function) {
          const BuiltFunction before = function;
          edit(function);
          if (same_description(before, function)) {
            throw Unsupported(fmt::format("the fault '{}' changes nothing on this target", name));
          }
        });
  }
  return edits;
}

} // namespace jitrig::scenario
