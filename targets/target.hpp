#pragma once

// A target's ties to the tools around it. None of this is in the emitter library.

#include "targets/abi.hpp"
#include "targets/assembler.hpp"
#include "targets/decoder.hpp"

#include <memory>

namespace jitrig {

struct EngineBinding;

struct Toolchain {
  /// Flags that make clang 19 build non-PIC code that can run beside this target's stubs,
  /// `--target=` included.
  std::vector<std::string> clang_flags{};
  std::vector<std::string> lld_flags{};
  /// Debian's name for the cross compiler and for the sysroot under /usr; empty when it has none.
  std::string debian_triple{};
  std::string debian_architecture{};
};

/// What the guest, and those who read code, need to know of the Linux kernel.
struct LinuxFacts {
  std::uint32_t exit_group = 0;
  std::uint32_t getpid = 0;
  std::uint32_t kill = 0;
  std::uint32_t rt_sigaction = 0;
  std::uint32_t rt_sigreturn = 0;
  std::uint32_t clone = 0;
  std::uint32_t clone3 = 435;

  // The kernel's `struct sigaction`.
  std::uint8_t handler_offset = 0;
  std::uint8_t flags_offset = 0;
  std::uint8_t flags_size = 0;
  std::uint64_t sa_siginfo = 4;
  std::uint8_t sigset_size = 8;
  /// Where the kernel brings no return trampoline: the program's own goes at this offset, with the
  /// flag `sa_restorer`, or (SPARC) in the argument before the set's size.
  std::optional<std::uint8_t> restorer_offset{};
  std::uint64_t sa_restorer = 0x04000000;
  bool restorer_is_argument = false;
  bool needs_restorer = false; ///< Without one, no signal is delivered at all.
  /// That trampoline's instructions, where they must be exactly these for debuggers to know it.
  std::vector<Bytes> restorer_code{};
  /// Its rows, where debuggers need them to find the interrupted registers.
  std::vector<FrameEvent> restorer_rows{};
  std::optional<DwarfRegister> restorer_return_column{};
  /// Where the kernel takes no trampoline and debuggers do not know the emulator's, the program's
  /// own is given as the handler. It starts with this instruction, and then calls the real handler.
  Bytes restorer_entry{};
  /// The trampolines that libgcc or GDB knows by their bytes, and crosses without a table.
  std::vector<Bytes> known_restorers{};
  /// For the ways back from a signal in QEMU's vDSO, if the kernel's have rows.
  std::vector<FrameEvent> vdso_signal_rows{};
  std::optional<DwarfRegister> vdso_return_column{};
};

struct Target {
  const Abi& abi;
  std::unique_ptr<Assembler> (*make_assembler)(const Abi& abi, Address origin) = nullptr;
  std::unique_ptr<Decoder> (*make_decoder)(const Abi& abi) = nullptr;
  Toolchain toolchain{};
  LinuxFacts kernel{};

  std::unique_ptr<Assembler> assembler(Address origin) const { return make_assembler(abi, origin); }
  std::unique_ptr<Decoder> decoder() const { return make_decoder(abi); }
  /// This thread's own. Opening Capstone costs more than checking a JIT's object does.
  Decoder& shared_decoder() const;
  /// In the library of bindings, which links Unicorn. Built on first use.
  const EngineBinding& engines() const;
};

/// In the registry's order.
std::span<const Target* const> all_targets();
/// Accepts what `find_abi` accepts. Null for an unknown one.
const Target* find_target(std::string_view spelling);
const Target& target_of(const Abi& abi);

} // namespace jitrig
