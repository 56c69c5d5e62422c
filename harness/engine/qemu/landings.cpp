#include "harness/engine/qemu/landings.hpp"

#include "harness/engine/watch.hpp"

namespace jitrig {
namespace {

constexpr int max_exclusive_instructions = 16;

} // namespace

std::vector<Address> landings_after_kernel(const Abi& abi, const ProcessBinding& process,
                                           Machine& machine,
                                           const std::optional<Instruction>& next) {
  const Address address = abi.without_mode(machine.pc());
  std::vector<Address> landings;
  if (next && next->flow == Flow::system_call) {
    landings.push_back(address + next->size);
  }
  if (process.kernel_destination == nullptr) {
    return landings;
  }
  const ThreadView thread{
      .pc = address,
      .code = code_at(machine, address),
      .reg =
          [&](DwarfRegister reg) {
            const Slot slot = abi.slot_of(reg);
            return machine.registers(slot_bit(slot)).get(slot).value_or(0);
          },
      .word =
          [&](Address at) {
            return machine.read_unsigned(at, abi.address_size, abi.byte_order).value_or(0);
          }};
  if (const std::optional<Address> destination = process.kernel_destination(abi, thread)) {
    landings.push_back(*destination);
  }
  return landings;
}

std::vector<Address> landings_after_exclusive(const Abi& abi, const ProcessBinding& process,
                                              Decoder& decoder, Machine& machine) {
  const Address start = machine.pc();
  if (process.exclusive_access == nullptr ||
      process.exclusive_access(abi, code_at(machine, start)) != Exclusive::load) {
    return {};
  }
  std::vector<Address> landings;
  Address address = start;
  for (int count = 0; count < max_exclusive_instructions; ++count) {
    const bool is_store =
        process.exclusive_access(abi, code_at(machine, address)) == Exclusive::store;
    const std::optional<Instruction> instruction = decode_at(decoder, abi, machine, address);
    if (!instruction) {
      break;
    }
    address += instruction->size;
    if (is_store) {
      std::erase_if(landings,
                    [&](Address to) { return AddressRange{start, address}.contains(to); });
      landings.push_back(address);
      return landings;
    }
    if (instruction->flow == Flow::jump && instruction->conditional && instruction->target) {
      landings.push_back(*instruction->target);
    } else if (instruction->flow == Flow::ret && instruction->conditional && abi.link_register) {
      const Slot link = abi.slot_of(*abi.link_register);
      landings.push_back(machine.registers(slot_bit(link)).values[link]);
    } else if (instruction->flow != Flow::next) {
      break;
    }
  }
  return {};
}

} // namespace jitrig
