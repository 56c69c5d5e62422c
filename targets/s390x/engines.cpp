#include "targets/engine_binding.hpp"
#include "targets/s390x/family.hpp"
#include "targets/unicorn_context.hpp"

#include <unicorn/unicorn.h>

#include <stdexcept>

namespace jitrig::s390x {

namespace {

ContextBank floating_bank;

/// Only a guest instruction reaches control register 0, whose AFP bit makes f1, f3, f5 and f7-f15
/// usable. The vector bit stays off, because Unicorn gives no way to the vector registers.
void enable_floating_point(uc_engine* unicorn, Address spare_page) {
  constexpr std::uint64_t addresses_of_64_bits = 0x180000000;
  constexpr std::uint64_t afp_bit = 0x40000;
  Bytes code;
  const auto append = [&](std::uint64_t value, std::size_t size) {
    append_unsigned(code, value, size, ByteOrder::big);
  };
  append(afp_bit, 8);
  append(0xc010fffffffc, 6);                              // larl r1, the word above
  append(0xeb001000002f, 6);                              // lctlg c0, c0, 0(r1)
  append(0xc01f00000000 | ContextBank::first_marker, 6);  // llilf r1
  append(0xb3c10001, 4);                                  // ldgr f0, r1
  append(0xc01f00000000 | ContextBank::second_marker, 6); // llilf r1
  append(0xb3c10011, 4);                                  // ldgr f1, r1
  append(0xa7190000, 4);                                  // lghi r1, 0
  if (uc_reg_write(unicorn, UC_S390X_REG_PSWM, &addresses_of_64_bits) != UC_ERR_OK ||
      uc_mem_write(unicorn, spare_page, code.data(), code.size()) != UC_ERR_OK ||
      uc_emu_start(unicorn, spare_page + 8, spare_page + code.size(), 0, 0) != UC_ERR_OK) {
    throw std::runtime_error("cannot turn on Unicorn's s390x floating-point registers");
  }
  floating_bank.locate(unicorn);
}

bool is_floating_id(int id) { return id >= UC_S390X_REG_F0 && id <= UC_S390X_REG_F15; }

bool read_floating(uc_engine* unicorn, int id, std::span<std::uint8_t> value) {
  return is_floating_id(id) && floating_bank.read(unicorn, id - UC_S390X_REG_F0, value);
}

bool write_floating(uc_engine* unicorn, int id, ByteView value) {
  return is_floating_id(id) && floating_bank.write(unicorn, id - UC_S390X_REG_F0, value);
}

std::vector<RemoteRegister> remote_registers(const Abi& abi) {
  std::vector<RemoteRegister> list;
  const auto add = [&](const std::string& name, std::uint16_t bits, const char* feature,
                       std::optional<int> id) {
    list.push_back({.name = name,
                    .bits = bits,
                    .type = "uint" + std::to_string(bits),
                    .feature = std::string("org.gnu.gdb.s390.") + feature,
                    .unicorn_id = id});
    if (const auto dwarf = abi.find_register(name); dwarf && abi.slot_of(*dwarf) != no_slot) {
      list.back().dwarf = dwarf;
    }
  };
  add("pswm", 64, "core", UC_S390X_REG_PSWM);
  add("pswa", 64, "core", UC_S390X_REG_PC);
  for (int n = 0; n < 16; ++n) {
    add("r" + std::to_string(n), 64, "core", UC_S390X_REG_R0 + n);
  }
  for (int n = 0; n < 16; ++n) {
    add("acr" + std::to_string(n), 32, "acr", UC_S390X_REG_A0 + n);
  }
  add("fpc", 32, "fpr", std::nullopt);
  for (int n = 0; n < 16; ++n) {
    add("f" + std::to_string(n), 64, "fpr", UC_S390X_REG_F0 + n);
    list.back().type = "ieee_double";
    list.back().enclosing_vector = "v" + std::to_string(n);
  }
  return list;
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const EngineBinding binding{.gdb_architecture = "s390:64-bit",
                                     .registers = remote_registers(abi),
                                     .pc_name = "pswa",
                                     .qemu_program = "qemu-s390x",
                                     .system_call_number = r1,
                                     .system_call_arguments = {r2, 3, 4, 5, 6},
                                     .system_call_result = r2,
                                     .unicorn = UnicornBinding{.architecture = UC_ARCH_S390X,
                                                               .mode = UC_MODE_BIG_ENDIAN,
                                                               .prepare = enable_floating_point,
                                                               .read_register = read_floating,
                                                               .write_register = write_floating}};
  return binding;
}

} // namespace jitrig::s390x
