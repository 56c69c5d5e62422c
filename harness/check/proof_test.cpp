// A verdict claims no more than was seen, and loses nothing that was.

#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

class AwkwardShell : public testing::Shell {
public:
  AwkwardShell() { must("gcc -O1 -w -no-pie -mno-red-zone $SOURCES/awkward.c -o p"); }
};

} // namespace

TEST_CASE("code that ran unpublished counts against both gates") {
  const AwkwardShell shell;
  shell.expect(0, "jitrig check --min-proved 100 --json all -- ./p published",
               "of 4 instructions that ran, 100% proved, 0% wrong, 0% unchecked");
  const std::string mostly = " -- ./p published unpublished unpublished unpublished";
  shell.expect(0, "jitrig check --min-proved 25 --json most" + mostly,
               "75% unchecked: it was never published");
  shell.expect(1, "jitrig check --min-proved 26" + mostly, "--min-proved is 26%");
  shell.expect(1, "jitrig check --min-coverage 50" + mostly, "--min-coverage is 50%");
  shell.expect(0, "jitrig report --min-proved 40 all most", "of 20 instructions that ran, 40%");
  shell.expect(1, "jitrig report --min-proved 41 all most");
}

TEST_CASE("what comes later erases no finding") {
  const AwkwardShell shell;
  shell.must("gcc -O1 -w -shared -fPIC -Wl,-Bsymbolic $SOURCES/awkward.c -o awkward.so");
  shell.expect(1, "jitrig check --module awkward.so --function 'wrong*' -- ./p reloaded",
               "--> wrong_at_times+");
  shell.expect(1, "jitrig check --function first -- ./p renamed", "--> first+");
  shell.expect(0, "jitrig check --function second -- ./p renamed");
  shell.expect(1, "jitrig check --function two_paths -- ./p paths", "error[missing-rule]: r12");
}

TEST_CASE("a function that was shed keeps its findings, and is judged when it runs again") {
  const testing::Shell shell;
  shell.build_with_library("$SOURCES/crowd.c -o p");
  const testing::CheckedRun run = testing::run_check({"--", shell.folder() / "p"});
  CHECK(run.result.functions.size() == 9000);
  CHECK(run.result.instructions_checked == 3 * (9000 + 4));
  CHECK(run.broken_for("debugger") == std::set<std::string>{"f3", "f5"});
}

TEST_CASE("a jitdump may describe code that is built into the program") {
  const AwkwardShell shell;
  shell.expect(1, "jitrig check -- ./p builtin", "--> Builtin:Go+0x1");
  shell.expect(1, "jitrig check -- ./p builtin", "of 4 instructions that ran");
  shell.expect(1, "jitrig check -v -- ./p builtin 2>&1 | grep bystander");
}

TEST_CASE("a vast frame is no new stack, and a leaf that saves its link must set it") {
  const AwkwardShell shell;
  shell.expect(1, "jitrig check --function vast -- ./p vast", "--> vast+0x7");
  shell.expect(1, "jitrig check -- ./p unlinked", "error[frame-skipped]");
}

TEST_CASE("a first call that did not look like one can show a chain wrong, but not prove it") {
  const AwkwardShell shell;
  shell.expect(1, "jitrig check -- ./p jump-to-unlinked", "--> unlinked+");
  shell.expect(4, "jitrig check -- ./p jump-to-linked", "nothing was checked");
  shell.expect(0, "jitrig check -- ./p published jump-to-linked",
               "50% unchecked: its first call did not look like one");
}

TEST_CASE("a slip is caught in code that has long been right") {
  const testing::Shell shell;
  shell.build_with_library("$SOURCES/long_runs.c -o p");
  SECTION("at one turn of a hot loop whose table comes later") {
    shell.expect(0, "JITDUMPDIR=. jitrig check --min-proved 100 -- ./p loop",
                 "(1400003 instructions)");
    shell.expect(1, "JITDUMPDIR=. jitrig check -- ./p loop slip", "--> loop+0xd, +0xe\n");
  }
  SECTION("in the frame pointer of such a loop, by its table or by the chain") {
    for (const std::string check : {"check", "check --unwinder frame-pointer"}) {
      shell.expect(0, "JITDUMPDIR=. jitrig " + check + " --function linked -- ./p linked");
      shell.expect(1, "JITDUMPDIR=. jitrig " + check + " --function linked -- ./p linked slip",
                   "--> linked+0xd, +0xe\n");
    }
  }
  SECTION("in a slot that another thread writes between two sleeps") {
    shell.expect(0, "jitrig check --min-proved 100 --function spin -- ./p spin");
    shell.expect(1, "jitrig check --function spin -- ./p spin slip", "error[wrong-rule]: rbx");
  }
}

TEST_CASE("the plugin survives its guest") {
  const AwkwardShell shell;
  for (const std::string hardship : {"end-of-file", "holes", "no-descriptors"}) {
    shell.expect(1, "jitrig check -- ./p " + hardship + " unlinked", "--> unlinked+");
    shell.expect(0, "jitrig check -- ./p " + hardship + " published", "exited with status 0");
  }
  shell.expect(0, "jitrig check --function right -- ./p crashing-child", "SIGSEGV");
  shell.expect(1,
               "cp p large; head -c 20M /dev/zero >> large; "
               "jitrig check --function 'wrong*' -- sh -c './large wrong; echo gone > large'",
               "--> wrong_at_times+");
}

TEST_CASE("a SIGILL that the program earned is its own failure") {
  if (!find_program({"aarch64-linux-gnu-gcc"})) {
    SKIP_TEST("aarch64-linux-gnu-gcc is missing");
  }
  const testing::Shell shell;
  shell.must(R"(echo 'int main() { asm("udf #0"); }' | aarch64-linux-gnu-gcc -static -xc - -o p)");
  shell.expect(1, "ulimit -c 0; jitrig check --function main -- ./p", "program-failed");
}

TEST_CASE("a leaf is held to its rules for vector registers") {
  if (!find_program({"powerpc64le-linux-gnu-gcc"})) {
    SKIP_TEST("powerpc64le-linux-gnu-gcc is missing");
  }
  const testing::Shell shell;
  write_file(shell.folder() / "leaf.S", R"(
    .abiversion 2; .section .note.GNU-stack; .text
    .globl main; .type main, @function
main: .cfi_startproc
    li 4, -32; stvx 20, 1, 4; RULE
    vnor 20, 20, 20; nop
    lvx 20, 1, 4; .cfi_restore 97
    li 3, 0; blr
    .cfi_endproc; .size main, .-main
)");
  const auto check = [&](const std::string& rule, int status, const std::string& text) {
    shell.must("powerpc64le-linux-gnu-gcc -static leaf.S -o p '-DRULE=" + rule + "'");
    shell.expect(status, "jitrig check --function main -- ./p", text);
  };
  check(".cfi_offset 97, -32", 0, "100% proved");
  check(".cfi_offset 97, -48", 1, "v20 is not where its rule says");
  check("", 1, "v20 has no rule");
}

} // namespace jitrig
