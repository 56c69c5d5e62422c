#pragma once

// What jitrig and the processes of a checked program tell each other.

#include "harness/code/chooser.hpp"
#include "harness/oracle/oracle.hpp"

namespace jitrig {

/// Who is to be asked at each sample.
struct RealReaderSettings {
  std::string walker{};
  /// The first wrong walk at an instruction that this glob names is run again, for a debugger.
  std::string debugged_walk{};
  std::string debugger_socket{};
  bool lockstep = false;
  bool profiler = false;

  bool has_any() const { return !walker.empty() || lockstep || profiler; }
};

/// The same for every process of a run.
struct CheckSettings {
  CodeChoice choice{};
  UnwinderKind unwinder = UnwinderKind::cfi;
  std::string descriptors{}; ///< As text, if they were given apart from the objects.
  bool has_descriptors = false;
  /// Zero for no limit, in both.
  std::uint64_t visit_limit = 0;
  std::uint64_t instruction_limit = 0;
  bool observes_all = false;
  bool keeps_snapshots = false;
  bool keeps_text = false;
  bool halts = false; ///< For a debugger.
  std::uint32_t traced_categories = 0;
  RealReaderSettings real_readers{};

  std::string qemu_folder{};
  std::string plugin{};
  /// The host's, from its root.
  std::string loader{};
  std::vector<std::string> library_folders{};
  std::string sysroot{};
  /// The user's own settings for QEMU, as NAME=value.
  std::vector<std::string> qemu_variables{};

  /// Throws `Error` for bad descriptors.
  UnwinderOptions unwinder_options() const;
};

namespace message {

/// A program is about to run its first instruction under the oracle.
struct Started {
  std::string program{};
  std::string cpu{};
  std::string requested_cpu{}; ///< QEMU_CPU, which may be for another target.
  bool uses_requested_sysroot = false;
};

struct Forked {
  std::int32_t parent = 0;
};

struct Executing {
  std::string program{};
  std::string why_unfollowed{}; ///< Empty when it is followed.
  double processor_seconds = 0; ///< Of the process so far.
};

/// Takes back `Executing`.
struct ExecFailed {};

/// By exiting, or by a signal that QEMU delivered. A crash of QEMU itself sends nothing.
struct Ended {
  bool has_left_loader = true;
  std::int32_t signal = 0;
  bool is_earned = false; ///< The signal is for an instruction that the CPU has.
  /// Where the thread that ended it stood, unless that was just after a system call.
  Address pc = 0;
  Bytes instruction{};
  double processor_seconds = 0;
};

/// The program has asked for what the kernel has and the engine does not, such as "ptrace".
struct Lacked {
  std::string what{};
};

/// A process that runs natively has called `execve`, for the first time with these names.
struct NativeExec {
  std::vector<std::string> names{};
};

/// From an engine that sees it. Otherwise it is how the first process ends.
struct ProgramEnded {
  std::int32_t exit_status = 0;
  std::string signal{};
};

/// The run cannot go on.
struct Failed {
  std::string reason{};
  bool is_limit = false;
};

struct Unchecked {
  std::string sentence{};
};

struct TraceLine {
  std::string text{};
};

/// The thread serves its memory until it is resumed.
struct Halted {
  Halt halt{};
  Address pc = 0;
  RegisterSet registers{};
  Bytes auxiliary_vector{};
  std::string program{};
  std::string sysroot{};
  Id process = 0;
  std::uint64_t files_version = 0; ///< Grows whenever a file is loaded or unloaded.
};

struct WalkerFound {
  std::string file{};
};

/// A copy of the process is about to run the walker, and waits for GDB.
struct WalkAwaitsDebugger {
  std::string program{};
  std::string sysroot{};
  std::string place{};
};

/// What a kernel would tell perf of a mapping.
struct Mapped {
  Time time = 0;
  AddressRange range{};
  std::uint64_t offset = 0;
  bool is_executable = false;
  std::string path{}; ///< Empty for anonymous memory.
};

/// Likewise of a sample, beside the truth.
struct Profiled {
  Time time = 0;
  Sample sample{};
  RegisterSet registers{};
  Bytes stack{};
};

} // namespace message

using Message =
    std::variant<Record, message::Started, message::Forked, message::Executing, message::ExecFailed,
                 message::Ended, message::ProgramEnded, message::Failed, message::Unchecked,
                 message::TraceLine, std::unique_ptr<message::Halted>, message::WalkerFound,
                 message::WalkAwaitsDebugger, message::Mapped, std::unique_ptr<message::Profiled>,
                 message::Lacked, message::NativeExec>;

/// Begins each batch of messages.
struct Sender {
  std::int32_t process = 0;
  std::uint32_t target = 0; ///< An index into `all_targets`.
};

} // namespace jitrig
