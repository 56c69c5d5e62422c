#include "harness/cli/command.hpp"
#include "harness/scenario/scenario.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig {

namespace {

class EmitCommand : public Command {
public:
  std::string summary() const override {
    return "Write a scenario's guest program, debug objects, sources and listing";
  }

  std::vector<Option> options() override {
    return {
        {.names = "SCENARIO",
         .value = &scenario_,
         .value_name = "FILE",
         .help = "A file or a bundled scenario; FILE:VARIANT picks a variant",
         .required = true},
        {.names = "-t,--target",
         .value = &target_,
         .value_name = "TARGET",
         .help = "The target to build for",
         .required = true},
        {.names = "-o,--output",
         .value = &directory_,
         .value_name = "DIR",
         .help = "The folder to write into",
         .required = true},
    };
  }

  int run() override {
    const Target& target = require_target(target_);
    const Scenario scenario = load_scenario(locate_scenario(scenario_));
    const Guest built = build_guest(scenario, target);
    write_guest_files(built, directory_);
    fmt::print("{} for {}: wrote {}, {} and listing.txt\n", printable(scenario.name),
               target.abi.name, printable((directory_ / "guest").string()),
               counted(built.objects.size(), "debug object"));
    return 0;
  }

private:
  std::filesystem::path scenario_;
  std::string target_;
  std::filesystem::path directory_;
};

} // namespace

std::unique_ptr<Command> make_emit_command() { return std::make_unique<EmitCommand>(); }

} // namespace jitrig
