#include "harness/check/halted_process.hpp"

#include "harness/engine/remote/description.hpp"
#include "harness/support/text.hpp"

namespace jitrig {

std::optional<std::string> HaltedProcess::description(std::string_view annex) {
  if (annex != "target.xml") {
    return std::nullopt;
  }
  std::string text = write_description(target_.engines());
  return text.insert(text.rfind("</target>"), target_.engines().linux_feature);
}

std::string HaltedProcess::remote_registers() {
  std::string all;
  for (unsigned number = 0; number < target_.engines().registers.size(); ++number) {
    all += remote_register(number).value_or("");
  }
  return all;
}

std::optional<std::string> HaltedProcess::remote_register(unsigned number) {
  const Abi& abi = target_.abi;
  const EngineBinding& binding = target_.engines();
  if (number >= binding.registers.size() || binding.registers[number].feature.empty()) {
    return std::nullopt;
  }
  const RemoteRegister& reg = binding.registers[number];
  std::uint64_t value = 0;
  if (reg.dwarf) {
    value = halted_.registers.get(abi.slot_of(*reg.dwarf)).value_or(0);
  } else if (reg.name == binding.pc_name) {
    value = abi.without_mode(halted_.pc);
  } else if (reg.name == binding.next_pc_name) {
    value = halted_.pc + abi.instruction_alignment;
  } else if (reg.name == binding.mode_register) {
    value = (halted_.pc & abi.mode_mask) != 0 ? binding.mode_flag : 0;
  } else if (reg.holds_signature_bits) {
    value = abi.signature_bits;
  }
  Bytes bytes(reg.bits / 8U);
  store_unsigned(bytes, value, abi.byte_order);
  return to_hex(bytes);
}

} // namespace jitrig
