#include "targets/loongarch/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::loongarch {

TEST_CASE("LoongArch operations have the bytes of clang") {
  testing::check_encodings(
      *find_target("loongarch64"), "",
      {
          {[](Assembler& a) { a.nop(); }, "nop"},
          {[](Assembler& a) { a.load_constant(a0, 5); }, "addi.d $a0, $zero, 5"},
          {[](Assembler& a) { a.load_constant(a0, 0x80000001); }, "li.d $a0, 0x80000001"},
          {[](Assembler& a) { a.load_constant(a0, 0x123456789abcdef1); },
           "li.d $a0, 0x123456789abcdef1"},
          {[](Assembler& a) { a.add_constant(t0, sp, -8); }, "addi.d $t0, $sp, -8"},
          {[](Assembler& a) { a.add(a0, t0); }, "add.d $a0, $a0, $t0"},
          {[](Assembler& a) { a.load_word(a0, {t0, -8}); }, "ld.d $a0, $t0, -8"},
          {[](Assembler& a) { a.store_32_bits(a0, {t0, 4}); }, "st.w $a0, $t0, 4"},
          {[](Assembler& a) { a.branch(testing::nop_with_label(a)); }, "nop; b -4"},
          {[](Assembler& a) { a.branch_if_zero(a0, testing::nop_with_label(a)); },
           "nop; beqz $a0, -4"},
          {[](Assembler& a) { a.branch_unless_zero(a0, testing::nop_with_label(a)); },
           "nop; bnez $a0, -4"},
          {[](Assembler& a) { a.load_label(a0, testing::nop_with_label(a)); },
           "nop; pcaddi $a0, -1"},
          {[](Assembler& a) { a.call(a.here() + 0x654320); }, "bl 0x654320"},
          {[](Assembler& a) { a.jump(a.here() - 0x123450); }, "b -0x123450"},
          {[](Assembler& a) { a.call_register(t0); }, "jirl $ra, $t0, 0"},
          {[](Assembler& a) { a.jump_register(t0); }, "jr $t0"},
          {[](Assembler& a) { a.write_link(t0); }, "move $ra, $t0"},
          {[](Assembler& a) { a.system_call(94, {}); }, "addi.d $a7, $zero, 94; syscall 0"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true, .saves = {56}});
             a.allocate(t0);
             a.leave_and_return();
           },
           "addi.d $sp, $sp, -32; st.d $ra, $sp, 24; st.d $fp, $sp, 16; fst.d $fs0, $sp, 8; "
           "addi.d $fp, $sp, 32; sub.d $sp, $sp, $t0; addi.d $sp, $fp, -32; ld.d $ra, $sp, 24; "
           "ld.d $fp, $sp, 16; fld.d $fs0, $sp, 8; addi.d $sp, $sp, 32; ret"},
      });
}

TEST_CASE("LoongArch instructions have their effects") {
  testing::check_decodings(*find_target("loongarch64"), "",
                           {
                               {"addi.d $sp, $sp, -16", "sp=sp-16"},
                               {"addi.w $a0, $a1, 1", "a0=f()"},
                               {"addu16i.d $a0, $sp, -1", "a0=sp-65536"},
                               {"move $fp, $sp", "fp=sp"},
                               {"bstrins.d $sp, $zero, 5, 0", "sp=sp&-64|0x0"},
                               {"lu12i.w $a0, 3", "a0=0x3000"},
                               {"lu32i.d $a0, 1", "a0=a0&4294967295|0x100000000"},
                               {"pcaddu12i $a0, 1", "a0=.+4096"},
                               {"stptr.d $ra, $sp, 4096", "[sp+4096]:8=ra"},
                               {"ldptr.w $a0, $sp, -4", "a0=[sp-4]:4"},
                               {"ld.hu $a0, $a1, 2", "a0=[a1+2]:2"},
                               {"stx.b $a0, $a1, $a2", "[a1+a2]:1=a0"},
                               {"fldx.d $fs0, $a1, $a2", "fs0=[a1+a2]:8"},
                               {"fst.s $fs0, $sp, 4", "[sp+4]:4=fs0"},
                               {"preld 5, $a0, 0", ""},
                               {"sc.d $a0, $a1, 8", "[a1+8]:8=? a0=?"},
                               {"amswap_db.w $a0, $a1, $a2", "[a2]:4=? a0=?"},
                               {"amadd.h $a0, $a1, $a2", "[a2]:2=? a0=?"},
                               {"dbar 0", ""},
                               {"fmov.d $fs0, $fs1", "fs0=fs1"},
                               {"movgr2fr.d $fs0, $a0", "fs0=a0"},
                               {"movfr2gr.d $a0, $fs0", "a0=fs0"},
                               {"movcf2gr $s1, $fcc0", "s1=?"},
                               {"movfcsr2gr $s1, $fcsr0", "s1=?"},
                               {"fadd.d $fs0, $fa0, $fa1", "fs0=?"},
                               {"fsel $fs0, $fa0, $fa1, $fcc0", "fs0=?"},
                               {"fcmp.clt.d $fcc1, $fs0, $fs1", ""},
                               {"rdtime.d $a0, $a1", "a0=? a1=?"},
                               {"vst $vr24, $sp, 16", "[sp+16]:8=fs0 [sp+24]:8=?"},
                               {"xvstx $xr0, $sp, $a0", "[sp+a0]:8=? [sp+a0+8]:24=?"},
                               {"vadd.w $vr24, $vr0, $vr1", "fs0=?"},
                               {"vpickve2gr.b $s1, $vr0, 1", "s1=?"},
                               {"xvpickve2gr.du $s1, $xr0, 1", "s1=?"},
                               {"xvpickve.d $xr24, $xr0, 1", "fs0=?"},
                               {"vreplvei.d $vr24, $vr0, 1", "fs0=?"},
                               {"bcnez $fcc0, -0x100000", "if jump .-1048576"},
                               {"bltu $a0, $a1, -8", "if jump .-8"},
                               {"bl 0x100000", "call .+1048576 ra=.+4"},
                               {"jirl $t1, $t3, 0", "jump t1=.+4"},
                               {"ret", "ret"},
                               {"break 0", "trap"},
                           });
}

TEST_CASE("LoongArch instructions are listed as they are written") {
  testing::check_listings(*find_target("loongarch64"), "",
                          {"addi.d $sp, $sp, -32", "st.d $ra, $sp, 24", "ldptr.d $s0, $fp, -4096",
                           "fst.d $fs0, $sp, 8", "move $fp, $a0", "sub.d $sp, $sp, $t0",
                           "lu12i.w $t0, -17", "bstrins.d $sp, $zero, 5, 0", "jirl $ra, $a0, 0",
                           "ret"});
}

} // namespace jitrig::loongarch
