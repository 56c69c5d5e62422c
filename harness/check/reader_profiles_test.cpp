// Holds each reader's profile to the reader itself, on x86_64.

#include "harness/object/tables/cfi_table.hpp"
#include "harness/report/json.hpp"
#include "testing/oracle/mutants.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

/// How `check` is made to ask the real reader.
struct RealReader {
  std::string name{}; ///< Its profile's.
  std::string role{};
  std::string options{};
  bool stands_for_role = true;
};

std::vector<RealReader> real_readers() {
  const auto walker = [](const std::string& libraries) {
    return fmt::format("--walker walk --env LD_PRELOAD={}", libraries);
  };
  std::vector<RealReader> readers{
      {"libgcc", "exceptions", walker("./libgcc.so")},
      {"LLVM's libunwind", "exceptions", walker("/usr/lib/llvm-19/lib/libunwind.so.1:./libgcc.so")},
      {"nongnu libunwind", "exceptions", walker("libunwind.so.8:./libgcc.so")},
      {"libdw", "debugger", walker("./libdw.so"), false},
      {"GDB", "debugger", "--debugger gdb --lockstep"},
      {"LLDB", "debugger", "--debugger lldb --lockstep", false},
      {"perf with libunwind", "perf", "--profiler perf"}};
  const std::filesystem::path perf = testing::build_directory() / "perf-with-libdw";
  if (std::filesystem::exists(perf)) {
    readers.push_back(
        {"perf with libdw", "perf", "--profiler perf --perf " + shell_quote(perf.string()), false});
  } else {
    testing::leave_out("needs the perf of ci/build-perf");
  }
  return readers;
}

/// A program of functions `f_N`, each of which its `main` calls once.
class TableProgram : public testing::Shell {
public:
  void add(const std::string& body) {
    text_ += fmt::format(".type f_{0}, @function\nf_{0}:\n.cfi_startproc\n{1}\n.cfi_endproc\n"
                         ".size f_{0}, . - f_{0}\n",
                         count_, body);
    calls_ += fmt::format("mov $1, %edi\ncall f_{}\n", count_);
    ++count_;
  }

  std::vector<Finding> ask(const RealReader& reader) const {
    write_file(folder() / "p.s", fmt::format(R"(
        .globl main; .type main, @function
        main: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
        mov %rsp, %rbp; .cfi_def_cfa_register rbp
        {} xor %eax, %eax; pop %rbp; .cfi_def_cfa rsp, 8; ret; .cfi_endproc; .size main, . - main
        .type callee, @function
        callee: .cfi_startproc; nop; mov %rdi, %rax; ret; .cfi_endproc; .size callee, . - callee
        {} .section .stub_data, "aw"; .zero 0x10000; .section .note.GNU-stack, ""
)",
                                             calls_, text_));
    must(fmt::format(
        "gcc -no-pie -Wl,--section-start=.stub_data=0x1000000 p.s -o p; "
        "gcc -O2 -shared -fPIC {} -o libgcc.so; "
        "gcc -O2 -shared -fPIC $SOURCES/libdw_walker.c -ldw -o libdw.so",
        shell_quote((testing::source_directory() / "examples/walkers/libgcc.c").string())));
    const ProgramOutput ran =
        run("jitrig check --function 'f_*' --json - " + reader.options + " -- ./p");
    INFO(ran.errors);
    const Result result = parse_json_report(ran.output, "the report").at(0);
    REQUIRE(result.status <= Status::fail);
    REQUIRE(result.program.value().exit_status == 0);
    REQUIRE(!result.confirmed.empty());
    return result.findings;
  }

  std::size_t count() const { return count_; }

private:
  std::string text_;
  std::string calls_;
  std::size_t count_ = 0;
};

std::string as_directive(std::string_view directive, ByteView bytes) {
  std::string text;
  for (const std::uint8_t byte : bytes) {
    text += fmt::format("{} {}\n", directive, byte);
  }
  return text;
}

/// The stub's bytes, with every way out of it led to `callee`, under a table's instructions.
std::string as_assembly(const Target& target, const guest::BuiltFunction& function,
                        const std::vector<FrameEvent>& events) {
  emit::Function described = function;
  described.events = events;
  Bytes bytes;
  REQUIRE(!emit::write_object(target.abi.name, {&described, 1}, {}, bytes));
  const ObjectFile object(bytes);
  std::string text = as_directive(".cfi_escape", object.cfi().fdes().at(0).instructions);
  for (const std::uint64_t offset : function.instruction_offsets) {
    const ByteView code = ByteView(function.code).subspan(offset);
    const Instruction instruction =
        *target.shared_decoder().decode(code, function.address + offset);
    const bool leaves =
        instruction.target && *instruction.target - function.address >= function.size;
    text += as_directive(".byte", code.first(instruction.size - (leaves ? 4 : 0)));
    text += leaves ? ".long callee - . - 4\n" : "";
  }
  return text;
}

bool has_trial(const Finding& finding, std::string_view word) {
  return std::ranges::any_of(finding.trials, [&](const std::string& trial) {
    return trial.find(word) != std::string::npos;
  });
}

} // namespace

TEST_CASE("where a profile says that its reader crosses a call, the real one does") {
  const RealReader reader = GENERATE(from_range(real_readers()));
  const Target& target = *find_target("x86_64");
  TableProgram program;
  for (std::uint32_t seed = 1; seed <= testing::seed_count(1); ++seed) {
    guest::Program stubs = testing::random_program(seed, false);
    for (guest::Function& function : stubs.functions) {
      for (guest::Statement& statement : std::get<guest::Stub>(function.code).body) {
        statement.indirect = false; // Only a direct call can be led elsewhere.
      }
    }
    const guest::Guest guest = guest::build_guest(stubs, target);
    for (const char* name : {"F0", "F1"}) {
      const guest::BuiltFunction& function = *guest.find_function(name);
      program.add(as_assembly(target, function, function.events));
      for (const testing::Mutant& mutant : testing::mutants_of(target.abi, function)) {
        program.add(as_assembly(target, function, mutant.events));
      }
    }
  }
  std::set<std::string> fails;
  std::set<std::string> survives;
  std::string unforeseen;
  for (const Finding& finding : program.ask(reader)) {
    const bool loses_stack = std::ranges::count(finding.registers, "rsp") != 0 ||
                             std::ranges::count(finding.registers, "ra") != 0;
    if (!finding.real_reader.empty() && finding.severity == Severity::call_site &&
        finding.backtrace.find(" callee") != std::string::npos) {
      unforeseen += fmt::format("{}: {}\n{}", finding.function, finding.message, finding.backtrace);
    } else if (finding.severity == Severity::call_site && has_trial(finding, "confirmed")) {
      fails.insert(finding.function);
    } else if (finding.severity == Severity::call_site && loses_stack) {
      survives.insert(finding.function);
    }
  }
  std::erase_if(survives, [&](const std::string& name) { return fails.contains(name); });
  fmt::print("{}: {} tables, of which it fails on {} and survives {} that lose the stack\n",
             reader.name, program.count(), fails.size(), survives.size());
  INFO(reader.name);
  CHECK(!fails.empty());
  CHECK(unforeseen == "");
}

TEST_CASE("a profile refuses just the dialects that its reader fails on") {
  const RealReader reader = GENERATE(from_range(real_readers()));
  const std::vector<std::string> dialects{
      "",
      "movups %xmm6, (%rsp); .cfi_offset xmm6, -32",
      ".cfi_val_offset rsp, 0",
      ".cfi_offset rip, -8; nop; .cfi_restore rip",
      ".cfi_escape 0x0f, 3, 0x57, 0x23, 32",                // CFA: reg7, plus_uconst 32
      ".cfi_escape 0x10, 16, 5, 0x38, 0x15, 1, 0x16, 0x1c", // rip: lit8, pick 1, swap, minus
      ".cfi_escape 0x0f, 3, 0x77, 32, 0x96",                // CFA: breg7 32, nop
      ".cfi_escape 0x0f, 2, 0x77, 32; nop; .cfi_def_cfa_register rsp"};
  TableProgram program;
  for (const std::string& dialect : dialects) {
    program.add(fmt::format("sub $24, %rsp; .cfi_def_cfa_offset 32\n{}\ncall callee\n"
                            "add $24, %rsp; .cfi_def_cfa rsp, 8\nret",
                            dialect));
  }
  std::set<std::string> refused;
  std::set<std::string> failed;
  for (const Finding& finding : program.ask(reader)) {
    const std::string named = ' ' + finding.message;
    const bool is_named = named.find(' ' + reader.name + ' ') != std::string::npos ||
                          named.find(' ' + reader.name + ',') != std::string::npos;
    // Readers that object in the same words share a finding, which names the first.
    const bool shares = finding.code == "unusable-table" && reader.stands_for_role &&
                        std::ranges::count(finding.readers, reader.role) != 0;
    if (finding.real_reader.empty() && (is_named || shares)) {
      refused.insert(finding.function);
    }
    if (finding.severity == Severity::call_site &&
        (!finding.real_reader.empty() || has_trial(finding, "confirmed"))) {
      failed.insert(finding.function);
    }
  }
  INFO(reader.name);
  CHECK(!refused.empty());
  CHECK(refused == failed);
}

} // namespace jitrig
