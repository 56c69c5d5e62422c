#include "targets/x86/length.hpp"
#include "targets/x86/registers.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"

namespace jitrig::x86 {

TEST_CASE("x86-64 operations have the bytes of clang") {
  testing::check_encodings(
      *find_target("x86_64"), ".intel_syntax noprefix",
      {
          {[](Assembler& a) { a.nop(); }, "nop"},
          {[](Assembler& a) { a.load_constant(r12, 0x80000000); }, "mov r12d, 0x80000000"},
          {[](Assembler& a) { a.load_constant(rcx, ~std::uint64_t{1}); }, "mov rcx, -2"},
          {[](Assembler& a) { a.load_constant(r15, 0x123456789); }, "movabs r15, 0x123456789"},
          {[](Assembler& a) { a.load_label(r9, testing::nop_with_label(a)); },
           "1: nop; lea r9, [rip + 1b]"},
          {[](Assembler& a) { a.add_constant(rdx, rsp, 1000); }, "lea rdx, [rsp + 1000]"},
          {[](Assembler& a) { a.add_constant(rsp, rdi, 0); }, "mov rsp, rdi"},
          {[](Assembler& a) { a.add(rsi, r8); }, "add rsi, r8"},
          {[](Assembler& a) { a.load_word(rax, {r13, 0}); }, "mov rax, [r13]"},
          {[](Assembler& a) { a.store_word(r14, {r12, -128}); }, "mov [r12 - 128], r14"},
          {[](Assembler& a) { a.store_32_bits(rcx, {rbx, 0}); }, "mov [rbx], ecx"},
          {[](Assembler& a) { a.branch(testing::nop_with_label(a)); }, "1: nop; {disp32} jmp 1b"},
          {[](Assembler& a) { a.branch_if_zero(rax, testing::nop_with_label(a)); },
           "1: nop; test rax, rax; {disp32} jz 1b"},
          {[](Assembler& a) { a.branch_unless_zero(r12, testing::nop_with_label(a)); },
           "1: nop; test r12, r12; {disp32} jnz 1b"},
          {[](Assembler& a) { a.call(a.here() - 0x12345); }, "1: call 1b - 0x12345"},
          {[](Assembler& a) { a.call_register(r11); }, "call r11"},
          {[](Assembler& a) { a.jump_register(rdx); }, "jmp rdx"},
          {[](Assembler& a) { a.system_call(62, std::array<std::uint64_t, 3>{1, 2, 3}); },
           "mov rdi, rax; mov esi, 1; mov edx, 2; mov r10d, 3; mov eax, 62; syscall"},
          {[](Assembler& a) { a.illegal_instruction(); }, "ud2"},
          {[](Assembler& a) {
             a.prologue({.calls = true, .saves = {rbx, r12}, .locals = 200});
             a.leave_and_return();
           },
           "push rbx; push r12; sub rsp, 200; add rsp, 200; pop r12; pop rbx; ret"},
          {[](Assembler& a) {
             a.prologue({.calls = true, .frame_pointer = true, .saves = {rbx}});
             a.allocate(rcx);
             a.leave_and_jump(a.here());
           },
           "push rbp; mov rbp, rsp; push rbx; sub rsp, 8; sub rsp, rcx; 1: lea rsp, [rbp - 8]; pop "
           "rbx; pop rbp; mov rdi, rax; {disp32} jmp 1b"},
      });
}

TEST_CASE("i386 operations have the bytes of clang") {
  testing::check_encodings(
      *find_target("i386"), ".intel_syntax noprefix",
      {
          {[](Assembler& a) { a.load_constant(edi, ~std::uint64_t{0}); }, "mov edi, -1"},
          {[](Assembler& a) { a.load_label(edx, testing::nop_with_label(a)); },
           "here: nop; mov edx, offset here"},
          {[](Assembler& a) { a.load_word(ecx, {ebp, 0}); }, "mov ecx, [ebp]"},
          {[](Assembler& a) { a.system_call(37, std::array<std::uint64_t, 1>{10}); },
           "sub esp, 4; mov [esp], ebx; mov ebx, eax; mov ecx, 10; mov eax, 37; int 0x80; mov ebx, "
           "[esp]; add esp, 4"},
          {[](Assembler& a) {
             a.prologue({.calls = true, .frame_pointer = true});
             a.receive_argument();
             a.pass_argument();
             a.leave_and_return();
           },
           "push ebp; mov ebp, esp; sub esp, 8; mov eax, [ebp + 8]; mov [esp], eax; leave; ret"},
      });
}

TEST_CASE("x86-64 instructions have their effects") {
  testing::check_decodings(*find_target("x86_64"), ".intel_syntax noprefix",
                           {
                               {"push r12", "[rsp-8]:8=r12 rsp=rsp-8"},
                               {"push qword ptr [r10 - 8]", "[rsp-8]:8=? rsp=rsp-8"},
                               {"push ax", "[rsp-2]:2=? rsp=rsp-2"},
                               {"pop rbx", "rbx=[rsp]:8 rsp=rsp+8"},
                               {"pop rsp", "rsp=[rsp]:8"},
                               {"pop qword ptr [rsp + 8]", "[rsp+16]:8=? rsp=rsp+8"},
                               {"leave", "rbp=[rbp]:8 rsp=rbp+8"},
                               {"enter 32, 0", "[rsp-8]:8=rbp rbp=rsp-8 rsp=rsp-40"},
                               {"sub rsp, -128", "rsp=rsp+128"},
                               {"sub rsp, rax", "rsp=rsp-rax"},
                               {"and rsp, -32", "rsp=rsp&-32|0x0"},
                               {"lea rsp, [rbp - 40]", "rsp=rbp-40"},
                               {"lea rax, [rip + 9]", "rax=.+16"},
                               {"lea eax, [rbx + 1]", "rax=f()"},
                               {"mov ebx, ebx", "rbx=f()"},
                               {"mov eax, -1", "rax=0xffffffff"},
                               {"xor r8d, r8d", "r8=0x0"},
                               {"mov bl, [rsp]", "rbx=?"},
                               {"mov rax, fs:[rbx]", "rax=?"},
                               {"mov [rsp + rax + 8], r15", "[rsp+rax+8]:8=r15"},
                               {"mov [rsp + 8 * rax], r15", "[?]:8=r15"},
                               {"xchg [rsp], rbx", "[rsp]:8=rbx rbx=[rsp]:8"},
                               {"movups [rsp + 16], xmm0", "[rsp+16]:16=?"},
                               {"vmovdqu [rdi], ymm1", "[rdi]:32=?"},
                               {"movsd [rsp], xmm0", "[rsp]:8=?"},
                               {"fstp tbyte ptr [rsp]", "[rsp]:10=?"},
                               {"fld qword ptr [rsp]", ""},
                               {"test [rsp], eax", ""},
                               {"test al, 1", ""},
                               {"movq rbx, xmm0", "rbx=?"},
                               {"cmove rbx, rax", "rbx=?"},
                               {"lock cmpxchg [rdi], ecx", "[rdi]:4=? rax=?"},
                               {"mul rbx", "rax=? rdx=?"},
                               {"cpuid", "rax=? rdx=? rcx=? rbx=?"},
                               {"rep stosq", "[?]:8=? rdi=? rcx=?"},
                               {"xsavec [rsp + 64]", "[?]:0=?"},
                               {"endbr64", ""},
                               {"1: call 1b + 0x1000", "call .+4096 [rsp-8]:8=? rsp=rsp-8"},
                               {"call [rax]", "call [rsp-8]:8=? rsp=rsp-8"},
                               {"rep ret", "ret ?=[rsp]:8 rsp=rsp+8"},
                               {"1: jne 1b", "if jump .+0"},
                               {"notrack jmp rax", "jump"},
                               {"syscall", "syscall rax=? rcx=? r11=?"},
                               {"hlt", "trap"},
                           });
}

TEST_CASE("i386 instructions have their effects") {
  testing::check_decodings(*find_target("i386"), ".intel_syntax noprefix",
                           {
                               {"push esi", "[esp-4]:4=esi esp=esp-4"},
                               {"add esp, -16", "esp=esp-16"},
                               {"lea esp, [ecx - 4]", "esp=ecx-4"},
                               {"xchg ebx, edx", "edx=ebx ebx=edx"},
                               {"ret 12", "ret ?=[esp]:4 esp=esp+16"},
                               {"call gs:[16]", "call [esp-4]:4=? esp=esp-4"},
                               {"int 0x80", "syscall eax=?"},
                               {"popal", "unknown"},
                           });
}

TEST_CASE("APX's instructions have their effects and their text") {
  const Target& target = *find_target("x86_64");
  testing::check_decodings(target, ".intel_syntax noprefix",
                           {
                               {"push2p r14, rbx", "[rsp-8]:8=r14 [rsp-16]:8=rbx rsp=rsp-16"},
                               {"pop2 r19, rbp", "rbp=[rsp+8]:8 rsp=rsp+16"},
                               {"pushp rbx", "[rsp-8]:8=rbx rsp=rsp-8"},
                               {"pop r28", "rsp=rsp+8"},
                               {"mov r28, r12", ""},
                               {"mov r12, r28", "r12=?"},
                               {"mov [r20 + 8], rbx", "[?]:8=rbx"},
                               {"mov [rsp + r20], rbx", "[?]:8=rbx"},
                               {"mov [rsp + 8], r19", "[rsp+8]:8=?"},
                               {"imul rbx, r19", "rbx=?"},
                               {"add rbx, [r16 + 4 * rax + 512], 1000", "rbx=?"},
                               {"add r19, rbx, rax", ""},
                               {"{nf} sub rsp, 24", "rsp=rsp-24"},
                               {"ccmpe {dfv=of} rbx, 5", ""},
                           });
  testing::check_listings(target, ".intel_syntax noprefix",
                          {"push2p r14, r31", "pop2 rbx, rax", "push r20", "mov r17d, r9d",
                           "mov r25, qword ptr [r16 + r29*4 + 8]"});
}

TEST_CASE("x86 extensions have the size that clang gives them") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("needs clang-19 and lld-19");
  }
  const std::vector<std::string> texts{"kmovd eax, k1",
                                       "rdsspq rax",
                                       "vzeroupper",
                                       "vpcmpub k1, zmm16, [rdi + 4 * rax + 1], 4",
                                       "vpternlogd ymm17, ymm18, [rip + 8], 0xfe",
                                       "vaddph zmm1, zmm2, [8]",
                                       "vpshufd xmm9, [r12], 1",
                                       "serialize"};
  const std::vector<Bytes> code =
      testing::assemble_with_clang(*find_target("x86_64"), texts, ".intel_syntax noprefix");
  const auto decoder = find_target("x86_64")->decoder();
  for (std::size_t i = 0; i < texts.size(); ++i) {
    INFO(texts[i]);
    CHECK(decoder->decode(code[i], 0).value_or(Instruction{}).size == code[i].size());
    CHECK_FALSE(size_of_extension(ByteView(code[i]).first(code[i].size() - 1), true));
  }
}

} // namespace jitrig::x86
