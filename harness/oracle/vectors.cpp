// Callee-saved vector registers are too wide, and too rarely used, to be noted at every call. A
// function that has vector instructions notes them on entry, and is held to that at its calls.

#include "harness/object/range_index.hpp"
#include "harness/oracle/inspector.hpp"
#include "harness/unwind/expression.hpp"

#include <fmt/core.h>
#include <mutex>

namespace jitrig {

namespace {

bool holds(const Bytes& frame, ByteView value) {
  return !std::ranges::search(frame, value).empty();
}

} // namespace

void Inspector::note_vectors(Machine& machine) {
  Bytes vectors;
  for (const SavedVector& vector : abi_.saved_vectors) {
    machine.append_vector(vector.dwarf, vectors);
  }
  tracker_.stack().top().rarities().vectors = std::move(vectors);
}

void Inspector::check_vectors(Site& call, Activation& caller, Machine& machine) {
  constexpr Address max_searched_frame = 1U << 20U;
  const ByteView entry = caller.rare->vectors;
  if (entry.empty() || call.function->is_provisional) {
    return;
  }
  const std::lock_guard lock(oracle_);
  const RegisterSet registers = tracker_.stack().top().entry.unpack();
  const Address cfa = notebook_.judge().true_cfa(caller);
  const std::size_t size = entry.size() / abi_.saved_vectors.size();
  for (const FoundRow* found =
           &find_rows(abi_, oracle_.options.unwinder, call, View::from_callee, machine);
       found != nullptr; found = found->other.get()) {
    if (!found->row || found->row->row().claims != all_slots ||
        oracle_.options.unwinder.kind != UnwinderKind::cfi) {
      continue;
    }
    const Readers readers = found->readers & ~reader_bit(Reader::perf);
    for (std::size_t index = 0; index < abi_.saved_vectors.size(); ++index) {
      const SavedVector& vector = abi_.saved_vectors[index];
      const ByteView wanted = entry.subspan(index * size, size);
      const std::string name = abi_.register_name(vector.dwarf);
      const RegisterRule* rule = found->row->row().find_rule(vector.dwarf);
      rule = rule != nullptr ? rule : found->row->row().find_rule(vector.in_debug_frame);
      Bytes given;
      if (rule == nullptr || rule->kind == RegisterRule::Kind::same_value) {
        machine.append_vector(vector.dwarf, given);
        // One that is saved nowhere is not preserved, and needs no rule.
        const Address sp = registers.values[sp_];
        const bool is_due = !abi_.saves_vectors_on_request || call.function->has_own_convention;
        if (is_due && !std::ranges::equal(given, wanted) && cfa - sp < max_searched_frame &&
            holds(read_readable(machine, {sp, cfa}), wanted)) {
          report("missing-rule", call.function, name + " has no rule, but is saved and overwritten",
                 readers);
        }
        continue;
      }
      std::optional<Address> slot = rule->kind == RegisterRule::Kind::offset
                                        ? std::optional(cfa + static_cast<Address>(rule->value))
                                        : std::nullopt;
      if (rule->kind == RegisterRule::Kind::expression) {
        const auto result =
            evaluate_expression(abi_, rule->expression, registers, call.pc, machine, cfa);
        slot = std::holds_alternative<std::uint64_t>(result)
                   ? std::optional(std::get<std::uint64_t>(result))
                   : std::nullopt;
      }
      if (slot &&
          !std::ranges::equal(read_readable(machine, range_from(abi_.wrap(*slot), size)), wanted)) {
        report("wrong-slot", call.function, name + " is not where its rule says", readers);
      }
    }
  }
}

} // namespace jitrig
