#include "targets/engine_binding.hpp"
#include "targets/sparc/family.hpp"

namespace jitrig::sparc {

namespace {

/// QEMU has no description for SPARC, so this is the order of its `g` packet.
std::vector<RemoteRegister> remote_registers(const Abi& abi) {
  std::vector<RemoteRegister> list;
  const auto add = [&](std::string name, std::uint16_t bits, const char* type,
                       const char* feature) {
    list.push_back({.name = std::move(name),
                    .bits = bits,
                    .type = type,
                    .feature = std::string("org.gnu.gdb.sparc.") + feature});
  };
  for (const Register& reg : abi.registers) {
    add(reg.name, 64, "uint64", "cpu");
    list.back().dwarf = reg.dwarf;
  }
  for (int n = 0; n < 32; ++n) {
    add("f" + std::to_string(n), 32, "ieee_single", "fpu");
  }
  for (int n = 32; n < 64; n += 2) {
    add("f" + std::to_string(n), 64, "ieee_double", "fpu");
  }
  for (const char* name : {"pc", "npc"}) {
    add(name, 64, "code_ptr", "cp0");
  }
  for (const char* name : {"state", "fsr", "fprs", "y"}) {
    add(name, 64, "uint64", "cp0");
  }
  return list;
}

Bytes flush_instruction() {
  Bytes code;
  append_unsigned(code, flushw, 4, ByteOrder::big);
  return code;
}

} // namespace

const EngineBinding& bind_engines(const Abi& abi) {
  static const EngineBinding binding{
      .gdb_architecture = "sparc:v9",
      .registers = remote_registers(abi),
      .qemu_program = "qemu-sparc64",
      .flush_windows = flush_instruction(),
      .system_call_number = g1,
      .system_call_arguments = {o0, o0 + 1, o0 + 2, o0 + 3, o0 + 4},
      .system_call_result = o0,
      .why_no_unicorn = "Unicorn raises an exception at SPARC's `save` instruction"};
  return binding;
}

} // namespace jitrig::sparc
