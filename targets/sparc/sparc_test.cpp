#include "targets/sparc/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

#include <algorithm>

namespace jitrig::sparc {

using testing::nop_with_label;

namespace {

Instruction decode_first(const std::string& text) {
  const Target& target = *find_target("sparc64");
  const Bytes code = testing::assemble_with_clang(target, {text}).front();
  return target.decoder()->decode(code, testing::snippet_origin).value();
}

const Effect& effect_on(const Instruction& instruction, DwarfRegister reg) {
  REQUIRE(std::ranges::count(instruction.effects, reg, &Effect::to) == 1);
  return *std::ranges::find(instruction.effects, reg, &Effect::to);
}

} // namespace

TEST_CASE("SPARC operations have the bytes of clang") {
  testing::check_encodings(
      *find_target("sparc64"), "",
      {
          {[](Assembler& a) { a.load_constant(g1, 5); }, "mov 5, %g1"},
          {[](Assembler& a) { a.load_constant(l0, 0x180000001); },
           "mov 1, %l0; sllx %l0, 32, %l0; sethi 0x200000, %g3; or %g3, 1, %g3; or %l0, %g3, %l0"},
          {[](Assembler& a) { a.add_constant(g1, sp, -1000); }, "add %sp, -1000, %g1"},
          {[](Assembler& a) { a.add(g1, 4); }, "add %g1, %g4, %g1"},
          {[](Assembler& a) { a.load_word(g1, {fp, -5000}); },
           "sethi %hix(-5000), %g3; xor %g3, %lox(-5000), %g3; ldx [%fp + %g3], %g1"},
          {[](Assembler& a) { a.store_word(g1, {4, 8}); }, "stx %g1, [%g4 + 8]"},
          {[](Assembler& a) { a.store_32_bits(g1, {4, -4}); }, "st %g1, [%g4 - 4]"},
          {[](Assembler& a) { a.branch(nop_with_label(a)); }, "1: nop; ba 1b; nop"},
          {[](Assembler& a) { a.branch_if_zero(4, nop_with_label(a)); },
           "1: nop; brz %g4, 1b; nop"},
          {[](Assembler& a) { a.branch_unless_zero(4, nop_with_label(a)); },
           "1: nop; brnz %g4, 1b; nop"},
          {[](Assembler& a) { a.load_label(4, nop_with_label(a)); },
           "1: nop; sethi %hi(1b), %g4; or %g4, %lo(1b), %g4"},
          {[](Assembler& a) { a.call(a.here() - 64); }, "call .-64; nop"},
          {[](Assembler& a) { a.call_register(4); }, "call %g4; nop"},
          {[](Assembler& a) { a.jump_register(4); }, "jmp %g4; nop"},
          {[](Assembler& a) { a.system_call(37, std::array<std::uint64_t, 1>{14}); },
           "mov %g1, %o0; mov 14, %o1; mov 37, %g1; ta 0x6d; mov %o0, %g1"},
          {[](Assembler& a) { a.illegal_instruction(); }, "unimp 0"},
          {[](Assembler& a) { a.leave_and_return(); }, "retl; nop"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true, .locals = 8});
             a.receive_argument();
             a.allocate(4);
             a.leave_and_jump(a.here() + 64);
             a.pass_result();
             a.leave_and_return();
           },
           "save %sp, -192, %sp; flushw; mov %i0, %g1; sub %sp, %g4, %sp; ba .+64; "
           "restore %g0, %g1, %o0; mov %g1, %i0; ret; restore"},
      });
}

TEST_CASE("SPARC instructions have their effects") {
  testing::check_decodings(*find_target("sparc64"), "",
                           {
                               {"sub %sp, -144, %sp", "sp=sp+144"},
                               {"mov %o7, %g1", "g1=o7"},
                               {"andn %sp, 63, %g1", "g1=sp&-64|0x0"},
                               {"sethi 1, %l7", "l7=0x400"},
                               {"cmp %l0, 1", ""},
                               {"sllx %o0, 3, %l0", "l0=f()"},
                               {"movrz %o0, %o1, %l0", "l0=?"},
                               {"rd %pc, %l7", "l7=.+0"},
                               {"ldx [%fp + 2039], %l0", "l0=[fp+2039]:8"},
                               {"ldd [%o0], %l0", "l0=? l1=?"},
                               {"stx %i7, [%sp + %g1]", "[sp+g1]:8=i7"},
                               {"std %f2, [%sp + 8]", "[sp+8]:8=?"},
                               {"casx [%o0], %o1, %l0", "l0=? [o0]:8=?"},
                               {"faddd %f16, %f18, %f16", ""},
                               {"call .+64", "call .+64 delayed o7=.+0"},
                               {"call .+8", "jump .+8 delayed o7=.+0"},
                               {"call %g1", "call delayed o7=.+0"},
                               {"ret", "ret delayed"},
                               {"retl", "ret delayed"},
                               {"ba,a .+64", "jump .+64 annulled"},
                               {"bne,a %xcc, .-8", "if jump .-8 delayed-if-taken"},
                               {"1: brlz %o0, 1b", "if jump .+0 delayed"},
                               {"ta 3", ""},
                               {"ta 5", "trap"},
                               {"ta 0x6d", "syscall g1=? o0=? o1=?"},
                           });
}

TEST_CASE("a SPARC call whose delay slot drops the link is a tail call") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("needs clang-19 and lld-19");
  }
  CHECK(decode_first("call .+64; restore").flow == Flow::jump);
  CHECK(decode_first("call .+64; mov %g1, %o7").flow == Flow::jump);
  CHECK(decode_first("call .+64; mov %g1, %o0").flow == Flow::call);
}

TEST_CASE("a SPARC window goes to the stack and comes back") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("needs clang-19 and lld-19");
  }
  const Instruction save = decode_first("save %sp, -176, %sp");
  CHECK(effect_on(save, sp).value == -176);
  CHECK(effect_on(save, fp).from == sp);
  CHECK(effect_on(save, i7).from == o7);
  CHECK(effect_on(save, l0).kind == Effect::Kind::opaque);
  CHECK(std::ranges::count(save.effects, Effect::Kind::store, &Effect::kind) == 16);

  const Instruction restore = decode_first("restore %l0, 1, %o0");
  CHECK(effect_on(restore, o0).from == l0);
  CHECK(effect_on(restore, sp).from == fp);
  CHECK(effect_on(restore, i7).base == fp);
  CHECK(effect_on(restore, i7).value == 2047 + 120);
}

} // namespace jitrig::sparc
