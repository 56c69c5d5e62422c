#include "targets/engine_binding.hpp"
#include "targets/mips/family.hpp"
#include "targets/mips/registers.hpp"
#include "targets/unicorn_context.hpp"

#include <unicorn/unicorn.h>

#include <stdexcept>

namespace jitrig::mips {
namespace {

ContextBank floating_bank;

/// Only guest instructions reach the floating-point unit, so these turn it on and mark it.
template <ByteOrder order> void prepare_mips(uc_engine* unicorn, Address spare_page) {
  Bytes code;
  for (const std::uint32_t word : {
           0x40016000U,                                          // mfc0 at, Status
           0x3c022000U,                                          // lui v0, CU1
           0x00220825U,                                          // or at, at, v0
           0x40816000U,                                          // mtc0 at, Status
           0x3c010000U | ContextBank::first_marker >> 16U,       // lui at
           0x34210000U | (ContextBank::first_marker & 0xffffU),  // ori at
           0x44810000U,                                          // mtc1 at, f0
           0x3c010000U | ContextBank::second_marker >> 16U,      // lui at
           0x34210000U | (ContextBank::second_marker & 0xffffU), // ori at
           0x44810800U,                                          // mtc1 at, f1
           0x00000825U,                                          // move at, zero
           0x00001025U,                                          // move v0, zero
       }) {
    append_unsigned(code, word, 4, order);
  }
  if (uc_mem_write(unicorn, spare_page, code.data(), code.size()) != UC_ERR_OK ||
      uc_emu_start(unicorn, spare_page, spare_page + code.size(), 0, 0) != UC_ERR_OK) {
    throw std::runtime_error("cannot turn on Unicorn's MIPS floating-point unit");
  }
  floating_bank.locate(unicorn);
}

bool is_floating_id(int id) { return id >= UC_MIPS_REG_F0 && id <= UC_MIPS_REG_F31; }

UnicornBinding bind_mips_unicorn(const Abi& abi) {
  const bool big = abi.byte_order == ByteOrder::big;
  return {
      .architecture = UC_ARCH_MIPS,
      .mode = UC_MODE_MIPS32 | (big ? UC_MODE_BIG_ENDIAN : UC_MODE_LITTLE_ENDIAN),
      .cpu_model = UC_CPU_MIPS32_24KF,
      .prepare = big ? prepare_mips<ByteOrder::big> : prepare_mips<ByteOrder::little>,
      .read_register =
          [](uc_engine* unicorn, int id, std::span<std::uint8_t> value) {
            return is_floating_id(id) && floating_bank.read(unicorn, id - UC_MIPS_REG_F0, value);
          },
      .write_register =
          [](uc_engine* unicorn, int id, ByteView value) {
            return is_floating_id(id) && floating_bank.write(unicorn, id - UC_MIPS_REG_F0, value);
          }};
}

/// QEMU has no description for MIPS, so this is the order of its `g` packet.
std::vector<RemoteRegister> mips_remote_registers(const Abi& abi) {
  std::vector<RemoteRegister> list;
  const auto add = [&](std::string name, const char* feature, std::optional<int> id = {}) {
    list.push_back({.name = std::move(name),
                    .bits = static_cast<std::uint16_t>(abi.address_size * 8),
                    .feature = std::string("org.gnu.gdb.mips.") + feature,
                    .unicorn_id = id});
  };
  for (int number = 0; number < 32; ++number) {
    add('r' + std::to_string(number), "cpu", UC_MIPS_REG_0 + number);
    list.back().dwarf = number;
  }
  add("status", "cp0", UC_MIPS_REG_CP0_STATUS);
  add("lo", "cpu", UC_MIPS_REG_LO);
  add("hi", "cpu", UC_MIPS_REG_HI);
  add("badvaddr", "cp0");
  add("cause", "cp0");
  add("pc", "cpu", UC_MIPS_REG_PC);
  for (int number = 0; number < 32; ++number) {
    add('f' + std::to_string(number), "fpu", UC_MIPS_REG_F0 + number);
    list.back().type = abi.address_size == 8 ? "ieee_double" : "ieee_single";
    if (const auto dwarf = static_cast<DwarfRegister>(32 + number); abi.slot_of(dwarf) != no_slot) {
      list.back().dwarf = dwarf;
    }
  }
  add("fcsr", "fpu");
  add("fir", "fpu");
  add("restart", "linux");
  return list;
}

EngineBinding make_mips_binding(const Abi& abi) {
  EngineBinding binding{.gdb_architecture = "mips",
                        .registers = mips_remote_registers(abi),
                        .qemu_program = "qemu-" + abi.name,
                        .system_call_number = v0,
                        .system_call_arguments = {a0, a0 + 1, a0 + 2, a0 + 3},
                        .system_call_result = v0};
  if (abi.address_size == 8) {
    binding.system_call_arguments.push_back(a0 + 4);
    binding.why_no_unicorn = "Unicorn raises an exception at the first MIPS64 instruction";
  } else {
    binding.unicorn = bind_mips_unicorn(abi);
  }
  return binding;
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const std::array bindings{make_mips_binding(abis()[0]), make_mips_binding(abis()[1]),
                                   make_mips_binding(abis()[2])};
  return bindings.at(static_cast<std::size_t>(&abi - abis().data()));
}

} // namespace jitrig::mips
