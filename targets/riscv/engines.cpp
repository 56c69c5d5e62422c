#include "targets/engine_binding.hpp"
#include "targets/riscv/family.hpp"
#include "targets/riscv/registers.hpp"
#include "targets/unicorn_context.hpp"

#include <unicorn/unicorn.h>

namespace jitrig::riscv {
namespace {

/// On RV32, Unicorn's own calls move only half of a double.
ContextBank double_bank;

/// `Word` is as wide as Unicorn expects a register's value to be.
template <typename Word> void prepare_riscv(uc_engine* unicorn, Address /*spare_page*/) {
  const Word floating_point_on = 0x6000; // The FS field of mstatus
  uc_reg_write(unicorn, UC_RISCV_REG_MSTATUS, &floating_point_on);
  if constexpr (sizeof(Word) == 4) {
    const std::uint64_t first = ContextBank::first_marker;
    const std::uint64_t second = ContextBank::second_marker;
    uc_reg_write(unicorn, UC_RISCV_REG_F0, &first);
    uc_reg_write(unicorn, UC_RISCV_REG_F1, &second);
    double_bank.locate(unicorn);
  }
}

bool is_double_id(int id) { return id >= UC_RISCV_REG_F0 && id <= UC_RISCV_REG_F31; }

UnicornBinding bind_riscv_unicorn(const Abi& abi) {
  if (abi.address_size == 8) {
    return {.architecture = UC_ARCH_RISCV,
            .mode = UC_MODE_RISCV64,
            .prepare = prepare_riscv<std::uint64_t>};
  }
  return {.architecture = UC_ARCH_RISCV,
          .mode = UC_MODE_RISCV32,
          .prepare = prepare_riscv<std::uint32_t>,
          .read_register =
              [](uc_engine* unicorn, int id, std::span<std::uint8_t> value) {
                return is_double_id(id) && double_bank.read(unicorn, id - UC_RISCV_REG_F0, value);
              },
          .write_register =
              [](uc_engine* unicorn, int id, ByteView value) {
                return is_double_id(id) && double_bank.write(unicorn, id - UC_RISCV_REG_F0, value);
              }};
}

std::vector<RemoteRegister> riscv_remote_registers(const Abi& abi) {
  const auto word_bits = static_cast<std::uint16_t>(abi.address_size * 8);
  const std::string cpu = "org.gnu.gdb.riscv.cpu";
  const std::string fpu = "org.gnu.gdb.riscv.fpu";
  std::vector<RemoteRegister> list;
  for (DwarfRegister dwarf = 0; dwarf < 32; ++dwarf) {
    list.push_back({.name = dwarf == abi.frame_pointer ? "fp" : abi.register_name(dwarf),
                    .bits = word_bits,
                    .feature = cpu,
                    .dwarf = dwarf,
                    .unicorn_id = UC_RISCV_REG_X0 + static_cast<int>(dwarf)});
  }
  list[ra].type = "code_ptr";
  list[sp].type = list[abi.frame_pointer].type = "data_ptr";
  list.push_back({.name = "pc",
                  .bits = word_bits,
                  .type = "code_ptr",
                  .feature = cpu,
                  .unicorn_id = UC_RISCV_REG_PC});
  for (DwarfRegister dwarf = 32; dwarf < 64; ++dwarf) {
    list.push_back({.name = abi.register_name(dwarf),
                    .bits = 64,
                    .type = "ieee_double",
                    .feature = fpu,
                    .dwarf = abi.slot_of(dwarf) != no_slot ? std::optional(dwarf) : std::nullopt,
                    .unicorn_id = UC_RISCV_REG_F0 + static_cast<int>(dwarf - 32)});
  }
  list.push_back(
      {.name = "fcsr", .bits = word_bits, .feature = fpu, .unicorn_id = UC_RISCV_REG_FCSR});
  return list;
}

EngineBinding make_riscv_binding(const Abi& abi) {
  return {.gdb_architecture = abi.address_size == 8 ? "riscv:rv64" : "riscv:rv32",
          .registers = riscv_remote_registers(abi),
          .qemu_program = "qemu-" + abi.name,
          .system_call_number = a7,
          .system_call_arguments = {a0, a0 + 1, a0 + 2, a0 + 3, a0 + 4},
          .system_call_result = a0,
          .unicorn = bind_riscv_unicorn(abi)};
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const std::array bindings{make_riscv_binding(abis()[0]), make_riscv_binding(abis()[1])};
  return bindings.at(static_cast<std::size_t>(&abi - abis().data()));
}

} // namespace jitrig::riscv
