#include "targets/s390x/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::s390x {

using testing::nop_with_label;

TEST_CASE("s390x operations have the bytes of clang") {
  testing::check_encodings(
      *find_target("s390x"), "",
      {
          {[](Assembler& a) { a.nop(); }, "nopr %r7"},
          {[](Assembler& a) { a.load_constant(r2, 5); }, "lghi %r2, 5"},
          {[](Assembler& a) { a.load_constant(r2, 0x12345); }, "lgfi %r2, 0x12345"},
          {[](Assembler& a) { a.load_constant(r2, 0xfedcba9876543210); },
           "llihf %r2, 0xfedcba98; oilf %r2, 0x76543210"},
          {[](Assembler& a) { a.add_constant(r2, sp, -1000); }, "lay %r2, -1000(%r15)"},
          {[](Assembler& a) { a.add(r2, 3); }, "agr %r2, %r3"},
          {[](Assembler& a) { a.load_word(r2, {3, 0x80000}); },
           "lgr %r1, %r3; agfi %r1, 0x80000; lg %r2, 0(%r1)"},
          {[](Assembler& a) { a.store_32_bits(r2, {3, -4}); }, "sty %r2, -4(%r3)"},
          {[](Assembler& a) { a.load_floating(floating(9), {3, 8}); }, "ldy %f9, 8(%r3)"},
          {[](Assembler& a) { a.branch(nop_with_label(a)); }, "1: nopr %r7; jg 1b"},
          {[](Assembler& a) { a.branch_if_zero(3, nop_with_label(a)); },
           "1: nopr %r7; ltgr %r3, %r3; je 1b"},
          {[](Assembler& a) { a.branch_unless_zero(3, nop_with_label(a)); },
           "1: nopr %r7; ltgr %r3, %r3; jne 1b"},
          {[](Assembler& a) { a.load_label(3, nop_with_label(a)); }, "1: nopr %r7; larl %r3, 1b"},
          {[](Assembler& a) { a.call(a.here() - 64); }, "brasl %r14, .-64"},
          {[](Assembler& a) { a.call_register(3); }, "basr %r14, %r3"},
          {[](Assembler& a) { a.jump_register(3); }, "br %r3"},
          {[](Assembler& a) { a.write_link(3); }, "lgr %r14, %r3"},
          {[](Assembler& a) { a.system_call(37, std::array<std::uint64_t, 4>{1, 2, 3, 4}); },
           "lgr %r0, %r6; lghi %r3, 1; lghi %r4, 2; lghi %r5, 3; lghi %r6, 4; lghi %r1, 37; svc 0; "
           "lgr %r6, %r0"},
          {[](Assembler& a) {
             a.prologue({.saves = {12, 13}});
             a.leave_and_return();
           },
           "stmg %r12, %r13, 96(%r15); lmg %r12, %r13, 96(%r15); br %r14"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true, .saves = {floating(8)}});
             a.allocate(3);
             a.leave_and_return();
           },
           "stmg %r11, %r15, 88(%r15); lgr %r1, %r15; aghi %r15, -168; stg %r1, 0(%r15); "
           "lgr %r11, %r15; stdy %f8, 160(%r15); lg %r1, 0(%r15); sgr %r15, %r3; "
           "stg %r1, 0(%r15); ldy %f8, 160(%r11); lmg %r11, %r15, 256(%r11); br %r14"},
      });
}

TEST_CASE("s390x instructions have their effects") {
  testing::check_decodings(*find_target("s390x"), ".machine z14",
                           {
                               {"stmg %r14, %r15, 112(%r15)", "[r15+112]:8=r14 [r15+120]:8=r15"},
                               {"lmg %r15, %r0, -8(%r11)", "r15=[r11-8]:8 r0=[r11]:8"},
                               {"lay %r15, -4200(%r15)", "r15=r15-4200"},
                               {"la %r2, 0(%r3,%r4)", "r2=r4+r3"},
                               {"la %r2, 8", "r2=0x8"},
                               {"agfi %r15, -100000", "r15=r15-100000"},
                               {"nill %r15, 0xffc0", "r15=r15&-64|0x0"},
                               {"llihf %r6, 1", "r6=0x100000000"},
                               {"sgrk %r15, %r1, %r2", "r15=r1-r2"},
                               {"ldgr %f2, %r11", "f2=r11"},
                               {"lgdr %r11, %f9", "r11=f9"},
                               {"std %f9, 160(%r1,%r15)", "[r15+r1+160]:8=f9"},
                               {"lr %r6, %r2", "r6=?"},
                               {"lgf %r6, 0(%r2)", "r6=?"},
                               {"cgr %r6, %r2", ""},
                               {"tmll %r6, 1", ""},
                               {"dlgr %r6, %r2", "r6=? r7=?"},
                               {"axbr %f8, %f0", "f8=? f10=?"},
                               {"cgdbr %r6, 5, %f8", "r6=?"},
                               {"srst %r6, %r7", "r6=? r7=?"},
                               {"vl %v8, 0(%r2)", "f8=?"},
                               {"icm %r6, 3, 0(%r2)", "r6=?"},
                               {"lcdfr %f9, %f0", "f9=?"},
                               {"mvcle %r6, %r8, 0", "r6=? r7=? r8=? r9=? [?]:0=?"},
                               {"vlgvg %r6, %v24, 0", "r6=?"},
                               {"vl %v24, 0(%r2)", ""},
                               {"vst %v8, 160(%r15)", "[r15+160]:16=?"},
                               {"st %r6, 164(%r15)", "[r15+164]:4=?"},
                               {"mvc 160(24,%r15), 0(%r2)", "[r15+160]:24=?"},
                               {"csg %r6, %r7, 8(%r2)", "[r2+8]:8=? r6=?"},
                               {"brasl %r14, .+64", "call .+64 r14=.+6"},
                               {"basr %r14, %r1", "call r14=.+2"},
                               {"basr %r13, 0", "r13=.+2"},
                               {"bras %r13, .+12", "jump .+12 r13=.+4"},
                               {"br %r14", "ret"},
                               {"ber %r14", "if ret"},
                               {"cgibe %r2, 0, 0(%r14)", "if ret"},
                               {"cgije %r2, 0, .-8", "if jump .-8"},
                               {"brctg %r6, .-8", "if jump .-8 r6=f()"},
                               {"bcr 14, 0", ""},
                               {"j .+2", "trap"},
                               {"svc 4", "syscall r2=?"},
                           });
}

} // namespace jitrig::s390x
