// Whole libraries, many files, and output that stays readable.

#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

/// Assembles `count` functions that each push with no row, or with one, as NAME.o.
void assemble_pushers(const testing::Shell& shell, const std::string& name, int count,
                      bool is_right) {
  std::string text = ".section .note.GNU-stack\n.text\n";
  for (int index = 0; index < count; ++index) {
    text += fmt::format(".globl {0}{1}; .type {0}{1}, @function; {0}{1}: .cfi_startproc\npush "
                        "%rax{2}\npop %rax{3}\n"
                        "ret; .cfi_endproc; .size {0}{1}, .-{0}{1}\n",
                        name, index, is_right ? "; .cfi_adjust_cfa_offset 8" : "",
                        is_right ? "; .cfi_adjust_cfa_offset -8" : "");
  }
  write_file(shell.folder() / (name + ".s"), text);
  shell.must("gcc -g -c " + name + ".s");
}

} // namespace

TEST_CASE("one fault in many functions and files is one cause") {
  const testing::Shell shell;
  assemble_pushers(shell, "a", 300, false);
  assemble_pushers(shell, "b", 200, false);
  assemble_pushers(shell, "c", 1, true);
  shell.must("mkdir -p in/deep; ar rc in/deep/x.a b.o c.o; cp a.o a.s in; ln -s a.o in/link.o");
  shell.expect(1, "jitrig dump --lint in",
               "500 findings in 500 functions of 2 files: in/a.o, in/deep/x.a(b.o)");
  shell.expect(0, "[ $(jitrig dump --lint in | wc -l) -lt 20 ]");
  shell.expect(1, "jitrig dump --lint in | grep -x in/a.o:");
  shell.expect(0, "jitrig dump --rows in | grep -x in/a.o:");
  shell.expect(0, "[ $(jitrig dump --lint -v in | grep -c '^error') = 500 ]");
  shell.expect(1, "jitrig dump --lint --json - in", R"("functions":500,"next_step")");
  shell.expect(1, "jitrig dump --lint --shard 2/2 in", "200 findings");
  shell.expect(1, "jitrig dump --suggest --function a7 a.o",
               "/* +0x1, after push rax */\n    .cfi_def_cfa_offset 16");
  shell.expect(2, "head -c 90 a.o > in/cut.o; jitrig dump --lint in", "1 PASS, 2 FAIL, 1 ERROR");
  shell.expect(2, "head -c 2000 in/deep/x.a > cut.a; jitrig dump --lint cut.a", "ERROR");
  shell.expect(4, "echo 'int f() {}' | gcc -flto -c -xc - -o slim.o; jitrig dump --lint slim.o",
               "no unwind table");
}

TEST_CASE("a baseline of dump excuses only the file that it was written for") {
  const testing::Shell shell;
  assemble_pushers(shell, "a", 1, false);
  shell.must("cp a.o other.o");
  shell.expect(0, "jitrig dump --lint --baseline b --update-baseline a.o", "baseline: added");
  shell.expect(0, "mkdir moved; cp a.o moved; jitrig dump --lint --baseline b moved");
  shell.expect(1, "jitrig dump --lint --baseline b a.o other.o");
  shell.expect(0, "jitrig dump --lint --fail-on call-site other.o");
  assemble_pushers(shell, "a", 1, true);
  shell.expect(0, "cp a.o other.o; jitrig dump --lint --baseline b --update-baseline other.o",
               "unchanged");
  shell.expect(0, "jitrig dump --lint --baseline b --update-baseline a.o", "dropped");
}

TEST_CASE("a baseline of dump that was written in version 1 means what it meant") {
  const testing::Shell shell;
  shell.must("cp $SOURCES/baselines/908ebd6-dump.json b");
  assemble_pushers(shell, "a", 2, false);
  shell.expect(0, "jitrig dump --lint --baseline b a.o");
  shell.expect(0, "jitrig dump --lint --baseline b --update-baseline a.o", "unchanged");
  assemble_pushers(shell, "a", 3, false);
  shell.expect(1, "jitrig dump --lint --baseline b a.o", "--> a2");
}

TEST_CASE("names, tables and lines come from debug files and compressed sections") {
  const std::string compression = GENERATE("none", "zlib", "zlib-gnu", "zstd");
  const std::string id = GENERATE("none", "sha1");
  INFO(compression << ' ' << id);
  const testing::Shell shell;
  assemble_pushers(shell, "a", 200, false);
  shell.must(fmt::format("sed -i '1i .cfi_sections .debug_frame' a.s; echo 'void a1(); int main() "
                         "{{ a1(); }}' > m.c; gcc -g m.c a.s -Wl,--build-id={} -o p;"
                         "objcopy --only-keep-debug --compress-debug-sections={} p p.debug; "
                         "objcopy -S --add-gnu-debuglink=p.debug p",
                         id, compression));
  shell.expect(1, "jitrig check --function a1 --sarif s -- ./p", "a.s:10");
  shell.expect(0, "cat s", R"("artifactLocation":{"uri":"a.s"},"region":{"startLine":10})");
  shell.expect(1, "jitrig dump --lint p", "200 findings");
  // Another build's debug file would give wrong names.
  shell.expect(4, "gcc -g -O1 m.c a.s -o p.debug; jitrig check --function a1 -- ./p");
}

TEST_CASE("coverage is a gate, and adds up over runs") {
  const testing::Shell shell;
  shell.must(
      R"(echo '__attribute__((noipa)) int f(int n) { if (n > 1) { __asm__("nop; nop; nop"); return 0; } __asm__("cld; cld"); return 0; }
                      int main(int n) { return f(n); }' | gcc -O0 -xc - -o p)");
  shell.expect(1, "jitrig check --function f --min-coverage 95 -- ./p", "--min-coverage is 95%");
  shell.must(
      "jitrig check --function f --json one -- ./p; jitrig check --function f --json two -- ./p x");
  shell.expect(1, "jitrig report --min-coverage 100 one one");
  shell.expect(0, "jitrig report --min-coverage 100 one two", "100% of the chosen code");
  shell.expect(0, "jitrig check --function '*' --module p -- ./p", "warning[start-up-stubs]");
}

TEST_CASE("SFrame is held to execution") {
  const testing::Shell shell;
  assemble_pushers(shell, "right", 1, true);
  assemble_pushers(shell, "wrong", 1, false);
  shell.must("echo 'void right0(), wrong0(); int main() { right0(); wrong0(); }' > m.c");
  if (!shell.run("gcc -Wa,--gsframe m.c right.s wrong.s -o p").end.succeeded()) {
    SKIP_TEST("the assembler writes no SFrame");
  }
  shell.expect(0, "jitrig check --unwinder sframe --function right0 -- ./p");
  shell.expect(1, "jitrig check --unwinder sframe --function wrong0 -- ./p",
               "the CFA is 8 bytes too low");
  shell.expect(0, "jitrig dump --rows --function right0 p", "SFrame entry");
}

} // namespace jitrig
