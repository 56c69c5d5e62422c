// The emitter library under the real readers that it writes for.

#include "testing/oracle/shell.hpp"

namespace jitrig {

TEST_CASE("what the library publishes in every way is one right function") {
  const testing::Shell shell;
  shell.build_with_library("$SOURCES/publisher.c -o jit");
  shell.expect(0,
               "JITDUMPDIR=. jitrig check --require exceptions,debugger,perf --json r -- ./jit 20");
  shell.expect(0, R"(grep -c '"published":\["register-frame","jitdump","gdb"\]' r)", "1");
  shell.expect(1, "jitrig check --require exceptions -- ./jit 0", "no-table");
  shell.expect(0, "jitrig dump jit-*.dump", "x.lua");
  shell.expect(1, "head -c 100 jit-*.dump > cut; jitrig dump cut", "malformed-jitdump");
}

TEST_CASE("real perf names the library's code, and walks through it") {
  const testing::Shell shell;
  const std::string perf = "HOME=$PWD JITDUMPDIR=$PWD perf ";
  if (!find_program({"perf"})) {
    SKIP_TEST("perf is missing");
  }
  // Without /sys, it succeeds and records nothing.
  if (!shell
           .run(perf + "record -e cpu-clock:u -o probe seq 3000000 > /dev/null && " + perf +
                "script -i probe | grep -q .")
           .end.succeeded()) {
    SKIP_TEST("perf may not record here");
  }
  shell.build_with_library("$SOURCES/publisher.c -o jit");
  shell.must("SPIN=1 " + perf +
             "record -q -e cpu-clock:u -F 200 -k mono --call-graph dwarf -o raw ./jit 16");
  shell.must(perf + "inject --jit -i raw -o injected");
  shell.expect(0, perf + "script -i injected -F ip,sym | awk '{ printf \"%s \", $2 }'",
               "leaf stub guarded main");
}

TEST_CASE("an exception crosses the library's code under each unwinder") {
  const std::string library = GENERATE("libgcc_s.so.1", "libunwind.so.8", "libunwind.so.1");
  INFO(library);
  const testing::Shell shell;
  if (!shell.run("echo 'int main() {}' | gcc -xc - -l:" + library).end.succeeded()) {
    SKIP_TEST(library + " is missing");
  }
  shell.must(R"(echo 'extern "C" void leaf() { throw 1; }
      extern "C" int guarded(void (*code)(void (*)())) { try { code(leaf); } catch (int) { return 0; } return 1; }' > throw.cc)");
  shell.build_with_library("$SOURCES/publisher.c throw.cc -Wl,--no-as-needed -l:" + library +
                           " -o jit");
  shell.expect(0, "./jit 4");
  shell.expect(0, "jitrig check --require exceptions -- ./jit 4");
  shell.expect(1, "ulimit -c 0; jitrig check -- ./jit 0", "SIGABRT");
}

} // namespace jitrig
