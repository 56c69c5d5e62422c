#include "harness/oracle/checks/vectors.hpp"

#include "harness/object/range_index.hpp"
#include "harness/oracle/instance.hpp"
#include "harness/unwind/expression.hpp"

#include <algorithm>

namespace jitrig {
namespace {

class VectorCheck {
public:
  VectorCheck(const Abi& abi, const VectorSubject& subject)
      : abi_(abi), subject_(subject),
        cfa_(abi.wrap(subject.frame.caller_sp + static_cast<Address>(abi.cfa_above_caller_sp))) {}

  /// One that is saved nowhere is not preserved, and needs no rule.
  bool lacks_rule(const SavedVector& vector, ByteView wanted) const {
    constexpr Address max_searched_frame = 1U << 20U;
    if (abi_.saves_vectors_on_request && !subject_.site.instance->has_own_convention) {
      return false;
    }
    Bytes now;
    subject_.machine.append_vector(vector.dwarf, now);
    const Address sp = subject_.registers.values[abi_.slot_of(abi_.stack_pointer)];
    const Address lowest = sp - (subject_.view == View::interrupted ? abi_.red_zone : 0);
    if (std::ranges::equal(now, wanted) || cfa_ - lowest > max_searched_frame) {
      return false;
    }
    const Bytes frame = read_readable(subject_.machine, {lowest, cfa_});
    return !std::ranges::search(frame, wanted).empty();
  }

  bool has_wrong_slot(const RegisterRule& rule, ByteView wanted) const {
    Address slot = cfa_ + static_cast<Address>(rule.value);
    if (rule.kind == RegisterRule::Kind::expression) {
      const auto result = evaluate_expression(abi_, rule.expression, subject_.registers,
                                              subject_.site.pc, subject_.machine, cfa_);
      if (!std::holds_alternative<std::uint64_t>(result)) {
        return false;
      }
      slot = std::get<std::uint64_t>(result);
    } else if (rule.kind != RegisterRule::Kind::offset) {
      return false;
    }
    return !std::ranges::equal(
        read_readable(subject_.machine, range_from(abi_.wrap(slot), wanted.size())), wanted);
  }

private:
  const Abi& abi_;
  const VectorSubject& subject_;
  Address cfa_;
};

} // namespace

Bytes read_vectors(const Abi& abi, Machine& machine) {
  Bytes vectors;
  for (const SavedVector& vector : abi.saved_vectors) {
    machine.append_vector(vector.dwarf, vectors);
  }
  return vectors;
}

std::vector<record::VectorFault> check_vectors(const Abi& abi, const VectorSubject& subject,
                                               const FoundRow& rows) {
  const VectorCheck check(abi, subject);
  const std::size_t size = subject.entry.size() / abi.saved_vectors.size();
  std::vector<record::VectorFault> faults;
  for (const FoundRow* found = &rows; found != nullptr; found = found->other.get()) {
    const Spot spot{.view = subject.view,
                    .readers = static_cast<Readers>(found->readers & ~reader_bit(Reader::perf))};
    if (!found->row || found->row->row().claims != all_slots) {
      continue;
    }
    const Row& row = found->row->row();
    for (std::size_t index = 0; index < abi.saved_vectors.size(); ++index) {
      const SavedVector& vector = abi.saved_vectors[index];
      const ByteView wanted = subject.entry.subspan(index * size, size);
      const RegisterRule* rule = row.find_rule(vector.dwarf);
      rule = rule != nullptr ? rule : row.find_rule(vector.in_debug_frame);
      const bool is_ruled = rule != nullptr && rule->kind != RegisterRule::Kind::same_value;
      if (is_ruled ? check.has_wrong_slot(*rule, wanted) : check.lacks_rule(vector, wanted)) {
        faults.push_back({spot, is_ruled ? "wrong-slot" : "missing-rule",
                          abi.register_name(vector.dwarf) +
                              (is_ruled ? " is not where its rule says"
                                        : " has no rule, but is saved and overwritten")});
      }
    }
  }
  return faults;
}

} // namespace jitrig
