#include "harness/explain/other_readers.hpp"

#include "harness/support/sorted.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/cfi/row_builder.hpp"
#include "targets/elf_facts.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {
namespace {

/// Gathers the offsets of findings that say the same.
class Warnings {
public:
  void add(Finding finding, std::uint64_t offset) {
    auto same = std::ranges::find(findings_, finding.message, &Finding::message);
    if (same == findings_.end()) {
      same = findings_.insert(same, std::move(finding));
    }
    insert_in_order(same->offsets, offset);
  }
  std::vector<Finding> take() { return std::move(findings_); }

private:
  std::vector<Finding> findings_;
};

Finding reader_warning(std::string code, const FunctionRecord& function, std::string message,
                       Readers readers, std::string advice = {}) {
  return {.code = std::move(code),
          .severity = Severity::warning,
          .function = function.name,
          .message = std::move(message),
          .readers = reader_names(readers),
          .advice = std::move(advice)};
}

bool stands_for_role(const ReaderProfile& profile, const FunctionRecord& function) {
  return &profile ==
         (profile.role == Reader::exceptions ? function.thrower : &usual_profile(profile.role));
}

bool has_undefined_but_kept(const Evidence& evidence) {
  return std::ranges::any_of(evidence.mismatches, [](const Mismatch& mismatch) {
    return mismatch.kind == Mismatch::Kind::wrong && mismatch.column < cfa_column &&
           mismatch.declared.kind == RegisterRule::Kind::undefined;
  });
}

/// The readers that object to a row in the same words.
struct Objectors {
  std::vector<std::string> names{};
  Readers roles = 0;
};

std::map<std::string, Objectors> objections_to(const Abi& abi, const FunctionRecord& function,
                                               const Row& row, View view, bool spoils) {
  std::map<std::string, Objectors> objections;
  for (const ReaderProfile& profile : reader_profiles()) {
    const bool is_thrower = profile.role == Reader::exceptions;
    if (stands_for_role(profile, function) || (function.tables & reader_bit(profile.role)) == 0 ||
        (is_thrower && view == View::interrupted)) {
      continue;
    }
    std::string dialect = refused_dialect(profile, abi, row);
    if (dialect.empty() && spoils && !profile.takes(Dialect::undefined_but_kept)) {
      dialect = "\"undefined\" for a register that keeps its value";
    }
    if (!dialect.empty()) {
      objections[dialect].names.emplace_back(profile.name);
      objections[dialect].roles |= reader_bit(profile.role);
    }
  }
  return objections;
}

void warn_of_dialects(const Abi& abi, const FunctionRecord& function, Warnings& warnings) {
  const Fde* fde = nullptr;
  std::optional<RowBuilder> rows;
  for (const auto& [where, evidence] : function.evidence) {
    const Address address = function.range.begin + where.offset;
    if (fde == nullptr || !fde->range.contains(address)) {
      fde = function.unit->object.cfi().find(address);
      rows.reset();
    }
    if (fde == nullptr) {
      continue;
    }
    if (!rows) {
      rows.emplace(*fde).next();
    }
    while (rows->row().range.end <= address && rows->next()) {
    }
    for (const auto& [dialect, objectors] :
         objections_to(abi, function, rows->row(), where.view, has_undefined_but_kept(evidence))) {
      warnings.add(reader_warning(
                       "reader-dialect", function,
                       fmt::format("{} would not take {}", join_as_prose(objectors.names), dialect),
                       objectors.roles),
                   where.offset);
    }
  }
}

/// The CFA less the lowest live byte of the stack.
std::int64_t frame_size(const Abi& abi, const Evidence& evidence) {
  return evidence.truth->cfa.offset - abi.stack_bias;
}

/// Compilers leave a rule for a slot that they have popped, which is no limit of perf's.
bool saves_in_red_zone(const Abi& abi, const FunctionRecord& function) {
  const auto reads = [&](const auto& seen) { return reads_red_zone(abi, seen.second); };
  const auto has_rule = [&](const auto& seen) {
    return seen.second.declared &&
           seen.second.declared->row().find_rule(abi.frame_pointer) != nullptr;
  };
  const auto first = std::ranges::find_if(function.evidence, has_rule);
  return first != function.evidence.end() && reads(*first);
}

void warn_of_limits(const Abi& abi, const FunctionRecord& function, Warnings& warnings) {
  const ReaderProfile& perf = usual_profile(Reader::perf);
  const bool has_perf_table =
      (function.tables & reader_bit(Reader::perf)) != 0 && !function.unit->has_only_names();
  const bool has_red_zone = has_perf_table && saves_in_red_zone(abi, function);
  Objectors need_rise;
  for (const Reader role : every_reader) {
    if (usual_profile(role).needs_rising_stack && (function.tables & reader_bit(role)) != 0 &&
        !function.unit->has_only_names()) {
      need_rise.names.emplace_back(usual_profile(role).name);
      need_rise.roles |= reader_bit(role);
    }
  }
  for (const auto& [where, evidence] : function.evidence) {
    if (!evidence.declared || std::ranges::any_of(evidence.mismatches, is_table_fault)) {
      continue;
    }
    const std::int64_t size = frame_size(abi, evidence);
    if (evidence.is_on_other_stack) {
      // Readers go by the declared CFA, which is higher in a frame that took over part of its
      // caller's.
      if (size + evidence.declared_cfa_error.value_or(0) < 0 && where.view == View::from_callee &&
          need_rise.roles != 0) {
        warnings.add(
            reader_warning("reader-limit", function,
                           fmt::format("it calls on a stack that lies above its own, where "
                                       "{} would stop",
                                       join_as_prose(need_rise.names)),
                           need_rise.roles, "no option lifts this; place that stack lower"),
            where.offset);
      }
    } else if (has_perf_table && std::cmp_greater(size, perf.stack_bytes)) {
      const bool can_be_lifted = std::cmp_less_equal(size, perf.max_stack_bytes);
      warnings.add(reader_warning("reader-limit", function,
                                  fmt::format("its frame is larger than the {} KiB of stack that "
                                              "perf copies",
                                              perf.stack_bytes >> 10U),
                                  reader_bit(Reader::perf),
                                  can_be_lifted ? fmt::format("`{}` copies more", perf.wider_option)
                                                : "`perf record --call-graph fp` needs no copy"),
                   where.offset);
    } else if (has_red_zone && reads_red_zone(abi, evidence)) {
      warnings.add(warn_of_red_zone(function), where.offset);
    }
  }
}

} // namespace

bool reads_red_zone(const Abi& abi, const Evidence& evidence) {
  // It is known only of the targets whose samples we can show to perf.
  if (evidence.declared_cfa_error != 0 || !evidence.declared || evidence.is_on_other_stack ||
      elf_facts(abi).perf.machine.empty()) {
    return false;
  }
  const Row& row = evidence.declared->row();
  return std::ranges::any_of(row.rules, [&](const RegisterRule& rule) {
    return (rule.reg == row.return_column || rule.reg == abi.frame_pointer) &&
           rule.kind == RegisterRule::Kind::offset && rule.value < -frame_size(abi, evidence);
  });
}

Finding warn_of_red_zone(const FunctionRecord& function) {
  return reader_warning("reader-limit", function,
                        "a rule reads below the stack pointer, where perf copies nothing",
                        reader_bit(Reader::perf),
                        "no option lifts this; keep the slot above the stack pointer, and end its "
                        "rule when it is popped");
}

std::vector<Finding> warn_for_other_readers(const Abi& abi, const FunctionRecord& function) {
  Warnings warnings;
  try {
    warn_of_dialects(abi, function, warnings);
  } catch (const MalformedData&) {
    warnings = {}; // It is wrong for every reader, which the oracle says.
  }
  warn_of_limits(abi, function, warnings);
  return warnings.take();
}

} // namespace jitrig
