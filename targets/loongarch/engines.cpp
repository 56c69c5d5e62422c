#include "targets/engine_binding.hpp"
#include "targets/loongarch/family.hpp"
#include "targets/loongarch/registers.hpp"

namespace jitrig::loongarch {
namespace {

/// In QEMU's order, because version 7.2 names the parts of its description but does not serve them.
std::vector<RemoteRegister> loongarch_remote_registers(const Abi& abi) {
  const std::string base = "org.gnu.gdb.loongarch.base";
  const std::string fpu = "org.gnu.gdb.loongarch.fpu";
  std::vector<RemoteRegister> list;
  for (DwarfRegister dwarf = 0; dwarf < 32; ++dwarf) {
    list.push_back(
        {.name = 'r' + std::to_string(dwarf), .bits = 64, .feature = base, .dwarf = dwarf});
  }
  list[ra].type = "code_ptr";
  list[sp].type = list[abi.frame_pointer].type = "data_ptr";
  list.push_back({.name = "orig_a0", .bits = 64, .feature = base});
  list.push_back({.name = "pc", .bits = 64, .type = "code_ptr", .feature = base});
  list.push_back({.name = "badv", .bits = 64, .type = "code_ptr", .feature = base});
  for (DwarfRegister dwarf = 32; dwarf < 64; ++dwarf) {
    list.push_back({.name = 'f' + std::to_string(dwarf - 32),
                    .bits = 64,
                    .type = "ieee_double",
                    .feature = fpu,
                    .dwarf = abi.slot_of(dwarf) != no_slot ? std::optional(dwarf) : std::nullopt});
  }
  for (int number = 0; number < 8; ++number) {
    list.push_back(
        {.name = "fcc" + std::to_string(number), .bits = 8, .type = "uint8", .feature = fpu});
  }
  list.push_back({.name = "fcsr", .bits = 32, .type = "uint32", .feature = fpu});
  return list;
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const EngineBinding binding{.gdb_architecture = "Loongarch64",
                                     .registers = loongarch_remote_registers(abi),
                                     .qemu_program = "qemu-loongarch64",
                                     .system_call_number = a7,
                                     .system_call_arguments = {a0, a0 + 1, a0 + 2, a0 + 3, a0 + 4},
                                     .system_call_result = a0,
                                     .why_no_unicorn = "Unicorn has no LoongArch"};
  return binding;
}

} // namespace jitrig::loongarch
