// Other people's lines, scopes and variables.

#include "testing/oracle/shell.hpp"

namespace jitrig {

TEST_CASE("a parameter's location is failed only where execution makes that certain") {
  const testing::Shell shell;
  shell.build_with_library("-O0 -g -w $SOURCES/locations.c -o p");
  shell.expect(0, "jitrig check -v -- ./p", "certain faults of 1 parameter");
  shell.expect(1, "jitrig check -- ./p slot", "'fourth' is said to be in a slot that the frame");
  shell.expect(1, "jitrig check -- ./p register", "in rcx, which a callee has overwritten");
  shell.expect(1, "jitrig check -- ./p line", "line-inside-instruction");
  shell.expect(1, "jitrig check --function changes_const -- ./p", "'limit' is const");
}

TEST_CASE("the forms of DWARF 3 hide no fault in a later unit") {
  // A location as a block, and the line table's offset as a number.
  const std::string edit = GENERATE("s/0x02, 0x18/0x02, 0x0a/", "s/0x10, 0x17/0x10, 0x06/");
  const testing::Shell shell;
  const std::string build = "sed '" + edit + "' $FAULTS/dwarf.S > p.S; gcc -I$FAULTS p.S -o p ";
  shell.expect(1, build + "-DWRONG_LOCATION; jitrig check --function main -- ./p",
               "wrong-location");
  shell.expect(1, build + "-c -DUNUSABLE_LOCATION; jitrig dump --lint p", "unusable-location");
  shell.expect(0, build + "; jitrig check --function main -- ./p");
}

TEST_CASE("what compilers say of lines, scopes and parameters raises nothing") {
  const std::string compiler =
      GENERATE("gcc", "clang-19", "aarch64-linux-gnu-gcc", "mips-linux-gnu-gcc",
               "arm-linux-gnueabihf-gcc", "powerpc64le-linux-gnu-gcc");
  const std::string flags = GENERATE("-O0 -g", "-O2 -g", "-O2 -gdwarf-2");
  INFO(compiler << ' ' << flags);
  if (!find_program({compiler.substr(0, compiler.find(' '))})) {
    SKIP_TEST(compiler.substr(0, compiler.find(' ')) + " is missing");
  }
  const testing::Shell shell;
  shell.must(fmt::format("{} {} -w -pthread $SOURCES/walkers.c -o p", compiler, flags));
  const ProgramOutput ran = shell.run("jitrig check -v --module p -- ./p; jitrig dump --lint -v p");
  for (const char* code : {"wrong-location", "unusable-location", "wrong-form", "misplaced-debug",
                           "line-inside", "orphan-line"}) {
    CHECK_THAT(ran.output + ran.errors, !testing::contains(code));
  }
  CHECK_THAT(ran.errors, testing::contains("certain faults of"));
}

TEST_CASE("lint finds units and entries that a debugger cannot use") {
  const auto [from, to, message] = GENERATE(table<std::string, std::string, std::string>({
      {"nothing", "", "PASS"},
      {R"(0x4\t# DWARF version number)", "0x3", "DW_AT_high_pc is a length"},
      {R"(0x10\t# (DW_AT_stmt_list))", "0x3f", "no unit refers to the table"},
      {R"(0x40\t# (DW_AT_frame_base))", "0x48", "'n' cannot be computed: its function has no"},
      {R"(0x9c\t# DW_OP_call_frame_cfa)", "0xed", "its function's frame base cannot be"},
      {R"(0x91\t# DW_OP_fbreg)", "0x23", "its first operation needs a value"},
      {R"(.LBE2-.LBB2\t# DW_AT_high_pc)", "0x1000", "the block at"},
  }));
  const testing::Shell shell;
  shell.must(
      fmt::format("echo 'int f(int n) {{ if (n) {{ int m = n; return m; }} return 0; }}' | "
                  "gcc -xc - -gdwarf-4 -dA -S -o - | sed 's/{}/{}/' | gcc -xassembler - -c -o f.o",
                  from, to));
  const ProgramOutput ran = shell.run("jitrig dump --lint f.o");
  CHECK_THAT(ran.output, testing::contains(message));
}

TEST_CASE("the suggestion for an .ARM.exidx entry mends it") {
  if (!find_program({"arm-linux-gnueabihf-g++"})) {
    SKIP_TEST("arm-linux-gnueabihf-g++ is missing");
  }
  const std::string rest = GENERATE("sub sp, #24", "add r7, sp, #16; sub sp, #8");
  const testing::Shell shell;
  write_file(shell.folder() / "p.cc", fmt::format(R"(
      extern "C" void frame();
      extern "C" void callee() {{ throw 1; }}
      asm(".syntax unified; .thumb; .type frame, %function; frame: .fnstart\n"
          "push {{r4, r5, r7, lr}}; vpush {{d8-d9}}; {}; movs r4, #1; bl callee; bkpt #0\n"
          ".include \"entry.s\"; .fnend; .size frame, . - frame");
      int main() {{ try {{ frame(); }} catch (int) {{ return 0; }} return 1; }})",
                                                  rest));
  const std::string build = "arm-linux-gnueabihf-g++ -O1 -static p.cc -o p; ";
  shell.must("echo .cantunwind > entry.s; " + build +
             "jitrig check --suggest --function frame -- ./p 2>&1 | "
             "grep -E '^ *[.](v?save|pad|setfp)' > entry.s; " +
             build);
  shell.expect(0, "jitrig check --function frame -- ./p", "PASS");
}

TEST_CASE("a bundle runs in LLDB, and blames it only where it is wrong") {
  if (!find_program({"lldb-19"})) {
    SKIP_TEST("lldb-19 is missing");
  }
  const testing::Shell shell;
  const auto bundle = [](const std::string& what) {
    return fmt::format("jitrig repro {} --debugger lldb -o b && b/run.sh", what);
  };
  shell.expect(0, bundle("first-trace --target x86_64"), "LLDB agrees with execution");
  shell.expect(1, bundle("control-wrong-line --target x86_64"), "LLDB did not say");
  shell.expect(1, bundle("lockstep --target riscv64"), "of caller 1 is");
  shell.expect(1, "jitrig run lockstep --target riscv64 --engine qemu --debugger lldb",
               "jitrig repro SCENARIO --target riscv64 --debugger lldb");
  shell.expect(0, "jitrig debug first-trace --target x86_64 --debugger lldb -- --batch -o c -o bt",
               "x.lua:2");
}

} // namespace jitrig
