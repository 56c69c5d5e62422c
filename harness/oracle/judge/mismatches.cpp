// What the judge says the first time that it sees an instruction, or a new fault at one.

#include "harness/oracle/judge/judge.hpp"
#include "harness/unwind/instruction_set.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// How many rows away a column's rule is looked for.
constexpr int max_neighbour_rows = 96;

RegisterRule rule_or_unchanged(const PreparedRow& row, Column column, DwarfRegister reg) {
  const RegisterRule* rule = row.rule_for(column);
  return rule != nullptr ? *rule : RegisterRule{.reg = reg, .kind = RegisterRule::Kind::same_value};
}

bool have_same_rule(const PreparedRow& one, const PreparedRow& other, const Mismatch& mismatch) {
  if (mismatch.kind == Mismatch::Kind::signed_state) {
    return one.row().return_address_signed == other.row().return_address_signed;
  }
  return mismatch.column == cfa_column ? one.row().cfa == other.row().cfa
                                       : rule_or_unchanged(one, mismatch.column, 0) ==
                                             rule_or_unchanged(other, mismatch.column, 0);
}

} // namespace

std::optional<RegisterRule> Judge::locate(const Subject& subject, Column column,
                                          const PreparedRow* declared) const {
  using Kind = RegisterRule::Kind;
  const Truth& frame = subject.frame;
  const bool is_return_address = column == return_address_column;
  const DwarfRegister reg = is_return_address ? abi_.return_column : abi_.registers[column].dwarf;
  const std::uint8_t size = is_return_address ? abi_.address_size : abi_.registers[column].size;
  const std::uint64_t bits =
      is_return_address ? low_bits(size * 8U) & ~(abi_.signature_bits | abi_.ignored_return_bits)
                        : preserved_bits_[column];
  const std::uint64_t wanted =
      is_return_address ? frame.return_address - abi_.return_address_offset : frame.entry[column];
  const auto is_wanted = [&](std::optional<std::uint64_t> value) {
    return value && ((*value ^ wanted) & bits) == 0;
  };
  const auto is_stored_at = [&](Address address) {
    return is_wanted(subject.machine.read_unsigned(address, size, abi_.byte_order));
  };
  const auto saved_at = [&](Address address) {
    return RegisterRule{reg, Kind::offset,
                        sign_extend(address - true_cfa(frame), abi_.address_size * 8U)};
  };

  const Address lowest = lowest_safe_address(subject);
  // A popped slot in the red zone is as good as a live one only while the register is in use.
  const Slot own = is_return_address ? abi_.slot_of(abi_.link_register) : column;
  const bool is_in_own = is_wanted(subject.registers.get(own)) &&
                         !subject.known.provenance.refutes(column, {Place::Kind::in_register, own});
  const Address lowest_live = subject.registers.values[sp_] + static_cast<Address>(abi_.stack_bias);
  for (const Provenance::Home& home : subject.known.provenance.homes()) {
    if (home.origin == column && home.address >= (is_in_own ? lowest_live : lowest) &&
        home.address <
            true_cfa(frame) + std::max<Address>(abi_.linkage_size, is_in_own ? 0 : 256) &&
        is_stored_at(home.address)) {
      return saved_at(home.address);
    }
  }
  const auto may_be_save = [&](Address address) {
    return is_stored_at(address) &&
           !subject.known.provenance.refutes(column, {Place::Kind::memory, no_slot, address});
  };
  // Where the save went unseen, a rule that names the wrong slot most likely names a neighbour's.
  const auto slot_of = [&](std::int64_t offset) {
    return true_cfa(frame) + static_cast<Address>(offset);
  };
  if (const RegisterRule* rule = declared != nullptr ? declared->rule_for(column) : nullptr;
      rule != nullptr && rule->kind == Kind::offset && !is_stored_at(slot_of(rule->value))) {
    for (const PreparedRow::Step& other : declared->saves().steps) {
      const Address address = slot_of(other.offset);
      if (other.size == size && address >= lowest_live && may_be_save(address) &&
          frame.entry[other.column] != wanted) {
        return saved_at(address);
      }
    }
  }
  if (is_in_own) {
    return RegisterRule{reg, Kind::same_value};
  }
  if (const Slot holder = subject.known.provenance.holder_of(column);
      is_wanted(subject.registers.get(holder))) {
    return RegisterRule{reg, Kind::in_register, abi_.registers[holder].dwarf};
  }
  for (const Provenance::Home& home : subject.known.provenance.homes()) {
    if (home.origin == column && is_stored_at(home.address)) {
      return saved_at(home.address);
    }
  }
  // It was saved unseen. A value as common as zero could be anywhere, so that is not looked for.
  constexpr Address max_search = 4096;
  const Address top = true_cfa(frame) + abi_.linkage_size;
  for (Address depth = size; (wanted & bits) != 0 && depth <= max_search && top - depth >= lowest;
       depth += std::min<Address>(size, 4)) {
    if (may_be_save(top - depth)) {
      return saved_at(top - depth);
    }
  }
  return std::nullopt;
}

void Judge::describe_truth(const Subject& subject, Evidence& evidence) {
  const Truth& frame = subject.frame;
  const Address cfa = true_cfa(frame);
  const Address sp = subject.registers.values[sp_];
  const auto distance = [&](Address from) {
    return sign_extend(cfa - from, abi_.address_size * 8U);
  };
  Row truth{.cfa = {abi_.stack_pointer, distance(sp)},
            .return_column = abi_.return_column,
            .return_address_signed = subject.known.is_signed};
  const SlotMask columns = (subject.preserved & frame.entry.known & ~subject.known.waived) |
                           slot_bit(return_address_column);
  for_each_slot(columns, [&](Column column) {
    const DwarfRegister reg =
        column == return_address_column ? abi_.return_column : abi_.registers[column].dwarf;
    const RegisterRule rule = locate(subject, column, evidence.declared.get())
                                  .value_or(RegisterRule{reg, RegisterRule::Kind::undefined});
    if (rule.kind != RegisterRule::Kind::same_value) {
      truth.rules.push_back(rule);
    }
  });
  std::ranges::sort(truth.rules, {}, &RegisterRule::reg);
  if (!last_truth_ || *last_truth_ != truth) {
    last_truth_ = std::make_shared<const Row>(std::move(truth));
  }
  evidence.truth = last_truth_;

  const Slot fp_slot = abi_.slot_of(abi_.frame_pointer);
  const std::optional<Address> fp = subject.registers.get(fp_slot);
  const bool points_into_frame = fp && *fp >= sp && *fp <= cfa && fp != frame.entry.get(fp_slot);
  evidence.frame_pointer_offset = points_into_frame ? std::optional(distance(*fp)) : std::nullopt;
  if (abi_.frame_chain) {
    const Slot head = abi_.slot_of(abi_of_code_at(abi_, subject.pc).frame_chain->head);
    evidence.chain_head_is_callers = subject.registers.get(head) == frame.entry.get(head);
  }
  evidence.is_on_other_stack = frame.is_away();
  evidence.declared_cfa_error = evidence.declared && recovered_.values.has(cfa_column)
                                    ? std::optional(-distance(recovered_.cfa))
                                    : std::nullopt;
}

Mismatch Judge::describe_mismatch(const Subject& subject, const FoundRow& found, Column column,
                                  const Recovered& at_true_cfa) const {
  Mismatch mismatch{.column = column};
  const Truth& frame = subject.frame;
  if (column == cfa_column) {
    if (found.row == nullptr) {
      mismatch.kind = found.is_ignored        ? Mismatch::Kind::ignored_table
                      : found.missing.empty() ? Mismatch::Kind::no_rows
                                              : Mismatch::Kind::unusable;
      mismatch.detail = found.missing;
    } else if (!recovered_.values.has(cfa_column)) {
      mismatch.kind = Mismatch::Kind::unusable;
      mismatch.detail = recovered_.stop->detail;
    } else {
      mismatch.cfa_error = sign_extend(recovered_.cfa - at_true_cfa.cfa, abi_.address_size * 8U);
    }
    return mismatch;
  }
  const bool is_return_address = column == return_address_column;
  const DwarfRegister reg = is_return_address ? abi_.return_column : abi_.registers[column].dwarf;
  mismatch.declared = rule_or_unchanged(*found.row, column, reg);
  if (column == sp_) {
    mismatch.actual = RegisterRule{reg, RegisterRule::Kind::val_offset, -abi_.cfa_above_caller_sp};
  } else {
    mismatch.actual = locate(subject, column, found.row.get());
  }
  const Place& place = at_true_cfa.places[column];
  const Row& row = found.row->row();
  const Knowledge& known = subject.known;
  if (is_return_address && row.signal_frame && frame.kind == Truth::Kind::called) {
    mismatch.kind = Mismatch::Kind::false_signal_frame;
    mismatch.detail = "its CIE has the augmentation S, but it was called and not signalled, so its "
                      "caller is looked up after the call";
  } else if (is_return_address && known.is_signed &&
             row.authentication.value_or(known.signing) != known.signing) {
    mismatch.kind = Mismatch::Kind::wrong_signature;
    mismatch.detail =
        known.signing == Signing::other_modifier
            ? "the return address is signed with another modifier than the CFA, which is what "
              "libgcc authenticates it with"
        : known.signing == Signing::second_key
            ? "the return address is signed with key B, but the CIE lacks the augmentation B"
            : "the return address is signed with key A, but the CIE has the augmentation B";
  } else if (is_return_address && abi_.signature_bits != 0 && at_true_cfa.values.has(column) &&
             ((at_true_cfa.values.values[column] ^ frame.return_address) &
              ~(abi_.signature_bits | abi_.ignored_return_bits)) == 0 &&
             !subject.known.provenance.refutes(column, place)) {
    mismatch.kind = Mismatch::Kind::signed_state;
  } else if (!mismatch.actual && !row.follows_chain &&
             (mismatch.declared.kind == RegisterRule::Kind::same_value ||
              mismatch.declared.kind == RegisterRule::Kind::undefined ||
              // A caller ran unseen, and may have been jumped to with the register changed.
              (!subject.is_chosen && !is_return_address))) {
    mismatch.kind = Mismatch::Kind::lost;
  } else if (at_true_cfa.values.has(column) && (found.row->rule_for(column) != nullptr) &&
             place.kind == Place::Kind::memory) {
    const Address size = is_return_address ? abi_.address_size : abi_.registers[column].size;
    for (const Provenance::Home& home : subject.known.provenance.homes()) {
      if (home.origin != column && AddressRange{home.address, home.address + home.size}.overlaps(
                                       {place.address, place.address + size})) {
        mismatch.occupant = home.origin;
        mismatch.occupies_whole = home.address == place.address && home.size == size;
      }
    }
  }
  return mismatch;
}

void Judge::compare_neighbours(const Subject& subject, const PreparedRow& row, Unwinder& unwinder,
                               AddressRange function, Mismatch& mismatch) {
  // What a neighbour's rules cannot read says nothing of this instruction.
  const SlotMask own_unreadable = unreadable;
  const OtherRegister* own_unread_holder = unread_holder;
  mismatch.stretch = row.row().range;
  for (const bool forwards : {false, true}) {
    Address& edge = forwards ? mismatch.stretch.end : mismatch.stretch.begin;
    for (int count = 0; count < max_neighbour_rows && function.contains(forwards ? edge : edge - 1);
         ++count) {
      auto found =
          unwinder.find_row(InterruptedPc{(forwards ? edge : edge - abi_.instruction_alignment) |
                                          (subject.pc & abi_.mode_mask)},
                            subject.machine);
      if (!std::holds_alternative<Row>(found)) {
        break;
      }
      const PreparedRow neighbour(abi_, std::move(std::get<Row>(found)));
      if (have_same_rule(row, neighbour, mismatch)) {
        edge = forwards ? neighbour.row().range.end : neighbour.row().range.begin;
        continue;
      }
      Recovered recovered;
      neighbour.evaluate(subject.registers, subject.pc, subject.machine, recovered,
                         mismatch.column == cfa_column ? std::nullopt
                                                       : std::optional(true_cfa(subject.frame)));
      (forwards ? mismatch.next_rule_fits : mismatch.previous_rule_fits) =
          mismatch.kind == Mismatch::Kind::signed_state ||
          (wrong_columns(subject, neighbour, recovered) & slot_bit(mismatch.column)) == 0;
      break;
    }
  }
  unreadable = own_unreadable;
  unread_holder = own_unread_holder;
  mismatch.stretch = {std::max(mismatch.stretch.begin, function.begin) - function.begin,
                      mismatch.stretch.end - function.begin};
}

Address Judge::intended_cfa(const Subject& subject, const PreparedRow& row) {
  // A row with a rule for the stack pointer may put its CFA anywhere, as on a new stack. It was
  // then meant to be wherever makes the whole row right.
  constexpr Address max_words_off = 32;
  const RegisterRule* saved_sp = row.rule_for(sp_);
  Recovered recovered;
  const auto mends_row = [&](Address cfa) {
    row.evaluate(subject.registers, subject.pc, subject.machine, recovered, cfa);
    return wrong_columns(subject, row, recovered) == 0;
  };
  if (saved_sp != nullptr && saved_sp->kind == RegisterRule::Kind::offset &&
      recovered_.values.has(cfa_column) && !mends_row(true_cfa(subject.frame))) {
    for (Address off = abi_.address_size; off <= max_words_off * abi_.address_size;
         off += abi_.address_size) {
      for (const Address cfa : {recovered_.cfa + off, recovered_.cfa - off}) {
        if (mends_row(cfa)) {
          return cfa;
        }
      }
    }
  }
  return true_cfa(subject.frame);
}

std::vector<Mismatch> Judge::describe_mismatches(const Subject& subject, const FoundRow& found,
                                                 SlotMask wrong, SlotMask fresh) {
  Recovered at_true_cfa = recovered_;
  if (found.row != nullptr && (wrong & slot_bit(cfa_column)) != 0) {
    found.row->evaluate(subject.registers, subject.pc, subject.machine, at_true_cfa,
                        intended_cfa(subject, *found.row));
    fresh &= wrong_columns(subject, *found.row, at_true_cfa) | slot_bit(cfa_column);
  }
  std::vector<Mismatch> mismatches;
  for_each_slot(fresh, [&](Column column) {
    mismatches.push_back(describe_mismatch(subject, found, column, at_true_cfa));
  });
  return mismatches;
}

std::vector<Mismatch> Judge::describe_reads_below_stack(const Subject& subject,
                                                        const PreparedRow& row,
                                                        SlotMask ignored) const {
  std::vector<Mismatch> mismatches;
  const Address lowest = lowest_safe_address(subject);
  const SlotMask columns = (subject.preserved & row.ruled()) | slot_bit(return_address_column);
  for_each_slot(columns & recovered_.values.known & ~ignored, [&](Column column) {
    const Place& place = recovered_.places[column];
    if (place.kind == Place::Kind::memory && place.address < lowest) {
      mismatches.push_back({.column = column,
                            .kind = Mismatch::Kind::below_stack,
                            .declared = *row.rule_for(column)});
    }
  });
  return mismatches;
}

} // namespace jitrig
