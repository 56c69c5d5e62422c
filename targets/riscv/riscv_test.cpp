#include "targets/riscv/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::riscv {

TEST_CASE("RISC-V operations have the bytes of clang") {
  testing::check_encodings(
      *find_target(GENERATE("riscv32", "riscv64")), "",
      {
          {[](Assembler& a) { a.nop(); }, "c.nop"},
          {[](Assembler& a) { a.load_constant(a0, 5); }, "c.li a0, 5"},
          {[](Assembler& a) { a.load_constant(a0, 0x12345fff); }, "lui a0, 0x12346; c.addi a0, -1"},
          {[](Assembler& a) { a.add_constant(a0, a0, 1000); }, "addi a0, a0, 1000"},
          {[](Assembler& a) { a.add_constant(a0, sp, 1000); }, "c.addi4spn a0, sp, 1000"},
          {[](Assembler& a) { a.grow_frame(496); }, "c.addi16sp sp, -496"},
          {[](Assembler& a) { a.add(a0, 14); }, "c.add a0, a4"},
          {[](Assembler& a) { a.store_32_bits(a0, {sp, 252}); }, "c.swsp a0, 252(sp)"},
          {[](Assembler& a) { a.store_32_bits(a0, {14, -999}); }, "sw a0, -999(a4)"},
          {[](Assembler& a) { a.load_floating(40, {sp, 504}); }, "c.fldsp fs0, 504(sp)"},
          {[](Assembler& a) { a.load_floating(40, {a0, -8}); }, "fld fs0, -8(a0)"},
          {[](Assembler& a) { a.branch(testing::nop_with_label(a)); },
           "1: c.nop; .option norvc; j 1b; .option rvc"},
          {[](Assembler& a) { a.branch_if_zero(t1, testing::nop_with_label(a)); },
           "1: c.nop; beqz t1, 1b"},
          {[](Assembler& a) { a.branch_unless_zero(t1, testing::nop_with_label(a)); },
           "1: c.nop; bnez t1, 1b"},
          {[](Assembler& a) { a.load_label(a0, testing::nop_with_label(a)); },
           "c.nop; .option norvc; auipc a0, 0; addi a0, a0, -2; .option rvc"},
          {[](Assembler& a) { a.call(a.here() + 0xabcde); }, "jal 0xabcde"},
          {[](Assembler& a) { a.jump(a.here() - 0x12346); }, "j -0x12346"},
          {[](Assembler& a) { a.call(a.here() + 0x200ffe); }, "auipc t1, 0x201; jalr -2(t1)"},
          {[](Assembler& a) { a.call_register(14); }, "c.jalr a4"},
          {[](Assembler& a) { a.jump_register(14); }, "c.jr a4"},
          {[](Assembler& a) { a.read_link(14); }, "c.mv a4, ra"},
          {[](Assembler& a) { a.system_call(129, std::array<std::uint64_t, 1>{14}); },
           "c.li a1, 14; addi a7, zero, 129; ecall"},
          {[](Assembler& a) { a.illegal_instruction(); }, "c.unimp"},
      });
}

TEST_CASE("RV64 frames have the bytes of clang") {
  testing::check_encodings(
      *find_target("riscv64"), "",
      {
          {[](Assembler& a) { a.load_constant(a0, 0x80000000); },
           ".option norvc; lui a0, 0x80; slli a0, a0, 12; .option rvc"},
          {[](Assembler& a) { a.load_word(a0, {14, -8}); }, "ld a0, -8(a4)"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true, .saves = {40}});
             a.allocate(14);
             a.leave_and_return();
           },
           "addi sp, sp, -32; sd ra, 24(sp); sd s0, 16(sp); fsd fs0, 8(sp); addi s0, sp, 32; "
           "sub sp, sp, a4; addi sp, s0, -32; ld ra, 24(sp); ld s0, 16(sp); fld fs0, 8(sp); "
           "addi sp, sp, 32; ret"},
      });
}

TEST_CASE("RISC-V instructions have their effects") {
  testing::check_decodings(*find_target(GENERATE("riscv32", "riscv64")), "",
                           {
                               {"addi sp, sp, -2032", "sp=sp-2032"},
                               {"c.addi16sp sp, -512", "sp=sp-512"},
                               {"c.addi4spn s0, sp, 1020", "s0=sp+1020"},
                               {"andi sp, sp, -64", "sp=sp&-64|0x0"},
                               {"c.sub s0, s1", "s0=s0-s1"},
                               {"c.mv s1, a0", "s1=a0"},
                               {"c.lui t1, 31", "t1=0x1f000"},
                               {"auipc t1, 1", "t1=.+4096"},
                               {"c.lw s1, 124(a0)", "s1=[a0+124]:4"},
                               {"c.fsd fs1, 248(a0)", "[a0+248]:8=fs1"},
                               {"c.fsdsp fs2, 504(sp)", "[sp+504]:8=fs2"},
                               {"sh zero, -2(s0)", "[s0-2]:2=?"},
                               {"amoadd.w s1, a1, (a0)", "[a0]:4=? s1=?"},
                               {"fmv.d fs0, fs1", "fs0=fs1"},
                               {"fneg.d fs0, fs1", "fs0=?"},
                               {"flt.d s1, fs0, fs1", "s1=?"},
                               {"frflags s1", "s1=?"},
                               {"mul s1, a0, a1", "s1=f()"},
                               {"c.j -2048", "jump .-2048"},
                               {"c.bnez a0, 254", "if jump .+254"},
                               {"bltu a0, a1, -4096", "if jump .-4096"},
                               {"jal 0x12346", "call .+74566 ra=.+4"},
                               {"c.jalr a5", "call ra=.+2"},
                               {"jalr t1, t3", "jump t1=.+4"},
                               {"ret", "ret"},
                               {"ecall", "syscall a0=?"},
                               {"c.ebreak", "trap"},
                               {"c.unimp", "trap"},
                           });
}

TEST_CASE("RV32 and RV64 give one compressed encoding different meanings") {
  testing::check_decodings(
      *find_target("riscv32"), "",
      {{"c.jal 30", "call .+30 ra=.+2"}, {"c.fswsp fs0, 4(sp)", "[sp+4]:4=fs0"}});
  testing::check_decodings(*find_target("riscv64"), "",
                           {{"c.addiw a0, 1", "a0=f()"}, {"c.sdsp s0, 8(sp)", "[sp+8]:8=s0"}});
}

TEST_CASE("RISC-V instructions are listed as they are written") {
  testing::check_listings(*find_target("riscv64"), "",
                          {"addi sp, sp, -48", "addi sp, sp, -2032", "addi s0, sp, 48",
                           "sd ra, 40(sp)", "sd s1, -24(s0)", "ld s0, 8(a0)", "fld fs2, 504(sp)",
                           "lui t1, 0xfffff", "mv s1, a0", "li a0, -1", "sub sp, sp, t0",
                           "mulw a0, a1, a2", "srai a0, a1, 63", "fadd.d fa0, fa1, fs1", "jalr a5",
                           "ecall", "ret"});
  testing::check_listings(*find_target("riscv32"), "", {"sw ra, 12(sp)", "fsw fs0, 4(sp)"});
}

TEST_CASE("a RISC-V branch that cannot reach is refused") {
  const auto assembler = find_target("riscv64")->assembler(0);
  const Label start = testing::nop_with_label(*assembler);
  while (assembler->offset() <= 4096) {
    assembler->nop();
  }
  assembler->branch_if_zero(a0, start);
  CHECK_THROWS_AS(assembler->finish(), std::invalid_argument);
}

} // namespace jitrig::riscv
