#include "harness/plugin/exec_follower.hpp"

#include "harness/plugin/descriptors.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace jitrig {
namespace {

/// As the loader will, for a secluded process.
bool can_reach(jitrig_hidden role, const std::string& rest) {
  const std::string path = fmt::format("proc/self/fd/{}{}", hidden_descriptors.at(role), rest);
  return faccessat(hidden_descriptors[JITRIG_HIDDEN_ROOT], path.c_str(), R_OK, 0) == 0;
}

} // namespace

FollowedExec::FollowedExec(jitrig_exec& call, Correspondent& correspondent, const Channel& channel)
    : correspondent_(correspondent) {
  const CheckSettings& settings = correspondent.settings();
  const ExecRequest request{call.directory, call.path, call.flags};
  std::optional<ExecVerdict> verdict;
  with_free_descriptors(call.directory, [&] {
    verdict = examine_exec(request, strings_of(call.arguments), settings.sysroot, {});
  });
  if (!verdict) {
    return;
  }
  const ResolvedProgram& program = verdict->program;
  const std::string obstacle =
      verdict->obstacle.empty() ? open_files(program, channel) : verdict->obstacle;
  // Where the kernel refuses what is not ELF, the caller deals with it as it always would.
  takes_back_ = obstacle.empty() || !ObjectFile::open_if_elf(request.name());
  correspondent.say(message::Executing{request.name(), obstacle, own_processor_seconds()});
  if (!obstacle.empty()) {
    passed_on_.clear();
    return;
  }
  call_ = qemu_launch(program, strings_of(call.environment), settings, files_);
  argument_pointers_ = null_terminated(call_.arguments);
  environment_pointers_ = null_terminated(call_.environment);
  call = {AT_FDCWD, call_.path.c_str(), argument_pointers_.data(), environment_pointers_.data(), 0};
}

int FollowedExec::pass_on(int file) {
  return passed_on_.emplace_back(fcntl(file, F_DUPFD, STDERR_FILENO + 1)).get();
}

std::string FollowedExec::open_files(const ResolvedProgram& program, const Channel& channel) {
  const CheckSettings& settings = correspondent_.settings();
  const bool is_secluded = hidden_descriptors[JITRIG_HIDDEN_ROOT] >= 0;
  const std::string qemu = our_qemu(*program.target, {});
  if (is_secluded &&
      !(can_reach(JITRIG_HIDDEN_QEMU_FOLDER, '/' + qemu) && can_reach(JITRIG_HIDDEN_PLUGIN, ""))) {
    return fmt::format("jitrig's plugin and {} are not there for its user to read", qemu);
  }
  if (const auto reason = why_our_qemu_is_missing(*program.target, settings.qemu_folder);
      reason && !is_secluded) {
    throw Error(*reason);
  }
  make_room_for_exec();
  files_.program = pass_on(FileDescriptor(open(program.path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  files_.channel = is_secluded ? pass_on(hidden_descriptors[JITRIG_HIDDEN_CHANNEL])
                               : pass_on(channel.open_again().get());
  if (is_secluded) {
    files_.root = pass_on(hidden_descriptors[JITRIG_HIDDEN_ROOT]);
    files_.qemu_folder = pass_on(hidden_descriptors[JITRIG_HIDDEN_QEMU_FOLDER]);
    files_.plugin = pass_on(hidden_descriptors[JITRIG_HIDDEN_PLUGIN]);
    // By this name it opens even where the user may not enter it.
    files_.working_folder = pass_on(
        FileDescriptor(openat(files_.root, "proc/thread-self/cwd", O_PATH | O_CLOEXEC)).get());
  }
  if (!std::ranges::all_of(passed_on_, &FileDescriptor::is_open)) {
    return "it has no descriptor free, or jitrig is out of its reach";
  }
  if (is_secluded && (fchdir(files_.working_folder) != 0 || fchdir(files_.root) != 0)) {
    return "its user may not enter the folder that it is in";
  }
  return "";
}

void FollowedExec::note_failure() {
  if (!passed_on_.empty() && files_.is_secluded() && fchdir(files_.working_folder) != 0) {
    throw_system_error("cannot return to the program's folder");
  }
  if (takes_back_) {
    correspondent_.say(message::ExecFailed{});
  }
}

} // namespace jitrig
