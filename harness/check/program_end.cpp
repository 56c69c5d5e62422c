#include "harness/check/program_end.hpp"

#include "harness/engine/native/tracee.hpp"
#include "harness/engine/signals.hpp"
#include "harness/plugin/qemu/bridge.h"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <csignal>

namespace jitrig {
namespace {

std::string describe_end(const ProgramEnd& end) {
  return end.exit_status ? fmt::format("exited with status {}", *end.exit_status)
                         : "was killed by " + end.signal;
}

/// QEMU's own choice of CPU has every instruction but those of a few extensions. So any other that
/// it refuses is one that a real CPU would refuse too.
std::optional<std::string> find_lacking_instruction(const ProcessFarewell& process) {
  if (process.ended.signal != SIGILL || process.ended.is_earned) {
    return std::nullopt;
  }
  const std::unique_ptr<Decoder> decoder = process.target->decoder();
  const Bytes& code = process.ended.instruction;
  const std::optional<Instruction> instruction = decoder->decode(code, process.ended.pc);
  if (!instruction || instruction->flow == Flow::trap) {
    return std::nullopt;
  }
  const std::string extension = decoder->extension_of(code);
  const std::optional<std::string> text = decoder->disassemble(code, process.ended.pc);
  if (extension.empty() && !(text && process.is_cpu_requested)) {
    return std::nullopt;
  }
  return fmt::format(
      "QEMU's CPU \"{}\" lacks the {}instruction `{}`, which {} ran at {:#x}{}", process.cpu,
      extension.empty() ? "" : extension + ' ',
      text.value_or(to_hex(ByteView(code).first(instruction->size))), process.program,
      process.ended.pc,
      process.target == native_target() ? ". --engine native runs it on this machine's CPU" : "");
}

} // namespace

int host_signal_named(std::string_view name) {
  for (int signal = 1; signal < NSIG; ++signal) {
    const std::string known = to_lower(remote_signal_name(remote_signal_from_host(signal)));
    if (known == to_lower(name) || known == "sig" + to_lower(name)) {
      return signal;
    }
  }
  return 0;
}

std::optional<ProgramEnd> parse_program_status(std::string_view text) {
  constexpr std::uint64_t max_exit_status = 255;
  const std::string word = to_lower(trim(text));
  if (word == "any") {
    return std::nullopt;
  }
  if (const auto status = parse_unsigned(word); status && *status <= max_exit_status) {
    return ProgramEnd{.exit_status = static_cast<int>(*status)};
  }
  if (const int signal = host_signal_named(word); signal != 0) {
    return ProgramEnd{.signal = remote_signal_name(remote_signal_from_host(signal))};
  }
  throw Error(fmt::format(
      "--program-status takes a status from 0 to 255, a signal such as SIGABRT, or any; not \"{}\"",
      printable(text)));
}

void judge_program_end(const ProgramEnd& expected, std::span<const ProcessFarewell> farewells,
                       const std::set<std::string>& lacks, Result& run) {
  const ProgramEnd& end = *run.program;
  if (end.exit_status == expected.exit_status && end.signal == expected.signal) {
    return;
  }
  std::string message = "the program " + describe_end(end);
  if (expected.exit_status != 0) {
    message += ", but should have " + (expected.exit_status ? describe_end(expected)
                                                            : "been killed by " + expected.signal);
  }
  for (const ProcessFarewell& process : farewells) {
    if (std::optional<std::string> lack = find_lacking_instruction(process)) {
      run.status = Status::error;
      run.reason = *std::move(lack);
      return;
    }
  }
  if (lacks.contains(JITRIG_LACKS_OWN_TRACER)) {
    run.status = Status::error;
    run.reason = message + ": LeakSanitizer traces its own process, which it cannot do here. "
                           "--env ASAN_OPTIONS=detect_leaks=0 turns it off";
    return;
  }
  if (!lacks.empty()) {
    message +=
        fmt::format(", after it asked for {}, which QEMU lacks. --emulate leaves the programs "
                    "that need no check to the kernel, and --engine native all of them",
                    join_as_prose({lacks.begin(), lacks.end()}));
  }
  const auto unloaded = std::ranges::find_if(
      farewells, [](const ProcessFarewell& process) { return !process.ended.has_left_loader; });
  if (unloaded != farewells.end()) {
    message +=
        fmt::format(": the loader could not start {}; --sysroot DIR says where its libraries are",
                    unloaded->program);
  }
  run.findings.push_back(
      {.code = std::string(program_failed), .severity = Severity::object, .message = message});
}

} // namespace jitrig
