#pragma once

#include "harness/explain/audit/code_audit.hpp"
#include "harness/explain/dump/dump.hpp"
#include "harness/explain/lint/lint.hpp"
#include "harness/object/bytes_at_address.hpp"
#include "harness/unwind/row_evaluator.hpp"
#include "harness/unwind/unwinders.hpp"

#include <stdexcept>

namespace jitrig::testing {

/// Puts arbitrary bytes through all that reads an object. Only opening it may throw `Error`; any
/// exception that escapes is a bug. Returns whether it could be opened.
inline bool exercise_object(ByteView bytes) {
  std::optional<ObjectFile> object;
  try {
    object.emplace(Bytes(bytes.begin(), bytes.end()));
  } catch (const Error&) {
    return false;
  }
  BytesAtAddress memory(0, Bytes(bytes.begin(), bytes.end()));
  lint_object(*object, {.code = &memory});
  Producers producers(*object, {});
  Result audited;
  audit_code(*object, memory, producers,
             {.is_selected = [](const FunctionSymbol&) { return true; }}, audited);
  dump_object(*object, {true, true, true, true}, [](std::string_view) {});
  object->find_symbols("main");

  std::vector<AddressRange> places = object->fde_ranges();
  places.resize(std::min<std::size_t>(places.size(), 8));
  for (const AddressRange range : object->code_ranges()) {
    places.push_back(range);
  }
  const std::unique_ptr<Unwinder> unwinder = make_unwinder({}, *object);
  const RegisterSet registers{.known = all_slots};
  for (const AddressRange range : places) {
    const FrameAddress pc = ReturnAddress{range.begin + range.size() / 2};
    const std::variant<Row, UnwindStop> found = unwinder->find_row(pc, memory);
    const Row* row = std::get_if<Row>(&found);
    if (row != nullptr && !row->range.contains(lookup_address(object->abi(), pc))) {
      throw std::logic_error("a row does not hold the address that it was found for");
    }
    if (Recovered recovered; row != nullptr) {
      PreparedRow(object->abi(), *row).evaluate(registers, address_of(pc), memory, recovered);
    }
  }
  return true;
}

} // namespace jitrig::testing
