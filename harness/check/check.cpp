#include "harness/check/check.hpp"

#include "harness/check/exec_filter.hpp"
#include "harness/check/native_run.hpp"
#include "harness/check/process_tree.hpp"
#include "harness/check/results.hpp"
#include "harness/check/stepped_run.hpp"
#include "harness/engine/launch.hpp"
#include "harness/engine/native/tracee.hpp"
#include "harness/engine/signals.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace jitrig {
namespace {

using CheckClock = std::chrono::steady_clock;

double seconds_since(CheckClock::time_point start) {
  return std::chrono::duration<double>(CheckClock::now() - start).count();
}

std::filesystem::path locate_program(const std::string& name) {
  if (const auto found = find_program({name})) {
    return *found;
  }
  std::error_code ignored;
  throw Error(fmt::format("cannot run {}: {}", name,
                          name.find('/') == std::string::npos ? "it is not on the PATH"
                          : !std::filesystem::exists(name, ignored)
                              ? "there is no such file"
                              : "it is not an executable file"));
}

/// The first program may be a wrapper, so a convention need only suit some target.
void require_known_registers(const Abi& first, const PrivateConvention& convention) {
  const auto suits = [&](const Abi* abi) {
    return std::ranges::all_of(convention.registers, [&](const std::string& name) {
      return abi->find_register(name).has_value();
    });
  };
  if (suits(&first) || std::ranges::none_of(all_abis(), suits)) {
    preserved_slots(first, convention);
  }
}

CheckSettings settings_for(const CheckOptions& options) {
  CheckSettings settings{.choice = options.choice,
                         .unwinder = options.unwinder,
                         .descriptors = options.descriptors.value_or(""),
                         .has_descriptors = options.descriptors.has_value(),
                         .visit_limit = options.visit_limit,
                         .instruction_limit = options.instruction_limit,
                         .observes_all = options.advice.suggest,
                         .traced_categories = traced_categories,
                         .qemu_folder = options.engine.qemu_folder,
                         .plugin = options.engine.plugin};
  find_host_libraries(settings);
  if (!options.sysroot.empty()) {
    if (std::error_code ignored; !std::filesystem::is_directory(options.sysroot, ignored)) {
      throw Error(fmt::format("the sysroot {} is not a folder", options.sysroot.string()));
    }
    settings.sysroot = std::filesystem::absolute(options.sysroot);
  }
  for (const std::string& variable : strings_of(environ)) {
    // The bridge applies QEMU_CPU, where it suits the target.
    if (variable.starts_with("QEMU_") && !variable.starts_with("QEMU_CPU=")) {
      settings.qemu_variables.push_back(variable);
    }
  }
  return settings;
}

void require_engine(const Target& target, const CheckOptions& options) {
  const bool is_native = options.engine_kind == CheckEngine::native;
  if ((is_native || !options.emulated.empty()) && native_target() == nullptr) {
    throw Error("--engine native and --emulate need an x86-64 machine");
  }
  if (options.engine_kind != CheckEngine::own_qemu && !options.emulated.empty()) {
    throw Error("--emulate needs jitrig's own QEMU, so it cannot go with another engine");
  }
  if (is_native && options.instruction_limit != 0) {
    throw Error("--engine native counts no instructions, so it cannot go with --max-instructions");
  }
  if (is_native && &target != native_target()) {
    throw Error(fmt::format("--engine native cannot run a program for {}", target.abi.name));
  }
  if (is_native || (!options.emulated.empty() && &target == native_target())) {
    return;
  }
  if (const auto reason = options.engine_kind == CheckEngine::stock_qemu
                              ? why_unavailable(target, EngineKind::qemu, options.qemu_directory)
                              : why_own_engine_is_missing(target, options.engine)) {
    throw Error(*reason);
  }
}

/// One run, from the start of its first process to the end of its last.
class Run {
public:
  Run(const ResolvedProgram& program, const CheckSettings& settings, const CheckOptions& options,
      const CheckExtensions& extensions)
      : program_(program), options_(options), channel_(encode_settings(settings)),
        inbox_(channel_,
               {.unwinder = settings.unwinder_options(),
                .advice = options.advice,
                .choice = options.choice,
                .takes_snapshots = settings.keeps_snapshots,
                .sorts_functions = true,
                .is_of_real_process = true,
                .has_real_readers = settings.real_readers.has_any(),
                .reads_unpublished_code =
                    !settings.real_readers.walker.empty() || settings.real_readers.lockstep,
                .lists_instructions = options.is_one_of_many},
               extensions),
        tree_({[&] { return prepare_keeper(); }, [&] { become_first(settings); },
               [&] { channel_.wake_reader(); }}) {}

  /// Returns what is true of the whole run.
  Result wait();
  Inbox& inbox() { return inbox_; }

private:
  std::optional<ProcessTree::Duty> prepare_keeper();
  void become_first(const CheckSettings& settings);
  /// Returns false at the time limit.
  bool watch();
  std::optional<std::string> find_trouble() const;
  void list_lingerers(const std::vector<pid_t>& killed, Result& run) const;

  const ResolvedProgram& program_;
  const CheckOptions& options_;
  Channel channel_;
  Inbox inbox_;
  ProcessTree tree_;
};

std::optional<ProcessTree::Duty> Run::prepare_keeper() {
  if (options_.emulated.empty()) {
    return ProcessTree::Duty{};
  }
  try {
    const auto filter = std::make_shared<ExecFilter>(options_.emulated, channel_);
    return ProcessTree::Duty{filter->descriptor(), [filter] { filter->serve(); }};
  } catch (const Error& error) {
    Correspondent(channel_, *program_.target, false).say(message::Failed{error.what()});
    return std::nullopt;
  }
}

void Run::become_first(const CheckSettings& settings) {
  if (options_.diverts_output) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  ExecCall call{program_.name, options_.command, changed_environment(options_.environment)};
  if (options_.engine_kind != CheckEngine::own_qemu) {
    options_.engine_kind == CheckEngine::native ? run_natively(call, channel_)
                                                : run_stepped(program_, options_, channel_);
    _exit(0);
  }
  if (options_.emulated.empty()) {
    const LaunchFiles files{open(program_.path.c_str(), O_RDONLY),
                            dup(channel_.open_again().get())};
    call = qemu_launch(program_, call.environment, settings, files);
  }
  replace_process(call);
  fmt::print(stderr, "jitrig: cannot start {}: {}\n", call.path, std::strerror(errno));
}

bool Run::watch() {
  constexpr std::chrono::milliseconds tick{20};
  const auto started = CheckClock::now();
  std::optional<CheckClock::time_point> first_ended;
  for (;; channel_.wait(first_ended ? std::chrono::milliseconds{1} : tick)) {
    tree_.update();
    inbox_.receive();
    if (options_.on_tick) {
      CheckProgress progress = inbox_.progress();
      progress.seconds = seconds_since(started);
      options_.on_tick(progress);
    }
    if ((tree_.first_end() || inbox_.program_end()) && !first_ended) {
      first_ended = CheckClock::now();
    }
    const bool is_late =
        options_.timeout_seconds > 0 && seconds_since(started) > options_.timeout_seconds;
    if (tree_.is_empty() || inbox_.failure() || is_late ||
        (first_ended && seconds_since(*first_ended) >= options_.linger_seconds)) {
      return !is_late || first_ended || inbox_.failure();
    }
  }
}

/// What went wrong with the engine, rather than with the program.
std::optional<std::string> Run::find_trouble() const {
  if (const std::optional<ProcessEnd> keeper = tree_.keeper_failure()) {
    return "the check " + keeper->describe();
  }
  if (!tree_.first_end()) {
    return std::nullopt;
  }
  const ProcessEnd end = *tree_.first_end();
  if (options_.engine_kind != CheckEngine::own_qemu) {
    return end.succeeded() ? std::nullopt : std::optional("the check " + end.describe());
  }
  const std::string qemu = our_qemu(*program_.target, {});
  if (options_.emulated.empty() && !inbox_.has_started(tree_.first())) {
    return fmt::format("{} {} before it started {}", qemu, end.describe(), program_.path);
  }
  // QEMU says when it ends the guest for one of these.
  constexpr std::array faults{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
  if (std::ranges::count(faults, end.signal) != 0 && inbox_.has_vanished(tree_.first())) {
    return fmt::format("QEMU itself crashed in {}: it {}", inbox_.name_of(tree_.first()),
                       end.describe());
  }
  if (const std::string cpu = inbox_.unknown_cpu(); !cpu.empty()) {
    return fmt::format("QEMU_CPU is \"{}\", which QEMU knows for none of the programs that ran",
                       printable(cpu));
  }
  return std::nullopt;
}

void Run::list_lingerers(const std::vector<pid_t>& killed, Result& run) const {
  std::map<std::string, std::size_t> counts;
  for (const pid_t process : killed) {
    if (process != tree_.first()) { // That would be a tracer of ours.
      ++counts[inbox_.name_of(process)];
    }
  }
  for (const auto& [name, count] : counts) {
    run.unchecked.push_back(fmt::format(
        "the rest of {}{}: it outlived the program by the {} seconds of --linger, and was killed",
        name, count == 1 ? "" : fmt::format(" ({} processes)", count), options_.linger_seconds));
  }
}

Result Run::wait() {
  Result run{.engine = options_.engine_kind == CheckEngine::native ? "native" : "qemu",
             .debugger = "none",
             .status = Status::pass};
  const auto stop_with = [&](Status status, std::string reason) {
    if (run.status == Status::pass) {
      run.status = status;
      run.reason = std::move(reason);
    }
  };
  std::vector<pid_t> killed;
  try {
    if (!watch()) {
      stop_with(Status::timeout,
                fmt::format("the program was still running at the limit of {} seconds",
                            options_.timeout_seconds));
    }
    killed = tree_.end_all();
    inbox_.receive();
  } catch (const Error& error) {
    // What was found so far is still true.
    tree_.end_all();
    stop_with(Status::error, error.what());
  }
  if (const std::optional<message::Failed>& failure = inbox_.failure()) {
    stop_with(failure->is_limit ? Status::timeout : Status::error, failure->reason);
  } else if (const std::optional<std::string> trouble = find_trouble()) {
    stop_with(Status::error, *trouble);
  }
  if (run.status != Status::pass) {
    return run;
  }
  const ProcessEnd end = tree_.first_end().value_or(ProcessEnd{});
  run.program = inbox_.program_end().value_or(
      end.signal == 0
          ? ProgramEnd{.exit_status = end.exit_status}
          : ProgramEnd{.signal = remote_signal_name(remote_signal_from_host(end.signal))});
  std::ranges::copy(inbox_.unfollowed(), std::back_inserter(run.unchecked));
  list_lingerers(killed, run);
  killed.push_back(inbox_.program_process().value_or(tree_.first()));
  std::ranges::move(inbox_.deaths(killed), std::back_inserter(run.unchecked));
  if (!options_.sysroot.empty() && !inbox_.has_used_sysroot()) {
    stop_with(Status::error, fmt::format("the sysroot {} has no loader for any program that ran",
                                         options_.sysroot.string()));
  } else if (options_.expected_end) {
    judge_program_end(*options_.expected_end, inbox_.farewells(), inbox_.lacks(), run);
  }
  return run;
}

} // namespace

std::optional<std::string> why_own_engine_is_missing(const Target& target,
                                                     const OwnEngine& engine) {
  if (std::error_code ignored; !std::filesystem::exists(engine.plugin, ignored)) {
    return fmt::format(
        "`check` needs the plugin {}: run `ci/build` in jitrig's source, or install jitrig again",
        engine.plugin.string());
  }
  return why_our_qemu_is_missing(target, engine.qemu_folder);
}

CheckOutcome check_program(const CheckOptions& options, const CheckExtensions& extensions) {
  const auto started = CheckClock::now();
  const std::filesystem::path path = locate_program(options.command.at(0));
  CheckSettings settings = settings_for(options);
  const ResolvedProgram program = resolve_program(path, options.command, settings.sysroot);
  for (const PrivateConvention& convention : options.choice.conventions) {
    require_known_registers(program.target->abi, convention);
  }
  require_engine(*program.target, options);
  for (const auto& extension : extensions) {
    extension->configure(settings, options);
  }

  if (options.engine_kind != CheckEngine::own_qemu && settings.real_readers.has_any()) {
    throw Error("--walker, --lockstep and --profiler need jitrig's own QEMU, so they cannot go "
                "with --qemu-only or --engine native");
  }

  Run run(program, settings, options, extensions);
  run.inbox().evidence_of(*program.target);
  Result whole = run.wait();
  whole.scenario = path.filename();
  if (options.visit_limit != 0) {
    whole.unchecked.push_back(fmt::format("no instruction was checked more than {}",
                                          counted(options.visit_limit, "time")));
  }
  CheckOutcome outcome = draw_results(run.inbox(), whole, options, extensions);
  for (Result& result : outcome.results) {
    result.seconds = seconds_since(started);
  }
  if (options.engine_kind == CheckEngine::own_qemu && options.emulated.empty() &&
      native_target() != nullptr) {
    outcome.advice = run.inbox().times().advise();
  }
  return outcome;
}

bool fails_gate(const Finding& finding, const std::vector<Severity>& fail_on) {
  return finding.code == program_failed ||
         (!finding.expected && std::ranges::count(fail_on, finding.severity) != 0);
}

void judge(Result& result, const std::vector<Severity>& fail_on) {
  const bool fails = std::ranges::any_of(
      result.findings, [&](const Finding& finding) { return fails_gate(finding, fail_on); });
  if (fails && (result.status == Status::pass || result.status == Status::unsupported)) {
    if (result.status == Status::unsupported) {
      result.unchecked.push_back(std::exchange(result.reason, ""));
    }
    result.status = Status::fail;
  }
}

} // namespace jitrig
