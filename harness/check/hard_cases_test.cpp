// Hand-written x86-64 that could fool an oracle. Every register is zero when these programs start.
// The instructions at fault are marked `wrong`, so the assembler says where they are.

#include "harness/object/object_file.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/recording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace jitrig {
namespace {

struct HardCase {
  std::string name{};
  std::string faulty{};  ///< The body of the function, which _start calls twice.
  std::string finding{}; ///< "severity code: message", or nothing.
  std::string others{};
  std::vector<std::string> options{};
};

const std::vector<HardCase>& hard_cases() {
  static const std::vector<HardCase> cases{
      {"swapped registers with equal values", R"(
         push %r12; .cfi_def_cfa_offset 16
         push %r13; .cfi_def_cfa_offset 24; .cfi_offset %r12, -24; .cfi_offset %r13, -16
         wrong; call leaf
         wrong; add $16, %rsp; .cfi_def_cfa_offset 8; .cfi_restore %r12; .cfi_restore %r13
         ret)",
       "call-site swapped-registers: r12 and r13 are swapped"},
      {"a wrong slot that holds an equal value", R"(
         push %rbx; .cfi_def_cfa_offset 16
         push $0; .cfi_def_cfa_offset 24; .cfi_offset %rbx, -24
         wrong; inc %ebx
         wrong; pop %rax; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
         pop %rbx; .cfi_def_cfa_offset 8; .cfi_restore %rbx
         ret)",
       "async wrong-slot: rbx is at CFA-16, not CFA-24"},
      {"no rule for a register that is overwritten with the value that it had", R"(
         push %rbx; .cfi_def_cfa_offset 16
         xor %ebx, %ebx
         wrong; call leaf
         wrong; pop %rbx; .cfi_def_cfa_offset 8
         ret)",
       "call-site missing-rule: rbx has no rule, but is at CFA-16"},
      {"a rule that starts before the save", R"(
         sub $8, %rsp; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
         wrong; mov %rbx, (%rsp)
         add $8, %rsp; .cfi_def_cfa_offset 8; .cfi_restore %rbx
         ret)",
       "async row-early: the row at offset 0x4 starts one instruction early"},
      {"a row that starts late", R"(
         sub $8, %rsp
         wrong; nop; .cfi_def_cfa_offset 16
         add $8, %rsp; .cfi_def_cfa_offset 8
         ret)",
       "async row-late: the row at offset 0x5 starts one instruction late"},
      {"no rows for the epilogue", R"(
         push %rax; .cfi_def_cfa_offset 16
         push %rax; .cfi_def_cfa_offset 24
         pop %rax
         wrong; pop %rax
         wrong; ret)",
       "async wrong-cfa: the CFA is 8 to 16 bytes too high"},
      {"a save in the red zone that a callee overwrites",
       R"(
         mov $7, %eax
         mov %rbx, -16(%rsp); .cfi_offset %rbx, -24
         wrong; call scribble
         .cfi_restore %rbx
         ret)",
       "call-site wrong-rule: rbx is in its register, not at CFA-24",
       "function scribble; mov %rax, -8(%rsp); ret; end scribble",
       {}},
      {"a save below the red zone", R"(
         mov %rbx, -256(%rsp); .cfi_offset %rbx, -264
         wrong; ret)",
       "warning below-stack-pointer: the rule for rbx reads below the stack pointer, where a "
       "signal or a call may overwrite it"},
      {"a register that is not preserved", "inc %r12\n wrong; ret",
       "warning register-not-preserved: it returns with r12 changed, which the ABI says a callee "
       "preserves"},
      {"a private convention that frees a register",
       "inc %r12\n ret",
       "",
       "",
       {"--preserves", "faulty=rbx,RBP"}},
      {"a private convention that preserves a scratch register",
       R"(
         push %rsi; .cfi_def_cfa_offset 16
         inc %rsi
         wrong; pop %rsi; .cfi_def_cfa_offset 8
         ret)",
       "async missing-rule: rsi has no rule, but is at CFA-16",
       "",
       {"--preserves", "faulty=rsi"}},
      {"a saved register that is overwritten only in a later round",
       R"(
         push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16
         xor %eax, %eax
      1: xor %al, (%rsp,%rcx,2)
         wrong; xor %al, (%rsp,%rcx,2)
         xor $1, %eax; jnz 1b
         pop %rbx; .cfi_def_cfa_offset 8; .cfi_restore %rbx
         ret)",
       "async wrong-rule: rbx is in its register, not at CFA-16",
       "",
       {}},
      {"a return address that is overwritten only in a later round", R"(
         xor %eax, %eax
      1: xor %al, (%rsp)
         wrong; xor %al, (%rsp)
         xor $1, %eax; jnz 1b
         ret)",
       "async wrong-rule: the return address is not at CFA-8"},
      {"a stack pointer that moves only in a later round", R"(
         xor %eax, %eax
      1: sub %rax, %rsp
         wrong; add %rax, %rsp
         xor $8, %eax; jnz 1b
         ret)",
       "async wrong-cfa: the CFA is 8 bytes too low, and the stack pointer's distance from it "
       "changes at run time"},
      {"a register with no rule that changes only in a later round", R"(
         xor %eax, %eax
      1: xor %rax, %rbx
         wrong; xor %rax, %rbx
         xor $1, %eax; jnz 1b
         ret)",
       "async missing-rule: rbx has no rule, but is overwritten"},
      {"a call that only reads the pc", R"(
         call 1f; 1: .cfi_def_cfa_offset 16
         pop %rax; .cfi_def_cfa_offset 8
         ret)"},
      {"a call over data", R"(
         call 1f; .ascii "text"; 1: .cfi_def_cfa_offset 16
         pop %rax; .cfi_def_cfa_offset 8
         ret)"},
      {"a call that never returns, to the next function",
       "push %rax; .cfi_def_cfa_offset 16\n call quit", "",
       "function quit; mov $231, %eax; xor %edi, %edi; syscall; end quit"},
      {"a call made of a push and a jump", R"(
         lea 1f(%rip), %rax
         push %rax; .cfi_def_cfa_offset 16
         jmp leaf; 1: .cfi_def_cfa_offset 8
         ret)"},
      {"a tail call made of a push and a return", R"(
         lea leaf(%rip), %rax
         push %rax; .cfi_def_cfa_offset 16
         ret)"},
      {"a non-local exit, and a fault after it", R"(
         push %rax; .cfi_def_cfa_offset 16
         mov %rsp, %rdi
         lea 1f(%rip), %rsi
         call deep
         ud2
      1: pop %rax
         wrong; ret)",
       "async wrong-cfa: the CFA is 8 bytes too high",
       "function deep; call escape; end deep\n"
       "function escape; mov %rdi, %rsp; .cfi_undefined %rip; jmp *%rsi; end escape"},
      {"a save in a vector register", R"(
         movq %rbx, %xmm0; .cfi_register %rbx, %xmm0
         inc %rbx
         movq %xmm0, %rbx; .cfi_restore %rbx
         ret)"},
  };
  return cases;
}

} // namespace

TEST_CASE("hard cases give exactly their finding or none") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const HardCase hard = GENERATE(from_range(hard_cases()));
  INFO(hard.name);
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "program";
  testing::build_assembly(*find_target("x86_64"),
                          "function _start; call faulty; call faulty; mov $231, %eax; xor %edi, "
                          "%edi; syscall; end _start\n"
                          "function leaf; ret; end leaf\n"
                          "function faulty\n" +
                              hard.faulty + "\nend faulty\n" + hard.others + '\n',
                          program);
  std::vector<std::string> arguments = hard.options;
  arguments.insert(arguments.end(), {"--function", "*", "--", program});
  const testing::CheckedRun run = testing::run_check(arguments);
  INFO(run.errors);
  CHECK(run.result.instructions_checked > 0);
  CHECK(run.exit_status == (hard.finding.empty() || hard.finding.starts_with("warning") ? 0 : 1));
  if (hard.finding.empty()) {
    CHECK(testing::describe_findings(run.result) == "");
    return;
  }
  const ObjectFile object = ObjectFile::open(program);
  const ByteView marked = object.find_section(".wrong_offsets")->bytes;
  const std::size_t colon = hard.finding.find(':');
  CHECK(testing::describe_findings(run.result) ==
        fmt::format("{} faulty at {}{}\n", hard.finding.substr(0, colon), fmt::join(marked, ","),
                    hard.finding.substr(colon)));
}

} // namespace jitrig
