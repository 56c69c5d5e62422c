#include "harness/scenario/plan_reader.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

namespace jitrig::scenario {

namespace {

const Names& action_keys() {
  static const Names keys{"register", "unregister", "load",     "free", "call",
                          "replay",   "break",      "break_at", "do"};
  return keys;
}

const Names& expectation_keys() {
  static const Names keys{"stop",
                          "signal",
                          "backtrace",
                          "pending",
                          "known",
                          "unknown",
                          "list",
                          "disassemble",
                          "lines",
                          "saved_registers",
                          "expect_registers",
                          "return_address_signed",
                          "locations",
                          "variables",
                          "values"};
  return keys;
}

/// Keys that qualify an action, and the actions that take them.
const std::map<std::string, Names>& action_options() {
  static const std::map<std::string, Names> options{
      {"notify", {"register", "unregister"}},
      {"descriptor", {"register"}},
      {"links", {"register"}},
      {"code", {"register"}},
      {"through", {"register"}},
      {"table", {"register"}},
      {"argument", {"call"}},
      {"result", {"call"}},
      {"runtime", {"call"}},
      {"offset", {"replay"}},
      {"caller", {"replay"}},
      {"registers", {"replay"}},
      {"return_address_at", {"replay"}},
      {"return_address_in", {"replay"}},
  };
  return options;
}

Names read_object_names(const Draft& draft, const Value& value) {
  Names objects;
  for (const Value& name : value.elements()) {
    const auto found = draft.objects.find(name.name());
    if (found == draft.objects.end()) {
      Names known;
      for (const auto& [each, meaning] : draft.objects) {
        known.push_back(each);
      }
      name.fail_unknown("object", name.name(), known);
    }
    objects.insert(objects.end(), found->second.begin(), found->second.end());
  }
  return objects;
}

Names read_function_names(Draft& draft, const std::optional<Value>& value) {
  Names functions;
  for (const Value& name : value ? value->elements() : std::vector<Value>()) {
    const auto group = draft.groups.find(name.name());
    if (group == draft.groups.end()) {
      functions.push_back(draft.refer_to_function(name));
    } else {
      functions.insert(functions.end(), group->second.begin(), group->second.end());
    }
  }
  return functions;
}

guest::RegisterValues read_register_values(const std::optional<Value>& table) {
  guest::RegisterValues values;
  for (const Value& member : table ? table->members() : std::vector<Value>()) {
    const DwarfRegister reg = member.dwarf_register(member.key());
    const Slot slot = member.abi().slot_of(reg);
    if (slot == no_slot) {
      member.fail_at_key(fmt::format("jitrig does not follow the value of {}", member.key()));
    }
    values[reg] = member.word() & low_bits(member.abi().registers[slot].size * 8U);
  }
  return values;
}

guest::Notify read_notify(const Table& step) {
  const std::optional<Value> notify = step["notify"];
  return notify ? notify->choice<guest::Notify>({"each", "last", "none"}) : guest::Notify::each;
}

guest::Register read_register(const Draft& draft, const Table& step, const Value& objects) {
  guest::Register action{.objects = read_object_names(draft, objects), .notify = read_notify(step)};
  if (const auto through = step["through"]) {
    action.through.clear();
    for (const Value& channel : through->elements()) {
      action.through.push_back(
          channel.choice<guest::Channel>({"gdb", "register-frame", "jitdump", "perf-map"}));
    }
    if (std::ranges::count(action.through, guest::Channel::gdb) == 0) {
      step.forbid({"notify", "descriptor", "links"},
                  "is about GDB's interface, which 'through' leaves out");
    }
  }
  if (std::ranges::count(action.through, guest::Channel::register_frame) == 0) {
    step.forbid({"table"}, "needs \"register-frame\" in 'through'");
  } else if (const auto table = step["table"]) {
    action.frame_table = table->bytes();
  }
  if (const auto links = step["links"]) {
    action.fault = links->choice<guest::LinkFault>(
        {"sound", "lost-entry", "no-back-link", "cycle", "wild-pointer"});
  }
  if (const auto code = step["code"]) {
    action.copies_code = code->boolean();
  }
  if (const auto descriptor = step["descriptor"]) {
    action.second_descriptor = descriptor->choice({"first", "second"}) == 1;
  }
  return action;
}

guest::Call read_call(Draft& draft, const Table& step, const Value& function) {
  guest::Call action{.function = draft.refer_to_function(function)};
  if (const auto argument = step["argument"]) {
    action.argument = static_cast<std::int64_t>(argument->word());
  }
  if (const auto result = step["result"]) {
    action.result = static_cast<std::int64_t>(result->word());
  }
  return action;
}

guest::Replay read_replay(Draft& draft, const Table& step, const Value& function) {
  guest::Replay action{.function = draft.refer_to_function(function),
                       .caller = read_register_values(step["caller"]),
                       .registers = read_register_values(step["registers"])};
  if (const auto offset = step["offset"]) {
    action.offset = offset->number<std::uint64_t>(0, INT32_MAX);
  }
  if (const auto slot = step["return_address_at"]) {
    action.return_address_at = slot->word();
  }
  const std::optional<Value> holders = step["return_address_in"];
  for (const Value& holder : holders ? holders->elements() : std::vector<Value>()) {
    const Slot slot = holder.abi().slot_of(holder.dwarf_register());
    if (slot == no_slot || holder.abi().registers[slot].kind != RegisterClass::integer) {
      holder.fail("a return address goes in an integer register");
    }
    action.return_address_in.push_back(holder.dwarf_register());
  }
  return action;
}

guest::Action read_guest_action(Draft& draft, const Table& step, const Value& action) {
  const std::string& key = action.key();
  if (key == "register") {
    return read_register(draft, step, action);
  }
  if (key == "unregister") {
    return guest::Unregister{read_object_names(draft, action), read_notify(step)};
  }
  if (key == "load") {
    return guest::Load{read_object_names(draft, action)};
  }
  if (key == "free") {
    return guest::Free{read_object_names(draft, action)};
  }
  return key == "call" ? guest::Action(read_call(draft, step, action))
                       : guest::Action(read_replay(draft, step, action));
}

void read_action(Draft& draft, const Table& table, Step& step) {
  const std::optional<Value> action = table.one_of(action_keys());
  for (const auto& [option, actions] : action_options()) {
    if (!action || std::ranges::count(actions, action->key()) == 0) {
      table.forbid({option}, fmt::format("goes with '{}'", join(actions, "' or '")));
    }
  }
  if (!action) {
    return;
  }
  if (action->key() == "break") {
    step.breakpoints = action->names();
  } else if (action->key() == "break_at") {
    step.address_breakpoints = action->names();
  } else if (action->key() == "do") {
    step.command = action->choice<DebuggerCommand>(
        {"continue", "step", "next", "stepi", "finish", "delete", "attach", "detach"});
  } else {
    step.guest_action = draft.plan.program.actions.size();
    draft.plan.program.actions.push_back(read_guest_action(draft, table, *action));
  }
}

void read_expectations(Draft& draft, const Table& table, Step& step) {
  for (const auto& [key, member] : {std::pair{"stop", &Step::stop},
                                    {"signal", &Step::signal},
                                    {"list", &Step::list},
                                    {"found", &Step::found}}) {
    if (const auto value = table[key]) {
      step.*member = value->name();
    }
  }
  for (const auto& [key, member] :
       {std::pair{"disassemble", &Step::disassemble}, {"lines", &Step::lines}}) {
    if (const auto value = table[key]) {
      step.*member = draft.refer_to_function(*value);
    }
  }
  for (const auto& [key, member] : {std::pair{"pending", &Step::pending},
                                    {"return_address_signed", &Step::return_address_signed}}) {
    if (const auto value = table[key]) {
      step.*member = value->boolean();
    }
  }
  if (const auto backtrace = table["backtrace"]) {
    step.backtrace = backtrace->names();
  }
  if (const auto runtime = table["runtime"]) {
    if (!draft.has_managed_code) {
      runtime->fail_at_key("'runtime' needs a managed function");
    }
    step.runtime = runtime->names();
  }
  step.known = read_function_names(draft, table["known"]);
  step.unknown = read_function_names(draft, table["unknown"]);
  step.saved_registers = table.flag("saved_registers");
  step.variables = table.flag("variables");
  if (const auto locations = table["locations"]) {
    table.require("break");
    step.locations = locations->number<std::size_t>(0, max_functions);
  }
  if (const auto values = table["values"]) {
    for (const Value& value : values->members()) {
      step.values[value.key()] = value.is(Node::Kind::text)
                                     ? value.text()
                                     : std::to_string(static_cast<std::int64_t>(value.word()));
    }
  }
  step.register_values = read_register_values(table["expect_registers"]);
  if (step.return_address_signed.value_or(false)) {
    draft.need(Capability::signed_return_addresses);
  }
  if (const auto fails = table["fails"]) {
    step.fails = expectation_keys().at(fails->choice(expectation_keys()));
    if (!table[*step.fails]) {
      fails->fail(fmt::format("this step has no '{}' that could fail", *step.fails));
    }
  } else {
    table.forbid({"found"}, "goes with 'fails'");
  }
}

/// Reports name the stack pointer "sp" and the return column "ra" on every target.
std::string finding_register_name(const Value& value) {
  std::string name = value.is(Node::Kind::text) ? to_lower(value.text()) : "";
  return name == "sp" || name == "ra" ? name : value.abi().register_name(value.dwarf_register());
}

ExpectedFinding read_finding(const Table& table) {
  ExpectedFinding finding{.place = table.self().place(),
                          .code = to_lower(table.require("code").name()),
                          .function = table.require("function").text(),
                          .optional = table.flag("optional")};
  if (const auto severity = table["severity"]) {
    finding.severity = severity->choice<Severity>({"call-site", "async", "object", "warning"});
  }
  if (const auto offsets = table["offsets"]) {
    finding.offsets.emplace();
    for (const Value& offset : offsets->elements()) {
      finding.offsets->push_back(offset.word());
    }
    std::ranges::sort(*finding.offsets);
  }
  if (const auto registers = table["registers"]) {
    finding.registers.emplace();
    for (const Value& each : registers->elements()) {
      finding.registers->push_back(finding_register_name(each));
    }
  }
  if (const auto message = table["message"]) {
    std::string text = message->name();
    // Messages give offsets in hex, and a scenario may give one in decimal.
    if (std::smatch match; std::regex_search(text, match, std::regex(R"(offset (\d{1,9})\b)"))) {
      text = fmt::format("{}offset {:#x}{}", match.prefix().str(), std::stoul(match[1]),
                         match.suffix().str());
    }
    finding.message = text;
  }
  return finding;
}

} // namespace

void read_steps(Draft& draft, const Value& steps) {
  Names keys = action_keys();
  keys.insert(keys.end(), expectation_keys().begin(), expectation_keys().end());
  keys.insert(keys.end(), {"fails", "found"});
  for (const auto& [option, actions] : action_options()) {
    keys.push_back(option);
  }
  for (const Table& table : steps.tables(keys)) {
    if (std::ranges::none_of(keys,
                             [&](const std::string& key) { return table[key].has_value(); })) {
      table.self().fail("this step neither does nor expects anything");
    }
    Step step{.place = table.self().place()};
    read_action(draft, table, step);
    read_expectations(draft, table, step);
    draft.plan.steps.push_back(std::move(step));
  }
}

void read_findings(Draft& draft, const Value& findings) {
  for (const Table& table : findings.tables(
           {"code", "function", "severity", "offsets", "registers", "message", "optional"})) {
    draft.plan.findings.push_back(read_finding(table));
    draft.plan.findings.back().abi = &findings.abi();
  }
}

} // namespace jitrig::scenario
