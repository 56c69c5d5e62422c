#include "harness/plugin/program_start.hpp"

#include "harness/plugin/descriptors.hpp"

#include <unistd.h>

namespace jitrig {

StartedProgram start_program(const Launch& launch) {
  const LaunchFiles& files = launch.files;
  if (files.is_secluded()) {
    if (fchdir(FileDescriptor(files.working_folder).get()) != 0) {
      throw_system_error("cannot return to the program's folder");
    }
    hide(JITRIG_HIDDEN_ROOT, FileDescriptor(files.root).get());
    hide(JITRIG_HIDDEN_QEMU_FOLDER, FileDescriptor(files.qemu_folder).get());
    hide(JITRIG_HIDDEN_PLUGIN, FileDescriptor(files.plugin).get());
    hide(JITRIG_HIDDEN_CHANNEL, files.channel);
  }
  const std::string real_path = path_of_descriptor(files.program);
  const std::string stamp = file_stamp(files.program);
  if (file_stamp(real_path) != stamp) {
    hide(JITRIG_HIDDEN_PROGRAM, files.program);
  }
  const jitrig_launch given{files.program, launch.name.c_str(), real_path.c_str(), reveal_variable,
                            hidden_descriptors.data()};
  jitrig_qemu_launch(&given);
  const bool is_by_number =
      launch.path.starts_with("/dev/fd/") || launch.path.starts_with("/proc/");
  return {is_by_number ? real_path : launch.path, stamp};
}

void hide_lifelines(const CheckSettings& settings, const Channel& channel) {
  if (hidden_descriptors[JITRIG_HIDDEN_ROOT] >= 0) {
    return;
  }
  const Lifelines lifelines(settings);
  hide(JITRIG_HIDDEN_ROOT, lifelines.root.get());
  hide(JITRIG_HIDDEN_QEMU_FOLDER, lifelines.qemu_folder.get());
  hide(JITRIG_HIDDEN_PLUGIN, lifelines.plugin.get());
  hide(JITRIG_HIDDEN_CHANNEL, channel.open_again().get());
  hide(JITRIG_HIDDEN_PROGRAM,
       FileDescriptor(open(jitrig_qemu_real_program(), O_PATH | O_CLOEXEC)).get());
}

} // namespace jitrig
