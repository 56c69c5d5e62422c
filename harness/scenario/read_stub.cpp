#include "harness/scenario/plan_reader.hpp"

namespace jitrig::scenario {

namespace {

constexpr std::int32_t max_frame_bytes = 1 << 30;
constexpr unsigned max_nops = 100'000;

void read_exit(Draft& draft, const Table& table, guest::Statement& statement) {
  using guest::Exit;
  const std::optional<Value> way = table.one_of(
      {"return", "tail_call", "jump", "resume", "trap", "no_return", "fiber", "switch"});
  if (!way) {
    return;
  }
  const std::string& key = way->key();
  if (key == "tail_call" || key == "jump") {
    statement.exit = key == "jump" ? Exit::jump : Exit::tail_call;
    statement.destination = draft.refer_to_function(*way);
  } else if (key == "fiber") {
    statement.exit = Exit::start_fiber;
    statement.destination = draft.refer_to_function(*way);
  } else if (way->boolean()) {
    statement.exit = key == "return"   ? Exit::ret
                     : key == "switch" ? Exit::switch_stacks
                     : key == "resume" ? Exit::resume
                     : key == "trap"   ? Exit::trap
                                       : Exit::never;
  }
}

std::vector<guest::Statement> read_body(Draft& draft, const Value& body);

guest::Binding read_binding(const Value& name, const Table& table) {
  guest::Binding binding{.name = name.name()};
  if (const auto home = table["in"]) {
    binding.home = home->choice<guest::Binding::Home>({"stack", "register", "constant", "nowhere"});
  }
  if (const auto type = table["type"]) {
    binding.type = type->choice<guest::Binding::Type>({"integer", "pointer", "float", "pair"});
  }
  return binding;
}

void read_source_level(Draft& draft, const Table& table, guest::Statement& statement) {
  if (const auto variable = table.one_of({"let", "move"})) {
    (variable->key() == "let" ? statement.let : statement.move) = read_binding(*variable, table);
  } else {
    table.forbid({"in", "type"}, "goes with 'let' or 'move'");
  }
  if (const auto callee = table["inline"]) {
    table.forbid({"body", "repeat"}, "does not go with 'inline'");
    statement.inlined = {.name = draft.refer_to_function(*callee)};
    draft.inlined.push_back(*callee);
  }
  if (const auto handler = table.one_of({"catch", "cleanup"})) {
    statement.handling =
        handler->key() == "catch" ? guest::Handling::catches : guest::Handling::cleans_up;
    statement.handler = read_body(draft, *handler);
  }
}

guest::Statement read_statement(Draft& draft, const Table& table) {
  guest::Statement statement{.is_cold = table.flag("cold"),
                             .signal = table.flag("signal"),
                             .indirect = table.flag("indirect"),
                             .throws = table.flag("throw")};
  read_statement_start(table, statement);
  read_source_level(draft, table, statement);
  if (const auto nops = table["nops"]) {
    statement.nops = nops->number(0U, max_nops);
  }
  if (const auto grow = table["grow"]) {
    statement.grow = grow->number(-max_frame_bytes, max_frame_bytes);
  }
  if (const auto allocate = table["allocate"]) {
    statement.allocate = allocate->number<std::uint32_t>(1, max_frame_bytes);
  }
  if (const auto call = table["call"]) {
    statement.call = draft.refer_to_function(*call);
  } else {
    table.forbid({"indirect", "no_return"}, "needs a 'call'");
  }
  if (const auto repeat = table["repeat"]) {
    statement.repeat = repeat->number<unsigned>(1, INT32_MAX);
    table.require("body");
  }
  if (const auto body = table["body"]) {
    statement.body = read_body(draft, *body);
  }
  if (statement.signal) {
    draft.need(Capability::signals);
  }
  if (const auto ends_walk = table["ends_walk"]) {
    table.require("fiber");
    statement.ends_walk = ends_walk->boolean();
  }
  read_exit(draft, table, statement);
  return statement;
}

std::vector<guest::Statement> read_body(Draft& draft, const Value& body) {
  std::vector<guest::Statement> statements;
  for (const Table& table : body.tables(
           {"line", "when",      "set",    "add",    "nops",      "grow",      "allocate", "signal",
            "call", "indirect",  "repeat", "body",   "return",    "tail_call", "jump",     "resume",
            "trap", "no_return", "fiber",  "switch", "ends_walk", "inline",    "cold",     "let",
            "move", "in",        "type",   "throw",  "catch",     "cleanup"})) {
    statements.push_back(read_statement(draft, table));
  }
  return statements;
}

} // namespace

guest::FrameShape read_frame(const Value& value) {
  const Table table = value.table(
      {"saves", "floating_saves", "registers", "locals", "frame_pointer", "sign_return_address"});
  guest::FrameShape frame{.frame_pointer = table.flag("frame_pointer"),
                          .sign_return_address = table.flag("sign_return_address")};
  if (const auto saves = table["saves"]) {
    frame.saves = saves->number(0U, 1000U);
  }
  if (const auto saves = table["floating_saves"]) {
    frame.floating_saves = saves->number(0U, 1000U);
  }
  if (const auto registers = table["registers"]) {
    for (const Value& each : registers->elements()) {
      frame.registers.push_back(each.dwarf_register());
    }
  }
  if (const auto locals = table["locals"]) {
    frame.locals = locals->number<std::uint32_t>(0, max_frame_bytes);
  }
  return frame;
}

guest::Stub read_stub(Draft& draft, const Table& function) {
  guest::Stub stub;
  if (const auto parent = function["parent"]) {
    function.forbid({"frame"}, "has no place in a trace, which runs in its parent's");
    stub.parent = draft.refer_to_function(*parent);
  }
  if (const auto frame = function["frame"]) {
    stub.frame = read_frame(*frame);
  }
  if (const auto body = function["body"]) {
    stub.body = read_body(draft, *body);
  }
  if (const auto parameter = function["parameter"]) {
    if (parameter->is(Node::Kind::text)) {
      stub.parameter = {.name = parameter->name()};
    } else {
      const Table table = parameter->table({"name", "in", "type"});
      stub.parameter = read_binding(table.require("name"), table);
    }
  }
  return stub;
}

} // namespace jitrig::scenario
