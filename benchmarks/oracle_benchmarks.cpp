// The oracle's cost for each instruction, on a loop of calls through two frames.

#include "benchmarks/benchmark.hpp"
#include "harness/engine/unicorn/cpu.hpp"
#include "harness/engine/unicorn/static_image.hpp"

#include <fmt/format.h>

#include <sstream>

namespace jitrig::benchmark {
namespace {

using enum Goal::Bound;

Workload build_loop(const Bench& bench, const std::string& target, std::uint64_t turns,
                    int depth = 0) {
  return bench.build(fmt::format("loop-{}-{}", turns, depth), target,
                     fmt::format(R"(
[function.WORK]
frame = {{ saves = 3, floating_saves = 2, locals = 48 }}
body = [ {{ add = 1, nops = 8 }}, {{ call = "helper" }}, {{ add = 1, nops = 8 }} ]

[function.LOOP]
frame = {{ saves = 2 }}
body = [ {{ repeat = {}, body = [ {{ call = "WORK" }} ] }} ]

[function.DESCEND]
frame = {{ saves = 1 }}
body = [ {{ when = "zero", call = "LOOP", return = true }}, {{ add = -1, call = "DESCEND" }} ]

[[step]]
register = ["WORK", "LOOP", "DESCEND"]

[[step]]
call = "DESCEND"
argument = {}
)",
                                 turns, depth));
}

Timing time_cell(const Bench& bench, const Workload& workload, const std::string& engine,
                 const std::string& debugger = "none") {
  return bench.time_jitrig({"run", workload.scenario, "--target", workload.target.abi.name,
                            "--engine", engine, "--debugger", debugger});
}

std::string per_second(const Timing& timing) {
  const double rate = timing.rate();
  return rate >= 1e6 ? fmt::format("{:.1f} M/s", rate / 1e6) : fmt::format("{:.0f}/s", rate);
}

/// With GDB's start-up taken off. At each step it reads the caller's pc, stack pointer and
/// callee-saved integer registers, and compares them with those of the step before.
Timing time_gdb_steps(const Bench& bench, const Workload& workload) {
  const Abi& abi = workload.target.abi;
  std::string names = "'pc', 'sp'";
  for (const RemoteRegister& reg : workload.target.engines().registers) {
    if (reg.dwarf && reg.bits <= 64 &&
        (abi.callee_saved_slots() & slot_bit(abi.slot_of(*reg.dwarf))) != 0) {
      names += ", '" + reg.name + "'";
    }
  }
  const auto session = [&](std::uint64_t steps) {
    const std::string script =
        fmt::format("source {}\nbreak WORK\ncontinue\ndelete\npython step({}, [{}])\nkill\n",
                    program_source("step.py"), steps, names);
    return bench.time_gdb_session(workload, script).seconds;
  };
  const std::uint64_t steps = std::max<std::uint64_t>(bench.scaled(1000), 100);
  return {.seconds = session(steps) - session(0), .instructions = steps};
}

/// The guest under a code hook that only reads the registers that the oracle checks.
Timing time_hook(const Workload& workload) {
  const Abi& abi = workload.target.abi;
  struct Reader {
    UnicornCpu cpu;
    SlotMask slots;
    Address end;
    std::uint64_t count = 0;
  };
  const uc_cb_hookcode_t hook = [](uc_engine* unicorn, std::uint64_t pc, std::uint32_t,
                                   void* data) {
    Reader& reader = *static_cast<Reader*>(data);
    reader.cpu.forget_registers();
    reader.cpu.registers(reader.slots);
    ++reader.count;
    if (pc == reader.end) {
      uc_emu_stop(unicorn);
    }
  };
  const auto run = [&] {
    const StaticImage image(abi, {.program = workload.guest});
    Reader reader{UnicornCpu(workload.target),
                  abi.callee_saved_slots() | slot_bit(abi.slot_of(abi.stack_pointer)) |
                      slot_bit(abi.slot_of(abi.return_column)),
                  workload.end};
    uc_engine* unicorn = reader.cpu.handle();
    for (const StaticImage::Region& region : image.regions()) {
      const AddressRange range = region.mapping.range;
      check_unicorn(
          uc_mem_map_ptr(unicorn, range.begin, range.size(), UC_PROT_ALL, region.pages.data()),
          "map the guest");
    }
    reader.cpu.set_register(abi.slot_of(abi.stack_pointer), image.stack_pointer());
    uc_hook handle = 0;
    check_unicorn(
        uc_hook_add(unicorn, &handle, UC_HOOK_CODE, reinterpret_cast<void*>(hook), &reader, 1, 0),
        "add a hook");
    const double seconds = seconds_of(
        [&] { check_unicorn(uc_emu_start(unicorn, image.entry(), 0, 0, 0), "run the guest"); });
    return fmt::format("{} {}", seconds, reader.count);
  };
  Timing timing;
  std::istringstream(in_child(run)) >> timing.seconds >> timing.instructions;
  return timing;
}

} // namespace

void oracle_speed(const Bench& bench) {
  for (const std::string target : {"x86_64", "aarch64"}) {
    const Workload loop = build_loop(bench, target, bench.scaled(500'000));
    const Workload longer = build_loop(bench, target, bench.scaled(5'000'000));
    const auto [gdb, hook, run, check] = bench.medians(
        [&] { return time_gdb_steps(bench, loop); }, [&] { return time_hook(loop); },
        [&] { return time_cell(bench, loop, "unicorn"); },
        [&] { return bench.time_jitrig({"check", "--function", "*", "--", longer.guest}); });
    bench.report("Hot loop in `check`, " + target, per_second(check),
                 "GDB stepping, " + per_second(gdb), check.rate() / gdb.rate(), {at_least, 20'000});
    bench.report("Hot loop on Unicorn, " + target, per_second(run),
                 "Unicorn hook, " + per_second(hook), hook.rate() / run.rate(), {at_most, 3});
  }
}

void oracle_in_qemu(const Bench& bench) {
  const Workload loop = build_loop(bench, "ppc64le", bench.scaled(300));
  const auto [gdb, ours] = bench.medians([&] { return time_gdb_steps(bench, loop); },
                                         [&] { return time_cell(bench, loop, "qemu"); });
  bench.report("Oracle in QEMU, ppc64le: rate", per_second(ours),
               "GDB stepping, " + per_second(gdb), ours.rate() / gdb.rate(), {at_least, 3});
}

void call_depth(const Bench& bench) {
  const auto run_at = [&](int depth) {
    return [&bench, loop = build_loop(bench, "x86_64", bench.scaled(500'000), depth)] {
      return time_cell(bench, loop, "unicorn");
    };
  };
  const auto [shallow, deep] = bench.medians(run_at(10), run_at(1000));
  bench.report("Oracle at call depth 1,000: time", per_second(deep),
               "depth 10, " + per_second(shallow), shallow.rate() / deep.rate(), {at_most, 2});
}

void gdb_cell(const Bench& bench) {
  const Workload workload = bench.build("cell", "x86_64", R"(
[function.TRACE]
file = "x.lua"
frame = { saves = 3, locals = 48 }
body = [ { line = 2 }, { line = 3, call = "helper" } ]

[[step]]
break = "TRACE"

[[step]]
register = "TRACE"

[[step]]
call = "TRACE"
stop = "x.lua:2"
backtrace = ["TRACE x.lua:2", "interpreter", "main"]
)");
  const Workload loop =
      build_loop(bench, "x86_64", std::max<std::uint64_t>(bench.scaled(300), 100));
  const auto [bare, cell, oracle_alone] = bench.medians(
      [&] {
        return bench.time_gdb_session(workload, "break TRACE\ncontinue\nbacktrace\ncontinue\n");
      },
      [&] { return time_cell(bench, workload, "qemu", "gdb"); },
      [&] { return time_cell(bench, loop, "qemu"); });
  const double oracle = static_cast<double>(cell.instructions) / oracle_alone.rate();
  bench.report("A cell with GDB, less the oracle: time",
               fmt::format("{:.3f} s, less {:.3f} s", cell.seconds, oracle),
               fmt::format("bare QEMU and GDB, {:.3f} s", bare.seconds),
               (cell.seconds - oracle) / bare.seconds, {at_most, 1.3});
}

} // namespace jitrig::benchmark
