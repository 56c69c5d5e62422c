#pragma once

// How QEMU, Unicorn and the debuggers name and reach a target's registers.

#include "targets/abi.hpp"

struct uc_struct;

namespace jitrig {

/// A register as the remote protocol carries it.
struct RemoteRegister {
  std::string name{}; ///< In GDB's target description.
  std::uint16_t bits = 0;
  std::string type = "int";
  std::string feature{}; ///< Such as "org.gnu.gdb.arm.core"; empty if only QEMU has it.
  /// The entry of `Abi::registers` that this register's low bytes hold.
  std::optional<DwarfRegister> dwarf{};
  /// Other names that QEMU's description may give it, such as z8 for v8.
  std::vector<std::string> qemu_names{};
  /// Nothing where Unicorn lacks the register or ignores reads of it: it is then unavailable.
  std::optional<int> unicorn_id{};
  /// A vector register that holds this one, and that GDB unwinds in its place on CPUs that have it.
  std::string enclosing_vector{};
  bool holds_signature_bits = false; ///< It tells a debugger where signatures lie.
};

struct UnicornBinding {
  int architecture = 0; ///< A `uc_arch`
  int mode = 0;         ///< A `uc_mode`
  std::optional<int> cpu_model{};
  /// Turns on what Linux would have: floating point, pointer authentication. `spare_page` is
  /// mapped, for set-up that only guest instructions can do.
  void (*prepare)(uc_struct* unicorn, Address spare_page) = nullptr;
  /// Replace `uc_reg_read` and `uc_reg_write` for the ids that they return true for. `value` is as
  /// wide as the remote register, in the host's byte order.
  bool (*read_register)(uc_struct* unicorn, int id, std::span<std::uint8_t> value) = nullptr;
  bool (*write_register)(uc_struct* unicorn, int id, ByteView value) = nullptr;
};

struct EngineBinding {
  std::string gdb_architecture{}; ///< For the target description.
  /// In the order of QEMU's `g` packet where QEMU offers no description; otherwise QEMU's
  /// registers are found by name.
  std::vector<RemoteRegister> registers{};
  std::string pc_name = "pc";
  /// A feature of the description without which GDB does not treat the guest as a Linux program,
  /// and so finds neither its libraries nor where it was loaded. Older QEMUs leave it out.
  std::string linux_feature{};
  std::string next_pc_name = "npc"; ///< Where there is one, it moves with the program counter.
  /// The register and bit that say the mode bit is set: ARM's cpsr and its T bit.
  std::string mode_register{};
  std::uint64_t mode_flag = 0;

  std::string qemu_program{}; ///< Such as "qemu-ppc64le".
  /// For our own guests, which must also run under a plain `qemu_program`.
  std::vector<std::string> qemu_arguments{};
  /// In their place, for a guest that needs scalable vectors.
  std::vector<std::string> qemu_arguments_with_vectors{};
  /// An instruction that writes the register windows to the stack, as a kernel does at a stop.
  Bytes flush_windows{};

  DwarfRegister system_call_number{}; ///< Where our assembler's `system_call` puts it.
  std::vector<DwarfRegister> system_call_arguments{};
  DwarfRegister system_call_result{};

  std::optional<UnicornBinding> unicorn{};
  std::string why_no_unicorn{};
};

} // namespace jitrig
