#include "harness/explain/advice/suggestion.hpp"
#include "harness/explain/audit/audit.hpp"
#include "harness/explain/audit/function_names.hpp"
#include "harness/explain/audit/learnt_conventions.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/assembly/profile_listing.hpp"
#include "harness/unwind/assembly/static_check.hpp"
#include "harness/unwind/cfi/cfi_unwinder.hpp"
#include "harness/unwind/exidx/exidx_unwinder.hpp"
#include "harness/unwind/instruction_set.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {
namespace {

using assembly::Standing;

constexpr std::string_view unreached_code =
    "no branch leads to it: it is a switch's case, a landing pad or data";
constexpr std::string_view past_obscure_code =
    "an instruction that is not understood ends the path";

std::string_view why_unchecked(Standing standing) {
  switch (standing) {
  case Standing::uncertain:
    return "it follows a call that may not return";
  case Standing::between_calls:
    return ".ARM.exidx holds only at calls";
  case Standing::no_caller:
    return "its row is that of a signal's frame, or ends the walk";
  case Standing::excused:
    return "a register has no rule, but its producer does not seem to preserve it";
  case Standing::expression:
    return "its row has an expression, which only running can evaluate";
  default:
    return "the instructions do not show where a caller's value is";
  }
}

/// Symbols may overlap, as a second entry point does. Those that do are counted together.
using Cluster = std::span<const FunctionSymbol>;

class DescribedCode {
public:
  explicit DescribedCode(Audit& audit)
      : audit_(audit), object_(audit.object), abi_(object_.abi()),
        conventions_(abi_, audit.producers) {}

  void run() {
    std::vector<FunctionSymbol> selected;
    std::vector<FunctionSymbol> others;
    for (const FunctionSymbol& function : list_functions()) {
      (audit_.options.is_selected(function) ? selected : others).push_back(function);
    }
    // What a function's producer preserves is known only when all have been read.
    std::vector<Cluster> doubted;
    for (Cluster rest = selected; !rest.empty();) {
      const Cluster cluster = first_cluster(rest);
      rest = rest.subspan(cluster.size());
      std::vector<Reading> readings = read_all(cluster, false);
      object_.note_done_with(cluster.front().range);
      if (std::ranges::any_of(readings, [](const Reading& one) { return one.unruled != 0; })) {
        doubted.push_back(cluster);
      } else {
        settle(readings);
      }
    }
    if (!doubted.empty() || audit_.options.may_select_nameless_code) {
      for (const FunctionSymbol& function : others) {
        read(function, false);
      }
    }
    for (const Cluster cluster : doubted) {
      std::vector<Reading> readings = read_all(cluster, true);
      settle(readings);
    }
    finish(selected);
  }

private:
  struct Verdict {
    AddressRange range{};
    Standing standing = Standing::no_row;
  };

  struct Reading {
    const FunctionSymbol* function = nullptr;
    std::vector<Finding> findings{};
    std::vector<Verdict> verdicts{};
    std::string why_unknown{};
    bool meets_obscure_code = false;
    SlotMask unruled = 0; ///< Wrong for want of any rule, which a convention may excuse.
  };

  /// Those that have a table at their start, ascending.
  std::vector<FunctionSymbol> list_functions() {
    std::vector<FunctionSymbol> functions = audit_.profiler.functions();
    const CoveredRanges known(object_.exidx().entries().empty() ? std::vector<AddressRange>{}
                                                                : ranges_of(functions));
    // An entry of .ARM.exidx may stand for many functions, and gives neither their ends nor their
    // instruction sets. What returns with all as its caller left it is a function.
    for (const ExidxEntry& entry : object_.exidx().entries()) {
      for (const AddressRange gap :
           known.gaps_in(entry.cannot_unwind() ? AddressRange{} : entry.range)) {
        for (const Routine& routine : audit_.scanner.scan(gap, false).routines) {
          if (routine.returns_intact) {
            functions.push_back({.range = routine.range, .mode = routine.mode});
          }
        }
      }
    }
    std::erase_if(functions, [&](const FunctionSymbol& function) {
      // An FDE that reaches beyond the code is a finding of its own, and may not be this
      // function's.
      const Fde* fde = object_.cfi().find(function.range.begin);
      return !audit_.described.contains(function.range.begin) ||
             (fde != nullptr && fde->range.size() > object_.bytes().size() &&
              !object_.bytes_at(function.range).empty());
    });
    std::ranges::sort(functions, {}, [](const FunctionSymbol& one) { return one.range.begin; });
    return functions;
  }

  static Cluster first_cluster(Cluster functions) {
    std::size_t count = 1;
    for (Address end = functions.front().range.end;
         count < functions.size() && functions[count].range.begin < end; ++count) {
      end = std::max(end, functions[count].range.end);
    }
    return functions.first(count);
  }

  assembly::DeclaredRows rows_of(const FunctionSymbol& function) const {
    const ExidxEntry* entry = object_.exidx().find(function.range.begin);
    if (entry == nullptr || object_.cfi().find(function.range.begin) != nullptr) {
      return {audit_.profiler.declared_rows(function.range)};
    }
    const std::variant<Row, UnwindStop> found = exidx_row(object_, *entry);
    const Row* row = std::get_if<Row>(&found);
    return {row != nullptr ? std::vector{*row} : std::vector<Row>{}, true};
  }

  std::optional<SlotMask> declared_convention(const FunctionSymbol& function) const {
    for (const PrivateConvention& convention : audit_.options.conventions) {
      if (names_function_at(convention.functions, object_, function.range.begin)) {
        return preserved_slots(abi_, convention);
      }
    }
    return std::nullopt;
  }

  std::vector<Reading> read_all(Cluster cluster, bool knows_conventions) {
    std::vector<Reading> readings;
    for (const FunctionSymbol& function : cluster) {
      readings.push_back(read(function, knows_conventions));
    }
    return readings;
  }

  Reading read(const FunctionSymbol& function, bool knows_conventions) {
    assembly::Profiler& profiler = audit_.profiler;
    const Bytes code = profiler.code_of(function.range, &audit_.memory);
    assembly::Profile profile =
        profiler.profile(function, code, &audit_.memory, {}, assembly::Doubt::assumed_paths);
    if (!profile.why_unknown().empty()) {
      return {.function = &function, .why_unknown = profile.why_unknown()};
    }
    const assembly::DeclaredRows declared = rows_of(function);
    const std::optional<SlotMask> preserved = declared_convention(function);
    const SlotMask unruled = preserved ? 0 : abi_.callee_saved_slots() & ~declared.ruled(abi_);
    const RegisterHabits habits{profile.destroyed() & unruled, profile.restored() & unruled};
    profile.waive(preserved ? ~*preserved : 0);
    const auto compare = [&] {
      return compare_rows(profiler, function, code, profile, declared,
                          [](assembly::Offset) { return true; });
    };
    assembly::Comparison comparison = compare();
    if (knows_conventions) {
      profile.waive(
          conventions_.excuse(function.range.begin, habits, comparison.wrong_registers & unruled));
      const std::vector<Standing> strict = std::exchange(comparison, compare()).standings;
      std::ranges::transform(strict, comparison.standings, comparison.standings.begin(),
                             [](Standing before, Standing after) {
                               return before != after && after == Standing::proved
                                          ? Standing::excused
                                          : after;
                             });
    } else {
      conventions_.learn(function, habits);
      std::ranges::copy_if(profile.callees(), std::back_inserter(audit_.entered),
                           [&](Address callee) { return !audit_.described.contains(callee); });
    }
    Reading reading{.function = &function,
                    .findings = std::move(comparison.findings),
                    .meets_obscure_code = profile.meets_obscure_code(),
                    .unruled = comparison.wrong_registers & unruled};
    reading.verdicts.reserve(comparison.standings.size());
    auto standing = comparison.standings.begin();
    for (const auto& [offset, point] : profile.instructions()) {
      if (*standing != Standing::no_row) {
        reading.verdicts.push_back({point.range, *standing});
      }
      ++standing;
    }
    return reading;
  }

  Readers readers_with_table(Address address) const {
    Readers tables = 0;
    for (const Reader reader : every_reader) {
      tables |= has_table_for(usual_profile(reader), object_, address) ? reader_bit(reader) : 0;
    }
    return object_.is_from_toolchain()
               ? tables
               : readers_of(audit_.options.is_from_record ? Origin::jitdump
                                                          : Origin::jit_interface);
  }

  /// Exceptions pass only through calls, and perf follows only integer registers.
  Readers readers_broken_by(const Finding& finding, Address function) const {
    const bool has_integer = std::ranges::any_of(finding.registers, [&](const std::string& name) {
      const Slot slot = abi_.slot_of(abi_.find_register(name).value_or(abi_.stack_pointer));
      return slot == no_slot || abi_.registers[slot].kind != RegisterClass::floating;
    });
    return readers_with_table(function) & ~(has_integer ? 0 : reader_bit(Reader::perf)) &
           ~(finding.severity == Severity::call_site ? 0 : reader_bit(Reader::exceptions));
  }

  void report(Reading& reading) {
    const FunctionSymbol& function = *reading.function;
    for (FunctionReport& alias : std::ranges::equal_range(
             audit_.result.functions, function.range.begin, {}, &FunctionReport::start)) {
      alias.instructions = reading.verdicts.size();
    }
    if (audit_.options.is_narrowed) {
      audit_.report_of(function).instructions = reading.verdicts.size();
    }
    if (audit_.options.suggests && !reading.findings.empty()) {
      FunctionReport& own = audit_.report_of(function);
      own.suggestion =
          suggest_rows(
              abi_of_code_at(abi_, function.mode),
              {.unit = audit_.unit,
               .name = own.name,
               .range = function.range,
               .mode = function.mode,
               .preserved = declared_convention(function).value_or(abi_.callee_saved_slots()),
               .code = audit_.profiler.code_of(function.range, &audit_.memory)})
              .text;
    }
    for (Finding& finding : reading.findings) {
      finding.readers = reader_names(readers_broken_by(finding, function.range.begin));
      audit_.report(std::move(finding), function);
    }
    if (audit_.options.required != 0) {
      audit_.require_tables(function, readers_with_table(function.range.begin),
                            reading.verdicts.size());
    }
    if (!reading.why_unknown.empty() || reading.meets_obscure_code) {
      names_by_reason_[reading.meets_obscure_code ? std::string(past_obscure_code)
                                                  : reading.why_unknown]
          .push_back(assembly::title_of(function));
    }
  }

  void leave_described(AddressRange range, std::uint8_t mode, std::string_view reason) {
    for (const AddressRange part : audit_.described.parts_in(range)) {
      audit_.result.shares.add_unchecked(reason, audit_.scanner.count_instructions(part, mode));
    }
  }

  void settle(std::vector<Reading>& readings) {
    std::ranges::for_each(readings, [&](Reading& reading) { report(reading); });
    Reading& first = readings.front();
    std::vector<Verdict>& verdicts = first.verdicts;
    AddressRange extent = first.function->range;
    for (const Reading& other : std::span(readings).subspan(1)) {
      verdicts.insert(verdicts.end(), other.verdicts.begin(), other.verdicts.end());
      extent.end = std::max(extent.end, other.function->range.end);
    }
    if (readings.size() > 1) {
      std::ranges::sort(verdicts, [](const Verdict& one, const Verdict& other) {
        return std::tie(one.range.begin, other.standing) <
               std::tie(other.range.begin, one.standing);
      });
    }
    const std::string_view reason = !first.why_unknown.empty() ? first.why_unknown
                                    : first.meets_obscure_code ? past_obscure_code
                                                               : unreached_code;
    Address counted_to = extent.begin;
    for (const auto& [range, standing] : verdicts) {
      if (range.begin < counted_to) {
        continue;
      }
      if (range.begin > counted_to) {
        leave_described({counted_to, range.begin}, first.function->mode, reason);
      }
      counted_to = range.end;
      ++counts_.at(static_cast<std::size_t>(standing));
    }
    leave_described({counted_to, extent.end}, first.function->mode, reason);
  }

  void finish(const std::vector<FunctionSymbol>& selected) {
    Shares& shares = audit_.result.shares;
    for (std::size_t index = 0; index < counts_.size(); ++index) {
      const auto standing = static_cast<Standing>(index);
      if (standing == Standing::proved || standing == Standing::wrong) {
        (standing == Standing::proved ? shares.proved : shares.wrong) += counts_[index];
      } else {
        shares.add_unchecked(why_unchecked(standing), counts_[index]);
      }
    }
    std::ranges::move(conventions_.warnings(), std::back_inserter(audit_.result.findings));
    for (auto& [reason, names] : names_by_reason_) {
      const std::string sentence = fmt::format(
          "the rows of {}{} against the instructions: {}", names.front(),
          names.size() > 1 ? " and " + counted(names.size() - 1, "other function") : "", reason);
      audit_.result.leave_unchecked(sentence, std::move(names));
    }
    const CoveredRanges in_functions(ranges_of(selected));
    for (const AddressRange code :
         audit_.options.is_narrowed ? std::span<const AddressRange>() : audit_.code.ranges()) {
      for (const AddressRange gap : in_functions.gaps_in(code)) {
        leave_described(gap, object_.mode_at(gap.begin).value_or(abi_.mode_mask),
                        "it has a table, but no function is known to start there");
      }
    }
  }

  Audit& audit_;
  const ObjectFile& object_;
  const Abi& abi_;
  LearntConventions conventions_;
  std::array<std::uint64_t, static_cast<std::size_t>(Standing::wrong) + 1> counts_{};
  std::map<std::string, std::vector<std::string>> names_by_reason_;
};

} // namespace

void audit_described_code(Audit& audit) { DescribedCode(audit).run(); }

} // namespace jitrig
