#pragma once

// What the benchmarks share. Each measures jitrig beside its baseline, and prints a line for each
// goal. docs/performance.md gives the method.

#include "harness/report/result.hpp"
#include "harness/support/files.hpp"
#include "targets/target.hpp"

#include <algorithm>
#include <array>
#include <functional>

namespace jitrig::benchmark {

struct Timing {
  double seconds = 0;
  double megabytes = 0; ///< The peak resident size of the largest process.
  std::uint64_t instructions = 0;
  double cpu_seconds = 0;     ///< Of all the processes.
  double first_megabytes = 0; ///< The peak resident size of the process that was started.

  double rate() const { return static_cast<double>(instructions) / seconds; }
};

/// A guest that `jitrig emit` would write, with its scenario.
struct Workload {
  const Target& target;
  std::filesystem::path scenario{};
  std::filesystem::path guest{};
  Address end = 0; ///< Reached once, when the scenario's last action is over.
};

struct Goal {
  enum class Bound : std::uint8_t { at_least, at_most };

  Bound bound = Bound::at_least;
  double limit = 0;
  std::string unit = "times";
};

/// Runs commands, and throws `Error` when one does not do the work that it is timed for.
class Bench {
public:
  /// A quick run does a hundredth of the work once, to show that the benchmarks run.
  explicit Bench(bool is_quick) : is_quick_(is_quick) {}

  std::uint64_t scaled(std::uint64_t count) const { return is_quick_ ? count / 100 : count; }
  std::filesystem::path file(const std::string& name) const { return folder_.path() / name; }

  Workload build(const std::string& name, const std::string& target,
                 const std::string& scenario) const;

  /// The median of five runs of each. They take turns, so that a change in the machine's speed
  /// falls on all alike.
  template <typename... Runs> auto medians(const Runs&... runs) const {
    std::array<Timing, sizeof...(runs)> timings;
    std::ranges::copy(take_turns({runs...}), timings.begin());
    return timings;
  }
  /// Discards the output. Any exit status up to `worst_status` will do.
  Timing time_command(const std::vector<std::string>& command, int worst_status = 0) const;
  /// `jitrig run` or `jitrig check`, which must check some instructions and pass, or with
  /// `may_fail` give findings.
  Timing time_jitrig(std::vector<std::string> arguments, bool may_fail = false,
                     const std::vector<std::string>& wrapper = {}) const;
  /// Plain QEMU and GDB, from the start of one to the end of both. GDB connects and runs `script`.
  Timing time_gdb_session(const Workload& workload, const std::string& script) const;

  void report(const std::string& what, const std::string& ours, const std::string& baseline,
              double figure, const Goal& goal) const;

private:
  std::vector<Timing> take_turns(const std::vector<std::function<Timing()>>& runs) const;

  bool is_quick_;
  TemporaryDirectory folder_;
};

double seconds_of(const std::function<void()>& work);
/// Keeps the memory that `work` takes out of this process, whose size its children inherit.
std::string in_child(const std::function<std::string()>& work);
/// Throws `Unsupported` when it is missing.
std::string require_program(const std::string& name);
std::filesystem::path jitrig_path();
/// A file in benchmarks/programs.
std::string program_source(const std::string& name);

void oracle_speed(const Bench& bench);
void cpython(const Bench& bench);
void julia(const Bench& bench);
void php(const Bench& bench);
void postgresql(const Bench& bench);
void c_on_each_target(const Bench& bench);
void extra_readers(const Bench& bench);
void walks(const Bench& bench);
void lockstep(const Bench& bench);
void live_threads(const Bench& bench);
void process_starts(const Bench& bench);
void oracle_in_qemu(const Bench& bench);
void call_depth(const Bench& bench);
void gdb_cell(const Bench& bench);
void long_luajit_run(const Bench& bench);
void luajit_targets(const Bench& bench);
void many_objects(const Bench& bench);
void many_published(const Bench& bench);
void one_address(const Bench& bench);
void reloads(const Bench& bench);
void abandoned_fibers(const Bench& bench);
void many_fibers(const Bench& bench);
void many_sections(const Bench& bench);
void many_rows(const Bench& bench);
void lint_libraries(const Bench& bench);
void dump_rows(const Bench& bench);
void emit_object(const Bench& bench);
void batched_registration(const Bench& bench);
void wrapped_build(const Bench& bench);
void native_engine(const Bench& bench);

} // namespace jitrig::benchmark
