#include "harness/scenario/plan_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::scenario {
namespace {

constexpr std::size_t max_inlined_statements = 100'000;
constexpr std::size_t max_inlining_depth = 32;

class Inliner {
public:
  explicit Inliner(const Draft& draft) : draft_(draft) {
    for (const guest::Function& function : draft.plan.program.functions) {
      const bool is_inlined = std::ranges::count(draft.inlined, function.name, &Value::name) != 0;
      const auto* stub = std::get_if<guest::Stub>(&function.code);
      const bool is_compiled = std::ranges::count(draft.plan.source_functions,
                                                  &function - draft.plan.program.functions.data(),
                                                  &SourceFunction::function) != 0;
      if (is_inlined && stub != nullptr && stub->parent.empty() && !is_compiled) {
        callees_[function.name] = function;
      }
    }
  }

  /// `callers` are the functions that the statements are in.
  void expand(std::vector<guest::Statement>& body, const Names& callers) {
    for (guest::Statement& statement : body) {
      expand(statement.handler, callers);
      if (statement.inlined) {
        expand_call(statement, callers);
      } else {
        expand(statement.body, callers);
      }
    }
    copied_ += callers.size() > 1 ? body.size() + 1 : 0;
  }

private:
  void expand_call(guest::Statement& call, Names callers) {
    const std::string name = call.inlined->name;
    const auto callee = callees_.find(name);
    const Value& use = *std::ranges::find(draft_.inlined, name, &Value::name);
    if (callee == callees_.end()) {
      use.fail("only a stub that is no trace can be inlined");
    }
    if (std::ranges::count(callers, name) != 0) {
      use.fail(fmt::format("'{}' is inlined into itself", name));
    }
    if (callers.size() > max_inlining_depth || copied_ > max_inlined_statements) {
      use.fail(fmt::format("inlining goes past the limit of {} levels or {} statements",
                           max_inlining_depth, max_inlined_statements));
    }
    const guest::Function& function = callee->second;
    const auto& stub = std::get<guest::Stub>(function.code);
    call.inlined = {name, guest::file_of(function), function.line, stub.parameter};
    call.body = stub.body;
    callers.push_back(name);
    expand(call.body, callers);
  }

  const Draft& draft_;
  std::map<std::string, guest::Function> callees_; ///< As they were read.
  std::size_t copied_ = 0;
};

} // namespace

void expand_inlined_calls(Draft& draft) {
  if (draft.inlined.empty()) {
    return;
  }
  Inliner inliner(draft);
  for (guest::Function& function : draft.plan.program.functions) {
    if (auto* stub = std::get_if<guest::Stub>(&function.code)) {
      inliner.expand(stub->body, {function.name});
    }
  }
}

} // namespace jitrig::scenario
