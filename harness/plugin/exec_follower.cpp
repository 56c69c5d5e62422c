#include "harness/plugin/exec_follower.hpp"

#include "harness/plugin/descriptors.hpp"
#include "harness/relay/program.hpp"
#include "harness/support/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

namespace jitrig {
namespace {

/// A name for the file that is still good after descriptors have been closed on exec.
std::string lasting_path(const jitrig_exec& call) {
  if (call.directory == AT_FDCWD || *call.path == '/') {
    return call.path;
  }
  const std::string rest = *call.path != '\0' ? fmt::format("/{}", call.path) : "";
  const std::string by_number = fmt::format("/proc/self/fd/{}{}", call.directory, rest);
  const std::string by_name = path_of_descriptor(call.directory) + rest;
  return file_stamp(by_name) == file_stamp(by_number) ? by_name : by_number;
}

/// Empty when nothing is in the way.
std::string find_obstacle(const jitrig_exec& call, const ResolvedProgram& program,
                          const CheckSettings& settings, const Channel& channel) {
  struct stat status{};
  stat(program.path.c_str(), &status);
  if (((status.st_mode & S_ISUID) != 0 && status.st_uid != geteuid()) ||
      ((status.st_mode & S_ISGID) != 0 && status.st_gid != getegid())) {
    return "it is set-user-ID or set-group-ID, which QEMU would not honour";
  }
  int descriptor = call.directory;
  if (std::sscanf(program.path.c_str(), "/proc/self/fd/%d", &descriptor) == 1 &&
      (fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0) {
    return "it has no name by which QEMU could open it";
  }
  if (!channel.can_be_joined() || access(settings.plugin.c_str(), R_OK) != 0) {
    return "it was started as another user or in another root or namespace, out of jitrig's reach";
  }
  return "";
}

} // namespace

FollowedExec::FollowedExec(jitrig_exec& call, Correspondent& correspondent, const Channel& channel)
    : correspondent_(correspondent) {
  const std::string path = lasting_path(call);
  // The kernel has the right error for these, as a search of the PATH needs.
  if (std::error_code ignored;
      access(path.c_str(), X_OK) != 0 || !std::filesystem::is_regular_file(path, ignored)) {
    return;
  }
  const CheckSettings& settings = correspondent.settings();
  ResolvedProgram program;
  std::string obstacle;
  try {
    with_free_descriptors(call.directory, [&] {
      program = resolve_program(path, strings_of(call.arguments), settings.sysroot);
    });
    obstacle = find_obstacle(call, program, settings, channel);
  } catch (const Error& error) {
    obstacle = error.what();
  }
  // Where the kernel refuses what is not ELF, the caller deals with it as it always would.
  takes_back_ = obstacle.empty() || !ObjectFile::open_if_elf(path);
  correspondent.say(message::Executing{path, obstacle});
  if (!obstacle.empty()) {
    return;
  }
  if (const auto reason = why_our_qemu_is_missing(*program.target, settings.qemu_folder)) {
    throw Error(*reason);
  }
  arguments_ = qemu_command(program, settings, channel.id());
  environment_ = qemu_environment(strings_of(call.environment), settings);
  argument_pointers_ = null_terminated(arguments_);
  environment_pointers_ = null_terminated(environment_);
  call = {AT_FDCWD, argument_pointers_.front(), argument_pointers_.data(),
          environment_pointers_.data()};
}

void FollowedExec::note_failure() {
  if (takes_back_) {
    correspondent_.say(message::ExecFailed{});
  }
}

} // namespace jitrig
