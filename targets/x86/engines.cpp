#include "targets/engine_binding.hpp"
#include "targets/x86/family.hpp"

#include <unicorn/unicorn.h>

namespace jitrig::x86 {
namespace {

struct NamedId {
  const char* name = nullptr;
  std::optional<int> id{};
};

void add_core(EngineBinding& binding, const Abi& abi, std::uint16_t bits, const char* type,
              std::initializer_list<NamedId> registers) {
  for (const auto& [name, id] : registers) {
    const std::optional<DwarfRegister> dwarf = abi.find_register(name);
    const bool listed = dwarf && abi.slot_of(*dwarf) != no_slot;
    const bool points = dwarf == abi.stack_pointer || dwarf == abi.frame_pointer;
    binding.registers.push_back({.name = name,
                                 .bits = bits,
                                 .type = points ? "data_ptr" : type,
                                 .feature = "org.gnu.gdb.i386.core",
                                 .dwarf = listed ? dwarf : std::nullopt,
                                 .unicorn_id = id});
  }
}

/// GDB accepts no description without the segment and x87 registers.
void add_other_state(EngineBinding& binding, const Abi& abi) {
  add_core(binding, abi, 32, "int32",
           {{"eflags", UC_X86_REG_EFLAGS},
            {"cs", UC_X86_REG_CS},
            {"ss", UC_X86_REG_SS},
            {"ds", UC_X86_REG_DS},
            {"es", UC_X86_REG_ES},
            {"fs", UC_X86_REG_FS},
            {"gs", UC_X86_REG_GS}});
  for (int i = 0; i < 8; ++i) {
    const std::string name = "st" + std::to_string(i);
    add_core(binding, abi, 80, "i387_ext", {{name.c_str(), UC_X86_REG_ST0 + i}});
  }
  add_core(binding, abi, 32, "int",
           {{"fctrl", UC_X86_REG_FPCW},
            {"fstat", UC_X86_REG_FPSW},
            {"ftag", UC_X86_REG_FPTAG},
            {"fiseg"},
            {"fioff"},
            {"foseg"},
            {"fooff"},
            {"fop"}});
  const std::string sse = "org.gnu.gdb.i386.sse";
  for (int i = 0; i < (abi.address_size == 8 ? 16 : 8); ++i) {
    binding.registers.push_back({.name = "xmm" + std::to_string(i),
                                 .bits = 128,
                                 .type = "uint128",
                                 .feature = sse,
                                 .unicorn_id = UC_X86_REG_XMM0 + i});
  }
  binding.registers.push_back(
      {.name = "mxcsr", .bits = 32, .feature = sse, .unicorn_id = UC_X86_REG_MXCSR});
}

void set_floating_point_defaults(uc_engine* unicorn, Address /*spare_page*/) {
  const std::uint16_t masked_and_extended = 0x37f;
  const std::uint16_t all_empty = 0xffff;
  const std::uint32_t masked = 0x1f80;
  uc_reg_write(unicorn, UC_X86_REG_FPCW, &masked_and_extended);
  uc_reg_write(unicorn, UC_X86_REG_FPTAG, &all_empty);
  uc_reg_write(unicorn, UC_X86_REG_MXCSR, &masked);
}

EngineBinding make_binding(const Abi& abi) {
  const bool is_64 = abi.address_size == 8;
  EngineBinding binding{.gdb_architecture = is_64 ? "i386:x86-64" : "i386",
                        .pc_name = is_64 ? "rip" : "eip",
                        .linux_feature =
                            std::string(R"(<feature name="org.gnu.gdb.i386.linux">)") +
                            (is_64 ? R"(<reg name="orig_rax" bitsize="64" regnum="999"/>)"
                                   : R"(<reg name="orig_eax" bitsize="32" regnum="999"/>)") +
                            "</feature>",
                        .qemu_program = "qemu-" + abi.name,
                        .system_call_number = rax,
                        .system_call_arguments = system_call_arguments(abi),
                        .system_call_result = rax,
                        .unicorn = UnicornBinding{.architecture = UC_ARCH_X86,
                                                  .mode = is_64 ? UC_MODE_64 : UC_MODE_32,
                                                  .prepare = set_floating_point_defaults}};
  if (is_64) {
    add_core(binding, abi, 64, "int64",
             {{"rax", UC_X86_REG_RAX},
              {"rbx", UC_X86_REG_RBX},
              {"rcx", UC_X86_REG_RCX},
              {"rdx", UC_X86_REG_RDX},
              {"rsi", UC_X86_REG_RSI},
              {"rdi", UC_X86_REG_RDI},
              {"rbp", UC_X86_REG_RBP},
              {"rsp", UC_X86_REG_RSP},
              {"r8", UC_X86_REG_R8},
              {"r9", UC_X86_REG_R9},
              {"r10", UC_X86_REG_R10},
              {"r11", UC_X86_REG_R11},
              {"r12", UC_X86_REG_R12},
              {"r13", UC_X86_REG_R13},
              {"r14", UC_X86_REG_R14},
              {"r15", UC_X86_REG_R15}});
    add_core(binding, abi, 64, "code_ptr", {{"rip", UC_X86_REG_RIP}});
  } else {
    add_core(binding, abi, 32, "int32",
             {{"eax", UC_X86_REG_EAX},
              {"ecx", UC_X86_REG_ECX},
              {"edx", UC_X86_REG_EDX},
              {"ebx", UC_X86_REG_EBX},
              {"esp", UC_X86_REG_ESP},
              {"ebp", UC_X86_REG_EBP},
              {"esi", UC_X86_REG_ESI},
              {"edi", UC_X86_REG_EDI}});
    add_core(binding, abi, 32, "code_ptr", {{"eip", UC_X86_REG_EIP}});
  }
  add_other_state(binding, abi);
  return binding;
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const std::array bindings{make_binding(abis()[0]), make_binding(abis()[1])};
  return bindings[abi.address_size == 8 ? 0 : 1];
}

} // namespace jitrig::x86
