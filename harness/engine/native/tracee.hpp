#pragma once

// A thread of the host's own CPU under ptrace. All that depends on that CPU is in tracee.cpp.

#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/machine_state.hpp"
#include "targets/target.hpp"

#include <sys/types.h>
#include <sys/user.h>

namespace jitrig {

/// The target that this machine runs by itself. Null on a host that jitrig cannot trace.
const Target* native_target();

/// The thread or its memory went away, as when another thread ends the process.
class TraceeGone : public Error {
public:
  TraceeGone() : Error("the process has gone") {}
};

class ProcessMemory final : public Memory {
public:
  explicit ProcessMemory(pid_t process);

  bool is_open() const { return file_.is_open(); }
  /// Throws `TraceeGone`, so that no verdict rests on a read that failed for that reason.
  bool read(Address address, std::span<std::uint8_t> into) override;
  /// Even to code, unless its mapping is shared.
  bool write(Address address, ByteView bytes);

private:
  FileDescriptor file_;
};

struct SystemCall {
  long number = 0;
  std::array<std::uint64_t, 6> arguments{};
};

/// One stop of one thread.
class Tracee {
public:
  static constexpr std::uint8_t breakpoint_instruction = 0xcc;
  static constexpr std::size_t hardware_breakpoints = 4;

  /// Throws `TraceeGone`.
  explicit Tracee(pid_t thread);

  pid_t id() const { return id_; }
  Address pc() const;
  void set_pc(Address pc);
  RegisterSet registers() const;
  /// Replaces those of this thread. False where the machine has none.
  bool set_hardware_breakpoints(std::span<const Address> addresses) const;

  // For one that stands in a system call, or just after it.

  SystemCall system_call() const;
  std::int64_t result() const;
  /// Has it make this call next, by the same instruction.
  void repeat_as(const SystemCall& call);

private:
  void store() const;

  pid_t id_;
  user_regs_struct registers_{};
};

} // namespace jitrig
