// Right tables that a reader does not come to, and limits that no table could mend.

#include "testing/oracle/shell.hpp"

namespace jitrig {

TEST_CASE("exceptions are said to cross generated code just when a real throw does") {
  const auto [flags, mode, says] = GENERATE(table<std::string, std::string, std::string>({
      {"", "apart", ""},
      {"-static", "apart", ""},
      {"-static-libgcc -static-libstdc++", "apart", ""},
      {"", "interleaved", "libgcc keeps one range for each table"},
      {"-static-libgcc", "apart",
       "given to the unwinder in p, but exceptions go through libgcc in libgcc_s"},
      {"-Wl,--no-as-needed -l:libunwind.so.8", "apart", "exceptions go through nongnu libunwind"},
  }));
  const testing::Shell shell;
  shell.must("g++ -O1 -w $SOURCES/unreached_tables.cc -o p " + flags);
  CHECK(shell.run("./p " + mode + " throw").end.succeeded() == says.empty());
  shell.expect(says.empty() ? 0 : 1, "jitrig check --require exceptions -- ./p " + mode, says);
}

TEST_CASE("a library that the loader does not list has a table for perf alone") {
  const testing::Shell shell;
  shell.must(R"(g++ -O1 -w $SOURCES/unreached_tables.cc -o p
      echo 'int subject(int (*callback)(void)) { return callback() + 1; }' |
        gcc -O1 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-e,subject -xc - -o code.so)");
  const std::string check = "jitrig check --function subject --require ";
  shell.must("./p by-loader ./code.so throw; ! ./p by-hand ./code.so throw");
  shell.expect(0, check + "exceptions,debugger,perf -- ./p by-loader ./code.so");
  shell.expect(0, check + "perf --profiler perf -- ./p by-hand ./code.so", "perf agrees");
  shell.expect(1, check + "exceptions -- ./p by-hand ./code.so", "no-table");
  shell.expect(1, check + "debugger -- ./p by-hand ./code.so", "no-table");
}

TEST_CASE("a reader's limit is a warning that says what lifts it") {
  const auto [body, says] = GENERATE(table<std::string, std::string>({
      {"sub $9000, %rsp; .cfi_def_cfa_offset 9008; add $9000, %rsp; .cfi_def_cfa_offset 8",
       "--call-graph dwarf,65528"},
      {"mov %rbp, -8(%rsp); .cfi_offset rbp, -16; inc %rbp; mov -8(%rsp), %rbp; .cfi_restore rbp",
       "where perf copies nothing"},
      {"push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp; "
       ".cfi_def_cfa_register rbp; mov %rdi, %rsp; call *%rsi; leave; .cfi_def_cfa rsp, 8",
       "a stack that lies above its own, where GDB and perf"},
  }));
  const testing::Shell shell;
  write_file(shell.folder() / "p.c", fmt::format(R"(
      __asm__(".type subject, @function; subject: .cfi_startproc; {}; ret; .cfi_endproc; .size subject, . - subject");
      void subject(char*, void (*)(void));
      void callee(void) {{}}
      __attribute__((noipa)) void caller(char* stack) {{ subject(stack, callee); __asm__(""); }}
      int main(void) {{ _Alignas(16) char stack[4096]; caller(stack + sizeof stack); }})",
                                                 body));
  shell.must("gcc -O1 p.c -o p");
  shell.expect(0, "jitrig check --function subject --require perf --profiler perf -- ./p", says);
}

TEST_CASE("perf has no table in a file without a search table, or in .debug_frame") {
  const std::string flags = GENERATE("-static", "-g -fno-asynchronous-unwind-tables");
  const testing::Shell shell;
  shell.must("echo 'int main(void) { return 0; }' | gcc -xc - -o p " + flags);
  shell.expect(0, "jitrig check --function main --require debugger -- ./p");
  shell.expect(1, "jitrig check --function main --require perf -- ./p", "no-table");
}

TEST_CASE("a callee that would cut the frame chain is named") {
  const testing::Shell shell;
  shell.must(R"(echo '__attribute__((noipa, optimize("omit-frame-pointer")))
        void cuts(void) { __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp"); }
      __attribute__((noipa)) void keeps(void) { cuts(); __asm__(""); }
      __attribute__((noipa)) void chosen(void (*callee)(void)) { callee(); __asm__(""); }
      int main(int count, char** words) { chosen(count > 1 ? cuts : keeps); }' |
      gcc -O1 -fno-omit-frame-pointer -xc - -o p)");
  const std::string check = "jitrig check --unwinder frame-pointer --function chosen -- ./p";
  shell.expect(0, check + " cut", "-fno-omit-frame-pointer: cuts\n");
  shell.expect(1, check + " 2>&1 | grep keeps");
}

TEST_CASE("a backtrace that ARM's \"cannot unwind\" stops is an error") {
  if (!find_program({"arm-linux-gnueabihf-g++"})) {
    SKIP_TEST("arm-linux-gnueabihf-g++ is missing");
  }
  const bool stops = GENERATE(false, true);
  const testing::Shell shell;
  shell.must(fmt::format(R"(echo '#include <unwind.h>
      static _Unwind_Reason_Code count(_Unwind_Context*, void* n) {{ ++*(int*)n; return _URC_NO_REASON; }}
      [[gnu::noipa]] int trace() noexcept(false) {{ int n = 0; _Unwind_Backtrace(count, &n); return n; }}
      extern "C" [[gnu::noipa]] int middle(int (*take)() noexcept({0})) {{ return take() + 0 * take(); }}
      int main() {{ return middle((int (*)() noexcept({0}))trace) < 3; }}' |
      arm-linux-gnueabihf-g++ -O1 -g -w -static -xc++ - -o p)",
                         stops));
  // Its status says whether the real backtrace was short.
  shell.expect(stops ? 1 : 0,
               fmt::format("jitrig check --function middle --program-status {:d} -- ./p", stops),
               stops ? "1 cause (1 call-site) of 1 finding" : "PASS");
}

TEST_CASE("an opcode that is newer than the readers breaks them") {
  if (!find_program({"aarch64-linux-gnu-g++"})) {
    SKIP_TEST("aarch64-linux-gnu-g++ is missing");
  }
  const testing::Shell shell;
  shell.must(R"(echo '[[gnu::noipa]] void raise() { throw 0; }
      extern "C" [[gnu::noipa]] void subject() { asm(".cfi_escape 0x2c, 0x2c"); raise(); asm(""); }
      int main() { try { subject(); } catch (int) {} }' | aarch64-linux-gnu-g++ -O1 -xc++ - -o p)");
  shell.expect(
      0, "jitrig check --function subject --program-status SIGABRT --lockstep -- ./p 2>&1 | "
         "tr -d '\\n' | grep -v program-failed | grep 'negate_ra_state_with_pc.*confirmed: GDB'");
}

} // namespace jitrig
