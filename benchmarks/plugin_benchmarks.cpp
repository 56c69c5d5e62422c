// What `check` costs, beside the same QEMU with no plugin.

#include "benchmarks/benchmark.hpp"
#include "harness/relay/program.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/process.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace jitrig::benchmark {
namespace {

using Command = std::vector<std::string>;

struct Job {
  std::string what{};
  Command command{};
  Command choice{};
  const Target* target = find_target("x86_64");
  Command wrapper{}; ///< Goes before QEMU, and before jitrig.
};

Command joined(std::initializer_list<Command> parts) {
  Command all;
  for (const Command& part : parts) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

/// Alone, then checked.
std::array<Timing, 2> time_job(const Bench& bench, const Job& job) {
  const std::string qemu =
      require_program(our_qemu(*job.target, jitrig_path().parent_path() / "bundled-qemu"));
  return bench.medians(
      [&] { return bench.time_command(joined({job.wrapper, {qemu}, job.command})); },
      [&] {
        return bench.time_jitrig(joined({{"check"}, job.choice, {"--"}, job.command}), true,
                                 job.wrapper);
      });
}

/// With `allowance`, that many seconds are quick enough, whatever the ratio.
void report_time(const Bench& bench, const Job& job, const std::array<Timing, 2>& timings,
                 double times, double allowance = 0) {
  const auto& [alone, checked] = timings;
  const double ratio = checked.cpu_seconds / alone.cpu_seconds;
  const bool is_allowed = ratio > times && checked.cpu_seconds <= allowance;
  bench.report(
      job.what + ": CPU time",
      fmt::format("{:.2f} s, {} instructions", checked.cpu_seconds, checked.instructions),
      fmt::format("QEMU, {:.2f} s", alone.cpu_seconds), is_allowed ? checked.cpu_seconds : ratio,
      is_allowed ? Goal{Goal::Bound::at_most, allowance, "s"} : Goal{Goal::Bound::at_most, times});
}

void compare_jit(const Bench& bench, const Job& job) {
  const auto timings = time_job(bench, job);
  report_time(bench, job, timings, 3, 1);
  const auto& [alone, checked] = timings;
  const double both = checked.megabytes + checked.first_megabytes;
  bench.report(job.what + ": memory", fmt::format("{:.0f} MB", both),
               fmt::format("QEMU, {:.0f} MB", alone.megabytes), both - alone.megabytes,
               {Goal::Bound::at_most, 200, "MB more"});
}

} // namespace

void cpython(const Bench& bench) {
  const Command command{require_program("/usr/bin/python3"), program_source("interpreter.py")};
  for (const auto& [function, times] :
       {std::pair{"Py_FinalizeEx", 1.5}, {"_PyEval_EvalFrameDefault", 6}, {"*", 7}}) {
    const Job job{fmt::format("CPython, `{}`", function), command, {"--function", function}};
    report_time(bench, job, time_job(bench, job), times);
  }
}

void julia(const Bench& bench) {
  compare_jit(bench, {.what = "Julia",
                      .command = {require_program("julia"), program_source("hot.jl")},
                      .wrapper = {"env", "ENABLE_GDBLISTENER=1"}});
}

void php(const Bench& bench) {
  compare_jit(bench, {"PHP",
                      {require_program("php"), "-n", "-dzend_extension=opcache",
                       "-dopcache.enable_cli=1", "-dopcache.jit=function",
                       "-dopcache.jit_buffer_size=16M", "-dopcache.jit_debug=0x100",
                       "-dopcache.file_update_protection=0", program_source("hot.php")}});
}

void postgresql(const Bench& bench) {
  const std::string answer =
      run_program({.arguments = {require_program("pg_config"), "--bindir"}}).output;
  const std::string programs = answer.substr(0, answer.find('\n'));
  // It refuses to run as root.
  const Command as_user = geteuid() == 0 ? Command{"unshare", "--user"} : Command{};
  bench.time_command(
      joined({as_user, {require_program(programs + "/initdb"), "--no-sync", bench.file("data")}}));
  write_file(bench.file("query"),
             std::string_view("select sum(n * 3 + 1) from generate_series(1, 100000) n\n"));
  compare_jit(
      bench,
      {.what = "PostgreSQL",
       .command = {programs + "/postgres", "--single", "-D", bench.file("data"), "-c",
                   "jit_above_cost=0", "-c", "jit_debugging_support=on", "postgres"},
       .wrapper = joined({as_user, {"sh", "-c", R"(exec "$@" < "$0")", bench.file("query")}})});
}

void c_on_each_target(const Bench& bench) {
  const std::string scenario =
      fmt::format(R"(
[function.mixed]
flags = ["-O2"]
c = '''
{}'''

[[step]]
register = "mixed"

[[step]]
call = "mixed"
argument = {}
)",
                  read_text_file(program_source("mixed.c")), bench.scaled(1000));
  for (const Target* target : all_targets()) {
    const Job job{"C on " + target->abi.name,
                  {bench.build("mixed", target->abi.name, scenario).guest},
                  {"--function", "*"},
                  target};
    report_time(bench, job, time_job(bench, job), 8);
  }
}

void extra_readers(const Bench& bench) {
  const auto time = [&](const std::string& name, std::string_view sections) {
    write_file(bench.file(name + ".c"),
               fmt::format("__asm__(\".cfi_sections {}\");\n{}int main(void) {{ mixed({}); }}\n",
                           sections, read_text_file(program_source("mixed.c")),
                           bench.scaled(1000)));
    bench.time_command(
        {require_program("gcc"), "-O2", bench.file(name + ".c"), "-o", bench.file(name)});
    return [&bench, name] {
      return bench.time_jitrig({"check", "--module", name, "--", bench.file(name)}, true);
    };
  };
  const auto [one, all] =
      bench.medians(time("one", ".eh_frame"), time("all", ".eh_frame, .debug_frame"));
  bench.report("C with a second table for debuggers: CPU time",
               fmt::format("{:.2f} s", all.cpu_seconds),
               fmt::format("One table, {:.2f} s", one.cpu_seconds),
               all.cpu_seconds / one.cpu_seconds, {Goal::Bound::at_most, 1.2});
}

void live_threads(const Bench& bench) {
  bench.time_command({require_program("gcc"), "-O2", "-pthread", program_source("threads.c"), "-o",
                      bench.file("threads")});
  const std::string count = std::to_string(bench.scaled(600));
  const Job job{count + " live threads", {bench.file("threads"), count}, {"--function", "work"}};
  report_time(bench, job, time_job(bench, job), 3, 1);
}

void process_starts(const Bench& bench) {
  constexpr int count = 50;
  const std::string qemu = require_program(
      our_qemu(*find_target("x86_64"), jitrig_path().parent_path() / "bundled-qemu"));
  // QEMU alone follows no `exec`, so there the shell runs natively, and starts a QEMU each time.
  const auto repeat = [](int times, const Command& command) {
    const std::string script =
        fmt::format(R"(i=0; while [ $((i+=1)) -le {} ]; do "$@"; done)", times);
    return joined({{"/bin/sh", "-c", script, "sh"}, command});
  };
  const auto check = [&](int times) {
    return bench.time_command(
        joined({{jitrig_path(), "check", "--"}, repeat(times, {"/bin/true"})}),
        exit_status::nothing_checked);
  };
  const auto [alone, with, without] =
      bench.medians([&] { return bench.time_command(repeat(count, {qemu, "/bin/true"})); },
                    [&] { return check(count); }, [&] { return check(0); });
  const double added = with.cpu_seconds - without.cpu_seconds;
  bench.report("Starting a process that has nothing to check: CPU time",
               fmt::format("{:.1f} ms", 1000 * added / count),
               fmt::format("QEMU, {:.1f} ms", 1000 * alone.cpu_seconds / count),
               added / alone.cpu_seconds, {Goal::Bound::at_most, 2});
}

} // namespace jitrig::benchmark
