// `--lockstep`: a real debugger's callers, at each instruction of a checked program.

#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

/// For private_format.c. With `$late` set, it misses that the push has run.
constexpr std::string_view python_unwinder = R"(
import gdb.unwinder

class Identity:
    def __init__(self, sp, pc):
        self.sp, self.pc = sp, pc

class Private(gdb.unwinder.Unwinder):
    def __call__(self, frame):
        start = gdb.parse_and_eval("*(unsigned long*)&generated")
        offset = int(frame.read_register("rip")) - int(start)
        if not 0 <= offset < 8:
            return None
        unpushed = (0, 1, 7) if gdb.convenience_variable("late") else (0, 7)
        cfa = frame.read_register("rsp") + (8 if offset in unpushed else 16)
        info = frame.create_unwind_info(Identity(cfa, start))
        info.add_saved_register("rip", (cfa - 8).cast(start.type.pointer()).dereference())
        info.add_saved_register("rsp", cfa)
        info.add_saved_register("rbp", frame.read_register("rbp"))
        return info

gdb.unwinder.register_unwinder(None, Private("private"))
)";

} // namespace

TEST_CASE("a debugger's plug-in gives code in a private format its verdict") {
  const testing::Shell shell;
  shell.must("gcc -O1 $SOURCES/private_format.c -o p");
  write_file(shell.folder() / "private.py", python_unwinder);
  const std::string check = "jitrig check --lockstep --debugger-command 'source private.py' ";
  shell.expect(4, "jitrig check -- ./p");
  shell.expect(0, check + "--min-proved 100 -- ./p", "GDB agrees with execution in 6 of 6 stops");
  shell.expect(1, check + "--debugger-command 'gdb:set $late = 1' -- ./p", "--> generated_1+0x1\n");
  shell.expect(1, "sed -i 's/(cfa - 8)/(cfa - int(cfa))/' private.py; " + check + "-- ./p",
               "debugger-misread");
  shell.expect(2, check + "--debugger-command nonsense -- ./p", "\"nonsense\" failed");
}

TEST_CASE("a debugger that stays attached learns of each object that is registered") {
  const std::string debugger = GENERATE("gdb", "lldb");
  const testing::Shell shell;
  shell.build_with_library("$SOURCES/many_faults.c -o jit");
  const testing::CheckedRun run =
      testing::run_check({"--debugger", debugger, "--lockstep", "--", shell.folder() / "jit",
                          "right", "3", "push", "1"});
  INFO(run.errors);
  CHECK(run.findings("debugger-misread").empty());
  const Finding fault = run.findings("wrong-cfa").at(0);
  CHECK(fault.function == "trace_4");
  REQUIRE(fault.trials.size() == 1);
  // LLDB reads the instructions of the innermost frame.
  if (debugger == "gdb") {
    CHECK_THAT(fault.trials[0], testing::contains("confirmed: GDB"));
    CHECK_THAT(fault.backtrace, testing::contains("trace_4"));
  }
}

TEST_CASE("each fault at an instruction is confirmed, but only by what it would cause") {
  const testing::Shell shell;
  write_file(shell.folder() / "p.s", R"(
      .globl main; .type main, @function
      main: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call both; call hidden
      xor %eax, %eax; pop %rcx; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size main, . - main
      .type both, @function
      both: .cfi_startproc; mov %rbx, %rax; mov %r12, %rcx; .cfi_register r12, rdx
      mov $1, %edx; not %r12; not %rbx; mov %rcx, %r12; mov %rax, %rbx; .cfi_restore r12
      ret; .cfi_endproc; .size both, . - both
      .type hidden, @function
      hidden: .cfi_startproc; mov %rbx, %rax; push $0; not %rbx; mov %rax, %rbx; pop %rax
      ret; .cfi_endproc; .size hidden, . - hidden
      .section .note.GNU-stack, ""
)");
  shell.must("gcc p.s -o p");
  const testing::CheckedRun run = testing::run_check(
      {"--function", "both", "--function", "hidden", "--lockstep", "--", shell.folder() / "p"});
  INFO(run.errors);
  std::set<std::string> confirmed;
  for (const Finding& finding : run.result.findings) {
    if (!finding.trials.empty() && finding.trials[0].starts_with("confirmed")) {
      confirmed.insert(finding.function + ' ' + finding.registers.at(0));
    }
  }
  CHECK(run.findings("missing-rule").size() == 2);
  // With no caller for `hidden`, GDB says nothing of rbx.
  CHECK(confirmed == std::set<std::string>{"both r12", "both rbx", "hidden rsp"});
}

TEST_CASE("a debugger is not blamed for stopping where the rows of a switch end the walk") {
  const testing::Shell shell;
  shell.must("gcc $FAULTS/frames.S -o p");
  shell.expect(0, "jitrig check --function leave_fiber --lockstep --fail-on async -- ./p",
               "rows end the walk");
}

TEST_CASE("GDB in lockstep passes over inlined calls and tail calls") {
  const std::string triple =
      GENERATE("x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf",
               "powerpc64le-linux-gnu", "riscv64-linux-gnu", "s390x-linux-gnu");
  INFO(triple);
  if (!find_program({triple + "-g++"})) {
    SKIP_TEST(triple + "-g++ is missing");
  }
  const testing::Shell shell;
  shell.must(R"(echo '__attribute__((noinline)) int leaf(volatile int n) { return n + 1; }
      static inline int inlined(int n) { return leaf(n) * 3; }
      __attribute__((noinline)) int middle(int n) { return inlined(n) + inlined(n + 1); }
      __attribute__((noinline)) int jumps(int n) { return middle(n + 2); }
      int main(int n, char** words) { return jumps(n) == 0; }' |)" +
             triple + "-gcc -O2 -g -xc - -o p");
  shell.expect(0, "jitrig check --lockstep --function leaf --function middle -- ./p", "GDB agrees");
}

TEST_CASE("options for real readers that do not go together are refused") {
  const testing::Shell shell;
  shell.expect(2, "jitrig check --debugger lldb -- true", "needs --lockstep");
  shell.expect(2, "jitrig check --debugger-command bt -- true", "needs --debugger");
  shell.expect(2, "jitrig check --debug-walk '*' -- true", "needs --walker");
  shell.expect(2, "jitrig check --lockstep --qemu-only -- true", "cannot go with --qemu-only");
  shell.expect(2, "jitrig check --profiler perf --perf ./absent -- true", "not an executable");
}

} // namespace jitrig
