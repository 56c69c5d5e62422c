// Code sections also hold padding, the tables of hand-written assembly, and stubs. So bytes with no
// table are a fault only where a symbol, a call or their own control flow shows them to be code.

#include "harness/explain/audit/audit.hpp"
#include "harness/explain/lint/lint.hpp"

namespace jitrig {
namespace {

constexpr std::string_view missing_rows = "missing-rows";
constexpr std::string_view ask_for_rows =
    "build it with -fasynchronous-unwind-tables, or give its assembly .cfi directives";
constexpr std::string_view toolchain_stub = "it is a stub of the linker or the C runtime";
constexpr std::string_view possible_data = "it has no table, and may be data";
constexpr std::string_view file_without_table = "its file has no unwind table";

/// The names that linkers give to code of their own.
bool is_named_as_stub(std::string_view name) {
  constexpr std::array<std::string_view, 14> parts{
      "_veneer",  ".plt_call.", ".plt_branch.", ".long_branch.", ".plt_pic32.",
      "Thunk_",   "_from_arm",  "_from_thumb",  "_savegpr",      "_restgpr",
      "_savefpr", "_restfpr",   "_savevr_",     "_restvr_"};
  return name.starts_with("__glink") || name.starts_with("e843419@") ||
         std::ranges::any_of(parts, [&](std::string_view part) {
           return name.find(part) != std::string_view::npos;
         });
}

class BareCode {
public:
  explicit BareCode(Audit& audit) : audit_(audit), object_(audit.object) {
    std::ranges::sort(audit_.entered);
  }

  void run() {
    for (const AddressRange code : audit_.code.ranges()) {
      for (AddressRange gap : audit_.described.gaps_in(code)) {
        while (gap.begin < gap.end) {
          const Address end = take_first_piece(gap);
          object_.note_done_with({gap.begin, end});
          gap.begin = end;
        }
      }
    }
    if (tableless_ != 0 && object_.is_from_toolchain()) {
      // That is how the file was built, and no fault of any one function.
      audit_.result.findings.push_back(
          {.code = std::string(missing_rows),
           .severity = Severity::warning,
           .message = "no unwind rows cover any of this file's code",
           .is_static = true,
           .readers = reader_names(all_readers),
           .producer = audit_.producers.of_faulty_code(first_tableless_.range.begin),
           .advice = std::string(ask_for_rows),
           .instructions = tableless_,
           .mechanism = "the file has no unwind table"});
    }
    if (tableless_ != 0) {
      audit_.require_tables(first_tableless_, 0, tableless_);
    }
  }

private:
  /// A piece is a symbol, a stub, or what lies between those. Returns where it ends.
  Address take_first_piece(AddressRange gap) {
    const std::vector<FunctionSymbol>& symbols = object_.functions();
    const auto next = std::ranges::upper_bound(
        symbols, gap.begin, {}, [](const FunctionSymbol& one) { return one.range.begin; });
    gap.end = next != symbols.end() ? std::min(gap.end, next->range.begin) : gap.end;
    if (const ObjectSection* section = object_.section_at(gap.begin)) {
      gap.end = std::min(gap.end, section->range.end);
    }
    if (const FunctionSymbol* symbol = object_.function_at(gap.begin)) {
      gap.end = std::min(gap.end, symbol->range.end);
      if (audit_.options.is_selected(*symbol)) {
        take_symbol(*symbol, gap);
      }
      return gap.end;
    }
    if (!audit_.options.may_select_nameless_code) {
      return gap.end;
    }
    if (const std::optional<CodeFunction> nameless = audit_.unit->nameless_code_at(gap.begin)) {
      gap.end = std::min(gap.end, nameless->range.end);
      take_code({}, gap);
      return gap.end;
    }
    Address end = object_.bytes_at(gap).size() == gap.size() ? gap.begin + 1 : gap.end;
    while (end < gap.end && !audit_.unit->nameless_code_at(end)) {
      ++end;
    }
    if (!audit_.options.is_narrowed) {
      audit_.leave({gap.begin, end}, toolchain_stub);
    }
    return end;
  }

  void take_symbol(const FunctionSymbol& symbol, AddressRange piece) {
    if (audit_.unit->is_start_up_stub(piece.begin) || audit_.profiler.is_program_entry(symbol) ||
        is_named_as_stub(symbol.name)) {
      audit_.leave(piece, toolchain_stub);
    } else if (!symbol.sized || !audit_.described.touches(symbol.range)) {
      take_code(symbol, piece);
    } else if (!is_data_in_function(object_, piece)) { // Lint reports it as fde-misses-symbol.
      audit_.leave(piece, "its function's FDE leaves it out");
    }
  }

  bool is_entered(AddressRange range) const {
    const auto first = std::ranges::lower_bound(audit_.entered, range.begin);
    return first != audit_.entered.end() && range.contains(*first);
  }

  /// Random bytes seldom decode as far as a return that finds the stack and the registers as they
  /// were. Where any byte starts an instruction, a large table has many chances to.
  bool is_certainly_code(std::span<const Routine> run) const {
    const bool is_dense = object_.abi().instruction_alignment == 1;
    const std::uint64_t fewest = is_dense && run.front().follows_data ? 40 : 12;
    std::uint64_t instructions = 0;
    bool returns_intact = false;
    for (const Routine& routine : run) {
      if (is_entered(routine.range) && !is_stub(routine)) {
        return true;
      }
      instructions += routine.instructions;
      returns_intact |= routine.returns_intact;
    }
    return returns_intact && instructions >= fewest;
  }

  bool is_stub(const Routine& routine) const {
    constexpr std::uint64_t longest = 16;
    return routine.shape.is_thunk() ||
           (routine.shape.only_passes_on() && routine.instructions <= longest) ||
           audit_.profiler.is_program_entry({.range = routine.range});
  }

  /// `function` has no name where there is no symbol.
  void take_code(FunctionSymbol function, AddressRange piece) {
    const bool is_function = !function.name.empty() && function.sized;
    if (audit_.described.empty()) {
      take_tableless(function.name.empty() ? FunctionSymbol{.range = piece} : function, piece);
      return;
    }
    const Scan scan = audit_.scanner.scan(piece, is_function);
    Shares shares;
    shares.add_unchecked(possible_data, scan.doubtful);
    std::vector<Routine> code;
    for (std::span rest = scan.routines; !rest.empty();) {
      const std::span run(rest.begin(),
                          std::ranges::find_if(rest.subspan(1), &Routine::follows_data));
      rest = rest.subspan(run.size());
      const bool is_code = is_function || is_certainly_code(run);
      // Data before the first sign of code may decode by chance.
      bool has_begun = is_function;
      for (const Routine& routine : run) {
        const bool is_toolchains =
            is_function ? routine.shape.is_thunk() : is_stub(routine) && !has_begun;
        has_begun |= is_code && !is_toolchains && (routine.returns || is_entered(routine.range));
        if (has_begun && !is_toolchains) {
          code.push_back(routine);
          shares.wrong += routine.instructions;
        } else {
          shares.add_unchecked(is_toolchains && !routine.follows_data ? toolchain_stub
                                                                      : possible_data,
                               routine.instructions);
        }
      }
    }
    if (function.name.empty()) {
      function.range = {code.empty() ? piece.begin : code.front().range.begin, piece.end};
    }
    if (!audit_.options.is_selected(function)) {
      return;
    }
    audit_.result.shares.wrong += shares.wrong;
    for (const auto& [reason, instructions] : shares.unchecked) {
      audit_.result.shares.add_unchecked(reason, instructions);
    }
    if (!code.empty()) {
      report_missing(function, code, shares.wrong);
    }
  }

  void take_tableless(const FunctionSymbol& function, AddressRange piece) {
    const std::uint8_t mode = object_.mode_at(piece.begin).value_or(object_.abi().mode_mask);
    const std::uint64_t count =
        audit_.options.is_selected(function) ? audit_.scanner.count_instructions(piece, mode) : 0;
    audit_.result.shares.add_unchecked(file_without_table, count);
    first_tableless_ = tableless_ == 0 ? function : first_tableless_;
    tableless_ += count;
  }

  void report_missing(const FunctionSymbol& function, const std::vector<Routine>& code,
                      std::uint64_t instructions) {
    const Routine& first = code.front();
    const bool calls =
        std::ranges::any_of(code, [](const Routine& one) { return one.first_call.has_value(); });
    const Readers readers =
        object_.is_from_toolchain() ? all_readers : readers_of(Origin::jit_interface);
    if (audit_.options.is_narrowed) {
      audit_.report_of(function);
    }
    audit_.report({.code = std::string(missing_rows),
                   .severity = calls ? Severity::call_site : Severity::async,
                   .offsets = {first.range.begin - function.range.begin},
                   .message = "no unwind rows cover these instructions",
                   .listing = audit_.scanner.list(first.range, first.mode, function.range.begin),
                   .readers = reader_names(readers & ~(calls ? 0 : reader_bit(Reader::exceptions))),
                   .advice = std::string(ask_for_rows),
                   .instructions = instructions,
                   .mechanism = "the code has no rows"},
                  function);
    audit_.require_tables(function, 0, instructions);
  }

  Audit& audit_;
  const ObjectFile& object_;
  /// In a file that has no table at all.
  std::uint64_t tableless_ = 0;
  FunctionSymbol first_tableless_;
};

} // namespace

void audit_bare_code(Audit& audit) { BareCode(audit).run(); }

} // namespace jitrig
