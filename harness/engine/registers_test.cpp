#include "harness/engine/engine_testing.hpp"
#include "testing/clang_assembler.hpp"

#include <map>

namespace jitrig::testing {
namespace {

struct Written {
  Slot slot = 0;
  std::uint64_t value = 0;
  Address after = 0;
};

/// Has the guest give each register a value of its own, and notes where each then holds it.
std::vector<Written> write_every_register(TinyProgram& program, const Abi& abi) {
  Assembler& code = program.code();
  std::vector<Written> written;
  for (Slot slot = 0; slot < static_cast<Slot>(abi.registers.size()); ++slot) {
    const Register& reg = abi.registers[slot];
    std::uint64_t value = (0x1122334455667700 + 0x0101010101010100 * slot + 8 * slot + 8) &
                          low_bits(reg.size * 8U - 1);
    if (reg.kind == RegisterClass::floating) {
      // Both halves are alike, because a 4-byte register is loaded as one of a pair.
      value = reg.size == 4 ? value | value << 32U : value;
      const bool is_second = reg.size == 4 && reg.dwarf % 2 != 0;
      Bytes bytes;
      append_unsigned(bytes, value, 8, abi.byte_order);
      program.place(TinyProgram::data_address + 8 * Address{slot}, bytes);
      code.load_constant(program.scratch(0), TinyProgram::data_address);
      code.load_floating(reg.dwarf - (is_second ? 1 : 0), {program.scratch(0), 8 * slot});
      value &= low_bits(reg.size * 8U);
    } else if (reg.dwarf == abi.link_register) {
      code.load_constant(program.scratch(0), value);
      code.write_link(program.scratch(0));
    } else if (reg.kind == RegisterClass::integer) {
      code.load_constant(program.scratch(0), value);
      code.add_constant(reg.dwarf, program.scratch(0), 0);
      value = reg.name == "zero" || reg.name == "g0" ? 0 : value;
    } else {
      continue;
    }
    written.push_back({slot, value, program.mark()});
  }
  return written;
}

TEST_CASE("every register holds the value that the guest wrote") {
  on_every_rig([](const Rig& rig) {
    TinyProgram program(rig.target);
    const std::vector<Written> written = write_every_register(program, rig.abi());
    const auto engine = rig.start(program);
    for (const auto& [slot, value, after] : written) {
      const Register& reg = rig.abi().registers[slot];
      CAPTURE(reg.name);
      REQUIRE(run_to(*engine, after).reason == Stop::Reason::breakpoint);
      CHECK(value_of(*engine, reg.dwarf).value_or(1) == value);
    }
  });
}

TEST_CASE("special registers hold the value that the guest wrote") {
  if (!has_clang_and_lld()) {
    SKIP_TEST("clang and lld are not installed");
  }
  // No operation of `Assembler` writes these. A register that is not here fails the test.
  const std::map<std::string, std::string> texts{{"ctr", "li 3, 0x1234; mtctr 3"},
                                                 {"cr", "li 3, 0x1234; mtcr 3"},
                                                 {"vg", ".arch armv8-a+sve\ncntd x0"}};
  const auto is_tested = [](const Abi& abi, const Register& reg) {
    // Only the plugin reads vlenb.
    return reg.kind == RegisterClass::special && reg.dwarf != abi.link_register &&
           reg.name != "vlenb";
  };
  const auto has_any = [&](const Rig& rig) {
    return std::ranges::any_of(rig.abi().registers,
                               [&](const Register& reg) { return is_tested(rig.abi(), reg); });
  };
  on_rigs(has_any, [&](const Rig& rig) {
    for (const Register& reg : rig.abi().registers) {
      if (!is_tested(rig.abi(), reg)) {
        continue;
      }
      CAPTURE(reg.name);
      const Bytes code = assemble_with_clang(rig.target, {texts.at(reg.name)}).front();
      TinyProgram program(rig.target);
      program.place(TinyProgram::origin, code);
      const bool is_vector_length = reg.name == "vg";
      const auto engine =
          rig.start({.program = program.write(),
                     .qemu_arguments = is_vector_length && rig.runs == Runs::in_qemu
                                           ? rig.target.engines().qemu_arguments_with_vectors
                                           : std::vector<std::string>{}});
      if (is_vector_length && rig.runs != Runs::in_qemu) {
        CHECK_FALSE(value_of(*engine, reg.dwarf));
        continue;
      }
      while (engine->pc() != TinyProgram::origin + code.size()) {
        REQUIRE(engine->resume({.single_step = true}).reason == Stop::Reason::stepped);
      }
      CHECK(value_of(*engine, reg.dwarf).value() ==
            (is_vector_length ? value_of(*engine, 0).value() : 0x1234U));
    }
  });
}

} // namespace
} // namespace jitrig::testing
