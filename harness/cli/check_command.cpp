#include "harness/check/baseline.hpp"
#include "harness/check/debugger_witness.hpp"
#include "harness/check/object_saver.hpp"
#include "harness/cli/reporter.hpp"
#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "harness/repro/cutter.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/descriptors/descriptor_table.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

class CheckCommand final : public Command {
public:
  std::string summary() const override {
    return "Run a program or a JIT, and find its unwind bugs";
  }

  std::vector<Option> options() override {
    return reporter_.with_options({
        {"PROGRAM", &options_.command, "FILE", "The program and its arguments, after --", true},
        {"--function", &options_.functions, "GLOB",
         "Check these functions, and not the registered code"},
        {"--module", &options_.modules, "GLOB", "Check only functions in files of this name"},
        {"--preserves", &conventions_, "GLOB=REGISTERS",
         "These functions preserve just these registers"},
        {"--unwinder", &unwinder_, "NAME", "The unwinder to hold to execution", false,
         unwinder_names()},
        {"--suggest", &options_.advice.suggest, "",
         "Print corrected directives for faulty or missing tables"},
        {"--descriptors", &descriptors_, "FILE",
         "Stack descriptors as text; implies --unwinder descriptors"},
        {"--debugger",
         &debugger_,
         "NAME",
         "Confirm breakpoints, and show broken backtraces",
         false,
         {"gdb", "none"}},
        {"--gdb", &debuggers_.gdb, "PATH", "The GDB to run"},
        {"--sysroot", &options_.sysroot, "DIR", "Holds the program's loader and libraries"},
        {"--qemu-dir", &options_.qemu_directory, "DIR", "Take QEMU from here"},
        {"--qemu-only", &options_.qemu_only, "",
         "Execute every instruction in QEMU, and none in Unicorn"},
        {"--visits", &options_.visit_limit, "N", "Check no instruction more often than this"},
        {"--timeout", &options_.timeout_seconds, "SECONDS",
         "Stop the program after this long; 0 for never"},
        {"--max-instructions", &options_.instruction_limit, "N",
         "Stop the program after watching this many"},
        {"--save-objects", &objects_, "DIR", "Keep the registered objects and their code"},
        {"--repro", &repro_, "DIR", "Cut each fault out into a scenario that needs no program"},
        {"--fail-on",
         &fail_on_,
         "SEVERITY,...",
         "The findings that fail the run; all but warnings by default",
         false,
         {"call-site", "async", "object", "warning", "none"}},
        {"--baseline", &baseline_, "FILE", "Findings that are known, and do not fail the run"},
        {"--update-baseline", &update_baseline_, "", "Make the baseline hold this run's findings"},
    });
  }

  int run() override {
    if (!reporter_.begin()) {
      return exit_status::held;
    }
    if (update_baseline_ && baseline_.empty()) {
      throw Error("--update-baseline needs --baseline FILE");
    }
    options_.unwinder.kind = parse_unwinder_kind(unwinder_);
    if (!descriptors_.empty()) {
      options_.unwinder = {
          UnwinderKind::descriptors,
          std::make_shared<DescriptorFile>(read_text_file(descriptors_), descriptors_.string())};
    }
    for (const std::string& convention : conventions_) {
      options_.conventions.push_back(parse_convention(convention));
    }
    const bool has_baseline =
        !baseline_.empty() && (!update_baseline_ || std::filesystem::exists(baseline_));
    Baseline baseline = has_baseline ? Baseline::load(baseline_) : Baseline();

    Result result = check_in_child();
    if (options_.unwinder.kind == UnwinderKind::descriptors) {
      result.unchecked.emplace_back("the descriptors' live bits, arguments and handlers");
    }
    // A run that was cut short would drop the findings that it did not reach.
    const bool updates = update_baseline_ && result.status == Status::pass;
    if (updates) {
      baseline.update(result);
      baseline.save(baseline_);
    }
    const std::size_t unmatched = baseline.apply(result);
    judge(result, failing_severities());
    reporter_.show(result);
    if (update_baseline_ && !updates) {
      reporter_.print("The baseline is unchanged, since the run was not a whole one.\n");
    } else if (unmatched != 0 && (result.status == Status::pass || result.status == Status::fail)) {
      reporter_.print(
          fmt::format("{} of the baseline did not recur; --update-baseline drops them.\n",
                      counted(unmatched, "finding")));
    }
    // Checking nothing is told apart from failing, even under --strict.
    const int status = reporter_.finish({&result, 1});
    return result.status == Status::unsupported ? exit_status::nothing_checked : status;
  }

private:
  CheckExtensions make_extensions() const {
    CheckExtensions extensions;
    if (!objects_.empty()) {
      extensions.push_back(make_object_saver(objects_));
    }
    if (!repro_.empty()) {
      extensions.push_back(repro::make_cutter(repro_));
    }
    if (debugger_ == "gdb") {
      extensions.push_back(make_gdb_witness(debuggers_));
    }
    return extensions;
  }

  /// Unicorn can abort, and the report must say so.
  Result check_in_child() const {
    const ChildAnswer answer = answer_in_child([&] {
      const Result result = check_program(options_, make_extensions());
      return json_report({&result, 1});
    });
    if (answer.end.succeeded()) {
      return parse_json_report(answer.text, "the result").at(0);
    }
    if (!answer.text.empty()) {
      throw Error(answer.text);
    }
    return {.scenario = std::filesystem::path(options_.command.at(0)).filename(),
            .status = Status::error,
            .reason = "the check " + answer.end.describe() + "; --qemu-only avoids Unicorn"};
  }

  std::vector<Severity> failing_severities() const {
    if (fail_on_.empty()) {
      return {Severity::call_site, Severity::async, Severity::object};
    }
    std::vector<Severity> severities;
    for (const std::string& name : fail_on_) {
      if (const std::optional<Severity> severity = find_severity(to_lower(name))) {
        severities.push_back(*severity);
      }
    }
    return severities;
  }

  CheckOptions options_{.timeout_seconds = 3600};
  std::vector<std::string> conventions_;
  std::string unwinder_ = "cfi";
  std::filesystem::path descriptors_;
  std::string debugger_ = "none";
  DebuggerPrograms debuggers_;
  std::filesystem::path objects_;
  std::filesystem::path repro_;
  std::vector<std::string> fail_on_;
  std::filesystem::path baseline_;
  bool update_baseline_ = false;
  // The program owns standard output.
  Reporter reporter_{stderr};
};

} // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

} // namespace jitrig
