#include "targets/aarch64/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::aarch64 {

TEST_CASE("AArch64 operations have the bytes of clang") {
  testing::check_encodings(
      *find_target(GENERATE("aarch64", "aarch64_be")), "",
      {
          {[](Assembler& a) { a.nop(); }, "nop"},
          {[](Assembler& a) { a.load_constant(1, 0); }, "movz x1, #0"},
          {[](Assembler& a) { a.load_constant(19, 0x1234000056780000); },
           "movz x19, #0x5678, lsl 16; movk x19, #0x1234, lsl 48"},
          {[](Assembler& a) { a.load_label(2, testing::nop_with_label(a)); }, "1: nop; adr x2, 1b"},
          {[](Assembler& a) { a.add_constant(0, sp, -1000); }, "sub x0, sp, #1000"},
          {[](Assembler& a) { a.add(0, 28); }, "add x0, x0, x28"},
          {[](Assembler& a) { a.load_word(0, {fp, -256}); }, "ldur x0, [x29, #-256]"},
          {[](Assembler& a) { a.load_word(0, {fp, -264}); }, "sub x16, x29, #264; ldr x0, [x16]"},
          {[](Assembler& a) { a.store_word(sp, {1, 8}); }, "mov x17, sp; str x17, [x1, #8]"},
          {[](Assembler& a) { a.store_32_bits(2, {sp, 1000}); }, "str w2, [sp, #1000]"},
          {[](Assembler& a) { a.load_floating(v0 + 15, {0, 16}); }, "ldr d15, [x0, #16]"},
          {[](Assembler& a) { a.branch(testing::nop_with_label(a)); }, "1: nop; b 1b"},
          {[](Assembler& a) { a.branch_if_zero(1, testing::nop_with_label(a)); },
           "1: nop; cbz x1, 1b"},
          {[](Assembler& a) { a.branch_unless_zero(1, testing::nop_with_label(a)); },
           "1: nop; cbnz x1, 1b"},
          {[](Assembler& a) { a.call(a.here() - 0x123454); }, "bl .-0x123454"},
          {[](Assembler& a) { a.call_register(2); }, "blr x2"},
          {[](Assembler& a) { a.jump_register(2); }, "br x2"},
          {[](Assembler& a) { a.read_link(2); }, "mov x2, x30"},
          {[](Assembler& a) { a.system_call(129, std::array<std::uint64_t, 1>{10}); },
           "mov x1, #10; mov x8, #129; svc #0"},
          {[](Assembler& a) { a.illegal_instruction(); }, "udf #0"},
          {[](Assembler& a) {
             a.prologue({.calls = true, .locals = 0x12340});
             a.leave_and_jump(a.here());
           },
           "str x30, [sp, #-16]!; sub sp, sp, #0x12000; sub sp, sp, #0x340; "
           "1: add sp, sp, #0x12000; add sp, sp, #0x340; ldr x30, [sp], #16; b 1b"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true,
                         .saves = {v0 + 8, 19, v0 + 9},
                         .sign_return_address = true});
             a.allocate(1);
             a.leave_and_return();
           },
           "paciasp; stp x29, x30, [sp, #-48]!; mov x29, sp; str x19, [sp, #16]; stp d8, d9, [sp, "
           "#24]; sub sp, sp, x1; "
           "mov sp, x29; ldp d8, d9, [sp, #24]; ldr x19, [sp, #16]; ldp x29, x30, [sp], #48; "
           "autiasp; ret"},
      });
}

TEST_CASE("AArch64 instructions have their effects") {
  testing::check_decodings(
      *find_target("aarch64"), ".arch armv8.5-a+sve",
      {
          {"stp x29, x30, [sp, #-32]!", "sp=sp-32 [sp-32]:8=x29 [sp-24]:8=x30"},
          {"ldp d8, d9, [sp], #64", "sp=sp+64 v8=[sp]:8 v9=[sp+8]:8"},
          {"stp q7, q8, [sp, #32]", "[sp+32]:16=? [sp+48]:8=v8 [sp+56]:8=?"},
          {"str xzr, [x0, x1]", "[x0+x1]:8=?"},
          {"str w19, [x0, x1, lsl 2]", "[?]:4=x19"},
          {"ldur x19, [x29, #-8]", "x19=[x29-8]:8"},
          {"ldrsw x19, [sp, #4]", "x19=?"},
          {"prfm pldl1keep, [x0, #8]", ""},
          {"ldr x19, .+8", "x19=?"},
          {"ld1 {v7.16b, v8.16b}, [x0], #32", "x0=x0+32 v8=?"},
          {"st1 {v0.d}[1], [sp]", "[sp]:8=?"},
          {"stlxr w17, x0, [x1]", "[x1]:8=? x17=?"},
          {"casal x0, x1, [x2]", "x0=? [x2]:8=?"},
          {"ldaddal w0, w1, [x2]", "[x2]:4=? x1=[x2]:4"},
          {"sub sp, sp, #2, lsl 12", "sp=sp-8192"},
          {"sub sp, sp, x12", "sp=sp-x12"},
          {"cmp sp, #16", ""},
          {"and sp, x9, #-64", "sp=x9&-64|0x0"},
          {"mov w0, #0x55555555", "x0=0x55555555"},
          {"movk x1, #1, lsl 16", "x1=x1&-4294901761|0x10000"},
          {"mov w19, w19", "x19=f()"},
          {"mov x29, x1", "x29=x1"},
          {"adr x0, .-8", "x0=.-8"},
          {"csel x19, x0, x1, eq", "x19=?"},
          {"ccmp x0, #1, #4, ne", ""},
          {"fmov d8, x0", "v8=x0"},
          {"fcvtzs x8, d0", "x8=?"},
          {"scvtf d8, x0", "v8=?"},
          {"fcmp d0, #0.0", ""},
          {"mrs x20, tpidr_el0", "x20=?"},
          {"paciasp", "x30=x30"},
          {"bti c", ""},
          {"addvl sp, sp, #-2", "sp=f()"},
          {"st1b {z0.b}, p0, [x0]", "unknown"},
          {"bl .+0x1000", "call .+4096 x30=.+4"},
          {"blraa x0, x1", "call x30=.+4"},
          {"tbnz x0, #63, .-4", "if jump .-4"},
          {"b.lo .+8", "if jump .+8"},
          {"br x30", "jump"},
          {"retaa", "ret"},
          {"svc #0", "syscall x0=?"},
          {"brk #1000", "trap"},
      });
}

TEST_CASE("the low half of a big-endian vector is stored second") {
  testing::check_decodings(*find_target("aarch64_be"), "", {{"ldr q8, [sp, #16]", "v8=[sp+24]:8"}});
}

} // namespace jitrig::aarch64
