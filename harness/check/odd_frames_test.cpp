// Right code raises nothing, however odd its frames are; and a slip in the same code is caught.

#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

void build_odd_frames(const testing::Shell& shell) {
  shell.must(
      "gcc -O1 $SOURCES/odd_frames.c -o right; gcc -O1 -DSLIP=8 $SOURCES/odd_frames.c -o slipped");
}

} // namespace

TEST_CASE("an odd frame is proved when its rows are right, and caught when they slip") {
  const auto [way, chosen, blamed] = GENERATE(table<std::string, std::string, std::string>({
      {"borrow", "borrower", "borrower"},
      {"borrow", "leaf", "borrower"},
      {"finally", "finally", "finally"},
      {"push", "pushed_to", "pushed_to"},
      {"vector", "by_vector", "by_vector"},
      {"move", "outer", "outer"},
      {"coroutine", "leaf", "child"},
      {"build", "leaf", "worker"},
      {"inject", "faulting", "faulting"},
  }));
  const testing::Shell shell;
  build_odd_frames(shell);
  shell.expect(0, "jitrig check --min-proved 100 --function '" + chosen + "' -- ./right " + way);
  shell.expect(1, "jitrig check --function '" + chosen + "' -- ./slipped " + way, "--> " + blamed);
}

TEST_CASE("a caller's subroutine raises no alarm, by its table or by the chain") {
  const testing::Shell shell;
  build_odd_frames(shell);
  shell.expect(0, "jitrig check --function leaf -- ./right finally");
  shell.expect(0, "jitrig check --function finally --unwinder frame-pointer -- ./right finally");
}

TEST_CASE("frames that are built over a dropped one raise no alarm by the chain") {
  const testing::Shell shell;
  build_odd_frames(shell);
  shell.expect(0, "jitrig check --function rebuilder --unwinder frame-pointer -- ./right rebuild",
               "had left the stack");
}

TEST_CASE("a link that the caller makes raises no alarm, if it is given the return address") {
  const testing::Shell shell;
  build_odd_frames(shell);
  const std::string check = "jitrig check --function 'link_[tu]*' --unwinder frame-pointer ";
  for (const std::string engine : {"-- ", "--engine native -- "}) {
    shell.expect(0, check + engine + "./right link", "links frames that no call made");
    shell.expect(1, check + engine + "./slipped link", "--> link_user");
  }
}

TEST_CASE("a check that leaves every instruction in doubt is no pass") {
  const testing::Shell shell;
  build_odd_frames(shell);
  const std::string check = "jitrig check --function unstacked --unwinder frame-pointer ";
  shell.expect(4, check + "-- ./right pop", "had left the stack");
  shell.expect(4, check + "--evidence runs -- ./right pop; jitrig report runs", "no run proved it");
}

TEST_CASE("a folded frame is skipped, and a baseline of that accepts no wrong CFA") {
  const testing::Shell shell;
  build_odd_frames(shell);
  const std::string check = "jitrig check --function folded ";
  shell.expect(1, check + "-- ./right fold", "error[frame-skipped]");
  shell.must(check + "--baseline b --update-baseline -- ./right fold");
  shell.expect(0, check + "--baseline b -- ./right fold");
  shell.expect(1, check + "--baseline b -- ./right fold misfold", "error[wrong-cfa]");
}

TEST_CASE("a convention belongs to its producer, and excuses no register that is restored") {
  const testing::Shell shell;
  build_odd_frames(shell);
  const std::string check = "jitrig check --function clobberer --function spiller ";
  shell.expect(1, check + "-- ./right spill", "--preserves 'spiller=rbp,r12,r13,r14,r15'");
  shell.expect(0, check + "--preserves spiller=rbp,r12,r13,r14,r15 -- ./right spill");
  for (const char* order : {"spill clobber", "clobber spill"}) {
    shell.expect(0, check + "-v -- ./right " + order, "1 cause (1 warning) of 1 finding");
  }
  shell.expect(0, check + "-- ./right spill clobber", "the returns of clobberer show that");
  shell.expect(0, check + "--function reuser -- ./right reuse");
  shell.expect(1, check + "--function restorer -- ./right clobber restore", "--> restorer");
  shell.expect(1, "cp right other; " + check + "-- sh -c './other clobber; ./right spill'",
               "--> spiller");
}

TEST_CASE("a split stack, and a thread's clone, raise no alarm") {
  const testing::Shell shell;
  shell.must(R"(echo '#include <pthread.h>
      __attribute__((noinline)) long deep(long n) { volatile char pad[3000]; pad[0] = n; return n ? deep(n - 1) + pad[0] : 0; }
      int main(void) { pthread_t thread; deep(200); deep(200);
                       pthread_create(&thread, 0, (void* (*)(void*))deep, (void*)200); return pthread_join(thread, 0); }' |
      gcc -O1 -fsplit-stack -pthread -xc - -o p)");
  shell.expect(0, "jitrig check --min-proved 100 --function deep -- ./p");
  // glibc ends clone's FDE before the system call, since the child could not use it.
  shell.expect(0, "jitrig check --function '*' --fail-on call-site -- ./p");
}

TEST_CASE("a throw raises no alarm in the program's own file, nor in the unwinder's last jump") {
  // SPARC's compiler gives no row to the delay slot of a return.
  const std::string triple =
      GENERATE("x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf",
               "powerpc-linux-gnu", "powerpc64-linux-gnu", "powerpc64le-linux-gnu",
               "mips-linux-gnu", "mips64el-linux-gnuabi64", "riscv64-linux-gnu", "s390x-linux-gnu");
  INFO(triple);
  if (!find_program({triple + "-g++"})) {
    SKIP_TEST(triple + "-g++ is missing");
  }
  const testing::Shell shell;
  shell.must(R"(echo 'volatile int sink; struct Guard { ~Guard() { sink = 1; } };
      __attribute__((noinline)) void thrower(int n) { Guard guard; if (n) throw n; }
      int main(int n, char**) { try { thrower(n); } catch (int) { return 0; } }' |)" +
             triple + "-g++ -O2 -fasynchronous-unwind-tables -xc++ - -o p");
  shell.expect(0, "jitrig check --function '*' --no-system-libraries -- ./p", "PASS");
  if (!triple.starts_with("arm")) { // Its libgcc has few tables.
    shell.expect(0, "jitrig check --module 'libgcc_s*' --fail-on call-site -- ./p", "PASS");
  }
  if (triple.starts_with("i686")) { // One row of its last jump reads ecx.
    shell.expect(1, "jitrig check --function '_Unwind*' -- ./p 2>&1 | grep 'engine cannot read'");
  }
}

TEST_CASE("RISC-V's millicode leaves the return address in its register") {
  if (!find_program({"riscv64-linux-gnu-gcc"})) {
    SKIP_TEST("riscv64-linux-gnu-gcc is missing");
  }
  const testing::Shell shell;
  shell.must(R"(echo '__attribute__((noipa)) long leaf(long n) { return n; }
      int main(int n) { return leaf(n) + leaf(n) - 2; }' |
      riscv64-linux-gnu-gcc -Os -fasynchronous-unwind-tables -msave-restore -static -xc - -o p)");
  shell.expect(0, "jitrig check --function main --fail-on call-site -- ./p", "PASS");
}

TEST_CASE("a row that skips the caller is wrong among neighbours that have no name") {
  const testing::Shell shell;
  write_file(shell.folder() / "p.s", R"(
      .globl main; .type main, @function
      main: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
      call .Louter; pop %rbp; .cfi_def_cfa_offset 8; xor %eax, %eax; ret
      .cfi_endproc; .size main, . - main
      .type f, @function
      f: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
      mov %rsp, %rbp; .cfi_def_cfa_register rbp; call .Linner; pop %rbp; ret
      .cfi_endproc; .size f, . - f
      .Louter: push %rbp; mov %rsp, %rbp; call f; pop %rbp; ret
      .Linner: ret
      .section .note.GNU-stack, ""
)");
  shell.must("gcc p.s -o p");
  shell.expect(1, "jitrig check --function f -- ./p", "--> f+0xa\n");
}

TEST_CASE("a system library's faults come last, under its name, and can be left out") {
  const testing::Shell shell;
  shell.build_verdicts();
  // A sysroot's libraries are the system's.
  shell.must(R"(mkdir -p root/lib root/lib64; cp -L /lib64/ld-linux-x86-64.so.2 root/lib64
      echo '__attribute__((constructor)) void begin(void) { __asm__("push %rax; pop %rax"); }' |
        gcc -O1 -shared -fPIC -xc - -o root/lib/libfaulty.so; cp root/lib/libfaulty.so .)");
  const std::string check = "jitrig check --sysroot root --function begin --function wrong ";
  const std::string preloaded = check + "--env LD_PRELOAD=$PWD/";
  shell.expect(1, preloaded + "root/lib/libfaulty.so -- ./p a",
               "--no-system-libraries leaves them out");
  shell.expect(0, preloaded + "root/lib/libfaulty.so -- ./p wrong 2>&1 | tr -d '\\n' | "
                              "grep -v 'leaves them out' | grep -e \"> wrong.*In the system's "
                              "libfaulty.so:.*> begin\"");
  shell.expect(1, preloaded + "libfaulty.so -- ./p a 2>&1 | grep system");
  shell.expect(0, "jitrig check --sysroot root --function '*' --no-system-libraries "
                  "--env LD_PRELOAD=$PWD/root/lib/libfaulty.so -- ./p a");
}

} // namespace jitrig
