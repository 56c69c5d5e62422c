#include "harness/cli/tool_options.hpp"
#include "harness/report/verdict.hpp"
#include "harness/repro/bundle.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

class ReproCommand final : public Command {
public:
  std::string summary() const override {
    return "Write a folder that shows a scenario's bug with only QEMU and a debugger";
  }

  std::vector<Option> options() override {
    return with_tool_options(
        {{"SCENARIO", &scenario_, "FILE", "A scenario, or SCENARIO:VARIANT", true},
         {"--target", &target_, "TARGET", "The target to build it for", true},
         {"-o,--output", &directory_, "DIR", "A new or empty folder, or an earlier bundle", true},
         {"--debugger",
          &debugger_,
          "NAME",
          "The debugger; gdb by default",
          false,
          {"gdb", "lldb"}}},
        bundle_.programs, bundle_.qemu_directory);
  }

  int run() override {
    bundle_.debugger = find_debugger_kind(debugger_).value();
    const std::string title = title_of(bundle_.debugger);
    const Target& target = require_target(target_);
    const Scenario scenario = load_scenario(locate_scenario(scenario_));
    const repro::BundleOutcome outcome = write_bundle(scenario, target, directory_, bundle_);
    const std::string script = printable(shell_quote((directory_ / "run.sh").string()));
    if (!outcome.differences.empty()) {
      fmt::print("{} shows the bug, at {}:\n  {}\n", script, outcome.place,
                 join(outcome.differences, "\n  "));
      return exit_status::held;
    }
    fmt::print("{} exits 0: {} agrees with execution at {}\n", script, title,
               counted(outcome.stops, "stop"));
    for (const Finding& finding : outcome.findings) {
      fmt::print("  this {} does not show that in {}, {}\n", title, printable(finding.function),
                 printable(finding.message));
    }
    return exit_status::held;
  }

private:
  std::filesystem::path scenario_;
  std::string target_;
  std::string debugger_ = "gdb";
  std::filesystem::path directory_;
  repro::BundleOptions bundle_{.version = JITRIG_VERSION};
};

} // namespace

std::unique_ptr<Command> make_repro_command() { return std::make_unique<ReproCommand>(); }

} // namespace jitrig
