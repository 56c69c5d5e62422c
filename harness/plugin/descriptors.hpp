#pragma once

#include "harness/plugin/qemu/bridge.h"

#include <sys/types.h>

#include <array>
#include <functional>
#include <string>

namespace jitrig {

struct FileIdentity {
  dev_t device = 0;
  ino_t inode = 0;

  friend bool operator==(const FileIdentity&, const FileIdentity&) = default;
};

/// The bridge keeps these out of the program's way, and may move them. Negative for none.
inline std::array<int, JITRIG_HIDDEN_COUNT> hidden_descriptors{-1, -1, -1, -1, -1};

/// Keeps a copy of `file`, with a number that the program is unlikely to reach.
void hide(jitrig_hidden role, int file);
/// A name by which this process reaches what jitrig would find at an absolute path.
std::string reach_from_jitrigs_root(const std::string& path);

/// Where few descriptors are free, closes some that `execve` is about to close.
void make_room_for_exec();

/// What an open descriptor is called; empty where that cannot be told.
std::string path_of_descriptor(int file);

/// For a throw-away copy of the process. A file that is open for reading is opened again at the
/// same position, and every other descriptor becomes an end of one new pipe.
void replace_inherited_descriptors();

/// Runs work that opens files and closes them again, even if the program has used up its
/// descriptors. It is then given a table of its own, in which only `needed` is sure to be open, so
/// it runs on another thread and may not call QEMU.
void with_free_descriptors(int needed, const std::function<void()>& work);

} // namespace jitrig
