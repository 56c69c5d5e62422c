#include "harness/scenario/directives.hpp"
#include "harness/scenario/faults.hpp"
#include "harness/scenario/plan_reader.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace jitrig::scenario {

namespace {

constexpr std::int64_t max_code_offset = std::int64_t{1} << 30U;

guest::RawCode::Piece read_piece(Draft& draft, const Table& table) {
  using Kind = guest::RawCode::Piece::Kind;
  guest::RawCode::Piece piece;
  const Value content = table.require_one_of({"hex", "call", "jump", "address"});
  if (content.key() == "hex") {
    piece.bytes = content.bytes();
  } else {
    piece.kind = content.key() == "call"   ? Kind::call
                 : content.key() == "jump" ? Kind::jump
                                           : Kind::address;
    piece.symbol = draft.refer_to_function(content);
  }
  if (const auto cfi = table["cfi"]) {
    piece.events = read_directives(*cfi);
  }
  if (const auto line = table["line"]) {
    piece.line = line->number<std::uint32_t>(1, max_line);
  }
  return piece;
}

guest::RawCode read_raw_code(Draft& draft, const Table& function) {
  guest::RawCode code;
  for (const Value& piece : function.require("bytes").elements()) {
    if (piece.is(Node::Kind::text)) {
      code.pieces.push_back({.bytes = piece.bytes()});
    } else if (const auto table =
                   piece.selected_table({"hex", "call", "jump", "address", "cfi", "line"})) {
      code.pieces.push_back(read_piece(draft, *table));
    }
  }
  if (const auto rows = function["rows"]; rows && !rows->is(Node::Kind::boolean)) {
    for (const Table& row : rows->tables({"at", "cfi"})) {
      for (FrameEvent& event : read_directives(row.require("cfi"))) {
        event.at = row.require("at").number<std::uint64_t>(0, max_code_offset);
        code.events.push_back(std::move(event));
      }
    }
  }
  if (const auto lines = function["lines"]) {
    for (const Table& line : lines->tables({"at", "line"})) {
      code.lines.push_back({.at = line.require("at").number<std::uint64_t>(0, max_code_offset),
                            .line = line.require("line").number<std::uint32_t>(1, max_line)});
    }
  }
  return code;
}

/// One text, or a table of them by target.
std::string read_source_text(const Value& value) {
  if (!value.is(Node::Kind::table)) {
    return value.text();
  }
  std::optional<std::string> text;
  for (const Value& member : value.members()) {
    if (member.key_selects_target()) {
      text = member.text();
    }
  }
  if (!text) {
    value.fail_at_key(fmt::format(
        "there is no text for {}: add one, or give the scenario 'targets'", value.abi().name));
  }
  return *text;
}

bool is_plain_name(std::string_view name, std::string_view punctuation) {
  return !name.starts_with('-') && !name.starts_with('.') &&
         std::ranges::all_of(name, [&](char each) {
           return std::isalnum(static_cast<unsigned char>(each)) != 0 ||
                  static_cast<unsigned char>(each) >= 0x80 ||
                  punctuation.find(each) != std::string_view::npos;
         });
}

void read_source_function(Draft& draft, const Table& table, const Value& text,
                          guest::Function& function) {
  table.forbid({"line", "host", "count", "faults", "lines", "return_column", "signal_frame"},
               "has no place in a function that clang builds");
  if (!is_plain_name(function.name, "_.$")) {
    table.self().fail_at_key("a function that clang builds needs a name that it can spell");
  }
  const bool is_c = text.key() == "c";
  if (function.file.empty()) {
    function.file = function.name + (is_c ? ".c" : ".s");
  } else if (!is_plain_name(function.file, "_.+- ")) {
    table.require("file").fail("a file that clang reads needs a plain name, with no folder");
  }
  SourceFunction source{.function = draft.plan.program.functions.size(),
                        .language =
                            is_c ? SourceFunction::Language::c : SourceFunction::Language::assembly,
                        .text = read_source_text(text)};
  if (const auto flags = table["flags"]) {
    source.flags = flags->names();
  }
  if (const auto rows = table["rows"]) {
    if (is_c) {
      rows->fail_at_key("C gets its rows from the compiler: change 'flags' instead");
    }
    source.has_rows = rows->boolean();
  }
  draft.plan.source_functions.push_back(std::move(source));
}

const Target* read_instruction_set(const Value& value) {
  const Abi& abi = value.abi();
  const bool wants_other = to_lower(value.text()) == "other";
  for (const Target* each : all_targets()) {
    const bool can_mix = abi.mode_mask != 0 && each->abi.elf_machine == abi.elf_machine &&
                         each->abi.byte_order == abi.byte_order;
    if (can_mix && (wants_other ? each->abi.mode_bits != abi.mode_bits : each == &value.target())) {
      return each;
    }
  }
  value.fail(fmt::format("{} cannot run code of that instruction set", abi.name));
}

/// The keys that change what the debug object says.
FunctionEdit read_edits(const Table& table) {
  std::vector<FunctionEdit> edits;
  if (const auto faults = table["faults"]) {
    edits = read_function_faults(*faults);
  }
  if (const auto rows = table["rows"]; rows && (rows->is(Node::Kind::boolean) || !table["bytes"])) {
    edits.emplace_back([has = rows->boolean()](emit::Function& each) { each.has_rows = has; });
  }
  if (const auto column = table["return_column"]) {
    edits.emplace_back(
        [reg = column->dwarf_register()](emit::Function& each) { each.return_column = reg; });
  }
  if (table.flag("signal_frame")) {
    edits.emplace_back([](emit::Function& each) { each.is_signal_frame = true; });
  }
  return edits.empty() ? FunctionEdit() : in_turn(std::move(edits));
}

void read_code(Draft& draft, const Table& table, guest::Function& function) {
  const std::optional<Value> code = table.one_of({"assembly", "c", "bytes", "managed"});
  if (code && code->key() == "managed") {
    table.forbid({"frame", "parent", "parameter", "flags", "lines", "host"},
                 "does not go with 'managed'");
    function.code = read_managed(draft, table);
    function.edit = read_edits(table);
    return;
  }
  if (code) {
    table.forbid({"frame", "parent", "parameter", "body"},
                 fmt::format("does not go with '{}'", code->key()));
  }
  if (code && code->key() != "bytes") {
    read_source_function(draft, table, *code, function);
    return;
  }
  table.forbid({"flags"}, "goes with 'assembly' or 'c'");
  if (code) {
    function.code = read_raw_code(draft, table);
  } else {
    table.forbid({"lines"}, "goes with 'bytes'");
    function.code = read_stub(draft, table);
  }
  function.edit = read_edits(table);
}

guest::Function read_function(Draft& draft, const Table& table) {
  guest::Function function{.name = table.self().key(), .is_host = table.flag("host")};
  if (function.name.empty() || function.name.find('\0') != std::string::npos) {
    table.self().fail_at_key("a function's name can neither be empty nor hold a NUL");
  }
  if (const auto file = table["file"]) {
    function.file = file->name();
  }
  if (const auto line = table["line"]) {
    function.line = line->number<std::uint32_t>(1, max_line);
  }
  if (const auto set = table["instruction_set"]) {
    function.instruction_set = read_instruction_set(*set);
  }
  if (const auto place = table.one_of({"at", "address"})) {
    if (place->key() == "at") {
      function.at = draft.refer_to_function(*place);
    } else {
      function.address = place->word();
    }
  }
  read_code(draft, table, function);
  return function;
}

void add_function(Draft& draft, const Table& table, guest::Function function) {
  if (!draft.functions.insert(function.name).second) {
    table.self().fail_at_key(fmt::format("the guest already has a function '{}'", function.name));
  }
  if (draft.plan.program.functions.size() == max_functions) {
    table.self().fail_at_key(fmt::format("more functions than the limit of {}", max_functions));
  }
  draft.groups[table.self().key()].push_back(function.name);
  draft.plan.places["function." + function.name] = table.self().place();
  draft.plan.program.functions.push_back(std::move(function));
}

} // namespace

void read_functions(Draft& draft, const Value& functions) {
  for (const Value& member : functions.members()) {
    const std::optional<Table> table = member.selected_table(
        {"file",   "line",  "host",   "count",         "at",           "address", "instruction_set",
         "faults", "frame", "parent", "body",          "assembly",     "c",       "flags",
         "bytes",  "rows",  "lines",  "return_column", "signal_frame", "managed", "parameter"});
    if (!table) {
      continue;
    }
    guest::Function function = read_function(draft, *table);
    const std::optional<Value> count = (*table)["count"];
    if (!count) {
      add_function(draft, *table, std::move(function));
      continue;
    }
    table->forbid({"address"}, "does not go with 'count'");
    function.file = function.file.empty() ? function.name + ".src" : function.file;
    for (std::size_t i = 1, last = count->number<std::size_t>(1, max_functions); i <= last; ++i) {
      function.name = fmt::format("{}_{}", member.key(), i);
      add_function(draft, *table, function);
    }
  }
}

} // namespace jitrig::scenario
