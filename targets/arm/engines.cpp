#include "targets/arm/family.hpp"
#include "targets/engine_binding.hpp"

#include <unicorn/unicorn.h>

namespace jitrig::arm {
namespace {

void enable_floating_point(uc_engine* unicorn, Address /*spare_page*/) {
  uc_arm_cp_reg cpacr{};
  cpacr.cp = 15;
  cpacr.crn = 1;
  cpacr.opc2 = 2;
  cpacr.val = 0xf00000; // Full access to coprocessors 10 and 11.
  uc_reg_write(unicorn, UC_ARM_REG_CP_REG, &cpacr);
  const std::uint32_t enabled = 0x40000000;
  uc_reg_write(unicorn, UC_ARM_REG_FPEXC, &enabled);
}

std::vector<RemoteRegister> remote_registers() {
  const std::string core = "org.gnu.gdb.arm.core";
  const std::string vfp = "org.gnu.gdb.arm.vfp";
  std::vector<RemoteRegister> list;
  for (DwarfRegister r = 0; r <= ip; ++r) {
    list.push_back({.name = 'r' + std::to_string(r),
                    .bits = 32,
                    .type = "uint32",
                    .feature = core,
                    .dwarf = r,
                    .unicorn_id = UC_ARM_REG_R0 + static_cast<int>(r)});
  }
  list.push_back({.name = "sp",
                  .bits = 32,
                  .type = "data_ptr",
                  .feature = core,
                  .dwarf = sp,
                  .unicorn_id = UC_ARM_REG_SP});
  list.push_back(
      {.name = "lr", .bits = 32, .feature = core, .dwarf = lr, .unicorn_id = UC_ARM_REG_LR});
  list.push_back(
      {.name = "pc", .bits = 32, .type = "code_ptr", .feature = core, .unicorn_id = UC_ARM_REG_PC});
  list.push_back({.name = "cpsr", .bits = 32, .feature = core, .unicorn_id = UC_ARM_REG_CPSR});
  for (unsigned d = 0; d < 32; ++d) {
    list.push_back({.name = 'd' + std::to_string(d),
                    .bits = 64,
                    .type = "ieee_double",
                    .feature = vfp,
                    .dwarf = is_callee_saved_double(d) ? std::optional(d0 + d) : std::nullopt,
                    .unicorn_id = UC_ARM_REG_D0 + static_cast<int>(d)});
  }
  list.push_back({.name = "fpscr", .bits = 32, .feature = vfp, .unicorn_id = UC_ARM_REG_FPSCR});
  return list;
}

} // namespace

// The two targets are one machine, which starts in the state that its entry point's mode bit says.
const EngineBinding& bind_engines(const Abi& /*abi*/) {
  static const EngineBinding binding{.gdb_architecture = "arm",
                                     .registers = remote_registers(),
                                     .mode_register = "cpsr",
                                     .mode_flag = 0x20,
                                     .qemu_program = "qemu-arm",
                                     .system_call_number = system_call_register,
                                     .system_call_arguments = {0, 1, 2, 3, 4, 5},
                                     .system_call_result = 0,
                                     .unicorn = UnicornBinding{.architecture = UC_ARCH_ARM,
                                                               .mode = UC_MODE_ARM,
                                                               .cpu_model = UC_CPU_ARM_MAX,
                                                               .prepare = enable_floating_point}};
  return binding;
}

} // namespace jitrig::arm
