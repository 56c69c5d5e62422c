#pragma once

#include "harness/engine/qemu/stub_registers.hpp"
#include "harness/engine/unicorn/cpu.hpp"
#include "targets/process_binding.hpp"

namespace jitrig {

/// Carries a thread's registers from QEMU to Unicorn and back.
class RegisterBridge {
public:
  /// Throws `Unsupported` when this QEMU does not give one of the registers.
  RegisterBridge(const Target& target, const HybridBinding& hybrid, StubRegisters& qemu,
                 UnicornCpu& unicorn);

  /// False in the middle of a block of instructions that only QEMU can finish.
  bool can_cross();
  void to_unicorn();
  void to_qemu(Address pc);

private:
  struct Link {
    SharedRegister shared{};
    StubRegisters::Index index = 0;
  };

  /// Both are in the host's byte order.
  Bytes qemu_value(StubRegisters::Index index);
  Bytes unicorn_value(const Link& link, std::size_t size);

  ByteOrder order_;
  const HybridBinding& hybrid_;
  StubRegisters& qemu_;
  UnicornCpu& unicorn_;
  std::vector<Link> links_;
  std::vector<StubRegisters::Index> indices_;
  std::optional<StubRegisters::Index> status_;
};

} // namespace jitrig
