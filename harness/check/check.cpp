#include "harness/check/check.hpp"

#include "harness/check/program_watcher.hpp"
#include "harness/check/sysroot.hpp"
#include "harness/engine/signals.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace jitrig {
namespace {

/// Interrupts the engine when the time is up.
class Deadline {
public:
  Deadline(Engine& engine, double seconds) {
    if (seconds > 0) {
      timer_ = std::jthread([this, &engine, seconds](const std::stop_token& cancel) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any().wait_for(lock, cancel, std::chrono::duration<double>(seconds),
                                               [] { return false; });
        if (!cancel.stop_requested()) {
          has_passed_ = true;
          engine.interrupt();
        }
      });
    }
  }

  bool has_passed() const { return has_passed_; }

private:
  std::atomic<bool> has_passed_ = false;
  std::jthread timer_;
};

std::filesystem::path locate_program(const std::string& name) {
  if (const auto found = find_program({name})) {
    return *found;
  }
  std::error_code ignored;
  throw Error(fmt::format("cannot run {}: {}", name,
                          name.find('/') == std::string::npos ? "it is not on the PATH"
                          : !std::filesystem::exists(name, ignored)
                              ? "there is no such file"
                              : "it is not an executable file"));
}

void run_to_end(Engine& engine, const CheckOptions& options, const CheckExtensions& extensions,
                Result& result) {
  const Deadline deadline(engine, options.timeout_seconds);
  for (int signal = 0;;) {
    const Stop stop = engine.resume({.signal = signal});
    signal = stop.reason == Stop::Reason::signal ? stop.signal : 0;
    if (stop.is_final()) {
      result.program = stop.reason == Stop::Reason::exited
                           ? ProgramEnd{.exit_status = stop.exit_status}
                           : ProgramEnd{.signal = remote_signal_name(stop.signal)};
      return;
    }
    if (deadline.has_passed()) {
      result.status = Status::timeout;
      result.reason = fmt::format("the program was still running at the limit of {} seconds",
                                  options.timeout_seconds);
      return;
    }
    for (const auto& extension : extensions) {
      if (signal == 0) {
        extension->on_stop(stop);
      }
    }
  }
}

} // namespace

PrivateConvention parse_convention(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) {
    throw Error(fmt::format("--preserves takes GLOB=REGISTER,..., not \"{}\"", printable(text)));
  }
  PrivateConvention convention{.functions = text.substr(0, equals)};
  for (const std::string_view name : split(std::string_view(text).substr(equals + 1), ',')) {
    if (!trim(name).empty()) {
      convention.registers.emplace_back(trim(name));
    }
  }
  return convention;
}

Result check_program(const CheckOptions& options, const CheckExtensions& extensions) {
  const auto started = std::chrono::steady_clock::now();
  const std::filesystem::path program = locate_program(options.command.at(0));
  const ObjectFile executable = ObjectFile::open(program);
  if (executable.segments().empty()) {
    throw Error(
        fmt::format("cannot run {}: it is an object file, not a program", program.string()));
  }
  const Target& target = target_of(executable.abi());
  const LaunchOptions launch{.program = program,
                             .arguments = {options.command.begin() + 1, options.command.end()},
                             .program_name = options.command[0],
                             .input = options.input,
                             .output = options.output,
                             .errors = options.errors,
                             .sysroot = choose_sysroot(target, executable, options.sysroot),
                             .qemu_directory = options.qemu_directory,
                             .instruction_limit = options.instruction_limit};
  if (const auto reason = why_unavailable(target, EngineKind::qemu, options.qemu_directory)) {
    throw Error(*reason);
  }
  const std::unique_ptr<Engine> engine =
      options.qemu_only ? start_qemu(target, launch) : start_hybrid(target, launch);
  ProgramWatcher watcher(*engine, options, extensions, program);
  for (const auto& extension : extensions) {
    extension->start(*engine, watcher, launch);
  }

  Result result{.scenario = program.filename(),
                .target = target.abi.name,
                .engine = "qemu",
                .debugger = "none",
                .status = Status::pass};
  try {
    engine->set_observer(&watcher);
    run_to_end(*engine, options, extensions, result);
  } catch (const InstructionLimit& limit) {
    result.status = Status::timeout;
    result.reason = limit.what();
  } catch (const Error& error) {
    // What was found so far is still true.
    result.status = Status::error;
    result.reason = error.what();
  }
  engine->set_observer(nullptr);
  watcher.report(result);
  for (const auto& extension : extensions) {
    extension->finish(result);
  }
  if (result.status == Status::pass && result.instructions_checked == 0) {
    result.status = Status::unsupported;
    result.reason = "nothing was checked: " + watcher.why_nothing_checked();
  }
  result.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  return result;
}

void judge(Result& result, const std::vector<Severity>& fail_on) {
  // An object that is not ELF is another runtime's format, of which nothing can be said.
  const bool fails = std::ranges::any_of(result.findings, [&](const Finding& finding) {
    return !finding.expected && std::ranges::count(fail_on, finding.severity) != 0 &&
           (result.status == Status::pass || finding.code != "not-elf");
  });
  if (fails && (result.status == Status::pass || result.status == Status::unsupported)) {
    if (result.status == Status::unsupported) {
      result.unchecked.push_back(std::exchange(result.reason, ""));
    }
    result.status = Status::fail;
  }
}

} // namespace jitrig
