// Real programs, and many or large objects.

#include "benchmarks/benchmark.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>
#include <jitrig/emit.hpp>

namespace jitrig::benchmark {
namespace {

using enum Goal::Bound;

std::string in_seconds(const Timing& timing) { return fmt::format("{:.2f} s", timing.seconds); }
std::string in_megabytes(const Timing& timing) {
  return fmt::format("{:.0f} MB", timing.megabytes);
}

std::string luajit_for(const std::string& target) {
  return require_program(jitrig_path().parent_path() / "luajit" / ("luajit-" + target));
}

std::filesystem::path libllvm() {
  for (const auto& folder : std::filesystem::directory_iterator("/usr/lib")) {
    std::error_code ignored;
    if (std::filesystem::path path = folder.path() / "libLLVM.so.19.1"; exists(path, ignored)) {
      return path;
    }
  }
  throw Unsupported("libLLVM is missing: install libllvm19");
}

/// Registers `count` functions, in an object each or all in one, and calls the last.
Workload build_functions(const Bench& bench, std::uint64_t count, bool batched) {
  return bench.build(fmt::format("functions-{}-{}", count, batched), "x86_64",
                     fmt::format(R"(
[function.F]
count = {0}
frame = {{ saves = 1 }}
body = [ {{ line = 2, add = 1 }} ]
{1}
[[step]]
register = "{2}"

[[step]]
call = "F_{0}"
)",
                                 count, batched ? "[object.ALL]\nfunctions = \"F\"" : "",
                                 batched ? "ALL" : "F"));
}

} // namespace

void long_luajit_run(const Bench& bench) {
  write_file(bench.file("hot.lua"), fmt::format(R"(
local total = 0
for step = 1, {} do
  total = (total * 31 + step) % 1000003
  if step % 16 == 0 then total = total + 7 end
end
)",
                                                bench.scaled(7'000'000)));
  const auto [timing] = bench.medians([&] {
    return bench.time_jitrig({"check", "--", luajit_for("x86_64"), bench.file("hot.lua")}, true);
  });
  const std::uint64_t instructions = timing.instructions;
  if (instructions < bench.scaled(100'000'000)) {
    throw Error(fmt::format("LuaJIT ran only {} instructions in traces", instructions));
  }
  const std::string what =
      fmt::format("`check` on LuaJIT, {} M instructions in traces", instructions / 1'000'000);
  bench.report(what + ": time", in_seconds(timing), "", timing.seconds, {at_most, 60, "s"});
  bench.report(what + ": memory", in_megabytes(timing), "", timing.megabytes, {at_most, 500, "MB"});
}

void luajit_targets(const Bench& bench) {
  const std::string program = JITRIG_SOURCE_DIR "/harness/check/programs/traces.lua";
  for (const std::string target : {"x86_64", "aarch64", "arm", "ppc"}) {
    const auto [timing] = bench.medians(
        [&] { return bench.time_jitrig({"check", "--", luajit_for(target), program}, true); });
    bench.report("`check` on LuaJIT's side traces, " + target, in_seconds(timing), "",
                 timing.seconds, {at_most, 10, "s"});
  }
}

void many_objects(const Bench& bench) {
  const auto check = [&](std::uint64_t count) {
    return [&bench, guest = build_functions(bench, count, false).guest] {
      return bench.time_jitrig({"check", "--", guest});
    };
  };
  const std::uint64_t count = bench.scaled(10'000);
  const auto [few, many] = bench.medians(check(count), check(count * 10));
  const std::string what = fmt::format("`check` with {} objects", count * 10);
  const std::string baseline = fmt::format("{} objects, ", count);
  bench.report(what + ": time", in_seconds(many), baseline + in_seconds(few),
               many.seconds / few.seconds, {at_most, 12});
  bench.report(what + ": memory", in_megabytes(many), baseline + in_megabytes(few),
               many.megabytes / few.megabytes, {at_most, 12});
}

void many_fibers(const Bench& bench) {
  const std::string program = bench.file("fibers");
  bench.time_command({require_program("gcc"), "-O1", program_source("fibers.c"), "-o", program});
  const auto check = [&](std::uint64_t fibers, std::uint64_t switches) {
    return [&, fibers, switches] {
      return bench.time_jitrig({"check", "--function", "fiber", "--", program,
                                std::to_string(fibers), std::to_string(switches)},
                               true);
    };
  };
  const std::uint64_t count = bench.scaled(100'000);
  const std::uint64_t switches = bench.scaled(2'000'000);
  const auto [few_idle, few, many_idle, many] =
      bench.medians(check(10, 0), check(10, switches), check(count, 0), check(count, switches));
  const auto each = [&](const Timing& busy, const Timing& idle) {
    return (busy.cpu_seconds - idle.cpu_seconds) * 1e6 / static_cast<double>(switches);
  };
  bench.report(fmt::format("A switch beside {} parked fibers", count),
               fmt::format("{:.2f} us", each(many, many_idle)),
               fmt::format("beside 10, {:.2f} us", each(few, few_idle)),
               each(many, many_idle) / each(few, few_idle), {at_most, 1.5});
  const double kilobytes =
      (many_idle.megabytes - few_idle.megabytes) * 1024 / static_cast<double>(count);
  bench.report("A parked fiber, with its two frames", fmt::format("{:.1f} KB", kilobytes), "",
               kilobytes, {at_most, 2, "KB"});
}

void lint_libraries(const Bench& bench) {
  // Both get the same files, and run once, since they take many minutes.
  const std::string files = fmt::format("find /usr/lib -type f -name '*.so*' ! -path '*/debug/*' | "
                                        "sort | awk 'NR % {} == 0' | xargs -d '\\n' ",
                                        bench.scaled(100) == 1 ? 1000 : 10);
  const Timing objdump = bench.time_command(
      {"sh", "-c", files + shell_quote(require_program("objdump")) + " -d"}, 123);
  const Timing lint = bench.time_command(
      {"sh", "-c", files + shell_quote(jitrig_path().string()) + " dump --lint"}, 123);
  bench.report("`dump --lint` of every tenth library: CPU time",
               fmt::format("{:.0f} s, {}", lint.cpu_seconds, in_megabytes(lint)),
               fmt::format("`objdump -d`, {:.0f} s", objdump.cpu_seconds),
               lint.cpu_seconds / objdump.cpu_seconds, {at_most, 1});
}

void dump_rows(const Bench& bench) {
  const auto time = [&](const std::vector<std::string>& command) {
    return [&bench, command] { return bench.time_command(command); };
  };
  const std::string library = libllvm();
  const auto [readelf, dump] =
      bench.medians(time({require_program("readelf"), "--debug-dump=frames-interp", library}),
                    time({jitrig_path(), "dump", "--rows", library}));
  bench.report("`dump --rows` of libLLVM: speed", in_seconds(dump),
               "readelf, " + in_seconds(readelf), readelf.seconds / dump.seconds, {at_least, 3});
}

void emit_object(const Bench& bench) {
  using enum FrameEvent::Kind;
  constexpr DwarfRegister rbx = 3;
  const emit::Function function{.name = "TRACE_1",
                                .address = 0x10000,
                                .size = 64,
                                .file = "x.lua",
                                .lines = {{0, 1}, {8, 2}, {32, 3}},
                                .events = {{1, def_cfa_offset, 0, 16},
                                           {1, offset, rbx, -16},
                                           {63, def_cfa_offset, 0, 8},
                                           {63, restore, rbx}}};
  const emit::SourceType word{.name = "long", .size = 8};
  emit::Function optimised = function;
  for (std::uint32_t index = 0; index < 10; ++index) {
    using enum emit::VariableLocation::Kind;
    const std::uint64_t start = 1 + 3 * index;
    optimised.scopes.push_back({.name = fmt::format("callee_{}", index),
                                .ranges = {{start, start + 3}, {start + 32, start + 35}},
                                .call_line = 2});
    optimised.variables.push_back({"argument", &word, {{0, in_frame, 0, -24}}, index + 1, true});
    optimised.variables.push_back({"local", &word, {{start, in_register, rbx}, {63}}, index + 1});
  }
  const std::uint64_t count = bench.scaled(200'000);
  const auto time_each = [&](const emit::Function& described) {
    const auto write_all = [&] {
      for (std::uint64_t index = 0; index < count; ++index) {
        Bytes object; // A JIT keeps each object, so each needs memory of its own.
        if (const emit::Error error = emit::write_object("x86_64", {&described, 1}, {}, object)) {
          throw Error(error.message);
        }
      }
    };
    return Timing{seconds_of(write_all) * 1e6 / static_cast<double>(count)};
  };
  const auto [plain, rich] =
      bench.medians([&] { return time_each(function); }, [&] { return time_each(optimised); });
  bench.report("Emitting a one-function object", fmt::format("{:.2f} us", plain.seconds), "",
               plain.seconds, {at_most, 2, "us"});
  bench.report("The same with 10 inlined calls and 20 variables",
               fmt::format("{:.2f} us", rich.seconds),
               fmt::format("Without, {:.2f} us", plain.seconds), rich.seconds / plain.seconds,
               {at_most, 20});
}

void batched_registration(const Bench& bench) {
  const std::uint64_t count = bench.scaled(10'000);
  // Once each, because GDB takes minutes over separate objects.
  const auto session = [&](bool batched) {
    const Workload workload = build_functions(bench, count, batched);
    return bench.time_gdb_session(
        workload, fmt::format("break *{:#x}\ncontinue\ninfo address F_1\ninfo address F_{}\nkill\n",
                              workload.end, count));
  };
  const Timing batched = session(true);
  const Timing separate = session(false);
  bench.report(fmt::format("Registering {} functions under GDB, batched: speed", count),
               in_seconds(batched), "an object each, " + in_seconds(separate),
               separate.seconds / batched.seconds, {at_least, 20});
}

} // namespace jitrig::benchmark
