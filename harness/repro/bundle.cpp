#include "harness/repro/bundle.hpp"

#include "harness/debugger/probe.hpp"
#include "harness/engine/launch.hpp"
#include "harness/report/console.hpp"
#include "harness/repro/run_script.hpp"
#include "harness/repro/script.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::repro {
namespace {

namespace fs = std::filesystem;

/// GDB manages about a hundred a second.
constexpr std::size_t max_stops = 400;
constexpr std::uint64_t max_recorded_instructions = 1'000'000;
constexpr std::array own_files{"README.md", "expected.txt", "repro.gdb",
                               "repro.py",  "run.sh",       "scenario.toml"};

/// One run of the bundle.
struct Trial {
  std::vector<Checkpoint> stops{};
  std::optional<std::size_t> first_wrong{}; ///< An index into `stops`.
  std::vector<std::string> backtrace{};     ///< At the first stop.
  std::vector<std::string> differences{};
};

Trial read_trial(std::vector<Checkpoint> stops, std::string_view output) {
  Trial trial{std::move(stops)};
  std::size_t number = 0;
  std::string_view previous;
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with(stop_heading)) {
      ++number;
    } else if (number == 1 && (line.starts_with('#') || line.starts_with("Backtrace stopped")) &&
               (trial.backtrace.empty() || !line.starts_with("#0 "))) {
      trial.backtrace.push_back(printable(line));
    } else if (line.starts_with("WRONG: ")) {
      // A missing answer is reported at the end, with the number of its stop.
      const std::size_t named = line.find("\"stop ");
      const std::string_view rest = named == std::string_view::npos ? "" : line.substr(named + 6);
      const std::size_t at = parse_unsigned(rest.substr(0, rest.find(':'))).value_or(number);
      trial.first_wrong = std::min(trial.first_wrong.value_or(trial.stops.size() - 1), at - 1);
      trial.differences.push_back(printable(line.substr(7)));
    } else if (previous.ends_with("Error in sourced command file:")) {
      trial.differences.push_back("GDB said: " + printable(line));
    }
    previous = line;
  }
  return trial;
}

/// Markdown's indented code, which no text can break out of.
std::string as_code(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    text += "    " + line + '\n';
  }
  return text + '\n';
}

std::string place_in(const guest::BuiltFunction* function, Address address) {
  return function == nullptr
             ? "<signal handler called>"
             : fmt::format("{}+{}", printable(function->name), address - function->address);
}

class BundleWriter {
public:
  BundleWriter(const Scenario& scenario, const Target& target, const BundleOptions& options)
      : scenario_(scenario), target_(target), options_(options),
        guest_(build_guest(scenario, target)),
        probe_(probe_debugger(options.debugger, std::array{&target}, options.programs)),
        title_(title_of(options.debugger)) {
    if (!probe_.gaps.front().empty()) {
      throw Unsupported(probe_.gaps.front());
    }
    if (guest_.runtime || guest_.thrower) {
      throw Error(fmt::format("{} needs jitrig's own runtime, so it cannot run in a bundle",
                              printable(scenario.name)));
    }
    for (const char* name : own_files) {
      std::erase_if(guest_.sources, [&](const auto& source) {
        const fs::path path = fs::path(source.first).lexically_normal();
        return !path.empty() && *path.begin() == name;
      });
    }
  }

  BundleOutcome write(const fs::path& folder) {
    folder_ = folder;
    write_guest_files(guest_, folder);
    const EngineBinding& binding = target_.engines();
    const bool needs_vectors =
        std::ranges::count(scenario_.plan_for(target_)->needs, Capability::scalable_vectors) != 0;
    const std::vector<std::string>& qemu_arguments =
        needs_vectors ? binding.qemu_arguments_with_vectors : binding.qemu_arguments;
    recording_ = record_guest(guest_, {.program = folder / "guest",
                                       .qemu_directory = options_.qemu_directory,
                                       .qemu_arguments = qemu_arguments,
                                       .instruction_limit = max_recorded_instructions});
    if (recording_.checkpoints.empty()) {
      throw Error(fmt::format("{} runs no generated code, so a debugger has nowhere to stop",
                              printable(scenario_.name)));
    }
    write_file(folder / "run.sh",
               write_run_script(binding.qemu_program, qemu_arguments, options_.debugger),
               FileMode::executable);
    const Trial trial = search();
    write_file(folder / "listing.txt", describe_findings() + guest_listing(guest_));
    write_file(folder / "README.md", report(trial));
    if (fs::is_regular_file(scenario_.path)) {
      write_file(folder / "scenario.toml", read_file(scenario_.path));
    }
    return {recording_.findings, trial.first_wrong ? place_of(trial.stops.front()) : "",
            trial.differences, trial.stops.size()};
  }

private:
  Trial run(std::vector<Checkpoint> stops) const {
    stops.resize(std::min(stops.size(), max_stops));
    const Script script = write_script(
        options_.debugger == DebuggerKind::gdb ? gdb_dialect(guest_) : lldb_dialect(guest_),
        recording_, stops);
    write_file(folder_ / script_name(options_.debugger), script.commands);
    write_file(folder_ / "expected.txt", script.expected_output);
    const ProgramOutput result = run_program(
        {.arguments = {"/bin/sh", folder_ / "run.sh"},
         .environment = {title_ + '=' + probe_.program.string(), "TIMEOUT",
                         "TMPDIR=" + work_.path().string(),
                         "QEMU=" + find_qemu(target_, options_.qemu_directory).value().string()}});
    if (!result.end.succeeded() && result.end.exit_status != bug_shows_status) {
      throw Error(
          fmt::format("the bundle does not run: {}\n{}", trim(result.errors), trim(result.output)));
    }
    return read_trial(std::move(stops), result.output);
  }

  /// A stop where the table is wrong explains the most, so those are tried first.
  Trial search() const {
    std::vector<Checkpoint> suspects = recording_.checkpoints;
    std::erase_if(suspects, [](const Checkpoint& stop) { return !stop.table_is_wrong; });
    Trial trial = suspects.empty() ? Trial{} : run(suspects);
    if (!trial.first_wrong) {
      trial = run(recording_.checkpoints);
    }
    if (!trial.first_wrong || trial.stops.size() == 1) {
      return trial;
    }
    const auto wrong = trial.stops.begin() + static_cast<std::ptrdiff_t>(*trial.first_wrong);
    Trial alone = run({*wrong});
    // What it cached at earlier stops may be part of the bug.
    return alone.first_wrong ? alone : run({trial.stops.begin(), std::next(wrong)});
  }

  std::string place_of(const Checkpoint& stop) const {
    return place_in(stop.function, recording_.trace[stop.moment]);
  }

  std::vector<std::string> true_backtrace(const Checkpoint& stop) const {
    std::vector<std::string> lines{
        fmt::format("#0  {:#x} in {}", recording_.trace[stop.moment], place_of(stop))};
    for (const RecordedCaller& caller : stop.callers) {
      lines.push_back(fmt::format("#{:<2} {:#x} in {}", lines.size(), caller.resumes_at,
                                  place_in(caller.function, caller.resumes_at)));
      if (caller.function != nullptr && caller.function->name == "main") {
        break;
      }
    }
    return lines;
  }

  std::string describe_findings() const {
    std::string text;
    for (const Finding& finding : recording_.findings) {
      text += format_finding(finding, {}) + '\n';
    }
    return text;
  }

  std::string report(const Trial& trial) const {
    std::vector<std::string> about{printable(scenario_.name) + " on " + target_.abi.name};
    for (const std::string& text : {scenario_.description, scenario_.report}) {
      if (!text.empty()) {
        about.push_back(printable(text));
      }
    }
    std::string text = "# An unwind reproduction\n\n" + as_code(about);
    text += fmt::format("`./run.sh` needs only QEMU and {0}. It exits {1} while {0} disagrees with "
                        "execution, 0 when it\nagrees, and {2} when it cannot tell. `./run.sh -i` "
                        "leaves {0} open. The variables `QEMU` and `{0}`\nselect other builds. "
                        "These gave what follows:\n\n",
                        title_, bug_shows_status, cannot_run_status);
    text +=
        as_code({title_ + ' ' + printable(probe_.version),
                 "QEMU " + printable(qemu_version(target_, options_.qemu_directory).value_or("")),
                 "jitrig " + options_.version});
    text += "## Expected, from execution\n\n" + as_code(true_backtrace(trial.stops.front()));
    text += "## Found by " + title_ + "\n\n" + as_code(trial.backtrace);
    text += trial.first_wrong ? as_code(trial.differences)
                              : fmt::format("{} agreed with execution at {}.\n\n", title_,
                                            counted(trial.stops.size(), "stop"));
    text += "## The debug information\n\n";
    std::vector<std::string> faults;
    for (const Finding& finding : recording_.findings) {
      faults.push_back(
          printable(fmt::format("{}: {} [{}]", finding.function, finding.message, finding.code)));
    }
    text += faults.empty() ? "jitrig's own unwinder found no fault in it.\n\n" : as_code(faults);
    return text + "`listing.txt` has the code, with the declared rows beside the true ones where "
                  "they differ.\n`objects/` has the debug objects that the guest registers.\n";
  }

  const Scenario& scenario_;
  const Target& target_;
  const BundleOptions& options_;
  Guest guest_;
  DebuggerProbe probe_;
  std::string title_;
  TemporaryDirectory work_;
  fs::path folder_;
  Recording recording_;
};

} // namespace

BundleOutcome write_bundle(const Scenario& scenario, const Target& target,
                           const fs::path& directory, const BundleOptions& options) {
  std::error_code error;
  const bool is_bundle = fs::is_regular_file(directory / "run.sh", error) &&
                         is_run_script(read_text_file(directory / "run.sh"));
  if (fs::exists(directory, error) && !is_bundle &&
      !(fs::is_directory(directory, error) && fs::is_empty(directory, error))) {
    throw Error(fmt::format("{} is neither an empty folder nor an earlier bundle",
                            printable(directory.string())));
  }
  const TemporaryDirectory draft;
  BundleOutcome outcome = BundleWriter(scenario, target, options).write(draft.path());
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(draft.path())) {
    const fs::path copy = directory / entry.path().lexically_relative(draft.path());
    if (entry.is_regular_file()) {
      fs::create_directories(copy.parent_path(), error);
      const bool runs = (entry.status().permissions() & fs::perms::owner_exec) != fs::perms::none;
      write_file(copy, read_file(entry.path()), runs ? FileMode::executable : FileMode::data);
    }
  }
  return outcome;
}

} // namespace jitrig::repro
