#include "harness/plugin/guest_thread.hpp"

namespace jitrig {

static_assert(std::endian::native == std::endian::little,
              "a narrow register is read from the start of its place");

void QemuMachine::lay_out(const Abi& abi, jitrig_cpu* cpu, Layout& layout) {
  layout.memory_base = jitrig_qemu_memory_base();
  for (Slot slot = 0; slot < static_cast<Slot>(abi.registers.size()); ++slot) {
    const Register& reg = abi.registers[slot];
    std::ptrdiff_t offset = 0;
    const jitrig_register_place place = jitrig_qemu_find_register(cpu, reg.dwarf, &offset);
    const SlotMask bit = slot_bit(slot);
    layout.offsets[slot] = static_cast<std::int32_t>(offset);
    layout.readable |= place != JITRIG_REGISTER_ABSENT ? bit : 0;
    layout.narrow |= place == JITRIG_REGISTER_IN_CPU && reg.size == 4 ? bit : 0;
    layout.in_window |= place == JITRIG_REGISTER_IN_WINDOW ? bit : 0;
    layout.passed |= jitrig_qemu_can_pass(reg.dwarf) ? bit : 0;
    layout.computed |= place == JITRIG_REGISTER_COMPUTED ? bit : 0;
  }
}

} // namespace jitrig
