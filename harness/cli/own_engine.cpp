#include "harness/cli/own_engine.hpp"

namespace jitrig {

OwnEngine own_engine() {
  // The build folder has the plugin, and a link to the cached QEMU; an installation has both in one
  // place.
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  if (std::filesystem::is_symlink(folder / "bundled-qemu", ignored)) {
    return {std::filesystem::read_symlink(folder / "bundled-qemu"), folder / JITRIG_PLUGIN_NAME};
  }
  const auto installed = (folder / JITRIG_ENGINE_FROM_BINDIR).lexically_normal();
  return {installed, installed / JITRIG_PLUGIN_NAME};
}

} // namespace jitrig
