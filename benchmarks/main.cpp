#include "benchmarks/benchmark.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::benchmark {
namespace {

using Benchmark = std::pair<std::string_view, void (*)(const Bench&)>;

constexpr Benchmark all_benchmarks[] = {{"oracle", oracle_speed},
                                        {"python", cpython},
                                        {"julia", julia},
                                        {"php", php},
                                        {"postgresql", postgresql},
                                        {"targets", c_on_each_target},
                                        {"readers", extra_readers},
                                        {"threads", live_threads},
                                        {"starts", process_starts},
                                        {"walks", walks},
                                        {"lockstep", lockstep},
                                        {"qemu", oracle_in_qemu},
                                        {"depth", call_depth},
                                        {"cell", gdb_cell},
                                        {"luajit-long", long_luajit_run},
                                        {"luajit-targets", luajit_targets},
                                        {"objects", many_objects},
                                        {"published", many_published},
                                        {"churn", one_address},
                                        {"reload", reloads},
                                        {"abandoned", abandoned_fibers},
                                        {"fibers", many_fibers},
                                        {"sections", many_sections},
                                        {"rows", many_rows},
                                        {"lint", lint_libraries},
                                        {"dump", dump_rows},
                                        {"emit", emit_object},
                                        {"batch", batched_registration},
                                        {"wrapped", wrapped_build},
                                        {"native", native_engine}};

int refuse_usage() {
  std::vector<std::string> names;
  for (const auto& [name, run] : all_benchmarks) {
    names.emplace_back(name);
  }
  fmt::print(stderr, "usage: benchmark [--quick] [NAME...]\nThe names are {}.\n",
             join_as_prose(names));
  return exit_status::trouble;
}

int run_benchmarks(std::vector<std::string> names) {
  const Bench bench(std::erase(names, "--quick") != 0);
  for (const std::string& name : names) {
    if (std::ranges::count(all_benchmarks, name, &Benchmark::first) == 0) {
      return refuse_usage();
    }
  }
  fmt::print("| What | jitrig | Baseline | Figure | Goal | |\n|---|---|---|---|---|---|\n");
  int status = exit_status::held;
  for (const auto& [name, run] : all_benchmarks) {
    std::fflush(stdout);
    try {
      if (names.empty() || std::ranges::count(names, name) != 0) {
        run(bench);
      }
    } catch (const std::exception& error) {
      const bool is_missing = dynamic_cast<const Unsupported*>(&error) != nullptr;
      fmt::print(stderr, "{} {}: {}\n", is_missing ? "UNSUPPORTED" : "ERROR", name, error.what());
      status = exit_status::trouble;
    }
  }
  return status;
}

} // namespace
} // namespace jitrig::benchmark

int main(int argc, char** argv) { // NOLINT(bugprone-exception-escape)
  return jitrig::benchmark::run_benchmarks({argv + 1, argv + argc});
}
