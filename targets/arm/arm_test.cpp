#include "targets/arm/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::arm {
namespace {

constexpr const char* arm_preamble = ".syntax unified; .arm; .fpu neon";
constexpr const char* thumb_preamble = ".syntax unified; .thumb; .fpu neon";

const char* preamble_of(const Target& target) {
  return target.abi.mode_bits == 0 ? arm_preamble : thumb_preamble;
}

} // namespace

TEST_CASE("operations that ARM and Thumb spell alike have the bytes of clang") {
  const Target& target = *find_target(GENERATE("arm", "thumb"));
  testing::check_encodings(
      target, preamble_of(target),
      {
          {[](Assembler& a) { a.nop(); }, "nop"},
          {[](Assembler& a) { a.load_constant(9, 0xfedcba98); },
           "movw r9, #0xba98; movt r9, #0xfedc"},
          {[](Assembler& a) { a.add_constant(0, sp, 1000); }, "add r0, sp, #1000"},
          {[](Assembler& a) { a.add(8, 1); }, "add r8, r1"},
          {[](Assembler& a) { a.load_word(0, {1, 124}); }, "ldr r0, [r1, #124]"},
          {[](Assembler& a) { a.load_word(10, {1, -255}); }, "ldr r10, [r1, #-255]"},
          {[](Assembler& a) { a.store_word(2, {sp, 1000}); }, "str r2, [sp, #1000]"},
          {[](Assembler& a) { a.store_32_bits(2, {0, 999}); }, "str r2, [r0, #999]"},
          {[](Assembler& a) { a.load_floating(d0 + 15, {0, -8}); }, "vldr d15, [r0, #-8]"},
          {[](Assembler& a) { a.call_register(2); }, "blx r2"},
          {[](Assembler& a) { a.read_link(2); }, "mov r2, lr"},
          {[](Assembler& a) { a.system_call(37, std::array<std::uint64_t, 1>{10}); },
           "movw r1, #10; mov ip, r7; movw r7, #37; svc #0; mov r7, ip"},
          {[](Assembler& a) { a.illegal_instruction(); }, "udf #0"},
          {[](Assembler& a) {
             a.prologue({.saves = {8}});
             a.leave_and_return();
           },
           "str r8, [sp, #-4]!; ldr r8, [sp], #4; bx lr"},
          {[](Assembler& a) {
             a.prologue({.calls = true, .saves = {4, d0 + 8, d0 + 9, d0 + 12}, .locals = 0x12348});
             a.leave_and_return();
           },
           "push {r4, lr}; vpush {d8, d9}; vpush {d12}; movw ip, #0x2348; movt ip, #1; sub sp, sp, "
           "ip; "
           "movw ip, #0x2348; movt ip, #1; add sp, ip; vpop {d12}; vpop {d8, d9}; pop {r4, pc}"},
      });
}

TEST_CASE("ARM branches and frames have the bytes of clang") {
  testing::check_encodings(
      *find_target("arm"), arm_preamble,
      {
          {[](Assembler& a) { a.load_label(1, testing::nop_with_label(a)); },
           "nop; movw r1, #0; movt r1, #0x40"},
          {[](Assembler& a) { a.branch(testing::nop_with_label(a)); }, "1: nop; b 1b"},
          {[](Assembler& a) { a.branch_if_zero(1, testing::nop_with_label(a)); },
           "1: nop; cmp r1, #0; beq 1b"},
          {[](Assembler& a) { a.call(a.here() + 0x12348); }, "bl #0x12340"},
          {[](Assembler& a) { a.call(a.here() + 0x1234b); }, "blx #0x12342"},
          {[](Assembler& a) { a.jump(0x500001); }, "movw ip, #1; movt ip, #0x50; bx ip"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true, .saves = {4, 8}});
             a.allocate(1);
             a.leave_and_jump(a.here());
           },
           "push {r4, r8, r11, ip, lr}; add r11, sp, #20; sub sp, sp, r1; 1: sub sp, r11, #20; pop "
           "{r4, r8, r11, ip, lr}; b 1b"},
      });
}

TEST_CASE("Thumb branches and frames have the bytes of clang") {
  testing::check_encodings(
      *find_target("thumb"), thumb_preamble,
      {
          {[](Assembler& a) { a.load_label(1, testing::nop_with_label(a)); },
           "nop; movw r1, #1; movt r1, #0x40"},
          {[](Assembler& a) { a.call(a.here() + 0x12342); }, "blx #0x12340"},
          {[](Assembler& a) { a.call(a.here() - 0x654321 + 6); }, "bl #-0x654320"},
          {[](Assembler& a) { a.branch(testing::nop_with_label(a)); }, "1: nop; b.w 1b"},
          {[](Assembler& a) { a.branch_unless_zero(8, testing::nop_with_label(a)); },
           "1: nop; cmp r8, #0; bne.w 1b"},
          {[](Assembler& a) { a.load_word(0, {7, -1000}); }, "subw ip, r7, #1000; ldr r0, [ip]"},
          {[](Assembler& a) {
             a.prologue({.frame_pointer = true, .saves = {4, 8, 9}});
             a.leave_and_return();
           },
           "push {r4, r7, lr}; add r7, sp, #4; push {r8, r9}; subw ip, r7, #12; mov sp, ip; pop "
           "{r8, r9}; pop {r4, r7, pc}"},
      });
}

TEST_CASE("instructions that ARM and Thumb spell alike have their effects") {
  const Target& target = *find_target(GENERATE("arm", "thumb"));
  testing::check_decodings(target, preamble_of(target),
                           {
                               {"push {r4, lr}", "[sp-8]:4=r4 [sp-4]:4=lr sp=sp-8"},
                               {"push {r8}", "sp=sp-4 [sp-4]:4=r8"},
                               {"pop {r4, pc}", "ret r4=[sp]:4 ?=[sp+4]:4 sp=sp+8"},
                               {"pop {r8, lr}", "r8=[sp]:4 lr=[sp+4]:4 sp=sp+8"},
                               {"ldr pc, [sp], #4", "ret sp=sp+4 ?=[sp]:4"},
                               {"ldr pc, [ip, #8]!", "jump r12=r12+8"},
                               {"ldm r0, {r0, r1}", "r0=[r0]:4 r1=[r0+4]:4"},
                               {"strd r4, r5, [sp, #-16]!", "sp=sp-16 [sp-16]:4=r4 [sp-12]:4=r5"},
                               {"ldr r4, [r7, #-8]", "r4=[r7-8]:4"},
                               {"ldr r4, [r0, r1]", "r4=[r0+r1]:4"},
                               {"ldr r4, [pc, #8]", "r4=?"},
                               {"ldrsh r4, [r0, #2]", "r4=?"},
                               {"strb r4, [r0, #3]", "[r0+3]:1=r4"},
                               {"strex r4, r5, [r0]", "[r0]:4=? r4=?"},
                               {"pld [r0, #32]", ""},
                               {"vpush {d7, d8}", "sp=sp-16 [sp-16]:8=? [sp-8]:8=d8"},
                               {"vpop {s16, s17}", "sp=sp+8 d8=?"},
                               {"vldr d9, [sp, #8]", "d9=[sp+8]:8"},
                               {"vmov.f64 d8, d9", "d8=d9"},
                               {"vcvt.s32.f64 s16, d0", "d8=?"},
                               {"vcmp.f64 d8, d0", ""},
                               {"vmov r4, r5, d0", "r4=? r5=?"},
                               {"vadd.i32 q4, q0, q1", "d8=? d9=?"},
                               {"vst1.8 {d0, d1}, [r0]!", "r0=r0+16 [r0]:16=?"},
                               {"mrc p15, 0, r4, c13, c0, 3", "r4=?"},
                               {"sub sp, sp, #0x4000", "sp=sp-16384"},
                               {"add r7, sp, #8", "r7=sp+8"},
                               {"sub sp, sp, r4", "sp=sp-r4"},
                               {"mov sp, r7", "sp=r7"},
                               {"bic r4, r4, #7", "r4=r4&4294967288|0x0"},
                               {"bfc r4, #0, #4", "r4=r4&4294967280|0x0"},
                               {"movt r4, #1", "r4=r4&65535|0x10000"},
                               {"mvn r4, #0", "r4=0xffffffff"},
                               {"umull r4, r5, r0, r1", "r5=f() r4=f()"},
                               {"cmp r4, #256", ""},
                               {"dmb ish", ""},
                               {"bx lr", "ret"},
                               {"mov pc, lr", "ret"},
                               {"bx r3", "jump"},
                               {"svc #0", "syscall r0=?"},
                               {"udf #255", "trap"},
                           });
}

TEST_CASE("branches carry the mode bit of their target") {
  testing::check_decodings(
      *find_target("arm"), arm_preamble,
      {
          {"bl #8", "call .+16 lr=.+4"},
          {"blx #10", "call .+19 lr=.+4"},
          {"bxeq lr", "if ret"},
          {"addls pc, pc, r0, lsl #2", "if jump"},
          {"ldmdb r11, {r11, sp, pc}", "ret r11=[r11-12]:4 sp=[r11-8]:4 ?=[r11-4]:4"},
      });
  testing::check_decodings(*find_target("thumb"), thumb_preamble,
                           {
                               {"blx r3", "call lr=.+2"},
                               {"blx #8", "call .+9 lr=.+4"},
                               {"bl #-0x12344", "call .-74560 lr=.+4"},
                               {"cbz r0, #66", "if jump .+70"},
                               {"bne.w #-0x40004", "if jump .-262144"},
                               {"tbb [pc, r0]", "jump"},
                           });
}

TEST_CASE("an IT block counts its instructions and leaves no trace in the decoder") {
  const auto decoder = find_target("thumb")->decoder();
  const Bytes itte_eq{0x06, 0xbf};
  CHECK(decoder->decode(itte_eq, 1).value_or(Instruction{}).predicates == 3);
  CHECK(decoder->disassemble(itte_eq, 1) == "itte eq");
  CHECK(decoder->disassemble(Bytes{0x70, 0x47}, 1) == "bx lr");
}

} // namespace jitrig::arm
