// A gate that passes the same program every time, and fails a worse one.

#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

class GateShell : public testing::Shell {
public:
  GateShell() { build_with_library("$SOURCES/many_faults.c -o jit"); }

  void record(const std::string& work, const std::string& says = "baseline: ") const {
    expect(0, "jitrig check --baseline b --update-baseline -- ./jit " + work, says);
  }
  void gate(int status, const std::string& work, const std::string& says = "") const {
    expect(status, "jitrig check --baseline b -- ./jit " + work, says);
  }
};

} // namespace

TEST_CASE("an update drops an entry only when its code was checked and is right") {
  const testing::Shell shell;
  shell.build_verdicts();
  const std::string update = "jitrig check --baseline b --update-baseline --function right ";
  shell.expect(0, update + "--function wrong -- ./p wrong", "added x86_64 wrong-cfa in wrong");
  shell.must("cp b before");
  shell.expect(1, update + "--function wrong -- ./p abort", "unchanged");
  shell.expect(0, update + "-- ./p wrong", "kept");
  shell.expect(0, update + "--function wrong -- ./p hello", "kept");
  shell.must("cmp b before");
  shell.build_verdicts("-DMENDED");
  shell.expect(0, update + "--function wrong -- ./p wrong", "dropped x86_64 wrong-cfa in wrong");
  shell.expect(1, "grep wrong b");
}

TEST_CASE("generated code is known by its cause, within a bound") {
  const GateShell shell;
  shell.record("push 3 right 3", "added x86_64 wrong-cfa in code from gdb, after push");
  shell.expect(0, "grep -c producer b", "1");
  shell.gate(0, "right 9 late_push 16");
  shell.expect(0, "NAME=other jitrig check --baseline b -- ./jit push 1");
  shell.gate(1, "push 3 sub 1", "--> trace_4");
  shell.gate(1, "push 17", "has it in 3 functions and allows 16, but it is now in 17");
  shell.expect(1, "NAME=same jitrig check --baseline b -- ./jit push 17", "now in 17");
}

TEST_CASE("a cut chain has one cause, whether or not a loop comes round again") {
  const auto [recorded, gated] = GENERATE(table<int, int>({{1, 2}, {2, 1}}));
  const GateShell shell;
  const auto check = [](int turns, const std::string& options) {
    return fmt::format(
        "TURNS={} jitrig check --unwinder frame-pointer --baseline b {} -- ./jit loop 9", turns,
        options);
  };
  shell.expect(0, check(recorded, "--update-baseline"), "frame-lost in code from gdb");
  shell.expect(0, check(gated, ""));
}

TEST_CASE("a JIT's few functions are known by their names, if those last") {
  const GateShell shell;
  shell.must("NAME='operator*' jitrig check --baseline b --update-baseline -- ./jit push 1");
  shell.expect(0, "NAME='operator*' jitrig check --baseline b -- ./jit push 1");
  shell.expect(1, "NAME='operator==' jitrig check --baseline b -- ./jit push 1");
}

TEST_CASE("updates widen a cause, and only proof drops it") {
  const GateShell shell;
  shell.record("push 3 right 5");
  shell.record("push 8", "widened");
  shell.record("push 1", "unchanged");
  shell.gate(0, "push 26");
  shell.record("right 1", "kept");
  shell.expect(0, "jitrig check --baseline b --update-baseline --function trace_9 -- ./jit right 9",
               "kept");
  shell.gate(0, "push 26");
  shell.gate(0, "right 8", "stale x86_64 wrong-cfa");
  shell.record("right 8", "dropped");
  shell.gate(1, "push 1");
}

TEST_CASE("a file's functions are known by name, unless most of them have one fault") {
  const testing::Shell shell;
  const auto build = [&](int faulty, int right) {
    shell.must(fmt::format(
        R"sh((for n in $(seq {}); do echo "__attribute__((constructor)) void f_$n(void) {{ __asm__(\"push %rax; pop %rax\"); }}"; done
            for n in $(seq {}); do echo "__attribute__((constructor)) void f_right$n(void) {{ __asm__(\"nop\"); }}"; done
            echo 'int main(void) {{ return 0; }}') | gcc -O1 -xc - -o p)sh",
        faulty, right));
  };
  const auto [right, status] = GENERATE(table<int, int>({{40, 1}, {4, 0}}));
  build(30, right);
  shell.must("jitrig check --function 'f_*' --baseline b --update-baseline -- ./p");
  build(31, right);
  shell.expect(status, "jitrig check --function 'f_*' --baseline b -- ./p");
}

TEST_CASE("updates that run at once lose no entry") {
  const GateShell shell;
  shell.must(
      "for n in 1 2 3 4 5 6; do echo \"void f$n(void) { __asm__(\\\"push %rax; pop %rax\\\"); } "
      "int main(void) { f$n(); return 0; }\" | gcc -fomit-frame-pointer -xc - -o p$n; done");
  shell.must("for n in 1 2 3 4 5 6; do jitrig check --baseline b --update-baseline --function f$n "
             "-- ./p$n & done; wait");
  shell.expect(0, "grep -c wrong-cfa b", "6");
}

TEST_CASE("a name that is not UTF-8 is kept, and told from another") {
  const testing::Shell shell;
  const auto assemble = [&](const std::string& byte) {
    shell.must(fmt::format(
        R"(printf '.type "f\{0}*", @function; "f\{0}*": .cfi_startproc; push %%rax; pop %%rax; ret; .cfi_endproc\n' |
                              gcc -c -xassembler - -o f.o)",
        byte));
  };
  assemble("351");
  shell.must("for twice in 1 2; do jitrig dump --lint --baseline b --update-baseline f.o; done");
  shell.expect(0, "grep -c wrong-cfa b", "1");
  shell.expect(0, "jitrig dump --lint --baseline b f.o");
  assemble("350");
  shell.expect(1, "jitrig dump --lint --baseline b f.o");
}

TEST_CASE("an update keeps the file's mode, and follows a link") {
  const GateShell shell;
  shell.must("mkdir kept; ln -s kept/real b");
  shell.record("push 1");
  shell.must("chmod 640 kept/real");
  shell.record("sub 1 push 1", "added");
  shell.expect(0, "test -L b && grep 'sub sp' kept/real && stat -c %a kept/real", "640");
}

TEST_CASE("a damaged baseline is refused, with its place and its cause") {
  const std::string start =
      R"({"version": 2, "findings": [{"target": "x86_64", "code": "c", "severity": "async", )";
  const auto [text, says] = GENERATE_COPY(table<std::string, std::string>({
      {R"({"version":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}",
       "nests deeper"},
      {R"({"version": 3, "findings": []})", "reads 1 and 2"},
      {start + R"("producer": "gdb"}]})", R"(finding 1: "functions" must be a whole number)"},
      {start + R"("producer": "gdb", "functions": -1}]})", "must be a whole number"},
      {start + R"("producer": "gdb", "function": "f"}]})", "but not both"},
  }));
  const GateShell shell;
  write_file(shell.folder() / "b", text);
  shell.gate(2, "right 1", says);
}

TEST_CASE("a baseline or a report of version 1 means what it meant") {
  // The files are as these commits wrote them. The later one put a wildcard in numbered names.
  const auto [writer, on_fifty] =
      GENERATE(table<std::string, int>({{"44985b9", 1}, {"908ebd6", 0}}));
  const std::string files = "$SOURCES/baselines/" + writer;
  const GateShell shell;
  shell.must("gcc -O1 $SOURCES/odd_frames.c -o odd; cp " + files + "-jit.json b; cp " + files +
             "-folded.json f");
  for (const char* stage : {"as it was written", "once it is updated"}) {
    INFO(stage);
    shell.gate(0, "push 1 sub 1");
    shell.gate(on_fifty, "push 50");
    shell.expect(1, "NAME=other jitrig check --baseline b -- ./jit push 1");
    shell.expect(0, "jitrig check --baseline f --function folded -- ./odd fold");
    shell.expect(1, "jitrig check --baseline f --function folded -- ./odd misfold");
    shell.record("push 1 sub 1", "unchanged");
    shell.must("jitrig check --baseline f --update-baseline --function leaf -- ./odd fold");
    shell.expect(0, "cat b f | grep -c '\"version\": 2'", "2");
  }
  shell.must("jitrig check --fail-on none --json new -- ./jit push 1");
  shell.expect(0, "jitrig report --compare " + files + "-report.json new",
               "0 new, 0 spreading, 0 mended");
}

TEST_CASE("a file that the program writes at a report's path is not replaced") {
  const GateShell shell;
  shell.expect(2, "jitrig check --junit out --json whole -- sh -c './jit right 1; echo mine > out'",
               "will not replace out");
  shell.expect(0, "test -s whole && cat out", "mine");
}

TEST_CASE("SARIF has each new cause once, under a fingerprint that lasts") {
  const GateShell shell;
  shell.record("push 1");
  const std::string fingerprints = "2> /dev/null | grep -o 'primaryLocationLineHash\":\"[^\"]*'";
  shell.must("jitrig check --baseline b --sarif - -- ./jit push 2 sub 1 " + fingerprints +
             " > one");
  shell.must("jitrig check --baseline b --sarif - -- ./jit right 4 sub 3 " + fingerprints +
             " > other");
  shell.expect(0, "cmp one other && test $(wc -l < one) = 1 && cat one", "sub sp");
}

TEST_CASE("a comparison says what is new, spreading and mended") {
  const GateShell shell;
  const auto report = [&](const std::string& file, const std::string& work) {
    shell.must("jitrig check --fail-on none --program-status any --json " + file + " -- ./jit " +
               work);
  };
  report("old", "push 2");
  report("same", "late_push 5");
  report("other", "sub 2");
  report("wider", "push 40");
  report("right", "right 2");
  shell.expect(0, "jitrig report --compare old same", "0 new, 0 spreading, 0 mended");
  shell.expect(1, "jitrig report --compare old other", "1 new, 0 spreading, 1 mended");
  shell.expect(1, "jitrig report --compare old wider", "2 before, 40 now");
  shell.expect(0, "jitrig report --compare old right", "0 new, 0 spreading, 1 mended");
  shell.expect(2, "jitrig report --compare old", "the old report, and then the new one");
  shell.expect(2, "jitrig report --compare old same --json old", "the old report");
  shell.run("jitrig check --json crashed -- sh -c './jit push 2; exit 3'; jitrig check --json "
            "whole -- sh -c './jit push 2'");
  shell.expect(1, "jitrig report --compare whole crashed", "1 new");

  shell.must("export NAME='a|<b>*'; jitrig check --fail-on none --json named -- ./jit sub 1");
  shell.expect(1, "jitrig report --compare old named --markdown summary");
  shell.expect(
      0, "cat summary",
      R"(| **new** | x86\_64 | wrong\-cfa | async | in code from gdb, after sub sp | 0 → 1 | a\|\<b\>\*)");
  shell.expect(0, "jitrig report old --markdown summary && cat summary", "### jitrig: 1 new");
}

} // namespace jitrig
