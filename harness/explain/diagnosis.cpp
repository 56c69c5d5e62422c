#include "harness/explain/diagnosis.hpp"

#include "harness/explain/advice/frame_chain.hpp"
#include "harness/explain/cause.hpp"
#include "harness/explain/conventions.hpp"
#include "harness/explain/coverage.hpp"
#include "harness/explain/listing.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {
namespace {

/// An error beyond this is no miscount: the rule uses a register that holds something else.
constexpr std::int64_t max_plausible_cfa_error = 1 << 20;

std::vector<std::uint64_t> offsets_of(const Symptoms& symptoms) {
  std::set<std::uint64_t> offsets;
  for (const Symptom& symptom : symptoms) {
    offsets.insert(symptom.offset);
  }
  return {offsets.begin(), offsets.end()};
}

bool is_seen_from_callee(const Symptoms& symptoms) {
  return std::ranges::any_of(
      symptoms, [](const Symptom& symptom) { return symptom.view == View::from_callee; });
}

class Diagnosis {
public:
  Diagnosis(const Abi& abi, const FunctionRecord& function,
            const std::vector<std::uint64_t>& instructions, SlotMask restored, Symptoms symptoms)
      : abi_(abi), function_(function), instructions_(instructions), restored_(restored),
        symptoms_(std::move(symptoms)) {}

  std::vector<Cause> explain() {
    explain_warnings();
    if (function_.replaced) {
      add("stale-entry",
          "the code was replaced while its object stayed registered, and the old rows do not fit "
          "it",
          std::exchange(symptoms_, {}), Severity::object);
    }
    add("lost-in-switch",
        "once the stack pointer is loaded, the rows give neither the old caller nor the frame that "
        "resumes, and do not end the walk",
        take(Mismatch::Kind::astray));
    explain_stated("unusable-table", Mismatch::Kind::ignored_table);
    explain_stated("false-signal-frame", Mismatch::Kind::false_signal_frame);
    explain_stated("wrong-signature", Mismatch::Kind::wrong_signature);
    if (is_folded()) {
      add("frame-skipped", "the rows fold this function into its caller, which a backtrace skips",
          take_skips());
    }
    add("missing-rows", "no unwind rows cover these instructions", take(Mismatch::Kind::no_rows));
    if (Symptoms unusable = take(Mismatch::Kind::unusable); !unusable.empty()) {
      std::string message = "the CFA cannot be computed: " + unusable.front().mismatch->detail;
      add("unusable-rule", std::move(message), std::move(unusable));
    }
    explain_timing();
    explain_signed_state();
    explain_cfa();
    std::ranges::move(explain_registers(abi_, symptoms_), std::back_inserter(causes_));
    return std::move(causes_);
  }

private:
  Symptoms take(Mismatch::Kind kind) {
    return take_symptoms(symptoms_,
                         [&](const Symptom& symptom) { return symptom.mismatch->kind == kind; });
  }

  Symptoms take_skips() {
    return take_symptoms(symptoms_,
                         [](const Symptom& symptom) { return symptom.mismatch->skips_caller; });
  }

  /// An epilogue that has no rows skips the caller too, but by mistake, and only there.
  bool is_folded() const {
    // A table that holds only at calls says too little to show a purpose.
    const bool is_seen_throughout =
        !function_.is_chosen || std::ranges::any_of(function_.evidence, [](const auto& seen) {
          return seen.first.view == View::interrupted;
        });
    return is_seen_throughout && std::ranges::all_of(function_.evidence, [](const auto& seen) {
             return !seen.second.checked ||
                    std::ranges::any_of(seen.second.mismatches, is_table_fault);
           });
  }

  void add(std::string code, std::string message, Symptoms symptoms,
           std::optional<Severity> severity = {}) {
    if (!symptoms.empty()) {
      causes_.push_back({std::move(code), std::move(message), std::move(symptoms), severity});
    }
  }

  void explain_stated(const char* code, Mismatch::Kind kind) {
    if (Symptoms stated = take(kind); !stated.empty()) {
      std::string message = stated.front().mismatch->detail;
      add(code, std::move(message), std::move(stated));
    }
  }

  void explain_warnings() {
    take(Mismatch::Kind::lost);
    take(Mismatch::Kind::shares_frame);
    if (function_.habits.continues_caller) {
      take_skips();
    }
    // Where the harm was done, the fault says it.
    Symptoms spared = take(Mismatch::Kind::in_scratch);
    std::erase_if(spared, [](const Symptom& symptom) {
      return std::ranges::any_of(symptom.evidence->mismatches, is_table_fault);
    });
    add("scratch-across-call",
        fmt::format(
            "the row at a call reads {}, which a callee need not preserve, though this one did",
            name_registers(abi_, columns_of(spared))),
        spared, Severity::warning);
    Symptoms below = take(Mismatch::Kind::below_stack);
    std::erase_if(below, [](const Symptom& symptom) {
      return std::ranges::count(symptom.evidence->mismatches, symptom.mismatch->column,
                                &Mismatch::column) > 1;
    });
    const bool is_one = std::has_single_bit(columns_of(below));
    add("below-stack-pointer",
        fmt::format(
            "the {} for {} {} below the stack pointer, where a signal or a call may overwrite {}",
            is_one ? "rule" : "rules", name_registers(abi_, columns_of(below)),
            is_one ? "reads" : "read", is_one ? "it" : "them"),
        below, Severity::warning);
    // A function with a convention of its own owes no rule for what it does not preserve. But a
    // register that it saves, and on some path loads again for its caller, is owed one.
    const Symptoms changed = take_symptoms(symptoms_, [&](const Symptom& symptom) {
      const Mismatch& mismatch = *symptom.mismatch;
      const SlotMask owed = mismatch.actual ? restored_ : 0;
      return mismatch.kind == Mismatch::Kind::not_preserved ||
             ((function_.given_up & ~owed & slot_bit(mismatch.column)) != 0 &&
              mismatch.declared.kind == RegisterRule::Kind::same_value);
    });
    add(std::string(register_not_preserved), describe_clobbering(abi_, columns_of(changed)),
        changed, Severity::warning);
  }

  std::size_t count_instructions(std::uint64_t from, std::uint64_t to) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(instructions_, to) -
                                    std::ranges::lower_bound(instructions_, from));
  }

  /// Whether an instruction from `from` up to `to` was checked, and is not among `wrong`.
  bool has_right_instruction(std::uint64_t from, std::uint64_t to,
                             const std::vector<std::uint64_t>& wrong) const {
    for (auto at = function_.evidence.lower_bound({from, View::interrupted});
         at != function_.evidence.end() && at->first.offset < to; ++at) {
      if (at->second.checked && !std::ranges::binary_search(wrong, at->first.offset)) {
        return true;
      }
    }
    return false;
  }

  /// A rule that is right for a while, and wrong only next to a neighbour that would be right.
  void explain_timing() {
    std::map<std::tuple<Column, Mismatch::Kind, Address>, Symptoms> by_stretch;
    for (const Symptom& symptom : symptoms_) {
      by_stretch[{symptom.mismatch->column, symptom.mismatch->kind,
                  symptom.mismatch->stretch.begin}]
          .push_back(symptom);
    }
    symptoms_.clear();
    std::map<std::pair<std::uint64_t, bool>, Symptoms> by_boundary;
    for (auto& [key, group] : by_stretch) {
      const Address begin = group.front().mismatch->stretch.begin;
      const Address end = group.front().mismatch->stretch.end;
      const std::vector<std::uint64_t> wrong = offsets_of(group);
      if (has_right_instruction(begin, end, wrong)) {
        Symptoms early = take_symptoms(group, [&](const Symptom& symptom) {
          return !has_right_instruction(begin, symptom.offset, wrong);
        });
        Symptoms late = take_symptoms(group, [&](const Symptom& symptom) {
          return !has_right_instruction(symptom.offset, end, wrong);
        });
        const bool is_early = std::ranges::all_of(
            early, [](const Symptom& symptom) { return symptom.mismatch->previous_rule_fits; });
        const bool is_late = std::ranges::all_of(
            late, [](const Symptom& symptom) { return symptom.mismatch->next_rule_fits; });
        std::ranges::copy(early,
                          std::back_inserter(is_early ? by_boundary[{begin, false}] : group));
        std::ranges::copy(late, std::back_inserter(is_late ? by_boundary[{end, true}] : group));
      }
      std::ranges::copy(group, std::back_inserter(symptoms_));
    }
    for (auto& [key, group] : by_boundary) {
      if (group.empty()) {
        continue;
      }
      const auto [boundary, is_late] = key;
      const std::vector<std::uint64_t> wrong = offsets_of(group);
      const std::size_t count = is_late ? count_instructions(wrong.front(), boundary)
                                        : count_instructions(boundary, wrong.back() + 1);
      // A callee looks up its call's delay slot, so the call itself is not one of the late ones.
      const bool counts_call = is_late && abi_.has_delay_slots && count > 1 &&
                               std::ranges::all_of(group, [&](const Symptom& symptom) {
                                 return symptom.view == View::from_callee;
                               });
      const std::size_t distance = std::max<std::size_t>(count - (counts_call ? 1 : 0), 1);
      add(is_late ? "row-late" : "row-early",
          fmt::format("the row at offset {:#x} starts {} {}", boundary,
                      distance == 1 ? "one instruction" : counted(distance, "instruction"),
                      is_late ? "late" : "early"),
          std::move(group));
    }
  }

  void explain_signed_state() {
    Symptoms unmarked = take(Mismatch::Kind::signed_state);
    add("wrong-signed-state", "the row says that the return address is signed, but it is not",
        take_symptoms(unmarked, [](const Symptom& symptom) {
          return symptom.evidence->declared->row().return_address_signed;
        }));
    add("wrong-signed-state", "the return address is signed, but the row says that it is not",
        std::move(unmarked));
  }

  std::string describe_cfa_error(const Symptoms& group) const {
    const auto error_of = [](const Symptom& symptom) { return symptom.mismatch->cfa_error; };
    const std::int64_t lowest = error_of(std::ranges::min(group, {}, error_of));
    const std::int64_t highest = error_of(std::ranges::max(group, {}, error_of));
    const Evidence& first = *group.front().evidence;
    if (lowest < -max_plausible_cfa_error || highest > max_plausible_cfa_error) {
      return fmt::format("the CFA is {}, not {}", notation(abi_, first.truth->cfa),
                         notation(abi_, first.declared->row().cfa));
    }
    if (lowest < 0 && highest > 0) {
      return fmt::format("the CFA is from {} too low to {} too high", counted(-lowest, "byte"),
                         counted(highest, "byte"));
    }
    const auto [least, most] = std::minmax({std::abs(lowest), std::abs(highest)});
    const bool varies = std::ranges::any_of(group, [&](const Symptom& symptom) {
      return symptom.evidence->sp_offset_varies &&
             symptom.evidence->declared->row().cfa.reg == abi_.stack_pointer;
    });
    return fmt::format(
        "the CFA is {}{} too {}{}", least == most ? "" : fmt::format("{} to ", least),
        counted(most, "byte"), lowest < 0 ? "low" : "high",
        varies ? ", and the stack pointer's distance from it changes at run time" : "");
  }

  void explain_cfa() {
    std::map<std::int64_t, Symptoms> by_error;
    for (const Symptom& symptom : take_symptoms(
             symptoms_, [](const Symptom& one) { return one.mismatch->column == cfa_column; })) {
      const std::int64_t error = symptom.mismatch->cfa_error;
      by_error[error < -max_plausible_cfa_error || error > max_plausible_cfa_error ? 0 : error]
          .push_back(symptom);
    }
    // One missing description of an epilogue gives another error at each of its instructions.
    std::map<Address, Symptoms> brief_by_stretch;
    for (auto& [error, group] : by_error) {
      std::ranges::stable_sort(group, {}, &Symptom::offset);
      const std::vector<std::uint64_t> wrong = offsets_of(group);
      bool is_brief = !is_seen_from_callee(group);
      for (std::size_t index = 0; index + 3 < wrong.size(); ++index) {
        is_brief &= count_instructions(wrong[index], wrong[index + 3]) > 3;
      }
      if (is_brief && error != 0) {
        std::ranges::copy(
            group, std::back_inserter(brief_by_stretch[group.front().mismatch->stretch.begin]));
      } else {
        add("wrong-cfa", describe_cfa_error(group), group);
      }
    }
    for (const auto& [stretch, group] : brief_by_stretch) {
      add("wrong-cfa", describe_cfa_error(group), group);
    }
  }

  const Abi& abi_;
  const FunctionRecord& function_;
  const std::vector<std::uint64_t>& instructions_;
  SlotMask restored_;
  Symptoms symptoms_;
  std::vector<Cause> causes_;
};

/// An exception starts from a call, and perf recovers only integer registers.
Readers readers_broken(const Abi& abi, const Symptoms& symptoms) {
  Readers broken = 0;
  for (const auto& [offset, view, evidence, mismatch] : symptoms) {
    const bool is_integer = mismatch->column >= abi.registers.size() ||
                            abi.registers[mismatch->column].kind == RegisterClass::integer;
    broken |= mismatch->readers &
              ~(view == View::interrupted ? reader_bit(Reader::exceptions) : 0) &
              ~(is_integer ? 0 : reader_bit(Reader::perf));
  }
  return broken;
}

Symptoms symptoms_of(const std::map<FunctionRecord::Where, Evidence>& all) {
  Symptoms symptoms;
  for (const auto& [where, evidence] : all) {
    for (const Mismatch& mismatch : evidence.mismatches) {
      symptoms.push_back({where.offset, where.view, &evidence, &mismatch});
    }
  }
  return symptoms;
}

void add_findings(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                  Symptoms symptoms, std::vector<Finding>& findings) {
  if (symptoms.empty()) {
    return;
  }
  const std::vector<std::uint64_t> instructions = instruction_offsets(abi, decoder, function);
  std::vector<Cause> causes = explain_frame_chain(
      abi, decoder, function, instructions, take_symptoms(symptoms, [](const Symptom& symptom) {
        return symptom.evidence->declared && symptom.evidence->declared->row().follows_chain;
      }));
  const SlotMask restored =
      symptoms.empty() ? 0 : restored_for_caller(abi, decoder, function, instructions);
  std::ranges::move(Diagnosis(abi, function, instructions, restored, std::move(symptoms)).explain(),
                    std::back_inserter(causes));
  for (Cause& cause : causes) {
    Finding finding{.code = std::move(cause.code),
                    .severity = cause.severity.value_or(is_seen_from_callee(cause.symptoms)
                                                            ? Severity::call_site
                                                            : Severity::async),
                    .function = function.name,
                    .offsets = offsets_of(cause.symptoms),
                    .message = std::move(cause.message),
                    .readers = reader_names(readers_broken(abi, cause.symptoms))};
    for_each_slot(columns_of(cause.symptoms), [&](Column column) {
      const std::string name = name_column(abi, column);
      if (finding.code != "missing-rows" && finding.code != "unusable-table" &&
          std::ranges::find(finding.registers, name) == finding.registers.end()) {
        finding.registers.push_back(name);
      }
    });
    if (finding.code == "missing-rule") {
      finding.advice = offer_convention(abi, function, columns_of(cause.symptoms), restored);
    }
    finding.listing = make_listing(abi, decoder, function, instructions, finding.offsets);
    findings.push_back(std::move(finding));
  }
}

void add_vector_findings(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                         std::vector<Finding>& findings) {
  std::map<std::string, std::vector<const record::VectorFault*>> by_message;
  for (const record::VectorFault& fault : function.vector_faults) {
    by_message[fault.message].push_back(&fault);
  }
  for (const auto& [message, faults] : by_message) {
    Finding finding{.code = faults.front()->code, .function = function.name, .message = message};
    std::set<std::uint64_t> offsets;
    Readers readers = 0;
    for (const record::VectorFault* fault : faults) {
      const bool is_call = fault->spot.view == View::from_callee;
      offsets.insert(fault->spot.offset);
      readers |= fault->spot.readers & ~(is_call ? 0 : reader_bit(Reader::exceptions));
      finding.severity = is_call ? Severity::call_site : finding.severity;
    }
    finding.offsets.assign(offsets.begin(), offsets.end());
    finding.readers = reader_names(readers);
    finding.listing = make_listing(abi, decoder, function,
                                   instruction_offsets(abi, decoder, function), finding.offsets);
    findings.push_back(std::move(finding));
  }
}

} // namespace

std::vector<Finding> diagnose(const Abi& abi, Decoder& decoder, const FunctionRecord& function) {
  std::vector<Finding> findings;
  add_findings(abi, decoder, function, symptoms_of(function.evidence), findings);
  add_vector_findings(abi, decoder, function, findings);
  for (const auto& [readers, others] : function.other_evidence) {
    if (Symptoms symptoms = symptoms_of(others); !symptoms.empty()) {
      // The function as these readers see it.
      FunctionRecord seen{.unit = function.unit,
                          .name = function.name,
                          .range = function.range,
                          .is_chosen = function.is_chosen,
                          .replaced = function.replaced,
                          .mode = function.mode,
                          .preserved = function.preserved,
                          .habits = function.habits,
                          .given_up = function.given_up,
                          .code = function.code,
                          .evidence = others,
                          .executed = function.executed};
      for (const auto& [where, evidence] : function.evidence) {
        const auto here = others.lower_bound({where.offset, View::interrupted});
        if (here == others.end() || here->first.offset != where.offset) {
          seen.evidence.emplace(where, evidence).first->second.mismatches.clear();
        }
      }
      add_findings(abi, decoder, seen, std::move(symptoms), findings);
    }
  }
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.severity, finding.offsets.front());
  });
  return findings;
}

} // namespace jitrig
