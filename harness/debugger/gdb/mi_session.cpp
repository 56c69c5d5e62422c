#include "harness/debugger/gdb/mi_session.hpp"

#include "harness/debugger/debugger.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {

MiValue MiSession::ask(std::string_view command) {
  send(command);
  return receive().result;
}

MiValue MiSession::run(std::string_view command) {
  send(command);
  // GDB may answer "running" and then fail without a stop. It reads the next command only when it
  // is idle again, so that command's reply marks the end either way.
  send("-gdb-show confirm");
  Reply reply = receive();
  if (!reply.stop) {
    throw Refusal(reply.log.empty() ? "GDB reported no stop" : std::string(trim(reply.log)));
  }
  return std::move(*reply.stop);
}

std::string MiSession::console(std::string_view command, std::string_view options) {
  send(fmt::format("-interpreter-exec {} console {}", options, mi_quote(command)));
  return receive().console;
}

void MiSession::send(std::string_view command) {
  transcript_.add("> ", command);
  dialogue_.send(fmt::format("{}{}\n", ++token_, command));
}

MiSession::Reply MiSession::receive() {
  Reply reply;
  std::optional<std::string> refusal;
  for (;;) {
    const std::string line = dialogue_.receive();
    if (!line.starts_with("(gdb)")) {
      transcript_.add("  ", line);
    }
    std::optional<MiRecord> record = parse_mi_record(line);
    if (!record) {
      if (line.starts_with(fmt::format("{}^", token_))) {
        throw Error("GDB's reply is malformed: " + printable(line.substr(0, 200)));
      }
      continue;
    }
    if (record->kind == '~') {
      reply.console += record->value.text;
    } else if (record->kind == '&') {
      reply.log += record->value.text;
    } else if (record->kind == '*' && record->value.name == "stopped") {
      reply.stop = std::move(record->value);
    } else if (record->kind == '^') {
      if (record->value.name == "error") {
        refusal = record->value["msg"].text;
      }
      if (record->token == token_) {
        if (refusal) {
          throw Refusal(*refusal);
        }
        reply.result = std::move(record->value);
        return reply;
      }
    }
  }
}

} // namespace jitrig
