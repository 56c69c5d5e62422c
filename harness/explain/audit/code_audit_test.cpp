// `dump --lint` on small files, whose every instruction can be counted in the source.

#include "harness/report/json.hpp"
#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

/// Macros for GNU as: a function with a table, and one without.
constexpr std::string_view audit_macros = R"(
.macro fn name; .globl \name; .type \name, %function; \name: .cfi_startproc; .endm
.macro end_fn name; .cfi_endproc; .size \name, .-\name; .endm
.macro bare name; .globl \name; .type \name, %function; \name: ; .endm
.section ".note.GNU-stack"; .text
)";

class Audited : public testing::Shell {
public:
  /// Builds the file `a`.
  void build(const std::string& text, const std::string& how = "gcc -shared -nostdlib -s") const {
    const std::string compiler = how.substr(0, how.find(' '));
    if (!find_program({compiler})) {
      SKIP_TEST(compiler + " is missing");
    }
    write_file(folder() / "a.s", std::string(audit_macros) + text + '\n');
    must(how + " a.s -o a");
  }

  Result lint(const std::string& arguments = "a") const {
    return parse_json_report(run("jitrig dump --lint --json - " + arguments).output, "").at(0);
  }
};

std::string errors_of(const Result& result) {
  std::vector<std::string> words;
  for (const Finding& finding : result.findings) {
    if (finding.severity != Severity::warning) {
      words.push_back(finding.code + ' ' + finding.function);
    }
  }
  return join(words, ", ");
}

std::uint64_t unchecked_for(const Result& result, std::string_view reason) {
  std::uint64_t count = 0;
  for (const UncheckedShare& share : result.shares.unchecked) {
    count += share.reason.find(reason) != std::string::npos ? share.instructions : 0;
  }
  return count;
}

const std::string right_leaf = "fn right; inc %eax; ret; end_fn right\n";

} // namespace

TEST_CASE("each instruction is proved, wrong, or unchecked for a reason", "[program]") {
  const Audited file;
  file.build(right_leaf + R"(.p2align 5
    fn late; push %rax; inc %eax; pop %rax; ret; end_fn late
    fn switch; jmp *%rdi; inc %eax; dec %eax; ret; end_fn switch
    fn strange; enter $0, $1; inc %eax; leave; inc %eax; ret; end_fn strange)");
  const Result result = file.lint();
  CHECK(result.shares.proved == 2 + 2 + 1 + 1);
  CHECK(result.shares.wrong == 2);
  CHECK(unchecked_for(result, "no branch leads") == 3);
  CHECK(unchecked_for(result, "not understood") == 4);
  CHECK(unchecked_for(result, "") == 7);
  CHECK(result.findings.at(0).readers == std::vector<std::string>{"debugger", "perf"});
  file.expect(0, "jitrig dump --fail-on none --min-coverage 53 a");
  file.expect(1, "jitrig dump --fail-on none --min-coverage 54 a", "53.3% of the code");
  file.expect(0, "jitrig dump --min-coverage 100 --function right a");
  file.must("jitrig dump --lint --fail-on none --json saved a");
  file.expect(0, "jitrig report --min-coverage 53 saved");
  file.expect(1, "jitrig report --min-coverage 54 saved", "53.3% of the code");
}

TEST_CASE("an FDE outside the code adds no instructions", "[program]") {
  const Audited file;
  file.build(R"(bare f; inc %eax; ret; .size f, .-f
    .section .debug_frame
    .long 20, -1; .byte 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1, 0, 0, 0, 0, 0, 0
    .long 20, 0; .quad 0x1000000000, 0x300000000)",
             "gcc -c");
  const Result result = file.lint();
  CHECK(result.shares.proved + result.shares.wrong + unchecked_for(result, "") == 2);
}

TEST_CASE("bytes with no table are a fault only if they are code", "[program]") {
  const Audited file;
  const std::string caller = "fn f; jmp 1f; end_fn f\n";
  const std::string framed = "push %rbx; .rept 12; inc %ebx; .endr; pop %rbx; ret\n";
  const auto [text, wrong] = GENERATE_COPY(table<std::string, unsigned>({
      {"bare g; inc %eax; ret; .size g, .-g", 2},
      {caller + "1: inc %eax; ret", 2},
      {".p2align 4\n" + framed, 15},
      {".p2align 4; .fill 32, 1, 0x06\n.p2align 4\n" + framed + framed + framed, 45},
      {".p2align 6; .fill 99, 1, 0xcc; .skip 99", 0},
      {".ascii \"Some words, as assembly keeps them beside its code\"; .byte 0xc3", 0},
      {"x = 1; .rept 30000; x = (x * 1103515245 + 12345) & 0x7fffffff; .byte x >> 16 & 255; .endr",
       0},
      {caller + "1: jmp *0x1000(%rip)", 0},
  }));
  INFO(text);
  file.build(right_leaf + text);
  const Result result = file.lint();
  CHECK(result.shares.wrong == wrong);
  CHECK(errors_of(result).starts_with("missing-rows") == (wrong != 0));
  if (wrong != 0) { // The name in the finding selects it.
    CHECK(file.lint("a --function " + result.findings.at(0).function).shares.wrong == wrong);
  }
}

TEST_CASE("a finding of missing rows starts at the code, not at data or a veneer", "[program]") {
  const std::string before = GENERATE(".byte 0x01, 0xc0, 0xff, 0xe0", "jmp 1f; jmp *0x1000(%rip)");
  const Audited file;
  file.build(right_leaf + ".p2align 4\n" + before +
             "\n.p2align 4; 1: push %rbx; .rept 12; inc %ebx; .endr; pop %rbx; ret");
  const Result result = file.lint();
  REQUIRE(result.findings.size() == 1);
  CHECK(result.findings[0].listing.at(0).text == "push rbx");
  CHECK(result.shares.wrong == 15);
}

TEST_CASE("the helpers of .init, which run .ctors, are no fault", "[program]") {
  const std::string helpers = R"(1: push %rbx; call 2f; pop %rbx; ret
    2: push %rbx; .rept 12; inc %ebx; .endr; pop %rbx; ret
  )";
  const Audited file;
  file.build(right_leaf + helpers + R"(.section .init, "ax"; call 1b; ret)");
  CHECK(errors_of(file.lint()).empty());
  file.build(right_leaf + helpers + "fn own; jmp 1b; end_fn own");
  CHECK(errors_of(file.lint()).starts_with("missing-rows"));
}

TEST_CASE("the proof ends at a clone, whose child may have another stack", "[program]") {
  const auto [number, errors] =
      GENERATE(table<std::string, std::string>({{"56", ""}, {"435", ""}, {"39", "wrong-cfa f"}}));
  const Audited file;
  file.build(
      "fn f; mov $" + number +
      ", %eax; syscall; test %eax, %eax; jnz 1f; pop %rdi; call *%rdi; hlt; 1: ret; end_fn f");
  CHECK(errors_of(file.lint()).substr(0, 11) == errors);
}

TEST_CASE("what the linker and the C runtime add is no fault", "[program]") {
  const std::string compiler =
      GENERATE("gcc", "aarch64-linux-gnu-gcc", "i686-linux-gnu-gcc", "powerpc64le-linux-gnu-gcc",
               "riscv64-linux-gnu-gcc", "s390x-linux-gnu-gcc", "arm-linux-gnueabihf-gcc");
  if (!find_program({compiler})) {
    SKIP_TEST(compiler + " is missing");
  }
  const Audited file;
  file.must("echo 'int puts(); int main() { return puts(\"\") + 1; }' | " + compiler +
            " -O1 -fasynchronous-unwind-tables -xc - -o a; " +
            compiler.substr(0, compiler.size() - 3) + "strip a -o stripped");
  for (const char* name : {"a", "stripped"}) {
    INFO(compiler << ' ' << name);
    const Result result = file.lint(name);
    CHECK(errors_of(result).empty());
    CHECK(result.status == Status::pass);
    CHECK(unchecked_for(result, "stub") != 0);
  }
}

TEST_CASE("a file with nothing checked is no pass", "[program]") {
  const Audited file;
  file.build("bare g; inc %eax; ret; .size g, .-g");
  file.expect(4, "jitrig dump --lint a", "warning[missing-rows]");
  file.expect(1, "jitrig dump --require perf a", "error[no-table]");
  file.expect(1, "jitrig dump --min-coverage 1 a");
  file.build(right_leaf, "gcc -g -shared -Wl,--build-id");
  file.expect(4, "objcopy --only-keep-debug a debug; jitrig dump --lint debug");
  file.build("fn g; .cfi_signal_frame; ret; end_fn g");
  file.expect(4, "jitrig dump --lint a", "none of its instructions");
}

TEST_CASE("lint with --require asks for the table that each reader uses", "[program]") {
  const Audited file;
  file.build(".cfi_sections .debug_frame\n" + right_leaf, "gcc -shared -nostdlib");
  file.expect(0, "jitrig dump --require debugger a");
  file.expect(1, "jitrig dump --require debugger,exceptions a", "--require exceptions finds no");
}

TEST_CASE(
    ".ARM.exidx is held to the calls of functions that have no name, in either instruction set",
    "[program]") {
  const std::string set = GENERATE(".arm", ".thumb");
  const bool is_right = GENERATE(true, false);
  const Audited file;
  file.build(
      fmt::format(".syntax unified; {}\n.rept 2; .fnstart; push {{r4, lr}}; .save {{r4, lr}}; "
                  "sub sp, #16; .pad #{}; blx r0; add sp, #16; pop {{r4, pc}}; .fnend; .endr",
                  set, is_right ? 16 : 8),
      "arm-linux-gnueabihf-gcc -shared -nostdlib -s");
  const Result result = file.lint();
  CHECK((is_right ? result.shares.proved : result.shares.wrong) == 2);
  CHECK(unchecked_for(result, "only at calls") == 8);
  CHECK(result.status == (is_right ? Status::pass : Status::fail));
}

TEST_CASE("a convention is learnt from the functions that return with a register changed",
          "[program]") {
  const std::string frame =
      "sub $8, %rsp; .cfi_def_cfa_offset 16; mov %rbx, (%rsp); xor %ebx, %ebx;"
      "mov (%rsp), %rbx; add $8, %rsp; .cfi_def_cfa_offset 8;";
  const std::string spillers = "fn passes; " + frame + " jmp *%rax; end_fn passes\n" +
                               "fn restores; " + frame + " ret; end_fn restores\n";
  const auto clobberers = [](int count) {
    return fmt::format(".rept {}; .cfi_startproc; mov $1, %ebx; ret; .cfi_endproc; .endr", count);
  };
  const Audited file;
  file.build(spillers);
  CHECK(errors_of(file.lint()) == "wrong-rule passes, wrong-rule restores");
  CHECK(errors_of(file.lint("a --preserves 'pass*=rbp'")) == "wrong-rule restores");
  file.expect(2, "jitrig dump --preserves '*=x19' a", "no register \"x19\"");
  file.build(spillers + clobberers(1));
  CHECK(errors_of(file.lint()) == "wrong-rule restores");
  CHECK(errors_of(file.lint("a --function passes")).empty());
  file.build(spillers + clobberers(1) + "\n.rept 100; .cfi_startproc; ret; .cfi_endproc; .endr");
  CHECK(errors_of(file.lint()) == "wrong-rule passes, wrong-rule restores");
  file.build(spillers + clobberers(10));
  CHECK(unchecked_for(file.lint(), "its producer") == 2);
  file.expect(0, "jitrig dump --lint a", "warning[register-not-preserved]");
}

TEST_CASE("a baseline that lists an excused register still covers the others", "[program]") {
  const Audited file;
  file.build("fn f; push %rbp; .cfi_def_cfa_offset 16; xor %ebp, %ebp; pop %rbp; "
             ".cfi_def_cfa_offset 8; ret; end_fn f");
  write_file(file.folder() / "b", R"({"version": 1, "findings": [{"target": "x86_64", "file": "a",
      "function": "f", "code": "wrong-rule", "severity": "async", "registers": ["rbx", "rbp"],
      "message": "the instructions put rbx at c+0, where the row says unchanged"}]})");
  file.expect(0, "jitrig dump --lint --baseline b a");
  file.expect(1, R"(sed -i 's/"rbp"/"r12"/' b; jitrig dump --lint --baseline b a)");
}

TEST_CASE("a finding names its producer, and a file its package", "[program]") {
  const Audited file;
  file.build("fn f; push %rax; pop %rax; ret; end_fn f", "gcc -g -c");
  write_file(file.folder() / "c.c", R"(void g(void) { __asm__("push %rax; nop; pop %rax"); })");
  file.must(
      "mkdir -p root/usr/lib root/var/lib/dpkg/info; echo /lib/b.so > "
      "root/var/lib/dpkg/info/libb1:amd64.list; gcc -g -shared a c.c -O1 -o root/usr/lib/b.so");
  const Result result = file.lint("root");
  const std::string version(trim(file.run("gcc -dumpfullversion").output));
  CHECK(result.package == "libb1");
  REQUIRE(result.findings.size() == 2);
  CHECK(result.findings[0].producer == "hand-written assembly");
  CHECK(result.findings[1].producer == "GCC " + version);
  file.must("gcc -c -O1 c.c; strip root/usr/lib/b.so");
  CHECK(file.lint("c.o").findings.at(0).producer == "GCC " + version);
  CHECK(file.lint("c.o").package.empty());
  CHECK(file.lint("root").findings.at(0).producer == "probably hand-written assembly");
}

TEST_CASE("files are left out by name or path, and functions are chosen by their C++ names",
          "[program]") {
  const Audited file;
  file.build(right_leaf + "fn _ZN1n1fEi; push %rax; pop %rax; ret; end_fn _ZN1n1fEi");
  file.expect(1, "jitrig dump --lint --function n::f a");
  file.expect(1, "jitrig dump --lint --function 'n::f(int)' a");
  file.must("mkdir -p in/deep; mv a in/deep/wrong.so");
  file.build(right_leaf);
  file.expect(1, "mv a in; jitrig dump --lint --exclude other in");
  for (const char* glob : {"deep", "'w*.so'", "'*/deep/*'"}) {
    file.expect(0, std::string("jitrig dump --lint in --exclude ") + glob, "1 PASS");
  }
}

TEST_CASE("right rows pass and wrong ones fail with newer instructions and formats", "[program]") {
  const auto [flags, body] = GENERATE(table<std::string, std::string>({
      {"--target=x86_64-linux-gnu",
       "push2p %rbx, %r16; .cfi_def_cfa_offset 24; .cfi_offset 130, -16; .cfi_offset rbx, -@;"
       "mov %rdi, %r19; xor %ebx, %ebx; pop2p %r16, %rbx; .cfi_def_cfa_offset 8; .cfi_restore rbx; "
       "ret"},
      {"--target=x86_64-linux-gnu -g -Wa,--crel,--allow-experimental-crel",
       "sub $16, %rsp; .cfi_def_cfa_offset @; call g; add $16, %rsp; .cfi_def_cfa_offset 8; ret"},
      {"--target=riscv64-linux-gnu -march=rv64imac_zcmp -mabi=lp64",
       ".attribute arch, \"rv64imac_zcmp\"; cm.push {ra, s0-s1}, -48; .cfi_def_cfa_offset 48; "
       ".cfi_offset ra, -@; .cfi_offset s0, -16;"
       ".cfi_offset s1, -8; cm.mvsa01 s0, s1; jalr a2; cm.popretz {ra, s0-s1}, 48"},
      {"--target=aarch64-linux-gnu",
       "str x30, [x18], #8; sub sp, sp, #32; .cfi_def_cfa_offset 32; str x30, [sp, #8];"
       ".cfi_offset x30, -@; bl g; ldr x30, [x18, #-8]!; .cfi_restore x30; add sp, sp, #32;"
       ".cfi_def_cfa_offset 0; ret"},
  }));
  INFO(flags);
  const Audited file;
  for (const std::string offset : {"24", "32"}) {
    std::string text = "fn f; " + body + "; end_fn f";
    file.build(text.replace(text.find('@'), 1, offset), "clang-19 -c " + flags);
    const Result result = file.lint();
    CHECK(result.status == (offset == "24" ? Status::pass : Status::fail));
    CHECK(unchecked_for(result, "") == 0);
  }
}

} // namespace jitrig
