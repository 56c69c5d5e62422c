#include "harness/explain/account/readings.hpp"

#include "harness/explain/coverage.hpp"
#include "harness/explain/listing.hpp"
#include "harness/explain/other_readers.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/support/sorted.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/notation.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/core.h>

#include <ranges>

namespace jitrig {
namespace {

using ReadingOutcome = Reading::Outcome;

bool is_about_callers(const Reading& reading) {
  return reading.outcome <= ReadingOutcome::wrong_registers;
}

bool never_returned(const Reading& reading) { return reading.outcome >= ReadingOutcome::crash; }

std::string code_of(const Reading& reading) {
  static const std::map<ReadingOutcome, std::string_view> of_walker{
      {ReadingOutcome::lost_caller, "lost-caller"},
      {ReadingOutcome::extra_caller, "extra-caller"},
      {ReadingOutcome::wrong_caller, "wrong-caller"},
      {ReadingOutcome::crash, "crash"},
      {ReadingOutcome::hang, "hang"},
      {ReadingOutcome::deadlock, "deadlock"}};
  return reading.role == Reader::debugger ? "debugger-misread"
         : reading.role == Reader::perf   ? "profiler-misread"
                                          : fmt::format("walker-{}", of_walker.at(reading.outcome));
}

/// Such as "loses the caller".
std::string deed_of(const Abi& abi, const Reading& reading) {
  switch (reading.outcome) {
  case ReadingOutcome::lost_caller:
    return "loses the caller";
  case ReadingOutcome::extra_caller:
    return "gives an extra caller";
  case ReadingOutcome::wrong_registers:
    return fmt::format("gives a wrong {} for the caller", name_registers(abi, reading.columns));
  case ReadingOutcome::wrong_name:
    return "does not give the function's name";
  case ReadingOutcome::wrong_line:
    return "does not give the instruction's line";
  case ReadingOutcome::crash:
    return "crashes";
  case ReadingOutcome::hang:
    return "hangs";
  case ReadingOutcome::deadlock:
    return "waits for a lock that the interrupted code holds";
  default:
    return "gives a wrong caller";
  }
}

const Evidence* evidence_of(const LocatedFrame& frame) {
  if (frame.function == nullptr) {
    return nullptr;
  }
  const auto found = frame.function->evidence.find(frame.where);
  return found != frame.function->evidence.end() ? &found->second : nullptr;
}

/// The faults of the table that this reader could have met in the frame.
std::vector<Finding*> find_table_faults(const LocatedFrame& frame, const Reading& reading) {
  const auto bears = [&](const Finding& finding) {
    // A walker may read any table, and at any instruction. Another reader's dialect is not its own.
    const bool may_be_any = reading.role == Reader::exceptions && finding.code != "unusable-table";
    const bool is_its_table = may_be_any || finding.readers.empty() ||
                              std::ranges::count(finding.readers, reader_name(reading.role)) != 0;
    const bool is_here =
        finding.offsets.empty() || std::ranges::binary_search(finding.offsets, frame.where.offset);
    return finding.real_reader.empty() && finding.severity != Severity::warning && is_its_table &&
           is_here &&
           (frame.where.view == View::interrupted || finding.severity != Severity::async);
  };
  std::vector<Finding*> faults;
  if (frame.function != nullptr) {
    for (Finding& finding : frame.function->findings | std::views::filter(bears)) {
      faults.push_back(&finding);
    }
  }
  return faults;
}

/// Of the faults at one instruction, those that would lead to just what the reader got wrong.
std::vector<Finding*> likely_causes(const Abi& abi, const std::vector<Finding*>& faults,
                                    const Reading& reading) {
  const SlotMask to_caller =
      slot_bit(return_address_column) | slot_bit(abi.slot_of(abi.frame_pointer));
  std::vector<std::string> needed;
  for_each_slot(slot_bit(cfa_column) | (reading.columns != 0 ? reading.columns : to_caller),
                [&](Column column) { needed.push_back(name_column(abi, column)); });
  std::vector<Finding*> causes;
  std::ranges::copy_if(faults, std::back_inserter(causes), [&](const Finding* fault) {
    return fault->registers.empty() ||
           std::ranges::find_first_of(fault->registers, needed) != fault->registers.end();
  });
  return causes;
}

bool lacks_table_for(const LocatedFrame& frame, Reader role) {
  return frame.function != nullptr && frame.function->is_chosen &&
         ((frame.function->tables & reader_bit(role)) == 0 ||
          frame.function->unit->has_only_names());
}

class Scales {
public:
  Scales(const Abi& abi, const FrameLocator& locate) : abi_(abi), locate_(locate) {}

  /// Each reading must be shown here before any is weighed.
  void survey(const Reading& reading) {
    const bool is_at_stop = reading.outcome != ReadingOutcome::agrees &&
                            reading.outcome != ReadingOutcome::unasked && reading.subject == 0 &&
                            (reading.level == 0 || never_returned(reading));
    const LocatedFrame frame = is_at_stop ? locate_(reading.frames.front()) : LocatedFrame();
    if (frame.function != nullptr && moment_of(frame).empty()) {
      wrong_throughout_.insert({frame.function, reading.reader, reading.outcome});
    }
  }

  void weigh(const Reading& reading) {
    Score& score = scores_[reading.reader];
    score.role = reading.role;
    if (reading.outcome == ReadingOutcome::unasked) {
      ++score.uncompared[reading.detail];
      return;
    }
    std::vector<LocatedFrame> frames;
    std::ranges::transform(reading.frames, std::back_inserter(frames), locate_);
    const LocatedFrame& subject = frames.at(reading.subject);
    // Code that a later record could have named is sampled, whether or not one did.
    if (subject.function == nullptr || !subject.function->is_chosen || subject.function->is_stub) {
      return;
    }
    if (reading.outcome == ReadingOutcome::agrees) {
      ++score.right;
      subject.function->read_rightly.insert(subject.where.offset);
      for (const Finding* fault : find_table_faults(subject, reading)) {
        trials_[place_of(subject, *fault)].try_emplace(reading.reader);
      }
    } else if (const std::string excuse = blame(reading, frames); excuse.empty()) {
      ++score.wrong;
    } else {
      ++score.uncompared[excuse];
    }
  }

  void conclude(Decoder& decoder, Result& result) {
    for (const auto& [place, by_reader] : trials_) {
      for (const auto& [reader, trial] : by_reader) {
        place.function->findings[place.index].trials.push_back(
            trial.deed.empty() ? fmt::format("{} survives it", reader)
                               : fmt::format("confirmed: {} {}", reader, trial.deed));
      }
    }
    for (FunctionRecord* function : accused_) {
      const std::vector<std::uint64_t> instructions = instruction_offsets(abi_, decoder, *function);
      for (Finding& finding : function->findings) {
        if (!finding.real_reader.empty()) {
          finding.listing = make_listing(abi_, decoder, *function, instructions, finding.offsets);
        }
      }
    }
    for (const auto& [reader, score] : scores_) {
      const char* sample = score.role == Reader::exceptions ? "walk"
                           : score.role == Reader::debugger ? "stop"
                                                            : "sample";
      if (score.right != 0) {
        result.confirmed.push_back(fmt::format("{} agrees with execution in {} of {}", reader,
                                               score.right,
                                               counted(score.right + score.wrong, sample)));
      }
      for (const auto& [reason, count] : score.uncompared) {
        result.unchecked.push_back(
            fmt::format("{} of {}: {}", counted(count, sample), reader, reason));
      }
    }
  }

private:
  struct Score {
    Reader role{};
    std::uint64_t right = 0;
    std::uint64_t wrong = 0;
    std::map<std::string, std::uint64_t> uncompared{}; ///< By the reason.
  };
  struct FindingPlace {
    FunctionRecord* function = nullptr;
    std::size_t index = 0;

    friend auto operator<=>(const FindingPlace&, const FindingPlace&) = default;
  };
  struct Habit {
    const FunctionRecord* function = nullptr;
    std::string_view reader{};
    ReadingOutcome outcome{};

    friend auto operator<=>(const Habit&, const Habit&) = default;
  };
  /// Of one reader on one of the table's findings.
  struct Trial {
    std::string deed{}; ///< Empty unless it went wrong.
  };

  static FindingPlace place_of(const LocatedFrame& frame, const Finding& finding) {
    return {frame.function, static_cast<std::size_t>(&finding - frame.function->findings.data())};
  }

  bool is_between_arm_calls(const LocatedFrame& frame, Reader role) const {
    const FunctionRecord& function = *frame.function;
    return elf_facts(abi_).has_exidx && !function.unit->is_generated() &&
           frame.where.view == View::interrupted &&
           (role == Reader::exceptions ||
            function.unit->object.cfi().find(function.range.begin + frame.where.offset) == nullptr);
  }

  /// ARM's unwinders look up a frame's entry before they report the frame.
  bool ends_before_arm_caller(const Reading& reading, std::span<const LocatedFrame> frames) const {
    if (!elf_facts(abi_).has_exidx || reading.role != Reader::exceptions ||
        reading.outcome != ReadingOutcome::lost_caller) {
      return false;
    }
    const Evidence* caller = evidence_of(frames[reading.level + 1]);
    return caller == nullptr || !caller->declared;
  }

  /// Whether the frame's table is known to be right, in all that the reader could have needed.
  bool is_beyond_doubt(const Evidence& evidence, const Reading& reading) const {
    const SlotMask needed = reading.columns | slot_bit(cfa_column) |
                            slot_bit(return_address_column) |
                            slot_bit(abi_.slot_of(abi_.frame_pointer));
    return std::ranges::none_of(evidence.mismatches, [&](const Mismatch& mismatch) {
      return (needed & slot_bit(mismatch.column)) != 0;
    });
  }

  /// Returns why nobody can be blamed; or empty.
  std::string blame(const Reading& reading, std::span<const LocatedFrame> frames) {
    const std::span<const LocatedFrame> crossed = frames.first(reading.level + 1);
    for (const LocatedFrame& frame : crossed) {
      const std::vector<Finding*> faults = find_table_faults(frame, reading);
      std::vector<Finding*> causes = likely_causes(abi_, faults, reading);
      // Any other register may be one that a row further up depends on, if there is such a row.
      if (causes.empty() && !faults.empty() &&
          !(is_about_callers(reading) && lacks_table_for(crossed.back(), reading.role))) {
        causes = {faults.front()};
      }
      if (causes.empty()) {
        continue;
      }
      for (Finding* fault : causes) {
        Trial& trial = trials_[place_of(frame, *fault)][reading.reader];
        trial.deed = trial.deed.empty() ? deed_of(abi_, reading) : trial.deed;
        fault->backtrace =
            fault->backtrace.empty() ? backtrace_of(reading, frames) : fault->backtrace;
      }
      return "";
    }
    if (!is_about_callers(reading)) {
      accuse(reading, frames, "");
      return "";
    }
    if (reading.level < reading.subject) {
      return "it goes wrong in a callee that was not chosen";
    }
    return blame_for_callers(reading, frames);
  }

  std::string blame_for_callers(const Reading& reading, std::span<const LocatedFrame> frames) {
    constexpr const char* no_verdict = "it goes wrong in a frame whose table has no verdict";
    const LocatedFrame& culprit = frames[reading.level];
    const Evidence* evidence = evidence_of(culprit);
    if (culprit.function != nullptr && is_between_arm_calls(culprit, reading.role)) {
      accuse(reading, frames, ", where .ARM.exidx does not hold");
      return "";
    }
    if (reading.subject == 0 && is_between_arm_calls(frames.front(), reading.role)) {
      return "it goes wrong further up, having started where .ARM.exidx does not hold";
    }
    if (ends_before_arm_caller(reading, frames)) {
      return "it leaves out a caller that has no entry in .ARM.exidx, or none with a verdict";
    }
    if (evidence == nullptr || !evidence->checked || evidence->doubt != Doubt::none ||
        culprit.function->is_stub) {
      return no_verdict;
    }
    if (const RegisterRule* rule =
            evidence->declared ? evidence->declared->rule_for(return_address_column) : nullptr;
        rule != nullptr && rule->kind == RegisterRule::Kind::undefined) {
      return "a frame's rows end the walk, as they may where it switches stacks";
    }
    if (reading.columns == slot_bit(abi_.slot_of(abi_.stack_pointer)) &&
        evidence->declared_cfa_error.value_or(0) != 0) {
      return "a frame has taken over part of its caller's, whose stack pointer then has two "
             "readings";
    }
    const bool lacks_table = lacks_table_for(culprit, reading.role);
    if (lacks_table && reading.role == Reader::perf) {
      return "it has no table for a frame, so only that frame's name is compared";
    }
    if (lacks_table && culprit.function->unit->is_generated()) {
      accuse(reading, frames, ", in code with no table that jitrig knows it to read");
      return "";
    }
    for (const LocatedFrame& frame : frames.first(reading.level + 1)) {
      const Evidence* seen = evidence_of(frame);
      if (seen != nullptr && reading.role == Reader::perf && reads_red_zone(abi_, *seen)) {
        add_offset(frame, warn_of_red_zone(*frame.function));
        return "a rule reads below the stack pointer";
      }
      if (seen != nullptr && !is_beyond_doubt(*seen, reading)) {
        return no_verdict;
      }
    }
    accuse(reading, frames,
           lacks_table ? ", in code whose table it does not find" : ", though the table is right");
    return "";
  }

  /// Where in its function the reader goes wrong, if that hints at why.
  static std::string_view moment_of(const LocatedFrame& frame) {
    if (frame.where.offset == 0) {
      return " at a function's first instruction";
    }
    const Address address = frame.function->range.begin + frame.where.offset;
    PieceMemory nothing({});
    const auto found =
        frame.function->unit->unwinder({})->find_row(InterruptedPc{address}, nothing);
    const Row* row = std::get_if<Row>(&found);
    return row != nullptr && row->range.begin == address ? " at a row's first instruction" : "";
  }

  static std::string backtrace_of(const Reading& reading, std::span<const LocatedFrame> frames) {
    if (!reading.backtrace.empty()) {
      return fmt::format("{}{} {}\n", reading.backtrace, reading.reader, reading.detail);
    }
    constexpr std::size_t max_shown = 8;
    const std::size_t marked = is_about_callers(reading) ? reading.level + 1 : 0;
    const std::size_t end =
        std::min(frames.size(), std::max(marked + 1, never_returned(reading) ? max_shown : 0));
    std::string text;
    for (std::size_t level = 0; level < end; ++level) {
      const LocatedFrame& frame = frames[level];
      text += fmt::format(
          "#{} {:#x} {}{}\n", level, reading.frames[level].pc,
          frame.function != nullptr
              ? fmt::format("{}+{:#x}", demangled(frame.function->name), frame.where.offset)
              : "??",
          level == std::min(marked, end - 1)
              ? fmt::format("  <- {} {}", reading.reader, reading.detail)
              : "");
    }
    return text;
  }

  static void add_offset(const LocatedFrame& frame, Finding finding) {
    std::vector<Finding>& findings = frame.function->findings;
    auto same = std::ranges::find_if(findings, [&](const Finding& known) {
      return known.message == finding.message && known.severity == finding.severity;
    });
    if (same == findings.end()) {
      same = findings.insert(same, std::move(finding));
    }
    insert_in_order(same->offsets, frame.where.offset);
  }

  void accuse(const Reading& reading, std::span<const LocatedFrame> frames,
              std::string_view table) {
    const LocatedFrame& subject = frames[reading.subject];
    const bool is_further_up = is_about_callers(reading) && reading.level > reading.subject;
    const bool is_at_stop = reading.subject == 0 && !is_further_up;
    const FunctionRecord* culprit = frames[reading.level].function;
    const bool has_moment =
        is_at_stop && reading.outcome != ReadingOutcome::deadlock &&
        !wrong_throughout_.contains({subject.function, reading.reader, reading.outcome});
    const std::string where = is_further_up ? " of " + demangled(culprit->name)
                                            : std::string(has_moment ? moment_of(subject) : "");
    Finding finding{
        .code = code_of(reading),
        .severity = is_at_stop ? Severity::async : Severity::call_site,
        .function = subject.function->name,
        .message = fmt::format("{} {}{}{}", reading.reader, deed_of(abi_, reading), where, table),
        .backtrace = backtrace_of(reading, frames),
        .real_reader = reading.reader,
        .advice = reading.replay};
    for_each_slot(reading.columns,
                  [&](Slot slot) { finding.registers.push_back(abi_.registers[slot].name); });
    add_offset(subject, std::move(finding));
    accused_.insert(subject.function);
  }

  const Abi& abi_;
  const FrameLocator& locate_;
  std::map<std::string, Score> scores_;
  std::map<FindingPlace, std::map<std::string, Trial>> trials_;
  std::set<FunctionRecord*> accused_;
  std::set<Habit> wrong_throughout_; ///< And not just at telling moments.
};

} // namespace

void weigh_readings(const Abi& abi, Decoder& decoder, std::span<const Reading> readings,
                    const FrameLocator& locate, Result& result) {
  Scales scales(abi, locate);
  for (const Reading& reading : readings) {
    scales.survey(reading);
  }
  for (const Reading& reading : readings) {
    scales.weigh(reading);
  }
  scales.conclude(decoder, result);
}

} // namespace jitrig
