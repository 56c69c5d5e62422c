#include "harness/engine/hybrid/register_bridge.hpp"

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

namespace jitrig {
namespace {

/// `base`, with the shared bits taken from `source`.
Bytes with_shared_bits(Bytes base, const Bytes& source, std::uint64_t bits) {
  for (std::size_t i = 0; i < base.size(); ++i) {
    const std::uint64_t mask = i < 8 ? bit_field(bits, 8 * i, 8) : 0xff;
    base[i] = static_cast<std::uint8_t>((base[i] & ~mask) | (source[i] & mask));
  }
  return base;
}

} // namespace

RegisterBridge::RegisterBridge(const Target& target, const HybridBinding& hybrid,
                               StubRegisters& qemu, UnicornCpu& unicorn)
    : order_(target.abi.byte_order), hybrid_(hybrid), qemu_(qemu), unicorn_(unicorn),
      status_(qemu.find(target.engines().mode_register)) {
  for (const SharedRegister& shared : hybrid.registers) {
    const auto index = qemu.find(shared.qemu_name);
    if (!index || qemu.text(*index).empty()) {
      throw Unsupported("QEMU does not give the register " + shared.qemu_name);
    }
    links_.push_back({shared, *index});
    indices_.push_back(*index);
  }
}

Bytes RegisterBridge::qemu_value(StubRegisters::Index index) {
  return swap_with_host(from_hex(qemu_.text(index)).value_or(Bytes{}), order_);
}

Bytes RegisterBridge::unicorn_value(const Link& link, std::size_t size) {
  Bytes value(size);
  if (hybrid_.read_register == nullptr ||
      !hybrid_.read_register(unicorn_.handle(), link.shared.unicorn_id, value)) {
    unicorn_.read(link.shared.unicorn_id, value);
  }
  return value;
}

bool RegisterBridge::can_cross() {
  return !status_ || (load_unsigned(qemu_value(*status_), ByteOrder::little) &
                      hybrid_.unfinished_block_bits) == 0;
}

void RegisterBridge::to_unicorn() {
  qemu_.fetch(indices_);
  for (const Link& link : links_) {
    const Bytes source = qemu_value(link.index);
    const Bytes old = unicorn_value(link, source.size());
    const Bytes value = with_shared_bits(old, source, link.shared.bits);
    if (value != old &&
        (hybrid_.write_register == nullptr ||
         !hybrid_.write_register(unicorn_.handle(), link.shared.unicorn_id, value))) {
      unicorn_.write(link.shared.unicorn_id, value);
    }
  }
}

void RegisterBridge::to_qemu(Address pc) {
  for (const Link& link : links_) {
    if (link.shared.only_qemu_writes) {
      continue;
    }
    const Bytes old = qemu_value(link.index);
    const Bytes value = with_shared_bits(old, unicorn_value(link, old.size()), link.shared.bits);
    if (value != old) {
      qemu_.set(link.index, swap_with_host(value, order_));
    }
  }
  qemu_.set_pc(pc);
}

} // namespace jitrig
