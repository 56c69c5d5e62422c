#include "benchmarks/benchmark.hpp"

#include "harness/report/json.hpp"
#include "harness/scenario/scenario.hpp"
#include "harness/support/error.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>
#include <thread>

namespace jitrig::benchmark {
namespace {

/// Zero once it has ended.
double peak_megabytes(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  double kilobytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kilobytes;
  return kilobytes * 1024 / 1e6;
}

/// Returns the peak size of the command's own process.
double run_quietly(const std::vector<std::string>& command, int worst_status) {
  const FileDescriptor nowhere = open_null_device();
  Pipe errors = Pipe::open();
  Process process({.arguments = command,
                   .input = nowhere.get(),
                   .output = nowhere.get(),
                   .errors = errors.write_end.get()});
  errors.write_end = {};
  double megabytes = 0;
  std::jthread watcher([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      megabytes = std::max(megabytes, peak_megabytes(process.id()));
    }
  });
  const std::string complaints = errors.read_end.read_all();
  watcher = {};
  if (const ProcessEnd end = process.wait(); end.signal != 0 || end.exit_status > worst_status) {
    throw Error(fmt::format("{} {}\n{}", shell_command(command), end.describe(), complaints));
  }
  return megabytes;
}

} // namespace

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string in_child(const std::function<std::string()>& work) {
  Pipe pipe = Pipe::open();
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    try {
      _exit(die_with_parent(parent) && pipe.write_end.write_all(work()) ? 0 : 1);
    } catch (const std::exception& error) {
      pipe.write_end.write_all(error.what());
      _exit(2);
    }
  }
  pipe.write_end = {};
  std::string answer = pipe.read_end.read_all();
  if (int status = 0; child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
    throw Error(answer.empty() ? "a child " + ProcessEnd::from_wait_status(status).describe()
                               : answer);
  }
  return answer;
}

std::string require_program(const std::string& name) {
  const std::optional<std::filesystem::path> path = find_program({name});
  if (!path) {
    throw Unsupported(name + " is missing");
  }
  return *path;
}

std::filesystem::path jitrig_path() { return JITRIG_PROGRAM; }

std::string program_source(const std::string& name) {
  return JITRIG_SOURCE_DIR "/benchmarks/programs/" + name;
}

Workload Bench::build(const std::string& name, const std::string& target,
                      const std::string& scenario) const {
  Workload workload{*find_target(target), file(name + ".toml"), file(name + '-' + target)};
  require_program(workload.target.engines().qemu_program);
  write_file(workload.scenario,
             "description = \"a benchmark\"\ntargets = \"" + target + "\"\n" + scenario);
  workload.end = std::stoull(in_child([&] {
    const Guest guest = build_guest(load_scenario(workload.scenario), workload.target);
    write_file(workload.guest, guest.elf, FileMode::executable);
    return std::to_string(guest.actions.back().done);
  }));
  return workload;
}

std::vector<Timing> Bench::take_turns(const std::vector<std::function<Timing()>>& runs) const {
  std::vector<std::vector<Timing>> series(runs.size());
  for (int round = 0; round < (is_quick_ ? 1 : 5); ++round) {
    for (std::size_t index = 0; index < runs.size(); ++index) {
      series[index].push_back(runs[index]());
    }
  }
  std::vector<Timing> middles;
  for (std::vector<Timing>& timings : series) {
    std::ranges::sort(timings, {}, &Timing::seconds);
    middles.push_back(timings[timings.size() / 2]);
  }
  return middles;
}

Timing Bench::time_command(const std::vector<std::string>& command, int worst_status) const {
  std::istringstream figures(in_child([&] {
    double first = 0;
    const double seconds = seconds_of([&] { first = run_quietly(command, worst_status); });
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    const auto in_seconds = [](const timeval& time) {
      return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    };
    return fmt::format("{} {} {} {}", seconds, static_cast<double>(usage.ru_maxrss) * 1024 / 1e6,
                       in_seconds(usage.ru_utime) + in_seconds(usage.ru_stime), first);
  }));
  Timing timing;
  figures >> timing.seconds >> timing.megabytes >> timing.cpu_seconds >> timing.first_megabytes;
  return timing;
}

Timing Bench::time_jitrig(std::vector<std::string> arguments, bool may_fail,
                          const std::vector<std::string>& wrapper) const {
  const std::string report = file("report.json");
  arguments.insert(arguments.begin() + 1, {"--json", report, "--timeout", "0"});
  if (arguments.front() == "run") {
    arguments.insert(arguments.end(), {"--artifacts", file("artifacts")});
  }
  arguments.insert(arguments.begin(), jitrig_path());
  arguments.insert(arguments.begin(), wrapper.begin(), wrapper.end());
  Timing timing = time_command(arguments, may_fail ? 1 : 0);
  timing.instructions = std::stoull(in_child([&] {
    const Result result = parse_json_report(read_text_file(report), report).at(0);
    const bool finished = result.status == Status::pass || result.status == Status::fail;
    if (!finished || result.instructions_checked == 0) {
      throw Error(
          fmt::format("{} did not check its work: {}", shell_command(arguments), result.reason));
    }
    return std::to_string(result.instructions_checked);
  }));
  return timing;
}

Timing Bench::time_gdb_session(const Workload& workload, const std::string& script) const {
  const std::string gdb = require_program("gdb-multiarch");
  const EngineBinding& binding = workload.target.engines();
  const std::filesystem::path socket = file("socket");
  std::filesystem::remove(socket);
  write_file(file("script"), fmt::format("set breakpoint pending on\ntarget remote {}\n{}",
                                         socket.string(), script));
  std::vector<std::string> command{require_program(binding.qemu_program), "-g", socket};
  command.insert(command.end(), binding.qemu_arguments.begin(), binding.qemu_arguments.end());
  command.push_back(workload.guest);
  const FileDescriptor nowhere = open_null_device();
  return {seconds_of([&] {
    Process qemu({.arguments = command, .errors = nowhere.get()});
    while (!std::filesystem::exists(socket) && !qemu.poll()) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    run_quietly({gdb, "-nx", "-batch", "-x", file("script"), workload.guest}, 0);
  })};
}

void Bench::report(const std::string& what, const std::string& ours, const std::string& baseline,
                   double figure, const Goal& goal) const {
  const bool is_floor = goal.bound == Goal::Bound::at_least;
  const bool is_met = is_floor ? figure >= goal.limit : figure <= goal.limit;
  fmt::print("| {} | {} | {} | {:.{}f} {} | {} {} | {} |\n", what, ours, baseline, figure,
             figure < 100 ? 2 : 0, goal.unit, is_floor ? "at least" : "at most", goal.limit,
             is_quick_ ? "not judged"
             : is_met  ? "met"
                       : "MISSED");
  std::fflush(stdout);
}

} // namespace jitrig::benchmark
