#include "emitters/library/source_checker.hpp"

#include "emitters/library/line_writer.hpp"
#include "emitters/library/refusal.hpp"

#include <set>

namespace jitrig::emit {
namespace {

/// Of scopes in scopes, and of structures in structures. Debuggers follow both by recursion.
constexpr std::uint32_t max_nesting = 200;

Error check_lines(const Function& function) {
  std::uint64_t position = 0;
  for (const Line& line : function.lines) {
    const char* fault = line.at < position         ? "the lines are out of order"
                        : line.at >= function.size ? "a line lies past the function's end"
                        : has_zero_byte(line.file) ? "a file name holds a zero byte"
                        : line.file.empty() && function.file.empty() ? "a line has no file"
                                                                     : nullptr;
    if (fault != nullptr) {
      return refuse(ErrorCode::bad_line, function, line.at, fault);
    }
    position = line.at;
  }
  return {};
}

bool is_bad_name(const std::string& name) { return name.empty() || has_zero_byte(name); }

bool ascend(const std::vector<OffsetRange>& ranges) {
  const auto is_empty = [](OffsetRange range) { return range.begin >= range.end; };
  const auto overlap = [](OffsetRange first, OffsetRange second) {
    return first.end > second.begin;
  };
  return std::ranges::none_of(ranges, is_empty) &&
         std::ranges::adjacent_find(ranges, overlap) == ranges.end();
}

/// `outer` ascends, and its neighbours may touch.
bool covers(std::span<const OffsetRange> outer, OffsetRange inner) {
  for (auto next = std::ranges::upper_bound(outer, inner.begin, {}, &OffsetRange::end);
       next != outer.end() && next->begin <= inner.begin && inner.begin < inner.end; ++next) {
    inner.begin = next->end;
  }
  return inner.begin >= inner.end;
}

/// The cause, or null.
const char* fault_in_scope(const Function& function, const SourceScope& scope,
                           std::uint8_t version) {
  const OffsetRange whole{0, function.size};
  const std::span<const OffsetRange> parent =
      scope.parent == 0 ? std::span(&whole, 1) : function.scopes[scope.parent - 1].ranges;
  if (has_zero_byte(scope.name) || has_zero_byte(scope.call_file)) {
    return "its name or file holds a zero byte";
  }
  if (scope.ranges.empty() || !ascend(scope.ranges)) {
    return "it needs ranges that ascend, and none that is empty";
  }
  if (!std::ranges::all_of(scope.ranges,
                           [&](OffsetRange range) { return covers(parent, range); })) {
    return "it has code outside its parent";
  }
  if (!scope.name.empty() && scope.call_line == 0) {
    return "an inlined call needs the line of the call, or GDB shows no frame for it";
  }
  return version < 3 && (!scope.name.empty() || scope.ranges.size() > 1)
             ? "an inlined call, or more than one range, needs DWARF 3"
             : nullptr;
}

Error check_scopes(const Function& function, std::uint8_t version) {
  std::vector<std::uint32_t> depths{0};
  std::vector<std::vector<OffsetRange>> of_children(function.scopes.size() + 1);
  for (const SourceScope& scope : function.scopes) {
    const std::size_t number = depths.size();
    const char* fault = scope.parent >= number ? "its parent must come before it"
                        : depths[scope.parent] == max_nesting
                            ? "scopes nest over 200 deep"
                            : fault_in_scope(function, scope, version);
    if (fault != nullptr) {
      return refuse(ErrorCode::bad_function, function,
                    "in scope " + std::to_string(number) + ", " + fault);
    }
    depths.push_back(depths[scope.parent] + 1);
    std::ranges::copy(scope.ranges, std::back_inserter(of_children[scope.parent]));
  }
  for (std::vector<OffsetRange>& ranges : of_children) {
    std::ranges::sort(ranges, {}, &OffsetRange::begin);
    const auto shared = std::ranges::adjacent_find(
        ranges, [](OffsetRange first, OffsetRange second) { return first.end > second.begin; });
    if (shared != ranges.end()) {
      return refuse(ErrorCode::bad_function, function, shared[1].begin,
                    "two scopes with the same parent overlap");
    }
  }
  return {};
}

/// Looks at each type once, however many variables have it.
class TypeChecker {
public:
  explicit TypeChecker(const Abi& abi) : abi_(abi) {}

  /// The cause, or empty.
  std::string fault_in(const SourceType& type) {
    pointees_.push_back(&type);
    while (!pointees_.empty()) {
      const SourceType& next = *pointees_.back();
      pointees_.pop_back();
      if (std::string fault = fault_within(next, 0); !fault.empty()) {
        return fault;
      }
    }
    return "";
  }

private:
  const char* own_fault(const SourceType& type) const {
    constexpr std::uint32_t max_number_size = 16;
    if (type.kind > SourceType::Kind::structure) {
      return "is of an unknown kind";
    }
    if (type.kind != SourceType::Kind::pointer && is_bad_name(type.name)) {
      return "needs a name, with no zero byte";
    }
    if (type.kind < SourceType::Kind::pointer &&
        (!std::has_single_bit(type.size) || type.size > max_number_size)) {
      return "needs a size of 1, 2, 4, 8 or 16";
    }
    const auto is_bad = [&](const SourceMember& member) {
      return is_bad_name(member.name) || member.type == nullptr ||
             std::uint64_t{member.offset} + size_of(abi_, *member.type) > type.size;
    };
    return std::ranges::any_of(type.members, is_bad)
               ? "has a member with no name, with no type, or past its end"
               : nullptr;
  }

  std::string fault_within(const SourceType& type, std::uint32_t depth) {
    if (sound_.contains(&type)) {
      return "";
    }
    if (const char* fault =
            depth == max_nesting ? "holds itself, or nests over 200 deep" : own_fault(type)) {
      return "the type '" + type.name + "' " + fault;
    }
    for (const SourceMember& member : type.members) {
      if (std::string fault = fault_within(*member.type, depth + 1); !fault.empty()) {
        return fault;
      }
    }
    sound_.insert(&type);
    if (type.kind == SourceType::Kind::pointer && type.pointee != nullptr) {
      pointees_.push_back(type.pointee);
    }
    return "";
  }

  const Abi& abi_;
  std::set<const SourceType*> sound_;
  std::vector<const SourceType*> pointees_; ///< Yet to be looked at.
};

/// The cause, or null.
const char* fault_in_location(const Abi& abi, const Function& function,
                              const SourceVariable& variable, const VariableLocation& location,
                              std::uint8_t version) {
  const std::uint32_t size = size_of(abi, *variable.type);
  const Slot slot = abi.slot_of(location.reg);
  switch (location.kind) {
  case VariableLocation::Kind::optimized_out:
  case VariableLocation::Kind::in_memory:
    return nullptr;
  case VariableLocation::Kind::in_register:
    return slot != no_slot && abi.registers[slot].kind == RegisterClass::integer &&
                   size > abi.registers[slot].size
               ? "is larger than its register"
               : nullptr;
  case VariableLocation::Kind::in_frame:
    return version < 3 || !function.has_rows
               ? "counts from the CFA, which needs rows and DWARF 3: count from a register"
               : nullptr;
  case VariableLocation::Kind::constant:
    return size == 0 || size > sizeof location.value ? "is a constant, so needs 1 to 8 bytes"
           : version < 4 && only_location(function, variable) == nullptr
               ? "is a constant in only a part of its scope, which needs DWARF 4"
               : nullptr;
  }
  return "has a location of an unknown kind";
}

Error check_variable(const Abi& abi, const Function& function, const SourceVariable& variable,
                     std::uint8_t version, TypeChecker& types) {
  const auto named = [&](const std::string& cause) {
    return "the variable '" + variable.name + "' " + cause;
  };
  if (is_bad_name(variable.name) || variable.type == nullptr ||
      variable.scope > function.scopes.size()) {
    return refuse(ErrorCode::bad_function, function,
                  named("needs a name with no zero byte, a type, and a scope that exists"));
  }
  if (const std::string fault = types.fault_in(*variable.type); !fault.empty()) {
    return refuse(ErrorCode::bad_function, function, named("cannot be described: " + fault));
  }
  std::uint64_t position = 0;
  for (const VariableLocation& location : variable.locations) {
    const char* fault = location.at < position ? "has its locations out of order"
                        : location.at > function.size
                            ? "has a location past the function's end"
                            : fault_in_location(abi, function, variable, location, version);
    if (fault != nullptr) {
      return refuse(ErrorCode::bad_function, function, location.at, named(fault));
    }
    position = location.at;
  }
  return {};
}

/// The cause, or null.
const char* fault_in_handler(const Function& function, const ExceptionHandler& handler,
                             const ExceptionHandler* previous) {
  if (handler.calls.begin >= handler.calls.end || handler.calls.end > function.size) {
    return "a handler's calls must be some of the function's code";
  }
  if (handler.landing_pad == 0 || handler.landing_pad >= function.size) {
    return "a landing pad must lie in the function, past its first byte";
  }
  if (handler.kind > ExceptionHandler::Kind::catch_type ||
      (handler.kind == ExceptionHandler::Kind::catch_type) != (handler.type_info != 0)) {
    return "a handler has a type_info if it catches a type, and not otherwise";
  }
  if (previous != nullptr && previous->calls == handler.calls) {
    return previous->landing_pad != handler.landing_pad
               ? "handlers with the same calls need the same landing pad"
               : nullptr;
  }
  return previous != nullptr && previous->calls.end > handler.calls.begin
             ? "handlers must ascend, and have either the same calls or none in common"
             : nullptr;
}

Error check_handlers(const Function& function) {
  const ExceptionHandler* previous = nullptr;
  for (const ExceptionHandler& handler : function.handlers) {
    if (const char* fault = function.has_rows ? fault_in_handler(function, handler, previous)
                                              : "a handler needs the function to have rows") {
      return refuse(ErrorCode::bad_function, function, handler.calls.begin, fault);
    }
    previous = &handler;
  }
  return {};
}

Error check_contents(const Abi& abi, const Function& function, std::uint8_t version,
                     TypeChecker& types) {
  if (main_file(function).empty()) {
    return refuse(ErrorCode::bad_function, function, "its scopes and variables need a file");
  }
  if (Error error = check_scopes(function, version)) {
    return error;
  }
  for (const SourceVariable& variable : function.variables) {
    if (Error error = check_variable(abi, function, variable, version, types)) {
      return error;
    }
  }
  return {};
}

} // namespace

const VariableLocation* only_location(const Function& function, const SourceVariable& variable) {
  const std::uint64_t start =
      variable.scope == 0 ? 0 : function.scopes[variable.scope - 1].ranges.front().begin;
  return variable.locations.size() == 1 && variable.locations.front().at <= start
             ? &variable.locations.front()
             : nullptr;
}

Error check_source_level(const Abi& abi, std::span<const Function* const> functions,
                         std::uint8_t version) {
  TypeChecker types(abi);
  for (const Function* function : functions) {
    if (Error error = check_lines(*function)) {
      return error;
    }
    if (Error error = check_handlers(*function)) {
      return error;
    }
    if (function->scopes.empty() && function->variables.empty()) {
      continue;
    }
    if (Error error = check_contents(abi, *function, version, types)) {
      return error;
    }
  }
  return {};
}

} // namespace jitrig::emit
