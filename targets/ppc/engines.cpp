#include "targets/engine_binding.hpp"
#include "targets/ppc/family.hpp"

#include <unicorn/unicorn.h>

#include <stdexcept>

namespace jitrig::ppc {

namespace {

void enable_floating_point(uc_engine* unicorn, Address /*spare_page*/) {
  const std::uint32_t msr = 0x2000; // FP
  if (uc_reg_write(unicorn, UC_PPC_REG_MSR, &msr) != UC_ERR_OK) {
    throw std::runtime_error("cannot turn on Unicorn's PowerPC floating-point unit");
  }
}

std::vector<RemoteRegister> remote_registers(const Abi& abi) {
  const auto word = static_cast<std::uint16_t>(abi.address_size * 8);
  const std::string unsigned_word = "uint" + std::to_string(word);
  std::string feature = "org.gnu.gdb.power.core";
  std::vector<RemoteRegister> list;
  const auto add = [&](const std::string& name, std::uint16_t bits, const std::string& type,
                       int id) {
    list.push_back(
        {.name = name, .bits = bits, .type = type, .feature = feature, .unicorn_id = id});
    if (const auto dwarf = abi.find_register(name); dwarf && abi.slot_of(*dwarf) != no_slot) {
      list.back().dwarf = dwarf;
    }
  };
  for (int n = 0; n < 32; ++n) {
    add("r" + std::to_string(n), word, unsigned_word, UC_PPC_REG_0 + n);
  }
  add("pc", word, "code_ptr", UC_PPC_REG_PC);
  add("msr", word, unsigned_word, UC_PPC_REG_MSR);
  add("cr", 32, "uint32", UC_PPC_REG_CR);
  add("lr", word, "code_ptr", UC_PPC_REG_LR);
  add("ctr", word, unsigned_word, UC_PPC_REG_CTR);
  add("xer", 32, "uint32", UC_PPC_REG_XER);
  feature = "org.gnu.gdb.power.fpu";
  for (int n = 0; n < 32; ++n) {
    add("f" + std::to_string(n), 64, "ieee_double", UC_PPC_REG_FPR0 + n);
  }
  add("fpscr", 32, "int", UC_PPC_REG_FPSCR);
  return list;
}

EngineBinding make_binding(const Abi& abi) {
  const bool wide = abi.address_size == 8;
  EngineBinding binding{.gdb_architecture = wide ? "powerpc:common64" : "powerpc:common",
                        .registers = remote_registers(abi),
                        .qemu_program = "qemu-" + abi.name,
                        .system_call_number = r0,
                        .system_call_arguments = {r3, 4, 5, 6, 7},
                        .system_call_result = r3};
  if (abi.byte_order == ByteOrder::little) {
    binding.why_no_unicorn = "Unicorn has no little-endian PowerPC";
  } else if (wide) {
    binding.why_no_unicorn = "Unicorn raises an exception at the first 64-bit PowerPC instruction";
  } else {
    binding.unicorn = {.architecture = UC_ARCH_PPC,
                       .mode = UC_MODE_PPC32 | UC_MODE_BIG_ENDIAN,
                       .cpu_model = UC_CPU_PPC32_750_V3_1, // QEMU's default
                       .prepare = enable_floating_point};
  }
  return binding;
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const std::array bindings{make_binding(abis()[0]), make_binding(abis()[1]),
                                   make_binding(abis()[2])};
  return bindings.at(static_cast<std::size_t>(&abi - abis().data()));
}

} // namespace jitrig::ppc
