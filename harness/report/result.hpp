#pragma once

// What a run found. The JSON report is this, field for field.

#include "harness/support/cold_bytes.hpp"

#include <optional>
#include <string>

namespace jitrig {

enum class Status : std::uint8_t { pass, fail, xfail, xpass, unsupported, timeout, error };

/// The gravest first.
enum class Severity : std::uint8_t { call_site, async, object, warning };

/// Where the caller's value of one register is, for the drawing of a frame.
struct RegisterPlace {
  std::string name{};
  std::string declared{}; ///< In readelf's notation: "c-16", "r3", "s" for unchanged.
  std::string actual{};
  /// From the true CFA, for a place on the stack.
  std::optional<std::int64_t> declared_offset{};
  std::optional<std::int64_t> actual_offset{};
  bool wrong = false;
  std::string excuse{}; ///< Why it is not wrong, though the two places differ.
};

struct ListingLine {
  std::uint64_t offset = 0;
  std::string bytes{}; ///< In hex.
  std::string text{};
  bool executed = false;
  bool wrong = false;
  std::string declared_row{};                        ///< Such as "rsp+16 rbx=c-16 ra=c-8".
  std::string true_row{};                            ///< Empty where execution did not show it.
  std::optional<std::int64_t> sp_offset{};           ///< From the true CFA.
  std::optional<std::int64_t> declared_cfa_offset{}; ///< Likewise.
  std::vector<RegisterPlace> places{};
  bool ends_path = false; ///< A return or a jump, so that the next line is reached from elsewhere.
};

/// The code of the finding for a checked program that did not end as it should.
constexpr std::string_view program_failed = "program-failed";

struct Finding {
  std::string code{}; ///< Stable, such as "wrong-cfa".
  Severity severity = Severity::async;
  std::string function{};
  std::vector<std::uint64_t> offsets{}; ///< Ascending, from the function's start.
  std::vector<std::string> registers{};
  std::string message{};
  /// True when reading the code found it, and execution did not prove it.
  bool is_static = false;
  /// True when the scenario or the baseline expects it, so that it does not fail the run.
  bool expected = false;
  std::vector<ListingLine> listing{}; ///< The wrong instructions and their neighbours.
  std::string backtrace{};            ///< What a real debugger showed at the first wrong one.
  std::vector<std::string> readers{}; ///< Those that it breaks, such as "exceptions".
  std::string place{};                ///< "FILE+0xOFFSET" of the function, if its code is a file's.
  std::string source{}; ///< The source file of the first wrong instruction, where that is known.
  std::uint64_t line = 0;
  /// Of `check`: the name of the code's file, or how generated code was published, as "jitdump".
  /// Of `dump`: the compiler and its version, hand-written assembly, or the linker.
  std::string producer{};
  bool is_generated = false;
  bool is_in_system_library = false;
  std::uint64_t repeats = 0; ///< How many more functions of the same name had just this finding.
  std::string pattern{};     ///< The instructions that lead to the fault, without their operands.
  std::string
      real_reader{}; ///< The walker, debugger or profiler whose fault it is, if it is one's.
  std::vector<std::string> trials{}; ///< What each real reader made of a table's fault.
  std::string advice{};              ///< In place of the next step that goes with its code.
  /// How many instructions it spoils, where `offsets` lists only some of them.
  std::uint64_t instructions = 0;
  /// How the rows go wrong, as a phrase without names or numbers. If empty, the listing tells.
  std::string mechanism{};
  ColdBytes cold_listing{}; ///< In an audit, the JSON of `listing`, in its place.
};

struct FunctionReport {
  std::string name{};
  Address start = 0;
  std::uint64_t size = 0;
  std::uint64_t instructions = 0; ///< How many distinct ones were checked.
  std::vector<std::uint64_t> unchecked_offsets{};
  /// Of a very large function, those that were not checked and are too far in for that list.
  std::uint64_t unlisted_bytes = 0;
  std::string suggestion{};             ///< Corrected directives, verified against execution.
  bool is_generated = false;            ///< Set by `check`.
  std::vector<std::string> published{}; ///< How it came to be known, such as "jitdump".
  std::vector<std::string> tables{};    ///< The readers that have a table for it.
  std::string producer{};               ///< As in a finding, for one that ran.
  std::optional<std::uint64_t>
      never_ran{}; ///< How many of `unchecked_offsets`; the others did run.
  /// The instructions that ran, ascending. Only for a run whose evidence is to be merged.
  std::vector<std::uint64_t> proved_offsets{};
  std::vector<std::uint64_t> wrong_offsets{};
  std::vector<std::uint64_t> unproved_offsets{};
};

struct UncheckedShare {
  std::string reason{};
  std::uint64_t instructions = 0;
};

/// The distinct instructions of generated or chosen code that ran.
struct Shares {
  std::uint64_t proved = 0;
  std::uint64_t wrong = 0;
  std::vector<UncheckedShare> unchecked{};

  void add_unchecked(std::string_view reason, std::uint64_t instructions);
};

/// How one reader fares with the chosen functions that ran.
struct ReaderReport {
  std::string name{};
  std::uint64_t crosses = 0;
  std::uint64_t gets_wrong = 0;
  std::uint64_t has_no_table = 0;
  std::uint64_t unchecked = 0; ///< It has a table, which was never held to execution.
};

/// A scenario's expectation that did not hold.
struct Failure {
  std::string place{}; ///< "file:line:column" of the step.
  std::string what{};
  std::string expected{};
  std::string found{};
  std::string disassembly{}; ///< Around the stop.
};

/// How the checked program itself ended, apart from the verdict.
struct ProgramEnd {
  std::optional<int> exit_status{};
  std::string signal{};
};

/// All the names that a sentence such as "f, g and 48 more: ..." stands for.
struct UncheckedNames {
  std::string sentence{};
  std::vector<std::string> names{};
};

struct Result {
  std::string scenario{}; ///< For `check` and `dump`, the file's name.
  std::string target{};
  std::string engine{};
  std::string debugger{};
  std::string cpu{}; ///< The model that QEMU emulated, for `check`.
  Status status = Status::error;
  std::string reason{};
  std::uint64_t instructions_checked = 0;
  Shares shares{};
  std::vector<FunctionReport> functions{};
  std::vector<Finding> findings{};
  std::vector<ReaderReport> readers{};
  std::vector<Failure> failures{};
  /// What was not checked, and why: one sentence each.
  std::vector<std::string> unchecked{};
  /// What a real debugger confirmed in a checked program, likewise.
  std::vector<std::string> confirmed{};
  std::optional<ProgramEnd> program{};
  std::string transcript{}; ///< The debugger's.
  std::string artifacts{};  ///< The folder that a failure's files were kept in.
  std::string rerun{};      ///< A shell command.
  double seconds = 0;
  std::string host{};    ///< What `--host-name` calls this machine, to tell merged reports apart.
  std::string package{}; ///< The Debian package of a dumped file.
  std::vector<UncheckedNames> unchecked_names{}; ///< For some of `unchecked`.

  /// Adds a sentence to `unchecked` that gives only the first of `names`, or only their count.
  void leave_unchecked(const std::string& sentence, std::vector<std::string> names) {
    unchecked.push_back(sentence);
    unchecked_names.push_back({sentence, std::move(names)});
  }
};

} // namespace jitrig
