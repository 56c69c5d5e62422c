#include "harness/cli/tool_options.hpp"
#include "harness/runner/interactive.hpp"
#include "harness/scenario/scenario.hpp"
#include "harness/support/error.hpp"

namespace jitrig {
namespace {

class DebugCommand final : public Command {
public:
  std::string summary() const override {
    return "Attach an interactive debugger to a scenario's guest";
  }

  std::vector<Option> options() override {
    return with_tool_options(
        {
            {"SCENARIO", &scenario_, "FILE", "A scenario, or SCENARIO:VARIANT", true},
            {"ARGUMENT", &interactive_.debugger_arguments, "ARGUMENT",
             "After --: for the debugger"},
            {"--target", &target_, "TARGET", "The target to build the guest for", true},
            {"--engine",
             &engine_,
             "NAME",
             "The engine; qemu by default",
             false,
             {"qemu", "unicorn"}},
            {"--debugger",
             &debugger_,
             "NAME",
             "The debugger; gdb by default",
             false,
             {"gdb", "lldb"}},
            {"--first-wrong", &interactive_.first_wrong, "",
             "Stop at the first instruction whose unwind row is wrong"},
            {"--direct", &options_.direct, "", "Connect the debugger straight to QEMU"},
        },
        options_.debuggers, options_.qemu_directory);
  }

  int run() override {
    if (interactive_.first_wrong && options_.direct) {
      throw Error("--first-wrong needs the oracle, which cannot watch with --direct");
    }
    require_named_tools(options_.debuggers, options_.qemu_directory);
    const Target& target = require_target(target_);
    const Scenario scenario = load_scenario(locate_scenario(scenario_));
    options_.instruction_limit = 0;
    return debug_cell({&scenario, &target, engine_, find_debugger_kind(debugger_).value()},
                      options_, interactive_);
  }

private:
  std::filesystem::path scenario_;
  std::string target_;
  std::string engine_ = "qemu";
  std::string debugger_ = "gdb";
  CellOptions options_;
  InteractiveOptions interactive_;
};

} // namespace

std::unique_ptr<Command> make_debug_command() { return std::make_unique<DebugCommand>(); }

} // namespace jitrig
