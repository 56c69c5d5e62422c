#include "harness/engine/unicorn/cpu.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

#include <cstring>

namespace jitrig {
namespace {

static_assert(std::endian::native == std::endian::little,
              "Unicorn stores a narrow register in the low bytes of a wider buffer");

constexpr AddressRange spare_page{0x1000, 0x2000};
constexpr std::size_t max_batches = 4096;

template <typename Value> std::span<std::uint8_t> raw_bytes(Value& value, std::size_t size) {
  return {reinterpret_cast<std::uint8_t*>(&value), size};
}

} // namespace

void check_unicorn(uc_err error, std::string_view doing) {
  if (error != UC_ERR_OK) {
    throw Error(fmt::format("Unicorn cannot {}: {}", doing, uc_strerror(error)));
  }
}

UnicornCpu::UnicornCpu(const Target& target) : abi_(target.abi), binding_(target.engines()) {
  for (const RemoteRegister& reg : binding_.registers) {
    if (!reg.unicorn_id) {
      continue;
    }
    if (const Slot slot = reg.dwarf ? abi_.slot_of(*reg.dwarf) : no_slot; slot != no_slot) {
      by_slot_[slot] = &reg;
      value_masks_[slot] = low_bits(abi_.registers[slot].size * 8U);
      readable_ |= slot_bit(slot);
    }
    if (reg.name == binding_.pc_name) {
      pc_id_ = *reg.unicorn_id;
    } else if (reg.name == binding_.mode_register) {
      mode_id_ = reg.unicorn_id;
    }
  }
  open();
  prepare();
  // With a list of exits, and none in it, no address ends a run.
  check_unicorn(uc_ctl_exits_enable(handle()), "run without an end address");
}

void UnicornCpu::open() {
  const UnicornBinding& unicorn = *binding_.unicorn;
  uc_engine* opened = nullptr;
  check_unicorn(uc_open(static_cast<uc_arch>(unicorn.architecture),
                        static_cast<uc_mode>(unicorn.mode), &opened),
                "start");
  handle_.reset(opened);
  if (unicorn.cpu_model) {
    check_unicorn(uc_ctl_set_cpu_model(opened, *unicorn.cpu_model), "select a CPU model");
  }
#ifdef uc_ctl_tlb_mode
  // From 2.1, addresses otherwise pass through the CPU's own MMU, which knows no process.
  check_unicorn(uc_ctl_tlb_mode(opened, UC_TLB_VIRTUAL), "use flat memory");
#endif
}

void UnicornCpu::prepare() {
  const auto preparation = binding_.unicorn->prepare;
  if (preparation == nullptr) {
    return;
  }
  check_unicorn(uc_mem_map(handle(), spare_page.begin, spare_page.size(), UC_PROT_ALL),
                "map memory");
  preparation(handle(), spare_page.begin);
  // Translations outlive their memory, and would be taken for whatever is mapped next.
  uc_ctl_remove_cache(handle(), spare_page.begin, spare_page.end);
  uc_mem_unmap(handle(), spare_page.begin, spare_page.size());
}

UnicornCpu::Batch UnicornCpu::plan(SlotMask slots) {
  Batch batch;
  for_each_slot(slots, [&](Slot slot) {
    const RemoteRegister& reg = *by_slot_[slot];
    const auto own_way = binding_.unicorn->read_register;
    if (own_way != nullptr &&
        own_way(handle(), *reg.unicorn_id, raw_bytes(scratch_[slot], reg.bits / 8U))) {
      batch.one_by_one.push_back(slot);
      batch.through_scratch.push_back(slot);
      return;
    }
    batch.ids.push_back(*reg.unicorn_id);
    if (reg.bits == 64 && abi_.registers[slot].size == 8) {
      batch.places.push_back(&registers_.values[slot]);
    } else {
      batch.places.push_back(scratch_[slot].data());
      batch.through_scratch.push_back(slot);
    }
  });
  return batch;
}

void UnicornCpu::fetch(SlotMask missing) {
  if (missing != latest_slots_) {
    auto found = batches_.find(missing);
    if (found == batches_.end()) {
      if (batches_.size() == max_batches) {
        batches_.clear();
      }
      found = batches_.emplace(missing, plan(missing)).first;
    }
    latest_slots_ = missing;
    latest_batch_ = &found->second;
  }
  Batch& batch = *latest_batch_;
  uc_reg_read_batch(handle(), batch.ids.data(), batch.places.data(),
                    static_cast<int>(batch.ids.size()));
  for (const Slot slot : batch.one_by_one) {
    const RemoteRegister& reg = *by_slot_[slot];
    binding_.unicorn->read_register(handle(), *reg.unicorn_id,
                                    raw_bytes(scratch_[slot], reg.bits / 8U));
  }
  for (const Slot slot : batch.through_scratch) {
    registers_.values[slot] = scratch_[slot][0] & value_masks_[slot];
  }
  registers_.known |= missing;
}

void UnicornCpu::set_register(Slot slot, std::uint64_t value) {
  if ((readable_ & slot_bit(slot)) == 0) {
    throw Unsupported(fmt::format("Unicorn has no register {}", abi_.registers.at(slot).name));
  }
  const RemoteRegister& reg = *by_slot_[slot];
  Scratch whole{};
  read(*reg.unicorn_id, raw_bytes(whole, reg.bits / 8U));
  std::memcpy(whole.data(), &value, abi_.registers[slot].size);
  write(*reg.unicorn_id, raw_bytes(whole, reg.bits / 8U));
}

Address UnicornCpu::stored_pc() const {
  Address pc = 0;
  read(pc_id_, raw_bytes(pc, abi_.address_size));
  return abi_.without_mode(pc) | mode_bits();
}

void UnicornCpu::store_pc(Address pc) { write(pc_id_, raw_bytes(pc, abi_.address_size)); }

Address UnicornCpu::read_mode_bits() const {
  std::uint64_t status = 0;
  uc_reg_read(handle(), *mode_id_, &status);
  return (status & binding_.mode_flag) != 0 ? abi_.mode_mask : 0;
}

void UnicornCpu::read(int id, std::span<std::uint8_t> value) const {
  const auto own_way = binding_.unicorn->read_register;
  if (own_way == nullptr || !own_way(handle(), id, value)) {
    Scratch whole{};
    uc_reg_read(handle(), id, whole.data());
    std::memcpy(value.data(), whole.data(), value.size());
  }
}

void UnicornCpu::write(int id, ByteView value) {
  const auto own_way = binding_.unicorn->write_register;
  if (own_way == nullptr || !own_way(handle(), id, value)) {
    Scratch whole{};
    std::memcpy(whole.data(), value.data(), value.size());
    uc_reg_write(handle(), id, whole.data());
  }
  forget_registers();
}

} // namespace jitrig
