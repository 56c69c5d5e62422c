#include "harness/explain/advice/frame_chain.hpp"

#include "harness/explain/coverage.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/instruction_set.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// From just after the function saves the head of the chain to where it last restores it; or empty.
AddressRange find_saved_stretch(const Abi& abi, Decoder& decoder, const FunctionRecord& function) {
  const Slot head = abi.slot_of(abi.frame_chain->head);
  AddressRange stretch;
  for (const auto& [offset, size] : function.executed) {
    const auto instruction = function.decode(decoder, offset);
    for (const Effect& effect : instruction ? instruction->effects : std::vector<Effect>{}) {
      const bool is_on_stack = effect.base == abi.slot_of(abi.stack_pointer);
      if (is_on_stack && effect.kind == Effect::Kind::store && effect.from == head &&
          stretch.begin == 0) {
        stretch.begin = stretch.end = offset + size;
      } else if (is_on_stack && effect.kind == Effect::Kind::load && effect.to == head &&
                 stretch.begin != 0) {
        stretch.end = offset;
      }
    }
  }
  return stretch;
}

/// Finds the instructions of prologues and epilogues. At those the frame is not yet linked, or no
/// longer, and no loop keeps the program there.
std::set<std::uint64_t> find_unavoidable(const Abi& abi, Decoder& decoder,
                                         const FunctionRecord& function,
                                         const std::vector<std::uint64_t>& instructions,
                                         const Symptoms& symptoms) {
  // A back chain is linked by moving the stack pointer, and gets its return address apart from
  // that.
  const bool is_back_chain = abi.frame_chain->head == abi.stack_pointer;
  std::set<std::uint64_t> unlinked;
  for (const Symptom& symptom : symptoms) {
    if (symptom.view == View::interrupted &&
        (symptom.evidence->chain_head_is_callers || is_back_chain)) {
      unlinked.insert(symptom.offset);
    }
  }
  std::set<std::uint64_t> wrong;
  std::set<std::uint64_t> astray;
  for (const Symptom& symptom : symptoms) {
    wrong.insert(symptom.offset);
    if (symptom.mismatch->column == cfa_column && !symptom.evidence->chain_head_is_callers) {
      astray.insert(symptom.offset);
    }
  }
  for (const Symptom& symptom : symptoms) {
    const auto after = std::ranges::upper_bound(instructions, symptom.offset);
    const std::uint64_t next = after != instructions.end() ? *after : symptom.offset;
    // A callee that builds the frame is part of the prologue. A back chain may be stored just after
    // the stack pointer moves.
    const bool calls_prologue = function.executed.contains(next) && !wrong.contains(next);
    if (symptom.view == View::from_callee
            ? !calls_prologue
            : is_back_chain && astray.contains(symptom.offset) && astray.contains(next)) {
      unlinked.erase(symptom.offset);
    }
  }
  std::set<std::uint64_t> unavoidable = unlinked;
  // What follows the save is a prologue only if it does link the frame.
  if (!is_back_chain && unlinked.size() == function.executed.size()) {
    const AddressRange saved = find_saved_stretch(abi, decoder, function);
    unavoidable.erase(unavoidable.lower_bound(saved.begin), unavoidable.lower_bound(saved.end));
  }
  for (const std::uint64_t offset : unlinked) {
    const auto branch = function.decode(decoder, offset);
    const std::uint64_t target =
        abi.without_mode(branch && branch->flow == Flow::jump ? branch->target.value_or(0) : 0) -
        function.range.begin;
    const auto first = std::ranges::lower_bound(instructions, target);
    const auto last = std::ranges::upper_bound(instructions, offset);
    const bool is_loop =
        target <= offset && unlinked.contains(target) &&
        std::all_of(first, last, [&](std::uint64_t each) {
          const auto instruction = function.decode(decoder, each);
          const bool leaves =
              instruction && instruction->flow == Flow::ret && !instruction->conditional;
          return (unlinked.contains(each) || !function.executed.contains(each)) && !leaves;
        });
    if (is_loop) {
      unavoidable.erase(unavoidable.lower_bound(target), unavoidable.upper_bound(offset));
    }
  }
  return unavoidable;
}

} // namespace

void doubt_rebuilt_frames(const Abi& abi, Decoder& decoder, FunctionRecord& function) {
  const auto has_left = [](const auto& seen) {
    return seen.second.doubt == Doubt::return_address_left;
  };
  if (std::ranges::none_of(function.evidence, has_left)) {
    return;
  }
  bool is_dropped = false;
  for (const std::uint64_t offset : instruction_offsets(abi, decoder, function)) {
    for (const View view : {View::interrupted, View::from_callee}) {
      const auto seen = function.evidence.find({offset, view});
      if (seen == function.evidence.end()) {
        continue;
      }
      is_dropped = is_dropped || has_left(*seen);
      Evidence& evidence = seen->second;
      if (is_dropped && !evidence.mismatches.empty() && evidence.declared &&
          evidence.declared->row().follows_chain) {
        evidence.mismatches.clear();
        evidence.doubt = Doubt::return_address_left;
      }
    }
    const Instruction instruction = function.decode(decoder, offset).value_or(Instruction{});
    is_dropped = is_dropped && (instruction.conditional ||
                                (instruction.flow != Flow::jump && instruction.flow != Flow::ret));
  }
}

std::vector<Cause> explain_frame_chain(const Abi& process_abi, Decoder& decoder,
                                       const FunctionRecord& function,
                                       const std::vector<std::uint64_t>& instructions,
                                       Symptoms symptoms) {
  std::erase_if(symptoms,
                [](const Symptom& symptom) { return !is_table_fault(*symptom.mismatch); });
  if (symptoms.empty()) {
    return {};
  }
  const Abi& abi = abi_of_code_at(process_abi, function.mode);
  const std::set<std::uint64_t> unavoidable =
      find_unavoidable(abi, decoder, function, instructions, symptoms);
  std::map<bool, Symptoms> by_kind;
  for (const Symptom& symptom : symptoms) {
    if (!unavoidable.contains(symptom.offset)) {
      by_kind[symptom.evidence->chain_head_is_callers].push_back(symptom);
    }
  }
  const std::string head = abi.register_name(abi.frame_chain->head);
  std::vector<Cause> causes;
  for (auto& [skips, group] : by_kind) {
    const char* when = std::ranges::count(group, View::from_callee, &Symptom::view) != 0
                           ? "while a callee runs"
                           : "when it stops here";
    causes.push_back(
        {skips ? "frame-skipped" : "frame-lost",
         skips ? fmt::format(
                     "a profiler skips this function's caller {}: {} still has the caller's value",
                     when, head)
               : fmt::format("a profiler loses the stack {}: {} does not lead to this frame's link "
                             "and return address",
                             when, head),
         std::move(group)});
  }
  return causes;
}

bool cuts_chain(const Abi& process_abi, Decoder& decoder, const FunctionRecord& function) {
  const Abi& abi = abi_of_code_at(process_abi, function.mode);
  if (!abi.frame_chain || abi.frame_chain->head == abi.stack_pointer) {
    return false;
  }
  const Slot head = abi.slot_of(abi.frame_chain->head);
  const Slot sp = abi.slot_of(abi.stack_pointer);
  const auto is_data = [&](const Effect& effect) {
    const bool links = effect.kind == Effect::Kind::add_constant && effect.from == sp;
    const bool restores =
        effect.kind == Effect::Kind::load && (effect.base == sp || effect.base == head);
    return effect.to == head && !links && !restores;
  };
  return std::ranges::any_of(
      instruction_offsets(abi, decoder, function), [&](std::uint64_t offset) {
        const std::optional<Instruction> instruction = function.decode(decoder, offset);
        return instruction && instruction->effects_known &&
               std::ranges::any_of(instruction->effects, is_data);
      });
}

Finding warn_of_callees_that_cut_chain(const Abi& abi, const std::set<std::string>& names) {
  return {.code = "callees-cut-frame-chain",
          .severity = Severity::warning,
          .message =
              fmt::format("functions that the chosen code calls keep data in {}, so a sample "
                          "in one of them loses its callers",
                          abi.register_name(abi.frame_chain->head)),
          .readers = reader_names(reader_bit(Reader::perf)),
          .advice = fmt::format("build these with -fno-omit-frame-pointer: {}",
                                join_first({names.begin(), names.end()}, 20))};
}

bool is_about_chain(const Finding& finding) {
  return finding.code == "frame-skipped" || finding.code == "frame-lost";
}

void warn_of_callers_without_chain(const std::vector<FunctionRecord*>& functions,
                                   std::vector<Finding>& findings) {
  std::set<std::string> callers;
  for (const FunctionRecord* function : functions) {
    if (!function->is_chosen) {
      callers.insert(function->name);
    }
  }
  for (const FunctionRecord* function : functions) {
    if (function->is_chosen) {
      callers.erase(function->name);
    }
  }
  std::set<std::string> unlinked;
  std::erase_if(findings, [&](const Finding& finding) {
    const bool is_of_caller = is_about_chain(finding) && callers.contains(finding.function);
    if (is_of_caller) {
      unlinked.insert(finding.function);
    }
    return is_of_caller;
  });
  if (!unlinked.empty()) {
    findings.push_back(
        {.code = "callers-lack-frame-pointers",
         .severity = Severity::warning,
         .message =
             fmt::format("{} of the chosen code {} built without frame pointers, so a profiler's "
                         "walk goes wrong above it: {}",
                         counted(unlinked.size(), "caller"), unlinked.size() == 1 ? "was" : "were",
                         join_first({unlinked.begin(), unlinked.end()}))});
  }
}

} // namespace jitrig
