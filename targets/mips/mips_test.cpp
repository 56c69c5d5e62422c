#include "targets/mips/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::mips {
namespace {

const std::string no_reordering = ".set noreorder; .set noat";

} // namespace

TEST_CASE("MIPS o32 operations have the bytes of clang") {
  testing::check_encodings(
      *find_target(GENERATE("mips", "mipsel")), no_reordering,
      {
          {[](Assembler& a) { a.nop(); }, "nop"},
          {[](Assembler& a) { a.load_constant(a0, 0xfffffffb); }, "addiu $4, $0, -5"},
          {[](Assembler& a) { a.load_constant(a0, 0x89abcdef); },
           "lui $4, 0x89ab; ori $4, $4, 0xcdef"},
          {[](Assembler& a) { a.add_constant(12, sp, -8); }, "addiu $12, $sp, -8"},
          {[](Assembler& a) { a.add(a0, 12); }, "addu $4, $4, $12"},
          {[](Assembler& a) { a.load_word(a0, {sp, 8}); }, "lw $4, 8($sp)"},
          {[](Assembler& a) { a.store_word(a0, {12, -8}); }, "sw $4, -8($12)"},
          {[](Assembler& a) { a.load_floating(52, {a0, 8}); }, "ldc1 $f20, 8($4)"},
          {[](Assembler& a) { a.branch(testing::nop_with_label(a)); }, "1: nop; b 1b; nop"},
          {[](Assembler& a) { a.branch_if_zero(a0, testing::nop_with_label(a)); },
           "1: nop; beqz $4, 1b; nop"},
          {[](Assembler& a) { a.branch_unless_zero(a0, testing::nop_with_label(a)); },
           "1: nop; bnez $4, 1b; nop"},
          {[](Assembler& a) { a.load_label(a0, testing::nop_with_label(a)); },
           "1: nop; lui $4, %hi(1b); ori $4, $4, %lo(1b)"},
          {[](Assembler& a) { a.call(0x412340); }, "jal 0x412340; nop"},
          {[](Assembler& a) { a.call(0x10000000); }, "lui $25, 0x1000; jalr $25; nop"},
          {[](Assembler& a) { a.jump(0x412340); }, "j 0x412340; nop"},
          {[](Assembler& a) { a.call_register(12); }, "move $25, $12; jalr $25; nop"},
          {[](Assembler& a) { a.jump_register(12); }, "jr $12; nop"},
          {[](Assembler& a) { a.read_link(12); }, "move $12, $ra"},
          {[](Assembler& a) { a.write_link(12); }, "move $ra, $12"},
          {[](Assembler& a) { a.system_call(4020, std::array<std::uint64_t, 4>{1, 2, 3, 4}); },
           "li $5, 1; li $6, 2; li $7, 3; li $8, 4; addiu $sp, -24; sw $8, 16($sp); "
           "li $2, 4020; syscall; addiu $sp, 24; move $4, $2"},
          {[](Assembler& a) { a.illegal_instruction(); }, ".set mips32r6; sigrie 0; .set mips0"},
          {[](Assembler& a) {
             a.prologue({.calls = true, .saves = {16, 52}});
             a.leave_and_return();
           },
           "addiu $sp, -32; sw $ra, 28($sp); sw $16, 24($sp); sdc1 $f20, 16($sp); "
           "lw $ra, 28($sp); lw $16, 24($sp); ldc1 $f20, 16($sp); jr $ra; addiu $sp, 32"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true});
             a.allocate(12);
             a.leave_and_jump(0x412340);
           },
           "addiu $sp, -8; sw $ra, 4($sp); sw $fp, 0($sp); move $fp, $sp; subu $sp, $sp, $12; "
           "move $sp, $fp; lw $ra, 4($sp); lw $fp, 0($sp); j 0x412340; addiu $sp, 8"},
      });
}

TEST_CASE("MIPS n64 operations have the bytes of clang") {
  testing::check_encodings(
      *find_target("mips64el"), no_reordering,
      {
          {[](Assembler& a) { a.load_constant(a0, 0x123456789abc); },
           "lui $4, 0x1234; ori $4, 0x5678; dsll $4, 16; ori $4, 0x9abc"},
          {[](Assembler& a) { a.add_constant(12, sp, -8); }, "daddiu $12, $sp, -8"},
          {[](Assembler& a) { a.add(a0, 12); }, "daddu $4, $4, $12"},
          {[](Assembler& a) { a.load_word(a0, {sp, 8}); }, "ld $4, 8($sp)"},
          {[](Assembler& a) { a.store_word(a0, {sp, 8}); }, "sd $4, 8($sp)"},
          {[](Assembler& a) { a.store_32_bits(a0, {sp, 8}); }, "sw $4, 8($sp)"},
          {[](Assembler& a) { a.grow_frame(0x20000); }, "lui $1, 0xfffe; daddu $sp, $sp, $1"},
      });
}

TEST_CASE("MIPS o32 instructions have their effects") {
  testing::check_decodings(*find_target(GENERATE("mips", "mipsel")), no_reordering,
                           {
                               {"addiu $sp, -32", "sp=sp-32"},
                               {"subu $sp, $sp, $2", "sp=sp-v0"},
                               {"move $fp, $sp", "s8=sp"},
                               {"lui $2, 0x8000", "v0=0x80000000"},
                               {"ori $2, $3, 5", "v0=v1&-1|0x5"},
                               {"sw $ra, 28($sp)", "[sp+28]:4=ra"},
                               {"lhu $2, -2($4)", "v0=[a0-2]:2"},
                               {"sc $2, 0($4)", "[a0]:4=? v0=?"},
                               {"mul $2, $3, $4", "v0=f()"},
                               {"movz $16, $3, $4", "s0=f()"},
                               {"ins $16, $3, 4, 4", "s0=f()"},
                               {"mult $16, $17", ""},
                               {"div $0, $16, $17", ""},
                               {"teq $16, $0, 7", ""},
                               {"mflo $16", "s0=?"},
                               {"mov.d $f20, $f22", "f20=f22"},
                               {"add.d $f20, $f0, $f2", "f20=?"},
                               {"c.lt.d $f20, $f22", ""},
                               {"mtc1 $4, $f20", "f20=a0"},
                               {"jr $ra", "ret delayed"},
                               {"jr $25", "jump delayed"},
                               {"jalr $25", "call delayed ra=.+8"},
                               {"1: bal 1b", "call .+0 delayed ra=.+8"},
                               {"bltzal $0, 1b", "ra=.+8"},
                               {"1: b 1b", "jump .+0 delayed"},
                               {"bnel $2, $3, 1b", "if jump .-4 delayed-if-taken"},
                               {"bc1t 1b", "if jump .-8 delayed"},
                               {"jal 0x4000000", "call 0x4000000 delayed ra=.+8"},
                               {"break", "trap"},
                           });
}

TEST_CASE("a MIPS o32 double has its low word where the byte order puts it") {
  testing::check_decodings(*find_target("mipsel"), no_reordering,
                           {{"sdc1 $f20, 8($sp)", "[sp+8]:4=f20 [sp+12]:4=?"}});
  testing::check_decodings(
      *find_target("mips"), no_reordering,
      {{"sdc1 $f20, 8($sp)", "[sp+12]:4=f20 [sp+8]:4=?"}, {"ldc1 $f20, 8($sp)", "f20=[sp+12]:4"}});

  // As GCC and clang describe it.
  const auto assembler = find_target("mips")->assembler(0);
  assembler->prologue({.saves = {52}});
  assembler->nop();
  const std::vector<FrameEvent> expected{{4, FrameEvent::Kind::def_cfa_offset, 0, 8},
                                         {8, FrameEvent::Kind::offset, 52, -4},
                                         {8, FrameEvent::Kind::offset, 53, -8}};
  CHECK(assembler->finish().events == expected);
}

TEST_CASE("MIPS n64 tells whole registers from their halves") {
  testing::check_decodings(*find_target("mips64el"), no_reordering,
                           {
                               {"daddiu $sp, -32", "sp=sp-32"},
                               {"addiu $2, $3, 1", "v0=f()"},
                               {"addu $2, $3, $0", "v0=f()"},
                               {"sd $gp, 8($sp)", "[sp+8]:8=gp"},
                               {"sdc1 $f24, 8($sp)", "[sp+8]:8=f24"},
                               {"dmfc1 $2, $f24", "v0=f24"},
                               {"mfc1 $2, $f24", "v0=?"},
                               {"dext $2, $3, 0, 32", "v0=f()"},
                           });
}

} // namespace jitrig::mips
