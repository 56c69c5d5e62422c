#include "harness/scenario/plan_reader.hpp"

namespace jitrig::scenario {

namespace {

unsigned read_root(const Value& value) {
  return value.number(0U, guest::max_managed_arguments + guest::max_managed_roots - 1);
}

std::vector<unsigned> read_roots(const std::optional<Value>& list) {
  std::vector<unsigned> roots;
  for (const Value& each : list ? list->elements() : std::vector<Value>()) {
    roots.push_back(read_root(each));
  }
  return roots;
}

guest::DescriptorFault read_descriptor_fault(const Value& value) {
  const Value kind = value.table({"missing", "shift_size", "flip_live"})
                         .require_one_of({"missing", "shift_size", "flip_live"});
  if (kind.key() == "missing") {
    return {.missing = kind.boolean()};
  }
  if (kind.key() == "shift_size") {
    return {.shift_size = kind.number(-1000, 1000)};
  }
  return {.flip_live = read_root(kind)};
}

std::vector<guest::ManagedStatement> read_managed_body(Draft& draft, const Value& body);

void read_managed_call(Draft& draft, const Table& table, guest::ManagedStatement& statement) {
  using guest::RuntimeRequest;
  const std::optional<Value> call =
      table.one_of({"call", "collect", "trace", "print_stack", "throw"});
  if (!call || (call->is(Node::Kind::boolean) && !call->boolean())) {
    table.forbid({"pass", "catch", "fault"}, "needs a call in its statement");
    return;
  }
  if (call->key() == "call") {
    statement.call = draft.refer_to_function(*call);
  } else if (call->key() == "collect") {
    statement.request = call->choice<RuntimeRequest>({"all", "young"});
  } else if (call->key() == "trace") {
    statement.request = RuntimeRequest::trace;
    statement.trace_depth = call->number(1U, 100'000U);
  } else if (call->boolean()) {
    statement.request =
        call->key() == "throw" ? RuntimeRequest::raise : RuntimeRequest::print_stack;
  }
  statement.pass = read_roots(table["pass"]);
  if (const auto handler = table["catch"]) {
    statement.handler = read_managed_body(draft, *handler);
  }
  if (const auto fault = table["fault"]) {
    statement.fault = read_descriptor_fault(*fault);
  }
}

std::vector<guest::ManagedStatement> read_managed_body(Draft& draft, const Value& body) {
  std::vector<guest::ManagedStatement> statements;
  for (const Table& table :
       body.tables({"line", "when", "set", "add", "box", "unbox", "call", "pass", "collect",
                    "trace", "print_stack", "throw", "catch", "fault", "return"})) {
    guest::ManagedStatement& statement = statements.emplace_back();
    read_statement_start(table, statement);
    if (const auto box = table["box"]) {
      statement.box = read_root(*box);
    }
    statement.unbox = read_roots(table["unbox"]);
    read_managed_call(draft, table, statement);
    statement.returns = table.flag("return");
  }
  return statements;
}

} // namespace

guest::ManagedCode read_managed(Draft& draft, const Table& function) {
  const Table frame = function.require("managed").table({"arguments", "roots"});
  guest::ManagedCode code;
  if (const auto arguments = frame["arguments"]) {
    code.arguments = arguments->number(0U, guest::max_managed_arguments);
  }
  if (const auto roots = frame["roots"]) {
    code.roots = roots->number(0U, guest::max_managed_roots);
  }
  code.body = read_managed_body(draft, function.require("body"));
  draft.has_managed_code = true;
  return code;
}

} // namespace jitrig::scenario
