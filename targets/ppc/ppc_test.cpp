#include "targets/ppc/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::ppc {

using testing::nop_with_label;

TEST_CASE("PowerPC operations have the bytes of clang") {
  testing::check_encodings(
      *find_target(GENERATE("ppc", "ppc64", "ppc64le")), "",
      {
          {[](Assembler& a) { a.nop(); }, "nop"},
          {[](Assembler& a) { a.load_constant(r3, 5); }, "li 3, 5"},
          {[](Assembler& a) { a.load_constant(9, 0x1234abcd); }, "lis 9, 0x1234; ori 9, 9, 0xabcd"},
          {[](Assembler& a) { a.add_constant(r3, sp, -1000); }, "addi 3, 1, -1000"},
          {[](Assembler& a) { a.add_constant(r3, sp, 0x18000); },
           "addis 11, 1, 2; addi 3, 11, -0x8000"},
          {[](Assembler& a) { a.add(r3, 9); }, "add 3, 3, 9"},
          {[](Assembler& a) { a.store_32_bits(r3, {9, -999}); }, "stw 3, -999(9)"},
          {[](Assembler& a) { a.load_floating(f0 + 31, {r3, 8}); }, "lfd 31, 8(3)"},
          {[](Assembler& a) { a.branch(nop_with_label(a)); }, "1: nop; b 1b"},
          {[](Assembler& a) { a.load_label(r3, nop_with_label(a)); },
           "1: nop; lis 3, 1b@h; ori 3, 3, 1b@l"},
          {[](Assembler& a) { a.read_link(9); }, "mflr 9"},
          {[](Assembler& a) { a.write_link(9); }, "mtlr 9"},
          {[](Assembler& a) { a.system_call(37, std::array<std::uint64_t, 1>{14}); },
           "li 4, 14; li 0, 37; sc"},
          {[](Assembler& a) { a.illegal_instruction(); }, ".long 0"},
      });
}

TEST_CASE("32-bit PowerPC frames and calls have the bytes of clang") {
  testing::check_encodings(
      *find_target("ppc"), "",
      {
          {[](Assembler& a) { a.branch_if_zero(9, nop_with_label(a)); },
           "1: nop; cmpwi 9, 0; beq 1b"},
          {[](Assembler& a) { a.call(a.here() + 0x7ffffc); }, "bl .+0x7ffffc"},
          {[](Assembler& a) { a.jump(a.here() - 8); }, "b .-8"},
          {[](Assembler& a) { a.call_register(9); }, "mtctr 9; bctrl"},
          {[](Assembler& a) {
             a.prologue({.calls = true, .saves = {30, f0 + 31}});
             a.grow_frame(16);
             a.leave_and_return();
           },
           "stwu 1, -32(1); mflr 0; stw 0, 36(1); stfd 31, 24(1); stw 30, 20(1); lwz 0, 0(1); "
           "stwu 0, -16(1); lwz 0, 52(1); mtlr 0; lfd 31, 40(1); lwz 30, 36(1); addi 1, 1, 48; "
           "blr"},
      });
}

TEST_CASE("64-bit PowerPC frames and calls have the bytes of clang") {
  testing::check_encodings(
      *find_target("ppc64le"), "",
      {
          {[](Assembler& a) { a.branch_unless_zero(9, nop_with_label(a)); },
           "1: nop; cmpdi 9, 0; bne 1b"},
          {[](Assembler& a) { a.load_constant(9, 0x80000001); },
           "li 9, 0; sldi 9, 9, 32; oris 9, 9, 0x8000; ori 9, 9, 1"},
          {[](Assembler& a) { a.load_word(r3, {9, 2}); }, "addi 11, 9, 2; ld 3, 0(11)"},
          {[](Assembler& a) { a.call(a.here()); }, "1: lis 12, 1b@h; ori 12, 12, 1b@l; bl 1b"},
          {[](Assembler& a) { a.jump_register(9); }, "mr 12, 9; mtctr 9; bctr"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true});
             a.allocate(9);
             a.leave_and_return();
           },
           "mflr 0; std 0, 16(1); std 31, -8(1); stdu 1, -48(1); mr 31, 1; ld 0, 0(1); neg 12, 9; "
           "stdux 0, 1, 12; addi 12, 31, 48; ld 0, 16(12); mtlr 0; ld 31, -8(12); mr 1, 12; blr"},
      });
}

TEST_CASE("PowerPC instructions have their effects") {
  testing::check_decodings(*find_target(GENERATE("ppc", "ppc64", "ppc64le")), "",
                           {
                               {"stwu 1, -32(1)", "[r1-32]:4=r1 r1=r1-32"},
                               {"stwux 1, 1, 0", "[r1+r0]:4=r1 r1=r1+r0"},
                               {"lwzx 3, 0, 9", "r3=[r9]:4"},
                               {"lhau 14, 2(9)", "r14=? r9=r9+2"},
                               {"stmw 30, 8(1)", "[r1+8]:4=r30 [r1+12]:4=r31"},
                               {"lmw 30, 8(1)", "r30=[r1+8]:4 r31=[r1+12]:4"},
                               {"stfd 31, -8(1)", "[r1-8]:8=f31"},
                               {"stfs 31, -8(1)", "[r1-8]:4=?"},
                               {"lfd 1, 8(1)", ""},
                               {"li 0, 7", "r0=0x7"},
                               {"mr 31, 0", "r31=r0"},
                               {"subf 1, 3, 1", "r1=r1-r3"},
                               {"rlwinm 0, 1, 0, 26, 31", "r0=r1&63|0x0"},
                               {"slw 14, 3, 4", "r14=f()"},
                               {"mullw 14, 3, 4", "r14=f()"},
                               {"mflr 0", "r0=lr"},
                               {"mtctr 12", "ctr=r12"},
                               {"mfcr 12", "r12=cr"},
                               {"mtcrf 0x38, 12", "cr=r12"},
                               {"mtocrf 0x20, 12", "cr=?"},
                               {"cmpwi 7, 3, 0", ""},
                               {"cmpwi 4, 3, 0", "cr=?"},
                               {"fcmpu 2, 30, 31", "cr=?"},
                               {"fmr 30, 31", "f30=f31"},
                               {"fmadd 31, 1, 2, 3", "f31=?"},
                               {"bl .+64", "call .+64 lr=.+4"},
                               {"bcl 20, 31, .+4", "lr=.+4"},
                               {"bdnz .-8", "if jump .-8 ctr=ctr-1"},
                               {"bctr", "jump"},
                               {"bctrl", "call lr=.+4"},
                               {"beqlr 7", "if ret"},
                               {"blr", "ret"},
                               {"trap", "trap"},
                               {"tweqi 3, 0", ""},
                           });
}

TEST_CASE("64-bit and vector PowerPC instructions have their effects") {
  testing::check_decodings(*find_target("ppc64le"), "",
                           {
                               {"stdu 1, -48(1)", "[r1-48]:8=r1 r1=r1-48"},
                               {"ld 0, 16(1)", "r0=[r1+16]:8"},
                               {"lwa 14, 16(1)", "r14=?"},
                               {"rldicr 1, 1, 0, 57", "r1=r1&-64|0x0"},
                               {"mtfprd 31, 14", "f31=r14"},
                               {"mtvsrd 63, 14", ""},
                               {"mfvsrd 14, 63", "r14=?"},
                               {"xxlor 30, 31, 31", "f30=f31"},
                               {"xsadddp 31, 1, 2", "f31=?"},
                               {"lxv 31, 16(1)", "f31=?"},
                               {"stxv 63, -32(1)", "[r1-32]:16=?"},
                               {"vextublx 14, 3, 2", "r14=?"},
                               {"maddld 14, 3, 4, 5", "r14=f()"},
                               {"xsaddqp 31, 2, 3", ""},
                               {"paddi 3, 4, 5, 0", "unknown"},
                           });
}

TEST_CASE("PowerPC condition fields are parts of one register") {
  const Abi& old_abi = *find_abi("ppc");
  const Abi& new_abi = *find_abi("ppc64le");
  CHECK(old_abi.register_name(70) == "cr");
  CHECK(old_abi.find_other_register(108)->whole == lr);
  CHECK(new_abi.register_name(108) == "v31");
  std::uint64_t fields = 0;
  for (const DwarfRegister column : {70U, 71U, 72U}) {
    CHECK(new_abi.find_other_register(column)->whole == condition_register(new_abi));
    fields |= new_abi.find_other_register(column)->bits;
  }
  CHECK(fields == new_abi.registers[new_abi.slot_of(condition_register(new_abi))].preserved_bits);
}

} // namespace jitrig::ppc
