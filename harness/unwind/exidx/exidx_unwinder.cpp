#include "harness/unwind/exidx/exidx_unwinder.hpp"

#include "harness/object/byte_reader.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/exidx/exidx_program.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/format.h>

namespace jitrig {

std::variant<Row, UnwindStop> exidx_row(const ObjectFile& object, const ExidxEntry& entry) {
  std::optional<Row> row;
  try {
    if (!entry.cannot_unwind()) {
      const Bytes instructions = read_exidx_instructions(object, entry);
      row = run_exidx_program(decode_exidx_program(instructions), object.abi());
    }
  } catch (const MalformedData& error) {
    return UnwindStop{UnwindStop::Reason::malformed,
                      fmt::format("the .ARM.exidx entry at {:#x}: {}", entry.place, error.what())};
  }
  if (!row) {
    return UnwindStop{UnwindStop::Reason::no_rows,
                      fmt::format(".ARM.exidx says that {:#x}..{:#x} cannot be unwound",
                                  entry.range.begin, entry.range.end)};
  }
  row->range = entry.range;
  return *row;
}

std::string list_entry(const ObjectFile& object, const ExidxEntry& entry) {
  std::string text = fmt::format(".ARM.exidx entry at {:#x}: {:#x}..{:#x}, word {:#010x}\n",
                                 entry.place, entry.range.begin, entry.range.end, entry.word);
  if (entry.cannot_unwind()) {
    return text + "  cannot unwind\n";
  }
  try {
    const Bytes instructions = read_exidx_instructions(object, entry);
    for (const ExidxInstruction& instruction : decode_exidx_program(instructions)) {
      text += fmt::format("  {:<12} {}\n", to_hex(instruction.bytes),
                          describe(instruction, object.abi()));
    }
  } catch (const MalformedData& error) {
    text += fmt::format("  malformed: {}\n", error.what());
  }
  return text;
}

std::variant<Row, UnwindStop> ExidxUnwinder::find_row(const FrameAddress& pc, Memory& /*memory*/) {
  const Address address = lookup_address(abi(), pc);
  const ExidxEntry* entry = object_.exidx().find(address);
  if (tracing(Trace::table_search)) {
    trace(Trace::table_search,
          fmt::format("{:#x} among the {} of .ARM.exidx: {}", address,
                      counted(object_.exidx().entries().size(), "range"),
                      entry == nullptr ? "none holds it"
                                       : fmt::format("the one at {:#x} holds it", entry->place)));
  }
  if (entry == nullptr) {
    return UnwindStop{UnwindStop::Reason::no_rows,
                      fmt::format("no .ARM.exidx entry covers {:#x}", address)};
  }
  if (tracing(Trace::unwind_info)) {
    trace(Trace::unwind_info, list_entry(object_, *entry));
  }
  std::variant<Row, UnwindStop> found = exidx_row(object_, *entry);
  const Row* row = std::get_if<Row>(&found);
  if (row != nullptr && std::holds_alternative<InterruptedPc>(pc)) {
    return UnwindStop{UnwindStop::Reason::not_known, ".ARM.exidx holds only at call sites"};
  }
  if (row != nullptr && tracing(Trace::row_building)) {
    trace(Trace::row_building, fmt::format("{:#x}..{:#x} {}  <- holds {:#x}", row->range.begin,
                                           row->range.end, notation(abi(), *row), address));
  }
  return found;
}

} // namespace jitrig
