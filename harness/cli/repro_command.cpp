#include "harness/cli/command.hpp"
#include "harness/report/verdict.hpp"
#include "harness/repro/bundle.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

class ReproCommand final : public Command {
public:
  std::string summary() const override {
    return "Write a folder that shows a scenario's bug with only QEMU and GDB";
  }

  std::vector<Option> options() override {
    return {
        {"SCENARIO", &scenario_, "FILE", "A scenario, or SCENARIO:VARIANT", true},
        {"--target", &target_, "TARGET", "The target to build it for", true},
        {"-o,--output", &directory_, "DIR", "A new or empty folder, or an earlier bundle", true},
        {"--gdb", &bundle_.gdb, "PATH", "The GDB to try the bundle with"},
        {"--qemu-dir", &bundle_.qemu_directory, "DIR", "The folder of the QEMU to use"}};
  }

  int run() override {
    const Target& target = require_target(target_);
    const Scenario scenario = load_scenario(locate_scenario(scenario_));
    const repro::BundleOutcome outcome = write_bundle(scenario, target, directory_, bundle_);
    const std::string script = printable(shell_quote((directory_ / "run.sh").string()));
    if (!outcome.differences.empty()) {
      fmt::print("{} shows the bug, at {}:\n  {}\n", script, outcome.place,
                 join(outcome.differences, "\n  "));
      return exit_status::held;
    }
    fmt::print("{} exits 0: GDB agrees with execution at {}\n", script,
               counted(outcome.stops, "stop"));
    for (const Finding& finding : outcome.findings) {
      fmt::print("  this GDB does not show that in {}, {}\n", printable(finding.function),
                 printable(finding.message));
    }
    return exit_status::held;
  }

private:
  std::filesystem::path scenario_;
  std::string target_;
  std::filesystem::path directory_;
  repro::BundleOptions bundle_{.version = JITRIG_VERSION};
};

} // namespace

std::unique_ptr<Command> make_repro_command() { return std::make_unique<ReproCommand>(); }

} // namespace jitrig
