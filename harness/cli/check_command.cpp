#include "harness/check/evidence_folder.hpp"
#include "harness/check/object_saver.hpp"
#include "harness/check/program_end.hpp"
#include "harness/cli/gate.hpp"
#include "harness/cli/own_engine.hpp"
#include "harness/cli/real_reader_options.hpp"
#include "harness/cli/reporter.hpp"
#include "harness/cli/rerun.hpp"
#include "harness/cli/signal_trap.hpp"
#include "harness/report/coverage.hpp"
#include "harness/report/verdict.hpp"
#include "harness/repro/cutter.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/descriptors/descriptor_table.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

namespace jitrig {
namespace {

class CheckCommand final : public Command {
public:
  std::string summary() const override {
    return "Run a program or a JIT, and find its unwind bugs";
  }

  std::vector<Option> options() override {
    return reporter_.with_options(gate_.with_options(real_readers_.with_options({
        {"PROGRAM", &options_.command, "FILE", "The program and its arguments, after --", true},
        {"--function", &options_.choice.functions, "GLOB",
         "Check these functions, and not the registered code"},
        {"--module", &options_.choice.modules, "GLOB",
         "Check only functions in files of this name"},
        {"--no-system-libraries", &options_.choice.leaves_out_system_libraries, "",
         "Leave out the faults of the system's libraries"},
        {"--preserves", &conventions_, "GLOB=REGISTERS",
         "These functions preserve just these registers"},
        {"--unwinder", &unwinder_, "NAME", "The unwinder to hold to execution", false,
         unwinder_names()},
        {"--require", &required_, "READER,...",
         "It is a fault if chosen code has no table for these", false, reader_names(all_readers)},
        {"--suggest", &options_.advice.suggest, "",
         "Print corrected directives for faulty or missing tables"},
        {"--descriptors", &descriptors_, "FILE",
         "Stack descriptors as text; implies --unwinder descriptors"},
        {"--env", &options_.environment, "NAME=VALUE", "Set a variable for the program alone"},
        {"--program-status", &program_status_, "N|SIGNAL|any",
         "How the program is expected to end; 0 by default"},
        {"--sysroot", &options_.sysroot, "DIR", "Holds the program's loader and libraries"},
        {"--emulate", &options_.emulated, "GLOB",
         "Emulate only these executables and their children; the rest run natively"},
        {"--evidence", &evidence_, "DIR",
         "Add the result to this folder for `report`, and end as the program did"},
        {"--engine",
         &engine_,
         "NAME",
         "Run in QEMU, or on this machine's CPU",
         false,
         {"qemu", "native"}},
        {"--qemu-dir", &options_.qemu_directory, "DIR",
         "Step the QEMU in this folder; implies --qemu-only"},
        {"--qemu-only", &steps_qemu_, "", "Step an unmodified QEMU, as a slow control"},
        {"--visits", &options_.visit_limit, "N", "Check no instruction more often than this"},
        {"--timeout", &options_.timeout_seconds, "SECONDS",
         "Stop the program after this long; 0 for never"},
        {"--linger", &options_.linger_seconds, "SECONDS",
         "How long other processes may outlive the first"},
        {"--max-instructions", &options_.instruction_limit, "N",
         "Stop the program after this many"},
        {"--save-objects", &objects_, "DIR", "Keep the registered objects and their code"},
        {"--repro", &repro_, "DIR", "Cut each fault out into a scenario that needs no program"},
        min_coverage_option(gates_),
        min_proved_option(gates_),
    })));
  }

  int run() override {
    const std::string rerun = rerun_command();
    if (!evidence_.empty() && (gate_.is_used() || gates_.coverage != 0 || gates_.proved != 0 ||
                               reporter_.writes_reports())) {
      throw Error("with --evidence, the baseline, the gates and the reports are options of `jitrig "
                  "report`, which sees all the runs");
    }
    gate_.prepare(reporter_);
    if (!reporter_.begin()) {
      return exit_status::held;
    }

    const CheckExtensions extensions = make_extensions();
    reporter_.remove_old_reports();
    complete_options();
    const Reach reach{options_.choice.is_by_name(), options_.visit_limit != 0};

    if (options_.is_one_of_many) {
      return add_to_evidence(extensions, reach, rerun);
    }
    CheckOutcome outcome = run_program(extensions);
    std::vector<Result>& results = outcome.results;
    const bool is_whole = std::ranges::all_of(results, [](const Result& result) {
      return result.status == Status::pass &&
             std::ranges::count(result.findings, program_failed, &Finding::code) == 0;
    });
    const std::string notes = gate_.settle(results, reach, is_whole);
    require_coverage(results, gates_);
    for (Result& result : results) {
      if (options_.unwinder == UnwinderKind::descriptors) {
        result.unchecked.emplace_back("the descriptors' live bits, arguments and handlers");
      }

      reporter_.show(result);
      result.rerun = rerun;
    }

    reporter_.print(notes + outcome.advice);
    // Checking nothing is told apart from failing, even under --strict.
    const int status = reporter_.finish(results);
    return results.size() == 1 && results.front().status == Status::unsupported
               ? exit_status::nothing_checked
               : status;
  }

private:
  std::string rerun_command() {
    std::vector<std::string> words = given_options(*this, *make_check_command(), {"--evidence"});
    words.insert(words.begin(), "check");
    words.emplace_back("--");
    words.insert(words.end(), options_.command.begin(), options_.command.end());
    return pasteable_command_here(words);
  }

  /// The runner sees only what the program did, unless jitrig could not let it finish.
  int add_to_evidence(const CheckExtensions& extensions, Reach reach, const std::string& rerun) {
    prepare_evidence_folder(evidence_);
    CheckOutcome outcome = run_program(extensions);
    gate_.settle(outcome.results, reach, false);
    for (Result& result : outcome.results) {
      result.rerun = rerun;
    }
    add_evidence(evidence_, outcome, reach);
    const Result& first = outcome.results.front();
    if (!first.program || first.status == Status::error) {
      reporter_.print(fmt::format("jitrig: {}\n", printable(first.reason)));
      return exit_status_of(outcome.results, false);
    }
    if (!first.program->exit_status) {
      const rlimit no_core{0, 0};
      setrlimit(RLIMIT_CORE, &no_core);
      throw Interrupted{host_signal_named(first.program->signal)};
    }
    return first.program->exit_status.value_or(0);
  }

  void complete_options() {
    options_.unwinder = parse_unwinder_kind(unwinder_);
    if (!descriptors_.empty()) {
      options_.unwinder = UnwinderKind::descriptors;
      options_.descriptors = read_text_file(descriptors_);
      // Each process reads the text again, so its faults must show here.
      const DescriptorFile checked(*options_.descriptors, descriptors_.string());
    }
    for (const Reader reader : every_reader) {
      options_.required |= std::ranges::count(required_, reader_name(reader), to_lower) != 0
                               ? reader_bit(reader)
                               : 0;
    }
    if (options_.required != 0 && options_.unwinder != UnwinderKind::cfi) {
      throw Error(
          "--require is about the readers' own tables, so it cannot go with another --unwinder");
    }
    for (const std::string& convention : conventions_) {
      options_.choice.conventions.push_back(parse_convention(convention));
    }
    for (const std::string& variable : options_.environment) {
      if (variable.find('=') == std::string::npos || variable.starts_with('=')) {
        throw Error(fmt::format("--env takes NAME=VALUE, not \"{}\"", printable(variable)));
      }
    }
    steps_qemu_ |= !options_.qemu_directory.empty();
    const bool is_native = to_lower(engine_) == "native";
    if (is_native && steps_qemu_) {
      throw Error("--engine native cannot go with --qemu-only or --qemu-dir");
    }
    options_.engine_kind = is_native     ? CheckEngine::native
                           : steps_qemu_ ? CheckEngine::stock_qemu
                                         : CheckEngine::own_qemu;
    options_.is_one_of_many = !evidence_.empty();
    // A test runner knows which of its programs are meant to fail.
    const char* usual_status = options_.is_one_of_many ? "any" : "0";
    options_.expected_end =
        parse_program_status(program_status_.empty() ? usual_status : program_status_);
    options_.diverts_output = reporter_.takes_standard_output();
    options_.engine = own_engine();
  }

  CheckOutcome run_program(const CheckExtensions& extensions) {
    const SignalTrap trap;
    double next_progress = 2;
    options_.on_tick = [&](const CheckProgress& progress) {
      trap.throw_if_sprung();
      // Whole lines, ever more rarely: the program has the same terminal.
      if (progress.seconds >= next_progress && reporter_.is_terminal() &&
          !options_.is_one_of_many) {
        next_progress = progress.seconds + std::min(progress.seconds, 60.0);
        reporter_.print(fmt::format("jitrig: {:.0f} s, {} checked, {} {}\n", progress.seconds,
                                    counted(progress.instructions_checked, "instruction"),
                                    progress.processes,
                                    progress.processes == 1 ? "process" : "processes"));
      }
    };
    CheckOutcome outcome = check_program(options_, extensions);
    trap.throw_if_sprung();
    return outcome;
  }

  CheckExtensions make_extensions() const {
    CheckExtensions extensions;
    if (!objects_.empty()) {
      extensions.push_back(make_object_saver(objects_));
    }
    if (!repro_.empty()) {
      extensions.push_back(repro::make_cutter(repro_));
    }
    real_readers_.add_extensions(extensions);
    return extensions;
  }

  CheckOptions options_{.timeout_seconds = 3600};
  std::vector<std::string> conventions_;
  std::vector<std::string> required_;
  std::string unwinder_ = "cfi";
  std::filesystem::path descriptors_;
  std::string program_status_;
  std::string engine_ = "qemu";
  bool steps_qemu_ = false;
  std::filesystem::path evidence_;
  RealReaderOptions real_readers_;
  std::filesystem::path objects_;
  std::filesystem::path repro_;
  CoverageGates gates_;
  Gate gate_;
  // The program owns standard output.
  Reporter reporter_{stderr};
};

} // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

} // namespace jitrig
