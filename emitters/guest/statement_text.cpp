#include "emitters/guest/stub_writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace jitrig::guest {

std::string statement_text(const Statement& statement) {
  std::vector<std::string> parts;
  const auto say = [&](bool applies, const std::string& text) {
    if (applies) {
      parts.push_back(text);
    }
  };
  say(statement.set.has_value(), fmt::format("value = {}", statement.set.value_or(0)));
  say(statement.add != 0, fmt::format("value += {}", statement.add));
  say(statement.grow != 0, fmt::format("grow({})", statement.grow));
  say(statement.allocate != 0, fmt::format("alloca({})", statement.allocate));
  say(statement.signal, "raise(SIGALRM)");
  say(!statement.call.empty(), fmt::format("value = {}(value)", statement.call));
  say(statement.repeat > 1, fmt::format("repeat {} times", statement.repeat));
  say(statement.inlined.has_value(),
      fmt::format("value = {}(value)", statement.inlined.value_or(InlinedCall{}).name));
  say(statement.throws, "throw value");
  say(statement.let.has_value(), fmt::format("{} = value", statement.let.value_or(Binding{}).name));
  say(statement.move.has_value(), "move " + statement.move.value_or(Binding{}).name);
  say(statement.exit == Exit::ret, "return value");
  say(statement.exit == Exit::tail_call, fmt::format("return {}(value)", statement.destination));
  say(statement.exit == Exit::jump, "goto " + statement.destination);
  say(statement.exit == Exit::resume, "resume");
  say(statement.exit == Exit::trap, "trap");
  say(statement.exit == Exit::start_fiber, "start the fiber " + statement.destination);
  say(statement.exit == Exit::switch_stacks, "switch");
  say(parts.empty(), "work");
  const char* condition = statement.when == Condition::zero      ? "if (value == 0) "
                          : statement.when == Condition::nonzero ? "if (value != 0) "
                                                                 : "";
  return fmt::format("  {}{}", condition, fmt::join(parts, ", "));
}

} // namespace jitrig::guest
