#include "targets/aarch64/family.hpp"
#include "targets/engine_binding.hpp"

#include <unicorn/unicorn.h>

#include <cstring>
#include <stdexcept>

namespace jitrig::aarch64 {
namespace {

/// Stands for the two mask registers through which Linux tells a debugger where signatures lie.
constexpr int signature_mask_id = UC_ARM64_REG_ENDING;

void require(uc_err error) {
  if (error != UC_ERR_OK) {
    throw std::runtime_error(std::string("cannot set up Unicorn's AArch64: ") + uc_strerror(error));
  }
}

/// `reg.val` holds the bits to set.
void set_system_bits(uc_engine* unicorn, uc_arm64_cp_reg reg) {
  const std::uint64_t bits = reg.val;
  require(uc_reg_read(unicorn, UC_ARM64_REG_CP_REG, &reg));
  reg.val |= bits;
  require(uc_reg_write(unicorn, UC_ARM64_REG_CP_REG, &reg));
}

void enable_features(uc_engine* unicorn, Address spare_page) {
  // CPACR_EL1: floating point does not trap.
  set_system_bits(unicorn, {.crn = 1, .crm = 0, .op0 = 3, .op1 = 0, .op2 = 2, .val = 0x300000});
  // SCR_EL3 and HCR_EL2: the lower levels are 64-bit, and may use keys and sign.
  set_system_bits(unicorn, {.crn = 1, .crm = 1, .op0 = 3, .op1 = 6, .op2 = 0, .val = 0x30401});
  set_system_bits(unicorn,
                  {.crn = 1, .crm = 1, .op0 = 3, .op1 = 4, .op2 = 0, .val = 0x30080000000});
  // The halves of instruction keys A and B. Fixed, so that runs repeat.
  for (std::uint32_t half = 0; half < 4; ++half) {
    set_system_bits(unicorn, {.crn = 2,
                              .crm = 1,
                              .op0 = 3,
                              .op1 = 0,
                              .op2 = half,
                              .val = 0x9e3779b97f4a7c15 * (half + 1)});
  }
  // Unicorn notices the keys' enable bits only when an instruction writes them.
  Bytes code;
  for (const std::uint32_t instruction : {
           0xd5381000U, // mrs x0, sctlr_el1
           0xb2620400U, // orr x0, x0, #0xc0000000
           0xd5181000U, // msr sctlr_el1, x0
           0xd2800000U, // mov x0, #0
       }) {
    append_unsigned(code, instruction, 4, ByteOrder::little);
  }
  require(uc_mem_write(unicorn, spare_page, code.data(), code.size()));
  require(uc_emu_start(unicorn, spare_page, spare_page + code.size(), 0, 0));
}

bool read_signature_mask(uc_engine* /*unicorn*/, int id, std::span<std::uint8_t> value) {
  if (id != signature_mask_id) {
    return false;
  }
  std::memcpy(value.data(), &abis()[0].signature_bits, sizeof(std::uint64_t));
  return true;
}

bool ignore_signature_mask(uc_engine* /*unicorn*/, int id, ByteView /*value*/) {
  return id == signature_mask_id;
}

std::vector<RemoteRegister> remote_registers() {
  const std::string core = "org.gnu.gdb.aarch64.core";
  const std::string fpu = "org.gnu.gdb.aarch64.fpu";
  std::vector<RemoteRegister> list;
  for (DwarfRegister x = 0; x <= lr; ++x) {
    // Unicorn numbers x29 and x30 apart from the rest.
    const int id = x < fp ? UC_ARM64_REG_X0 + static_cast<int>(x)
                          : UC_ARM64_REG_X29 + static_cast<int>(x - fp);
    list.push_back({.name = 'x' + std::to_string(x),
                    .bits = 64,
                    .feature = core,
                    .dwarf = x,
                    .unicorn_id = id});
  }
  list.push_back({.name = "sp",
                  .bits = 64,
                  .type = "data_ptr",
                  .feature = core,
                  .dwarf = sp,
                  .unicorn_id = UC_ARM64_REG_SP});
  list.push_back({.name = "pc",
                  .bits = 64,
                  .type = "code_ptr",
                  .feature = core,
                  .unicorn_id = UC_ARM64_REG_PC});
  list.push_back({.name = "cpsr", .bits = 32, .feature = core, .unicorn_id = UC_ARM64_REG_NZCV});
  for (unsigned v = 0; v < 32; ++v) {
    list.push_back({.name = 'v' + std::to_string(v),
                    .bits = 128,
                    .type = "uint128",
                    .feature = fpu,
                    .dwarf = is_callee_saved_vector(v) ? std::optional(v0 + v) : std::nullopt,
                    .qemu_names = {'z' + std::to_string(v)},
                    .unicorn_id = UC_ARM64_REG_Q0 + static_cast<int>(v),
                    .enclosing_vector = 'z' + std::to_string(v)});
  }
  list.push_back({.name = "fpsr", .bits = 32, .feature = fpu, .unicorn_id = UC_ARM64_REG_FPSR});
  list.push_back({.name = "fpcr", .bits = 32, .feature = fpu, .unicorn_id = UC_ARM64_REG_FPCR});
  for (const char* mask : {"pauth_dmask", "pauth_cmask"}) {
    list.push_back({.name = mask,
                    .bits = 64,
                    .feature = "org.gnu.gdb.aarch64.pauth",
                    .unicorn_id = signature_mask_id,
                    .holds_signature_bits = true});
  }
  // Only QEMU has SVE, and describes it itself.
  list.push_back({.name = "vg", .bits = 64, .dwarf = vg});
  return list;
}

EngineBinding make_binding(const Abi& abi) {
  const bool big = abi.byte_order == ByteOrder::big;
  return {.gdb_architecture = "aarch64",
          .registers = remote_registers(),
          .qemu_program = "qemu-" + abi.name,
          // With SVE, GDB 13 neither unwinds d8-d15 nor reads a signal frame of QEMU's default CPU.
          .qemu_arguments = {"-cpu", "max,sve=off"},
          .qemu_arguments_with_vectors = {"-cpu", "max,sve256=on"},
          .system_call_number = system_call_register,
          .system_call_arguments = {0, 1, 2, 3, 4, 5},
          .system_call_result = 0,
          .unicorn = UnicornBinding{.architecture = UC_ARCH_ARM64,
                                    .mode = big ? UC_MODE_BIG_ENDIAN : UC_MODE_LITTLE_ENDIAN,
                                    .cpu_model = UC_CPU_ARM64_MAX,
                                    .prepare = enable_features,
                                    .read_register = read_signature_mask,
                                    .write_register = ignore_signature_mask}};
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const std::array bindings{make_binding(abis()[0]), make_binding(abis()[1])};
  return bindings[abi.byte_order == ByteOrder::little ? 0 : 1];
}

} // namespace jitrig::aarch64
