#pragma once

#include "harness/oracle/blocks/block_inspector.hpp"
#include "harness/plugin/qemu/bridge.h"

namespace jitrig {

/// One of QEMU's CPUs, as the oracle reads it.
class QemuMachine final : public FlatMachine {
public:
  QemuMachine(const Abi& abi, const Layout& layout, jitrig_cpu* cpu)
      : FlatMachine(layout, cpu, jitrig_qemu_window(cpu)), abi_(abi), cpu_(cpu) {}

  /// Asks QEMU where the registers are, which is the same for all its CPUs.
  static void lay_out(const Abi& abi, jitrig_cpu* cpu, Layout& layout);

  jitrig_cpu* cpu() const { return cpu_; }
  void append_vector(DwarfRegister reg, Bytes& to) override {
    std::array<std::uint8_t, 256> bytes{};
    to.insert(to.end(), bytes.data(),
              bytes.data() + jitrig_qemu_read_vector(cpu_, reg, bytes.data(), bytes.size()));
  }

private:
  std::uint64_t compute(Slot slot) override {
    return jitrig_qemu_compute_register(cpu_, abi_.registers[slot].dwarf);
  }
  bool is_readable(AddressRange range) override {
    return jitrig_qemu_is_readable(range.begin, range.size());
  }
  void show_windows(Address address, std::span<std::uint8_t> copy) override {
    jitrig_qemu_show_windows(cpu_, address, copy.data(), copy.size());
  }

  const Abi& abi_;
  jitrig_cpu* cpu_;
};

struct GuestThread {
  GuestThread(Oracle& oracle, const FlatMachine::Layout& layout, jitrig_cpu* cpu)
      : machine(oracle.abi, layout, cpu), inspector(oracle, machine, *jitrig_qemu_mark(cpu)) {}

  QemuMachine machine;
  BlockInspector inspector;
  Address sp_at_fork = 0;
  std::uint64_t uncounted_instructions = 0;
};

} // namespace jitrig
