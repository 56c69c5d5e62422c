#include "harness/runner/interactive.hpp"

#include "harness/debugger/dialogue.hpp"
#include "harness/debugger/gdb/gdb.hpp"
#include "harness/debugger/lldb/lldb.hpp"
#include "harness/runner/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Whether a debugger's command line takes it as one name, with no quoting.
bool is_plain_location(std::string_view text) {
  return !text.starts_with('-') && std::ranges::all_of(text, [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("_.:/-").find(static_cast<char>(character)) != std::string_view::npos;
  });
}

/// Commands for the scenario's breakpoints, which read the same in both debuggers but for the
/// mark of an address.
std::vector<std::string> breakpoint_commands(const Plan& plan, const GuestLayout& layout,
                                             std::string_view address_mark) {
  std::vector<std::string> commands;
  const auto add_by_address = [&](const std::string& position) {
    try {
      commands.push_back(fmt::format("b {}{:#x}", address_mark, layout.address_of(position)));
    } catch (const Error& error) {
      fmt::print(stderr, "jitrig: no breakpoint: {}\n", error.what());
    }
  };
  for (const Step& step : plan.steps) {
    for (const std::string& location : step.breakpoints) {
      if (is_plain_location(location)) {
        commands.push_back("b " + location);
      } else {
        add_by_address(location);
      }
    }
    std::ranges::for_each(step.address_breakpoints, add_by_address);
  }
  return commands;
}

ProcessOptions attached_debugger(DebuggerKind kind, const CellOptions& options, const Plan& plan,
                                 const GuestLayout& layout) {
  const std::filesystem::path program = require_debugger(kind, options.debuggers);
  const bool is_gdb = kind == DebuggerKind::gdb;
  ProcessOptions process = is_gdb ? gdb_process(program, {}) : lldb_process(program);
  process.directory = options.work_directory;
  process.arguments.emplace_back("guest");
  std::vector<std::string> commands =
      is_gdb ? std::vector{fmt::format("target remote {}", SocketAlias::name)}
             : std::vector<std::string>{"target modules load --file guest --slide 0",
                                        "process connect " + lldb_url()};
  std::ranges::copy(breakpoint_commands(plan, layout, is_gdb ? "*" : ""),
                    std::back_inserter(commands));
  for (const std::string& command : commands) {
    process.arguments.insert(process.arguments.end(), {is_gdb ? "-ex" : "-o", command});
  }
  return process;
}

void go_to_first_wrong(const Cell& cell, const CellOptions& options, Stage& stage,
                       const GuestLayout& layout) {
  if (const auto end = stage.run_alone_until_wrong()) {
    throw Error(fmt::format("no instruction is wrong: the guest ran until it {}", describe(*end)));
  }
  // Findings are drawn from a whole run, so another guest makes that run.
  CellOptions elsewhere = options;
  elsewhere.work_directory.clear();
  for (const Finding& finding :
       run_cell({cell.scenario, cell.target, cell.engine, DebuggerKind::none}, elsewhere)
           .findings) {
    fmt::print("{}: {}: {}\n", printable(finding.function), finding.code,
               printable(finding.message));
  }
  fmt::print("Stopped at {}, where the unwind table first gives a wrong caller.\n",
             printable(layout.describe(stage.pc())));
  for (const TrueCaller& caller : stage.true_callers()) {
    fmt::print("  true caller: {:#x} {}, sp = {:#x}\n", caller.return_address,
               printable(layout.describe(caller.return_address)), caller.sp);
  }
}

} // namespace

int debug_cell(const Cell& cell, const CellOptions& options,
               const InteractiveOptions& interactive) {
  const Guest guest = build_guest(*cell.scenario, *cell.target);
  const Plan& plan = *cell.scenario->plan_for(*cell.target);
  const GuestLayout layout(plan, guest);
  require_stage(cell, options, plan);
  const DebuggerProbe probe = probe_debugger(cell.debugger, {&cell.target, 1}, options.debuggers);
  if (!probe.gaps.at(0).empty()) {
    throw Unsupported(probe.gaps[0]);
  }

  const TemporaryDirectory directory;
  CellOptions resolved = options;
  resolved.work_directory = directory.path();
  write_guest_files(guest, directory.path());
  const std::unique_ptr<Stage> stage = start_stage(cell, resolved, plan, guest);
  if (interactive.first_wrong) {
    go_to_first_wrong(cell, resolved, *stage, layout);
  } else {
    fmt::print("The guest is at its first instruction, with the scenario's breakpoints set.\n");
  }
  std::fflush(stdout);

  ProcessOptions debugger = attached_debugger(cell.debugger, resolved, plan, layout);
  std::ranges::copy(interactive.debugger_arguments, std::back_inserter(debugger.arguments));
  const SocketAlias alias(stage->admit_debugger(), directory.path());
  const TerminalHandover handover;
  const ProcessEnd end = Process(debugger).wait();
  stage->dismiss_debugger();
  if (end.signal != 0) {
    throw Error("the debugger " + end.describe());
  }
  return end.exit_status;
}

} // namespace jitrig
