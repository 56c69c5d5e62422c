#include "harness/check/stepped_run.hpp"

#include "harness/engine/launch.hpp"
#include "harness/engine/signals.hpp"
#include "harness/relay/correspondent.hpp"
#include "harness/relay/sysroot.hpp"
#include "harness/stepping/program_watcher.hpp"

namespace jitrig {
namespace {

void step_to_end(const ResolvedProgram& program, const CheckOptions& options,
                 Correspondent& correspondent) {
  LaunchOptions launch{.program = program.path,
                       .arguments = {program.arguments.begin() + 1, program.arguments.end()},
                       .program_name = program.arguments.front(),
                       .sysroot = program.sysroot,
                       .qemu_directory = options.qemu_directory,
                       .instruction_limit = options.instruction_limit};
  for (const std::string& variable : options.environment) {
    if (variable.find(',') == std::string::npos) {
      launch.qemu_arguments.insert(launch.qemu_arguments.end(), {"-E", variable});
    } else if (variable.starts_with("LD_") || variable.starts_with("QEMU_")) {
      throw Error("an unmodified QEMU cannot keep a value with a comma from itself: " + variable);
    } else {
      launch.environment.push_back(variable);
    }
  }
  const std::unique_ptr<Engine> engine = start_qemu(*program.target, launch);
  const char* requested = std::getenv("QEMU_CPU");
  correspondent.say(message::Started{program.path, requested != nullptr ? requested : "", "",
                                     program.sysroot == correspondent.settings().sysroot});
  const Bytes auxiliary_vector = engine->auxiliary_vector();
  ProgramWatcher watcher(*engine, correspondent,
                         correspondent.oracle_options([&](message::Halted& halted) {
                           halted.auxiliary_vector = auxiliary_vector;
                           halted.program = program.path;
                           halted.sysroot = program.sysroot;
                         }),
                         program.path, [&](CodeUnit& file) {
                           file.is_system_library = file.path != program.path &&
                                                    is_system_library(file.path, program.sysroot);
                         });
  correspondent.say(message::Unchecked{std::string(stepping_limits)});
  const auto finish = [&] {
    engine->set_observer(nullptr);
    watcher.finish();
    for (std::string& sentence : engine->escapes()) {
      correspondent.say(message::Unchecked{std::move(sentence)});
    }
  };
  Stop stop;
  try {
    engine->set_observer(&watcher);
    do {
      stop = engine->resume({.signal = stop.reason == Stop::Reason::signal ? stop.signal : 0});
    } while (!stop.is_final());
  } catch (const Error&) {
    finish(); // What was found so far is still true.
    throw;
  }
  finish();
  correspondent.say(message::ProgramEnded{stop.exit_status, stop.reason == Stop::Reason::killed
                                                                ? remote_signal_name(stop.signal)
                                                                : ""});
}

} // namespace

void run_stepped(const ResolvedProgram& program, const CheckOptions& options, Channel& channel) {
  Correspondent correspondent(channel, *program.target, false);
  try {
    step_to_end(program, options, correspondent);
  } catch (const InstructionLimit& limit) {
    correspondent.say(message::Failed{limit.what(), true});
  } catch (const std::bad_alloc&) {
    correspondent.say(message::Failed{"out of memory"});
  } catch (const std::exception& error) {
    correspondent.say(message::Failed{error.what()});
  }
  correspondent.say(message::Ended{});
}

} // namespace jitrig
