// No pass that was not earned, no alarm on right code, and no file lost.

#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/shell.hpp"

#include <fmt/core.h>

namespace jitrig {

using testing::Shell;

TEST_CASE("a program that fails is no pass, unless that is expected") {
  const Shell shell;
  shell.build_verdicts();
  shell.expect(0, "jitrig check --function right -- ./p hello");
  shell.expect(1, "jitrig check --function right -- ./p exit", "error[program-failed]");
  shell.expect(1, "jitrig check --function right --fail-on call-site -- ./p abort", "SIGABRT");
  shell.expect(1, "jitrig check --function wrong -- ./p wrong abort", "error[wrong-cfa]");
  shell.expect(0, "jitrig check --function right --program-status 3 -- ./p exit");
  shell.expect(1, "jitrig check --function right --program-status 3 -- ./p hello", "should have");
  shell.expect(0, "jitrig check --function right --program-status abrt -- ./p abort");
  shell.expect(0, "jitrig check --function right --program-status any -- ./p trap");
  shell.expect(2, "jitrig check --program-status 256 -- ./p", "from 0 to 255");
}

TEST_CASE("the emulator and the loader are blamed for their own failures") {
  const Shell shell;
  shell.build_verdicts();
  shell.expect(2, "jitrig check --function right -- ./p avx512", "AVX-512");
  shell.expect(2, "jitrig check --function right -- sh -c './p avx512 || exit 1'", "AVX-512");
  shell.expect(1, "jitrig check --function right -- ./p trap", "killed by SIGILL");
  shell.expect(1, "jitrig check --function right -- ./p raise", "killed by SIGILL");
  shell.must("gcc -shared -xc /dev/null -o libgone.so");
  shell.build_verdicts("-L. -Wl,--no-as-needed -lgone");
  shell.expect(1, "jitrig check --function right -- ./p", "--sysroot");
}

TEST_CASE("a choice that matches nothing is refused, with the nearest names") {
  const Shell shell;
  shell.build_verdicts();
  shell.expect(2, "jitrig check --function right --function 'wrnog*' -- ./p a", "nearest: wrong");
  shell.expect(2, "jitrig check --function right --module p --module libx.so.6 -- ./p a",
               "nearest: libc.so.6");
  shell.expect(4, "jitrig check --junit out --function rigt -- ./p a", "nearest: right");
  shell.expect(0, "grep '<failure' out && ! grep '<testsuites.*skipped' out");
}

TEST_CASE("choosing an IFUNC checks the implementation that runs") {
  const Shell shell;
  shell.must(R"(echo 'static void chosen(void) { __asm__("push %rax; pop %rax"); }
                      static void* resolve(void) { return chosen; }
                      void picked(void) __attribute__((ifunc("resolve")));
                      int main(void) { picked(); }' | gcc -O1 -xc - -o p)");
  shell.expect(1, "jitrig check --function picked -- ./p", "--> chosen+0x1");
}

TEST_CASE("stripped code with no FDE lacks rows, but the C runtime's stubs raise no alarm") {
  const std::string triple =
      GENERATE("x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "powerpc64-linux-gnu",
               "riscv64-linux-gnu", "s390x-linux-gnu");
  if (!find_program({triple + "-gcc"})) {
    SKIP_TEST(triple + "-gcc is missing");
  }
  const Shell shell;
  const auto build_library = [&](const std::string& flags) {
    shell.must(fmt::format(
        R"(echo 'static __attribute__((noipa)) int inner(int n) {{ return n + 1; }}
                 int api(int n) {{ return inner(n); }}' | {0}-gcc -O2 -shared -fPIC -s {1} -xc - -o libx.so
           echo 'int api(int); int main(void) {{ return api(-1); }}' |
             {0}-gcc -xc - -o p -L. -lx -Wl,-rpath,$PWD)",
        triple, flags));
  };
  build_library("-fasynchronous-unwind-tables");
  shell.expect(0, "jitrig check --module libx.so -- ./p");
  build_library("-fno-asynchronous-unwind-tables -fno-unwind-tables");
  shell.expect(1, "jitrig check --module libx.so -- ./p", "--> libx.so+0x");
}

TEST_CASE("a copy that lay on the stack before the call is not a save") {
  const Shell shell;
  shell.build_verdicts();
  shell.expect(1, "jitrig check --function trust_copy -- ./p stale", "rbx is not at CFA-32");
  shell.expect(0, "jitrig check --function save_by_vector -- ./p stale");
}

TEST_CASE("nor is a copy of the stack pointer that the caller left") {
  if (!find_program({"s390x-linux-gnu-gcc"})) {
    SKIP_TEST("s390x-linux-gnu-gcc is missing");
  }
  const Shell shell;
  for (const auto& [first, status] : {std::pair{"stg %r15, 120(%r15)", 0}, std::pair{"nopr", 1}}) {
    shell.must(fmt::format(
        "echo '.globl main; main: aghi %r15, -160; stg %r15, 120(%r15); brasl %r14, callee; "
        "lghi %r2, 0; svc 1; .type callee, @function; callee: .cfi_startproc; {}; .cfi_offset 15, "
        "-40; "
        "nopr; br %r14; .cfi_endproc; .size callee, .-callee' | s390x-linux-gnu-gcc -static "
        "-xassembler - -o p",
        first));
    shell.expect(status, "jitrig check --function callee -- ./p", status == 0 ? "PASS" : "r15 is");
  }
}

TEST_CASE("a private convention and a spared scratch register are warnings") {
  const Shell shell;
  shell.build_verdicts();
  shell.expect(0, "jitrig check --function '*_convention' -- ./p convention",
               "warning[register-not-preserved]");
  shell.expect(0, "jitrig check --function in_scratch -- ./p spared",
               "warning[scratch-across-call]");
  shell.expect(1, "jitrig check --function in_scratch -- ./p spoilt", "= call-site");
}

TEST_CASE("a handler that changes its context raises no alarm in the signal's stub") {
  const Shell shell;
  shell.build_verdicts("-static");
  shell.expect(
      0, "jitrig check --function right --function __restore_rt -- ./p handle trap trap trap trap");
}

TEST_CASE("condition fields and the vector length raise no false alarm") {
  const auto [triple, right, wrong] = GENERATE(table<std::string, std::string, std::string>({
      {"powerpc-linux-gnu",
       "mfcr 12; .cfi_register 70, 12; cmpw 3, 1, 1; cmpw 4, 1, 1; mtcrf 0x10, 12; mtcrf 8, 12; "
       ".cfi_restore 70; blr",
       "mfcr 12; .cfi_register 70, 12; cmpw 3, 1, 1; cmpw 4, 1, 1; mtcrf 0x10, 12; .cfi_restore "
       "70; mtcrf 8, 12; blr"},
      // The expressions are sp + vlenb, and sp - vlenb.
      {"riscv64-linux-gnu",
       "csrr t0, 0xc22; sub sp, sp, t0; .cfi_escape 15, 7, 0x72, 0, 0x92, 0xa2, 0x38, 0, 0x22; add "
       "sp, sp, t0; .cfi_def_cfa sp, 0; ret",
       "csrr t0, 0xc22; sub sp, sp, t0; .cfi_escape 15, 7, 0x72, 0, 0x92, 0xa2, 0x38, 0, 0x1c; add "
       "sp, sp, t0; .cfi_def_cfa sp, 0; ret"},
  }));
  if (!find_program({triple + "-gcc"})) {
    SKIP_TEST(triple + "-gcc is missing");
  }
  const Shell shell;
  for (const auto& [body, status] : {std::pair{right, 0}, std::pair{wrong, 1}}) {
    shell.must(fmt::format(
        "echo '.globl main; .type main, @function; main: .cfi_startproc; {}; .cfi_endproc;"
        ".size main, .-main' | {}-gcc -static -xassembler - -o p",
        body, triple));
    shell.expect(status, "jitrig check --function main --program-status any -- ./p");
  }
}

TEST_CASE("a function that is registered too short, or at its alias, is an error") {
  const Shell shell;
  shell.build_jit();
  shell.expect(0, "jitrig check -- ./jit F");
  shell.expect(1, "jitrig check -- ./jit F short", "error[runs-past-end]");
  shell.expect(1, "jitrig check -- ./jit F alias", "error[wrong-mapping]");
}

TEST_CASE("the static check convicts no right code, and still convicts wrong code") {
  const Shell shell;
  const auto lint = [&](int status, const std::string& body) {
    shell.must("echo '.type f, @function; f: .cfi_startproc;" + body +
               "; .cfi_endproc; .size f, .-f' | gcc -c -xassembler - -o f.o");
    shell.expect(status, "jitrig dump --lint f.o");
  };
  const std::string push = "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16;";
  const std::string leave = "pop %rbx; .cfi_def_cfa_offset 8; .cfi_restore rbx; ret";
  lint(4, "nop; .cfi_def_cfa_offset 32; call resume"); // Not entered by a call, so not checked.
  lint(0, push + "lock orq $0, (%rsp); xor %ebx, %ebx;" + leave);
  lint(0, push + "call one; call another;" + leave);
  lint(0, "test %edi, %edi; jz 1f;" + push +
              "call die; .cfi_def_cfa_offset 8; .cfi_restore rbx; 1: ret");
  lint(0, "mov %rbx, %rax; inc %rbx; ret");
  lint(1, "push %rbx; call one; pop %rbx; ret");
  lint(1, "mov %rbx, %rax; inc %rbx; mov %rax, %rbx; ret");
  // As in `clone`, the FDE ends before the function does.
  shell.expect(
      0,
      "echo '.type f, @function; f: .cfi_startproc; nop; .cfi_endproc; ret; .size f, .-f' | "
      "gcc -c -xassembler - -o f.o; jitrig dump --lint f.o",
      "warning[fde-misses-symbol]");
  if (find_program({"s390x-linux-gnu-gcc"})) {
    // The block would cover the saves, on a path that is never taken.
    shell.expect(
        0,
        "echo '.type f, @function; f: .cfi_startproc; stmg %r6, %r15, 48(%r15); "
        ".cfi_offset 6, -112; .cfi_offset 14, -48; .cfi_offset 15, -40; ltgr %r2, %r2; je 1f; "
        "xc 0(256, %r15), 0(%r15); 1: br %r14; .cfi_endproc; .size f, .-f' | "
        "s390x-linux-gnu-gcc -c -xassembler - -o f.o; jitrig dump --lint f.o",
        "PASS");
  } else {
    testing::leave_out("s390x-linux-gnu-gcc is missing");
  }
}

TEST_CASE("an output replaces only an empty file, or an earlier output of its kind") {
  const Shell shell;
  shell.build_verdicts();
  const std::string check = "jitrig check --function right ";
  for (const auto& [command, file] : std::vector<std::pair<std::string, std::string>>{
           {check + "--json out -- ./p a", "out"},
           {check + "--junit out -- ./p a", "out"},
           {check + "--html out -- ./p a", "out"},
           {check + "--baseline out --update-baseline -- ./p a", "out"},
           {"jitrig generate manual -o out", "out"},
           {"jitrig emit first-trace --target mips -o folder", "folder/guest"},
           {"jitrig emit first-trace --target mips -o folder", "folder/x.lua"}}) {
    shell.must("rm -rf out folder; mkdir folder; echo precious > " + file);
    shell.expect(2, command, file);
    shell.expect(0, "cat " + file, "precious");
    shell.must(fmt::format(": > {0}; {1}; {1}; test -s {0}", file, command));
  }
  shell.must("jitrig emit first-trace --target ppc -o folder; rm -f out; " + check +
             "--json out -- ./p a");
  shell.expect(2, check + "--json out --junit p -- ./p a");
  shell.expect(2, check + "--html out -- ./p a");
  shell.expect(2, check + "--json out --baseline p --update-baseline -- ./p a");
  shell.expect(2, check + "--json new --baseline ./new --update-baseline -- ./p a", "baseline");
  shell.must("test -s out; mkdir objects; cp p objects/0001.elf");
  shell.expect(2, "jitrig check --save-objects objects -- folder/guest", "0001.elf");
  shell.must("rm objects/*; for twice in 1 2; do jitrig check --save-objects objects -- "
             "folder/guest; done");
}

TEST_CASE("a report on standard output has it to itself") {
  const Shell shell;
  shell.build_verdicts();
  const ProgramOutput ran = shell.run("jitrig check --json - --function right -- ./p hello");
  CHECK(parse_json_report(ran.output, "the output").size() == 1);
  CHECK_THAT(ran.errors, testing::contains("hello"));
}

} // namespace jitrig
