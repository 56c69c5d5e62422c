#pragma once

// Deliberate mistakes. Each edit throws `std::invalid_argument` when it cannot be made, and
// `Unsupported` when it changes nothing, since a control that is not broken proves nothing.

#include "emitters/guest/guest.hpp"
#include "harness/scenario/reader.hpp"

namespace jitrig::scenario {

using FunctionEdit = std::function<void(guest::BuiltFunction&)>;
using ObjectEdit = std::function<void(Bytes&)>;

std::vector<FunctionEdit> read_function_faults(const Value& list);
/// Those of a function's faults that are about its scopes, variables and handlers.
const Names& source_fault_kinds();
FunctionEdit read_source_fault(const Table& fault, const Value& kind);
std::vector<ObjectEdit> read_object_faults(const Value& list);

template <typename Subject>
std::function<void(Subject&)> in_turn(std::vector<std::function<void(Subject&)>> edits) {
  return [all = std::move(edits)](Subject& subject) {
    for (const auto& edit : all) {
      edit(subject);
    }
  };
}

} // namespace jitrig::scenario
