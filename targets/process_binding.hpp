#pragma once

// What the engines must know of a target to follow a real Linux process. Each family defines
// `bind_process` in its folder's process.cpp.

#include "targets/engine_binding.hpp"

#include <functional>

namespace jitrig {

/// A register that QEMU and Unicorn keep in step.
struct SharedRegister {
  std::string qemu_name{};
  int unicorn_id = 0;
  std::uint64_t bits = ~std::uint64_t{0}; ///< The rest of its low 8 bytes are each emulator's own.
  bool only_qemu_writes = false;
};

/// How Unicorn stands in for QEMU between system calls.
struct HybridBinding {
  /// A CPU that advertises nothing that Unicorn lacks. Empty for QEMU's default.
  std::string qemu_cpu{};
  /// All the state that user code can reach, the program counter apart.
  std::vector<SharedRegister> registers{};
  /// System calls, and instructions that Unicorn would execute with another result than QEMU.
  /// Those that it rejects need not be listed. `pc` carries the mode bit.
  bool (*needs_qemu)(const Abi& abi, ByteView instruction, Address pc) = nullptr;
  /// Bits of `EngineBinding::mode_register` that only QEMU can continue from: Thumb's IT state.
  std::uint64_t unfinished_block_bits = 0;
  /// As in `UnicornBinding`, and tried first.
  bool (*read_register)(uc_struct* unicorn, int id, std::span<std::uint8_t> value) = nullptr;
  bool (*write_register)(uc_struct* unicorn, int id, ByteView value) = nullptr;
  void (*prepare)(uc_struct* unicorn, Address spare_page) = nullptr; ///< After the usual one.
};

/// Every register of `binding` that Unicorn has, but for the program counter and `left_out`.
std::vector<SharedRegister> share_registers(const EngineBinding& binding,
                                            std::initializer_list<std::string_view> left_out = {});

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
  std::optional<HybridBinding> hybrid{};
};

ProcessBinding bind_process(const Abi& abi);

} // namespace jitrig
