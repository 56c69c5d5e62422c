#include "harness/repro/replay_text.hpp"

#include "harness/scenario/directives.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/cfi/row_builder.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::repro {
namespace {

using EventKind = FrameEvent::Kind;
/// By the offset of the first instruction that sees them.
using Directives = std::map<std::uint64_t, std::vector<std::string>>;

constexpr std::size_t bytes_per_line = 32;
constexpr std::size_t max_replayed_instructions = 16;

FrameEvent event_for(const RegisterRule& rule) {
  static const std::map<RegisterRule::Kind, EventKind> kinds{
      {RegisterRule::Kind::undefined, EventKind::undefined},
      {RegisterRule::Kind::same_value, EventKind::same_value},
      {RegisterRule::Kind::offset, EventKind::offset},
      {RegisterRule::Kind::val_offset, EventKind::val_offset},
      {RegisterRule::Kind::in_register, EventKind::in_register},
      {RegisterRule::Kind::expression, EventKind::expression},
      {RegisterRule::Kind::val_expression, EventKind::val_expression}};
  return {0, kinds.at(rule.kind), rule.reg, rule.value, rule.expression};
}

std::vector<FrameEvent> events_between(const Abi& abi, const Row& before, const Row& after) {
  std::vector<FrameEvent> events;
  if (after.cfa != before.cfa) {
    events.push_back(
        {0, after.cfa.expression.empty() ? EventKind::def_cfa : EventKind::def_cfa_expression,
         after.cfa.reg, after.cfa.offset, after.cfa.expression});
  }
  for (const RegisterRule& rule : after.rules) {
    if (std::ranges::count(before.rules, rule) == 0) {
      events.push_back(event_for(rule));
    }
  }
  for (const RegisterRule& rule : before.rules) {
    if (after.find_rule(rule.reg) == nullptr) {
      const bool has_entry_rule = rule.reg == abi.return_column && !abi.link_register;
      events.push_back({0, has_entry_rule ? EventKind::same_value : EventKind::restore, rule.reg});
    }
  }
  if (after.return_address_signed != before.return_address_signed) {
    events.push_back({0, EventKind::negate_ra_state});
  }
  return events;
}

Directives read_rows(const Abi& abi, const Snapshot& snapshot) {
  const AddressRange range = snapshot.function->range;
  const Fde* fde = snapshot.function->unit->object.cfi().find(range.begin + snapshot.spot.offset);
  if (fde == nullptr) {
    throw Error("it has no FDE");
  }
  Directives directives;
  Row before{.cfa = {abi.stack_pointer, abi.entry_cfa_offset()}};
  if (!abi.link_register) {
    before.rules = {{abi.return_column, RegisterRule::Kind::offset, -abi.pushed_by_call()}};
  }
  for (RowBuilder rows(*fde); rows.next(); before = rows.row()) {
    const Address begin = std::max(rows.row().range.begin, range.begin);
    for (const FrameEvent& event : events_between(abi, before, rows.row())) {
      directives[begin - range.begin].push_back('"' + scenario::directive_text(abi, event) + '"');
    }
  }
  return directives;
}

bool needs_only_registers(const Instruction& instruction) {
  return instruction.flow == Flow::next && instruction.effects_known && !instruction.conditional &&
         !instruction.effects.empty() &&
         std::ranges::none_of(instruction.effects, [](const Effect& effect) {
           return effect.kind == Effect::Kind::load || effect.kind == Effect::Kind::store ||
                  effect.kind == Effect::Kind::opaque;
         });
}

/// Where the replay leaves the function's own code, and what it does there.
struct Ending {
  std::uint64_t offset = 0;
  std::uint64_t replaces = 0; ///< Bytes.
  std::string piece{};
};

Ending choose_ending(const Target& target, const Snapshot& snapshot) {
  const FunctionRecord& function = *snapshot.function;
  const std::unique_ptr<Decoder> decoder = target.decoder();
  const auto decode = [&](std::uint64_t at) {
    return at >= function.code.size()
               ? std::nullopt
               : decoder->decode(ByteView(function.code).subspan(at),
                                 (function.range.begin + at) | function.mode);
  };
  std::uint64_t at = snapshot.spot.offset;
  if (snapshot.spot.view == View::from_callee) {
    const Instruction call = decode(at).value_or(Instruction{});
    const auto slot = call.delay_slot == DelaySlot::none ? std::nullopt : decode(at + call.size);
    return {at, std::uint64_t{call.size} + (slot ? slot->size : 0U),
            "{ call = \"quit\" },  # in place of the program's call"};
  }
  for (std::size_t count = 0; count < max_replayed_instructions; ++count) {
    const std::optional<Instruction> instruction = decode(at);
    if (!instruction || !needs_only_registers(*instruction) ||
        !function.executed.contains(at + instruction->size)) {
      break;
    }
    at += instruction->size;
  }
  const std::unique_ptr<Assembler> trap = target.assembler(0);
  trap->illegal_instruction();
  return {at, 0,
          fmt::format("\"{}\",  # a trap, added here: what follows needs the program",
                      to_hex(trap->finish().bytes))};
}

std::string write_code(const Bytes& code, Directives directives, const Ending& ending) {
  // The state is the one that the callee saw, so the delay slot's rows come before the new call.
  for (std::uint64_t at = ending.offset + 1; at < ending.offset + ending.replaces; ++at) {
    if (auto inner = directives.extract(at)) {
      std::ranges::move(inner.mapped(), std::back_inserter(directives[ending.offset]));
    }
  }
  const auto list_at = [&](std::uint64_t at) {
    return "cfi = [\n    " + join(directives.at(at), ",\n    ") + ",\n  ]";
  };
  std::string text = directives.contains(0) ? "rows = [ { at = 0, " + list_at(0) + " } ]\n" : "";
  text += "bytes = [\n";
  for (std::uint64_t at = 0; at < code.size();) {
    std::uint64_t end = std::min<std::uint64_t>(code.size(), at + bytes_per_line);
    if (at == ending.offset) {
      const std::uint64_t after = at + ending.replaces;
      const bool has_rows = ending.replaces != 0 && directives.contains(after);
      text +=
          "  " + (has_rows ? "{ call = \"quit\", " + list_at(after) + " }," : ending.piece) + '\n';
      at = after;
      end = std::min<std::uint64_t>(code.size(), at + bytes_per_line);
    } else if (at < ending.offset) {
      end = std::min(end, ending.offset);
    }
    if (const auto next = directives.upper_bound(at); next != directives.end()) {
      end = std::min(end, next->first);
    }
    if (at < end) {
      const std::string hex = to_hex(ByteView(code).subspan(at, end - at));
      text += directives.contains(end) && end < code.size()
                  ? fmt::format("  {{ hex = \"{}\", {} }},\n", hex, list_at(end))
                  : fmt::format("  \"{}\",\n", hex);
      at = end;
    }
  }
  return text + "]\n";
}

std::string write_values(const Abi& abi, const char* key, const guest::RegisterValues& values) {
  std::string text;
  for (const auto& [reg, value] : values) {
    text += fmt::format("{}.{} = \"{:#x}\"\n", key, abi.register_name(reg), value);
  }
  return text;
}

std::string write_state(const Abi& abi, const ReplayState& state, const std::string& name,
                        bool ends_in_trap) {
  std::string text = fmt::format("\n[[memory]]\naddress = {:#x}\nsize = {}\nhex = '''\n",
                                 state.stack.address, state.stack.size);
  for (ByteView rest = state.stack.contents; !rest.empty();) {
    const std::size_t size = std::min(rest.size(), bytes_per_line);
    text += to_hex(rest.first(size)) + '\n';
    rest = rest.subspan(size);
  }
  const guest::Replay& replay = state.replay;
  text += fmt::format("'''\n\n[[step]]\nregister = \"{0}\"\n\n[[step]]\nreplay = \"{0}\"\n"
                      "offset = {1}\n{2}",
                      name, replay.offset, ends_in_trap ? "signal = \"SIGILL\"\n" : "");
  if (replay.return_address_at) {
    text += fmt::format("return_address_at = {:#x}\n", *replay.return_address_at);
  }
  std::vector<std::string> holders;
  for (const DwarfRegister reg : replay.return_address_in) {
    holders.push_back('"' + abi.register_name(reg) + '"');
  }
  if (!holders.empty()) {
    text += "return_address_in = [" + join(holders, ", ") + "]\n";
  }
  return text + write_values(abi, "caller", replay.caller) +
         write_values(abi, "registers", replay.registers);
}

/// ASCII only: a program's names need not be the UTF-8 that TOML asks for.
std::string comment_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char each) { return each < ' ' || each > '~'; }, '?');
  return "# " + text + '\n';
}

} // namespace

std::string write_replay_scenario(const Target& target, const Snapshot& snapshot,
                                  const std::string& name, const std::vector<Finding>& findings) {
  const FunctionRecord& function = *snapshot.function;
  if (function.code.size() > max_cut_function || snapshot.spot.offset >= function.code.size()) {
    throw Error(fmt::format("its code is unreadable, or over {} bytes", max_cut_function));
  }
  std::string text = comment_line(
      fmt::format("{} was at {:#x}. In the program:", function.name, function.range.begin));
  for (const Finding& finding : findings) {
    text += comment_line(fmt::format("  {} [{}]", finding.message, finding.code));
  }
  text += fmt::format("description = \"{0}+{1}, cut from a program\"\ntargets = \"{2}\"\n\n"
                      "[function.\"{0}\"]\n",
                      name, snapshot.spot.offset, target.abi.name);
  if (snapshot.declared.return_column != target.abi.return_column) {
    text += fmt::format("return_column = {}\n", snapshot.declared.return_column);
  }
  text += snapshot.declared.signal_frame ? "signal_frame = true\n" : "";
  text +=
      write_code(function.code, read_rows(target.abi, snapshot), choose_ending(target, snapshot));
  return text + write_state(target.abi, make_replay_state(target, snapshot), name,
                            snapshot.spot.view == View::interrupted);
}

} // namespace jitrig::repro
