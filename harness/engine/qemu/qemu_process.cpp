#include "harness/engine/qemu/qemu_process.hpp"

#include "harness/engine/remote/socket.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/core.h>

#include <chrono>
#include <fstream>
#include <thread>

namespace jitrig {
namespace {

constexpr std::chrono::seconds max_start_time{60};

ProcessOptions qemu_command(const Target& target, const LaunchOptions& options,
                            const std::filesystem::path& socket) {
  if (const auto reason = why_unavailable(target, EngineKind::qemu, options.qemu_directory)) {
    throw Unsupported(*reason);
  }
  read_program(target.abi, options.program);
  std::vector<std::string> words{find_qemu(target, options.qemu_directory)->string(), "-g",
                                 socket.string()};
  if (!options.sysroot.empty()) {
    words.insert(words.end(), {"-L", options.sysroot.string()});
  }
  if (!options.program_name.empty()) {
    words.insert(words.end(), {"-0", options.program_name});
  }
  words.insert(words.end(), options.qemu_arguments.begin(), options.qemu_arguments.end());
  words.insert(words.end(), {"--", options.program.string()});
  words.insert(words.end(), options.arguments.begin(), options.arguments.end());
  return {.arguments = std::move(words),
          .input = options.input,
          .output = options.output,
          .errors = options.errors,
          .environment = options.environment};
}

bool is_asleep(pid_t process) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
  return status.empty() || status.substr(status.rfind(')') + 1).starts_with(" S");
}

} // namespace

QemuProcess::QemuProcess(const Target& target, const LaunchOptions& options)
    : socket_path_(socket_path_in(directory_)),
      process_(qemu_command(target, options, socket_path_)) {
  wait_until_listening(target.engines().qemu_program, options.program);
}

void QemuProcess::wait_until_listening(const std::string& name,
                                       const std::filesystem::path& program) {
  const auto deadline = std::chrono::steady_clock::now() + max_start_time;
  // A trial connection would use up the only one. After `bind`, QEMU next sleeps in `accept`.
  while (!std::filesystem::exists(socket_path_) || !is_asleep(process_.id())) {
    if (const auto end = process_.poll()) {
      throw Error(
          fmt::format("{} {} before it started {}", name, end->describe(), program.string()));
    }
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error(fmt::format("{} did not listen within {} seconds", name, max_start_time.count()));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(400));
  }
}

} // namespace jitrig
