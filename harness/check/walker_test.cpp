// `--walker`: the program's own unwinder, run at each instruction.

#include "harness/object/object_file.hpp"
#include "testing/clang_assembler.hpp"
#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

constexpr const char* undisturbed =
    "result 105, counts 0 0, signals 0, blocked 0, position 0, children 0\n";

class WalkerShell : public testing::Shell {
public:
  explicit WalkerShell(const std::string& flags = "") {
    must("gcc -O1 -w -pthread $SOURCES/walkers.c -o p " + flags);
  }

  testing::CheckedRun walk(const std::string& walker, const std::string& mode = "") const {
    return testing::run_check(
        {"--function", "subject*", "--walker", walker, "--", folder() / "p", mode});
  }
};

} // namespace

TEST_CASE("a walker runs on every target, and is failed for a wrong caller") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  INFO(target->abi.name);
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "program";
  const std::string walker = folder.path() / "walker.o";
  const auto build = [&](AddressRange start, int error) {
    std::vector<std::string> compile{
        "clang-19",
        "-O1",
        "-c",
        testing::test_program("scanning_walker.c"),
        "-o",
        walker,
        fmt::format("-DSTART={}UL", start.begin),
        fmt::format("-DEND={}UL", start.end),
        fmt::format("-DLINK_OFFSET={}", target->abi.return_address_offset),
        fmt::format("-DERROR={}", error)};
    compile.insert(compile.end(), target->toolchain.clang_flags.begin(),
                   target->toolchain.clang_flags.end());
    testing::run_tool(std::move(compile));
    testing::build_freestanding(*target, 0, program, {walker, "-Ttext=0x500000"});
    const ObjectFile object = ObjectFile::open(program);
    return std::ranges::find_if(
               object.functions(),
               [](const FunctionSymbol& function) { return function.name.ends_with("_start"); })
        ->range;
  };
  const AddressRange start = build({0x500000, 0x500040}, 0);
  const std::vector<std::string> check{"--function", "faulty", "--walker", "walk", "--", program};

  REQUIRE(build(start, 0) == start);
  const testing::CheckedRun right = testing::run_check(check);
  INFO(right.errors);
  CHECK(right.exit_status == 0);
  CHECK_THAT(right.errors, testing::contains("confirmed: walk agrees"));

  build(start, 256);
  const testing::CheckedRun wrong = testing::run_check(check);
  INFO(wrong.errors);
  CHECK(wrong.exit_status == 1);
  CHECK(wrong.findings("walker-lost-caller").size() == 1);
}

TEST_CASE("libgcc's walk is right in static and dynamic programs") {
  // ARM's tables hold only at calls. The others' compilers or libraries leave some rows out.
  const std::string triple = GENERATE(
      "x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "powerpc-linux-gnu",
      "powerpc64-linux-gnu", "powerpc64le-linux-gnu", "mips-linux-gnu", "mips64el-linux-gnuabi64",
      "riscv64-linux-gnu", "s390x-linux-gnu", "sparc64-linux-gnu");
  const std::string linking = GENERATE("", "-static");
  INFO(triple << ' ' << linking);
  if (!find_program({triple + "-g++"})) {
    SKIP_TEST(triple + "-g++ is missing");
  }
  const testing::Shell shell;
  shell.must(triple + "-gcc -O1 -w -fasynchronous-unwind-tables -pthread $SOURCES/walkers.c -o p " +
             linking);
  const testing::CheckedRun run = testing::run_check(
      {"--function", "subject*", "--walker", "right", "--", shell.folder() / "p", "signal"});
  INFO(run.errors);
  CHECK(run.output == undisturbed);
  CHECK(std::ranges::count(run.result.findings, "right", &Finding::real_reader) == 0);
  CHECK_THAT(run.errors, testing::contains("confirmed: right agrees"));
}

TEST_CASE("the rows for a signal's return give the interrupted stack pointer as the CFA") {
  const std::string triple =
      GENERATE("i686-linux-gnu", "powerpc-linux-gnu", "powerpc64le-linux-gnu");
  if (!find_program({triple + "-g++"})) {
    SKIP_TEST(triple + "-g++ is missing");
  }
  const testing::Shell shell;
  shell.must(triple + "-gcc -O1 -w -fasynchronous-unwind-tables $SOURCES/signal_cfa.c -o p");
  shell.expect(0, "jitrig check --function main -- ./p");
}

TEST_CASE("each way in which a walker goes wrong has its code, and leaves the program alone") {
  const auto [walker, mode, code] = GENERATE(table<std::string, std::string, std::string>({
      {"right", "", ""},
      {"meddles", "", ""},
      {"locks", "", ""},
      {"locks", "threads", ""},
      {"drops", "", "walker-lost-caller"},
      {"stops", "", "walker-lost-caller"},
      {"overreads", "", "walker-crash"},
      {"invents", "", "walker-extra-caller"},
      {"garbles", "", "walker-wrong-caller"},
      {"crashes", "", "walker-crash"},
      {"aborts", "", "walker-crash"},
      {"exits", "", "walker-crash"},
      {"hangs", "", "walker-hang"},
      {"circles", "", "walker-hang"},
      {"counts", "", "walker-hang"},
      {"locks", "locked", "walker-deadlock"},
      {"spins", "locked", "walker-deadlock"},
  }));
  const testing::CheckedRun run = WalkerShell().walk(walker, mode);
  INFO(walker << ' ' << mode << '\n' << run.errors);
  CHECK(run.output == undisturbed);
  CHECK(run.exit_status == (code.empty() ? 0 : 1));
  CHECK(run.result.findings.size() == run.findings(code).size());
  CHECK(run.result.findings.empty() == code.empty());
}

TEST_CASE("a wrong table is blamed in the walker's place, and says who survives it") {
  const WalkerShell shell("-DWRONG_TABLE");
  const testing::CheckedRun run = shell.walk("right");
  INFO(run.errors);
  REQUIRE(!run.result.findings.empty());
  for (const Finding& finding : run.result.findings) {
    CHECK(finding.code == "wrong-cfa");
    CHECK_THAT(finding.trials.at(0), testing::contains("confirmed: right "));
  }
  shell.expect(1, "jitrig check --function subject --walker knows -- ./p", "= knows survives it");
}

TEST_CASE("the command in a finding stops GDB in the walker") {
  const WalkerShell shell;
  shell.expect(0,
               "command=$(jitrig check --function subject_leaf --walker crashes -- ./p 2>&1 | "
               "sed -n 's/.*stop GDB in the walker: //p'); "
               "printf 'backtrace\\ncontinue\\n' | eval \"$command\" 2>&1 | tr -d '\\n' | "
               "grep 'in crashes.*<signal handler called>.* subject_leaf .*SIGSEGV.*result 105'");
  shell.expect(2, "jitrig check --function subject --walker right --debug-walk '*' -- ./p",
               "no walk went wrong");
}

TEST_CASE("the examples' walkers can be preloaded, and one that is absent is an error") {
  const WalkerShell shell("-fno-omit-frame-pointer");
  const std::string examples =
      shell_quote((testing::source_directory() / "examples/walkers").string());
  shell.must(fmt::format("for name in libgcc frame_pointer; do gcc -O2 -Wall -Werror -shared -fPIC "
                         "{}/$name.c -o $name.so; done",
                         examples));
  const std::string check = "jitrig check --function subject --walker walk ";
  shell.expect(2, check + "-- ./p", "there is no function walk");
  shell.expect(0, check + "--env LD_PRELOAD=$PWD/libgcc.so -- ./p", "confirmed: walk agrees");
  const std::string by_chain = check + "--env LD_PRELOAD=$PWD/frame_pointer.so ";
  shell.expect(1, by_chain + "-- ./p", "walk loses the caller");
  shell.expect(0, by_chain + "--unwinder frame-pointer -- ./p", "confirmed: walk agrees");
}

TEST_CASE("a fault in a register that no walk needs is not confirmed by a walk that goes wrong") {
  const testing::Shell shell;
  write_file(shell.folder() / "p.s", R"(
      .globl main; .type main, @function
      main: push %rax; call f; xor %eax, %eax; pop %rcx; ret; .size main, . - main
      .type f, @function
      f: .cfi_startproc; mov %rbx, %rax; not %rbx; mov %rax, %rbx; ret; .cfi_endproc
      .size f, . - f; .section .note.GNU-stack, ""
)");
  shell.must("gcc p.s -o p");
  const testing::CheckedRun run =
      testing::run_check({"--function", "f", "--function", "main", "--walker", "backtrace", "--",
                          shell.folder() / "p"});
  INFO(run.errors);
  CHECK(run.findings("missing-rule").at(0).trials.empty());
  CHECK_THAT(run.findings("missing-rows").at(0).trials.at(0), testing::contains("confirmed"));
}

TEST_CASE("ARM's libgcc is not blamed for leaving out a frame that cannot be unwound") {
  if (!find_program({"arm-linux-gnueabihf-g++"})) {
    SKIP_TEST("arm-linux-gnueabihf-g++ is missing");
  }
  const testing::Shell shell;
  shell.must("echo 'int f(void) { return 0; } int main(void) { return f(); }' | "
             "arm-linux-gnueabihf-gcc -funwind-tables -xc - -o p");
  const std::string check = "jitrig check --walker backtrace ";
  shell.expect(1, check + "--module p -- ./p", "confirmed: backtrace agrees");
  shell.expect(1, check + "--module p -- ./p 2>&1 | grep 'though the table is right'");
  shell.expect(1, check + "--function f --function __libc_start_main -- ./p 2>&1 | "
                          "grep 'though the table is right'");
}

TEST_CASE("big-endian PowerPC's libgcc crashes at a call through a pointer") {
  const testing::Shell shell;
  if (!shell.run("powerpc64-linux-gnu-g++ -dumpversion").output.starts_with("12")) {
    SKIP_TEST("needs GCC 12 for ppc64");
  }
  shell.must("echo 'int g(void) { return 1; } int f(int (*p)(void)) { return p() - 1; } "
             "int main(void) { return f(g); }' | powerpc64-linux-gnu-gcc -xc - -o p");
  shell.must("powerpc64-linux-gnu-gcc -shared -fPIC -o walk.so " +
             shell_quote((testing::source_directory() / "examples/walkers/libgcc.c").string()));
  shell.expect(0, "jitrig check --function f --walker walk --env LD_PRELOAD=./walk.so -- ./p 2>&1 "
                  "| tr -d '\\n' | grep 'walker-crash.* > [^|]*| *bctrl'");
}

TEST_CASE("LLVM's libunwind takes the row before an interrupted instruction") {
  const WalkerShell shell;
  shell.expect(1,
               "jitrig check --function subject --walker right "
               "--env LD_PRELOAD=/usr/lib/llvm-19/lib/libunwind.so.1 -- ./p",
               "at a row's first instruction, though the table is right");
}

} // namespace jitrig
