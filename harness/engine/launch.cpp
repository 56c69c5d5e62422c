#include "harness/engine/launch.hpp"

#include "harness/engine/qemu/qemu_engine.hpp"
#include "harness/engine/unicorn/unicorn_engine.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/core.h>
#include <unicorn/unicorn.h>
#include <unistd.h>

#include <map>
#include <mutex>

namespace jitrig {

ObjectFile read_program(const Abi& abi, const std::filesystem::path& program) {
  if (access(program.c_str(), R_OK) != 0) {
    throw_system_error(fmt::format("cannot read {}", program.string()));
  }
  std::optional<ObjectFile> file = ObjectFile::open_if_elf(program);
  if (!file || file->segments().empty()) {
    throw Error(fmt::format("{} is not an ELF program", program.string()));
  }
  if (!is_same_machine(file->abi(), abi) || file->byte_order() != abi.byte_order) {
    throw Error(fmt::format("{} is not a program for {}", program.string(), abi.name));
  }
  return std::move(*file);
}

std::string_view engine_name(EngineKind kind) {
  return kind == EngineKind::unicorn ? "unicorn" : "qemu";
}

std::unique_ptr<Engine> start_qemu(const Target& target, const LaunchOptions& options) {
  return std::make_unique<QemuEngine>(target, options);
}

std::unique_ptr<Engine> start_unicorn(const Target& target, const LaunchOptions& options) {
  if (const auto reason = why_unavailable(target, EngineKind::unicorn)) {
    throw Unsupported(*reason);
  }
  return make_unicorn_engine(target, options);
}

std::unique_ptr<Engine> start_engine(EngineKind kind, const Target& target,
                                     const LaunchOptions& options) {
  return kind == EngineKind::unicorn ? start_unicorn(target, options) : start_qemu(target, options);
}

std::optional<std::string> why_unavailable(const Target& target, EngineKind kind,
                                           const std::filesystem::path& qemu_directory) {
  const EngineBinding& binding = target.engines();
  if (kind == EngineKind::unicorn) {
    if (!binding.unicorn) {
      return binding.why_no_unicorn;
    }
    if (!uc_arch_supported(static_cast<uc_arch>(binding.unicorn->architecture))) {
      return fmt::format("this Unicorn was built without {}", target.abi.name);
    }
    return std::nullopt;
  }
  if (find_qemu(target, qemu_directory)) {
    return std::nullopt;
  }
  return qemu_directory.empty()
             ? fmt::format("{} is not on the PATH; install qemu-user", binding.qemu_program)
             : fmt::format("{} is not in {}", binding.qemu_program, qemu_directory.string());
}

std::optional<std::filesystem::path> find_qemu(const Target& target,
                                               const std::filesystem::path& qemu_directory) {
  const std::string name = (qemu_directory / target.engines().qemu_program).string();
  return find_program({name, name + "-static"});
}

std::optional<std::string> qemu_version(const Target& target,
                                        const std::filesystem::path& qemu_directory) {
  const auto program = find_qemu(target, qemu_directory);
  if (!program) {
    return std::nullopt;
  }
  static std::mutex mutex;
  static std::map<std::filesystem::path, std::string> versions;
  const std::lock_guard lock(mutex);
  if (!versions.contains(*program)) {
    // "qemu-arm version 7.2.19 (Debian ...)"
    const std::string output = run_program({.arguments = {program->string(), "--version"}}).output;
    const auto words = split(split(output, '\n').front(), ' ');
    versions[*program] = words.size() > 2 && words[1] == "version" ? words[2] : "unknown";
  }
  return versions[*program];
}

std::string unicorn_version() {
  const unsigned version = uc_version(nullptr, nullptr);
  return fmt::format("{}.{}.{}", bit_field(version, 24, 8), bit_field(version, 16, 8),
                     bit_field(version, 8, 8));
}

} // namespace jitrig
