#pragma once

// What the engines must know of a target to follow a real Linux process. Each family defines
// `bind_process` in its folder's process.cpp.

#include "targets/engine_binding.hpp"

#include <functional>

namespace jitrig {

enum class Exclusive : std::uint8_t { none, load, store };
enum class CpuFault : std::uint8_t {
  illegal_instruction,
  breakpoint,
  arithmetic,
  alignment,
  memory
};

/// A thread that is about to execute `code`.
struct ThreadView {
  Address pc = 0;
  ByteView code{};
  std::function<std::uint64_t(DwarfRegister)> reg{};
  std::function<std::uint64_t(Address)> word{}; ///< Zero where it cannot be read.
};

struct ProcessBinding {
  /// Where each stop of QEMU's stub drops a reservation, so that a sequence from an exclusive load
  /// to its store cannot be stepped.
  Exclusive (*exclusive_access)(const Abi& abi, ByteView code) = nullptr;
  /// Where the kernel will resume a thread that enters it, unless that is the next instruction or
  /// the end of a signal handler.
  std::optional<Address> (*kernel_destination)(const Abi& abi, const ThreadView& thread) = nullptr;
  /// What Linux makes of an exception, by Unicorn's number.
  CpuFault (*classify_exception)(std::uint32_t number) = nullptr;
};

ProcessBinding bind_process(const Abi& abi);

} // namespace jitrig
