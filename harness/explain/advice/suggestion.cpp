#include "harness/explain/advice/suggestion.hpp"

#include "harness/explain/advice/directives.hpp"
#include "harness/explain/advice/executed_profile.hpp"
#include "harness/explain/coverage.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/exidx_table.hpp"
#include "harness/support/text.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/format.h>
#include <jitrig/emit.hpp>

#include <algorithm>

namespace jitrig {
namespace {

class Suggester {
public:
  Suggester(const Abi& abi, const FunctionRecord& function)
      : abi_(abi), function_(function), analysed_(abi, function),
        offsets_(instruction_offsets(abi_, analysed_.profiler.decoder(), function)) {}

  Suggestion run() {
    std::vector<FrameEvent> events;
    Row row = entry_row(abi_);
    for (std::size_t index = 0; index < offsets_.size(); ++index) {
      const std::optional<Row> next = choose_row(index, row);
      if (!next) {
        return {.why_none = fmt::format("no row was found that holds at +{:#x} every time",
                                        offsets_[index])};
      }
      append_row_change(abi_, row, *next, offsets_[index], events);
      row = *next;
      if (const auto instruction = decode(offsets_[index]);
          instruction && instruction->flow == Flow::call) {
        rows_at_calls_.push_back(row);
      }
    }
    if (std::string failure = verify(events); !failure.empty()) {
      return {.why_none = std::move(failure)};
    }
    return {.text = describe(events)};
  }

private:
  std::optional<Instruction> decode(std::uint64_t offset) const {
    return analysed_.profiler.decoder().decode(ByteView(function_.code).subspan(offset),
                                               (function_.range.begin + offset) | function_.mode);
  }

  /// The call whose callee looks up the row of this instruction, if there might be one.
  std::uint64_t call_served_by(std::size_t index) const {
    if (abi_.has_delay_slots && index != 0) {
      const std::optional<Instruction> before = decode(offsets_[index - 1]);
      if (before && before->flow == Flow::call) {
        return offsets_[index - 1];
      }
    }
    return offsets_[index];
  }

  /// A call's own row serves its callee, unless it has a delay slot.
  bool serves_callee(std::size_t index) const {
    return !abi_.has_delay_slots || call_served_by(index) != offsets_[index];
  }

  const Evidence* evidence_at(std::uint64_t offset, View view) const {
    const auto found = function_.evidence.find({offset, view});
    return found != function_.evidence.end() && found->second.checked ? &found->second : nullptr;
  }

  std::optional<Row> profile_row(std::size_t index) const {
    const assembly::Profile& profile = analysed_.profile;
    const auto point =
        profile.instructions().find(static_cast<assembly::Offset>(call_served_by(index)));
    if (point == profile.instructions().end()) {
      return std::nullopt;
    }
    const auto call = profile.calls().find(point->second.returns_to);
    return profile.row(call != profile.calls().end() && serves_callee(index) ? call->second
                                                                             : point->second);
  }

  /// In order of preference. A profile holds on every path, and execution only on those that ran.
  std::vector<Row> candidates(std::size_t index) const {
    std::vector<Row> rows;
    const std::optional<Row> analysed = profile_row(index);
    if (analysed) {
      rows.push_back(*analysed);
    }
    for (const Evidence* evidence :
         {serves_callee(index) ? evidence_at(call_served_by(index), View::from_callee) : nullptr,
          evidence_at(offsets_[index], View::interrupted)}) {
      if (evidence == nullptr) {
        continue;
      }
      Row seen = *evidence->truth;
      std::erase_if(seen.rules, [](const RegisterRule& rule) {
        return rule.kind == RegisterRule::Kind::undefined;
      });
      const auto add_with = [&](const CfaRule& cfa) {
        rows.push_back(seen);
        rows.back().cfa = cfa;
      };
      if (analysed) {
        add_with(analysed->cfa);
      }
      if (!evidence->sp_offset_varies) {
        add_with(seen.cfa);
      }
      if (evidence->frame_pointer_offset) {
        add_with({abi_.frame_pointer, *evidence->frame_pointer_offset});
      }
    }
    for (Row& row : rows) {
      spell_for_every_reader(abi_, row);
    }
    return rows;
  }

  std::optional<Row> choose_row(std::size_t index, const Row& previous) {
    Observations observations = observations_of(function_, offsets_[index], View::interrupted);
    if (serves_callee(index)) {
      std::ranges::copy(observations_of(function_, call_served_by(index), View::from_callee),
                        std::back_inserter(observations));
    }
    const std::vector<Row> rows = candidates(index);
    if (observations.empty() && evidence_at(offsets_[index], View::interrupted) != nullptr) {
      return std::nullopt; // It ran after the limit on observations, so nothing could be verified.
    }
    if (observations.empty()) {
      ++(rows.empty() ? unknown_ : unexecuted_);
      return rows.empty() ? previous : rows.front();
    }
    ++executed_;
    for (const Row& row : rows) {
      const auto accepts_it = [&](const record::Observation* observation) {
        Row whole = row;
        whole.claims = all_slots;
        return accepts(abi_, function_, *observation, std::move(whole));
      };
      if (std::ranges::all_of(observations, accepts_it)) {
        return row;
      }
    }
    return std::nullopt;
  }

  bool uses_second_key() const {
    return std::ranges::any_of(function_.observations, [](const auto& place) {
      return !place.second.empty() &&
             place.second.front().knowledge->signing == Signing::second_key;
    });
  }

  /// Empty when the oracle accepts the events as a table.
  std::string verify(const std::vector<FrameEvent>& events) {
    const emit::Function described{.name = "suggested",
                                   .address = function_.range.begin,
                                   .size = function_.range.size(),
                                   .events = events,
                                   .mode_bits = function_.mode,
                                   .uses_second_key = uses_second_key()};
    Bytes object;
    if (const emit::Error error = emit::write_object(abi_.name, {&described, 1}, {}, object)) {
      return "its rows cannot be encoded: " + error.message;
    }
    const ObjectFile written(std::move(object));
    const std::unique_ptr<Unwinder> stopped =
        make_unwinder({.profile = &usual_profile(Reader::debugger)}, written);
    const std::unique_ptr<Unwinder> calling =
        make_unwinder({.profile = &usual_profile(elf_facts(abi_).has_exidx ? Reader::debugger
                                                                           : Reader::exceptions)},
                      written);
    const auto is_accepted = [&](const record::Observation* observation) {
      PieceMemory nothing({});
      Unwinder& table = observation->spot.view == View::interrupted ? *stopped : *calling;
      auto found = table.find_row(frame_address(function_, *observation), nothing);
      Row* row = std::get_if<Row>(&found);
      return row != nullptr && accepts(abi_, function_, *observation, std::move(*row));
    };
    for (const auto& [where, evidence] : function_.evidence) {
      if (!std::ranges::all_of(observations_of(function_, where.offset, where.view), is_accepted)) {
        return fmt::format("the oracle refuses the best rows found, at +{:#x}", where.offset);
      }
    }
    return executed_ != 0 || function_.executed.empty() ? ""
                                                        : "none of it was checked by execution";
  }

  std::string describe(const std::vector<FrameEvent>& events) const {
    std::vector<std::string> lines;
    if (executed_ != 0) {
      lines.push_back(
          fmt::format("/* Verified by execution at {}. */", counted(executed_, "instruction")));
    }
    if (unexecuted_ != 0) {
      lines.push_back(fmt::format("/* From reading the code alone at {}. */",
                                  counted(unexecuted_, "instruction")));
    }
    if (unknown_ != 0) {
      lines.push_back(fmt::format("/* Not known at {}, where the row before goes on. */",
                                  counted(unknown_, "instruction")));
    }
    if (const ObjectFile& object = function_.unit->object;
        object.exidx().find(function_.range.begin) != nullptr &&
        object.cfi().find(function_.range.begin) == nullptr) {
      add_exidx_entry(lines);
    }
    lines.emplace_back(".cfi_startproc");
    if (uses_second_key()) {
      lines.emplace_back("  .cfi_b_key_frame");
    }
    std::optional<std::uint64_t> at;
    for (const FrameEvent& event : events) {
      if (at != event.at) {
        at = event.at;
        lines.push_back(fmt::format("/* +{:#x}{} */", event.at, instruction_before(event.at)));
      }
      lines.push_back("  " + assembler_directive(abi_, event));
    }
    lines.emplace_back(".cfi_endproc");
    return join(lines, "\n");
  }

  /// One entry must serve all the calls. The CFI that follows it is for debuggers.
  void add_exidx_entry(std::vector<std::string>& lines) const {
    std::set<std::optional<std::vector<std::string>>> entries;
    for (const Row& row : rows_at_calls_) {
      entries.insert(exidx_directives(abi_, row));
    }
    if (entries.size() > 1 || entries.contains(std::nullopt)) {
      lines.emplace_back("/* No one .ARM.exidx entry holds at all of its calls. */");
    } else if (!entries.empty()) {
      lines.emplace_back("/* For .ARM.exidx, between .fnstart and .fnend: */");
      for (const std::string& directive : **entries.begin()) {
        lines.push_back("  " + directive);
      }
      lines.emplace_back("/* For debuggers: */");
    }
  }

  std::string instruction_before(std::uint64_t offset) const {
    const auto next = std::ranges::lower_bound(offsets_, offset);
    if (next == offsets_.begin()) {
      return ", on entry";
    }
    const std::uint64_t before = *std::prev(next);
    const ByteView bytes = ByteView(function_.code).subspan(before, offset - before);
    return ", after " + analysed_.profiler.decoder()
                            .disassemble(bytes, (function_.range.begin + before) | function_.mode)
                            .value_or(to_hex(bytes));
  }

  const Abi& abi_;
  const FunctionRecord& function_;
  ExecutedProfile analysed_;
  std::vector<std::uint64_t> offsets_;
  std::vector<Row> rows_at_calls_;
  std::uint64_t executed_ = 0;
  std::uint64_t unexecuted_ = 0;
  std::uint64_t unknown_ = 0;
};

} // namespace

Suggestion suggest_rows(const Abi& abi, const FunctionRecord& function) {
  return Suggester(abi, function).run();
}

} // namespace jitrig
