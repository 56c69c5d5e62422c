// The same stubs and the same wrong rows, staged in ways that must not matter.

#include "emitters/library/frame_writer.hpp"
#include "emitters/library/perf_records.hpp"
#include "harness/report/json.hpp"
#include "testing/oracle/mutants.hpp"
#include "testing/oracle/random_program.hpp"
#include "testing/oracle/shell.hpp"

#include <fmt/ranges.h>

#include <random>

namespace jitrig {
namespace {

/// Steps of programs/stagehand.c. "x" is the code in question, and "other" is right code for the
/// same addresses.
constexpr std::array stagings{
    // The source.
    "load=x frames=x call=0 call=1",
    "load=x dump=x flush call=0 call=1",
    // When the record is flushed, or written.
    "load=x dump=x call=0 call=1",
    "load=x dump=x call=0 flush call=1",
    "load=x call=0 call=1 dump=x",
    // Which path has run so often that it has shortcuts.
    "load=x dump=x call=0 call=0 call=0 call=0 call=0 call=0 call=1",
    "load=x dump=x call=1 call=1 call=1 call=1 call=1 call=1 call=0",
    // Reuse of the address.
    "load=other gdb=other call=0 ungdb load=x gdb=x call=0 call=1 ungdb load=other gdb=other "
    "call=1",
    "load=other dump=other call=0 load=x dump=x call=0 call=1 load=other dump=other call=1",
    // A fork.
    "load=x gdb=x call=0 fork call=1",
    "load=x dump=x fork call=0 call=1",
    // A reload.
    "load=x gdb=x call=0 call=1 ungdb unmap load=x gdb=x call=1 call=0",
    "load=x dump=x call=0 call=1 unmap load=x dump=x call=1 call=0",
    // Where the stack lies, and the order of threads.
    "load=x gdb=x fiber=0 fiber=1",
    "load=x dump=x fiber=1 thread=0",
    "load=x gdb=x thread=1 thread=0",
    "load=x gdb=x race",
    "load=x dump=x race",
};
constexpr const char* plain_staging = "load=x gdb=x call=0 call=1";

struct Verdict {
  std::set<std::string> findings{};
  /// By a function's address, the offsets that no run of it checked.
  std::map<Address, std::vector<std::uint64_t>> unchecked{};
};

class Stage {
public:
  Stage(const Target& target, const std::string& compiler) : target_(target) {
    if (!find_program({compiler})) {
      SKIP_TEST(compiler + " is missing");
    }
    if (const auto reason = why_own_engine_is_missing(target, testing::built_engine())) {
      SKIP_TEST(*reason);
    }
    shell_.must(compiler + " -O1 -pie -fPIE -pthread $SOURCES/stagehand.c -o stagehand");
  }

  /// Leaves only the stubs, F0 first. One more stands for the guest's helper, which is not there.
  guest::Guest build(guest::Program program) const {
    for (guest::Function& function : program.functions) {
      for (guest::Statement& statement : std::get<guest::Stub>(function.code).body) {
        for (std::string* name : {&statement.call, &statement.destination}) {
          *name = *name == "helper" ? "LEAF" : *name;
        }
      }
    }
    program.functions.push_back({.name = "LEAF", .code = guest::Stub{.body = {{.nops = 1}}}});
    guest::Guest built = guest::build_guest(program, target_);
    built.functions.resize(program.functions.size());
    return built;
  }

  void write(const std::string& name, const guest::Guest& guest) const {
    const std::vector<guest::BuiltFunction>& functions = guest.functions;
    const Abi& abi = target_.abi;
    const std::vector<emit::Function> described(functions.begin(), functions.end());
    std::map<std::string, Bytes> files{{"header", emit::jitdump_header(abi, {})},
                                       {"guest", guest.elf}};
    REQUIRE_FALSE(emit::write_object(abi.name, described, {}, files["elf"]));
    REQUIRE_FALSE(emit::write_frame_table(abi, described, {}, files["frames"]));
    for (const guest::BuiltFunction& function : functions) {
      append_unsigned(files["code"], function.address, 8, abi.byte_order);
      append_unsigned(files["code"], function.code.size(), 8, abi.byte_order);
      std::ranges::copy(function.code, std::back_inserter(files["code"]));
      REQUIRE_FALSE(emit::append_jitdump_records(abi, function, function.code, "", {},
                                                 function.address, files["records"]));
    }
    for (const auto& [suffix, bytes] : files) {
      write_file(shell_.folder() / fmt::format("{}.{}", name, suffix), bytes);
    }
  }

  Result run(const std::string& steps) const {
    const ProgramOutput ran = shell_.run("jitrig check --json - -- ./stagehand " + steps);
    INFO(ran.errors);
    Result result = parse_json_report(ran.output, "the report").at(0);
    REQUIRE(result.program.value().exit_status == 0);
    return result;
  }

private:
  const Target& target_;
  testing::Shell shell_;
};

/// Functions go by their address, since `__register_frame` gives them no name.
Verdict verdict_of(const Result& result) {
  Verdict verdict;
  for (const Finding& finding : result.findings) {
    const auto function =
        std::ranges::find(result.functions, finding.function, &FunctionReport::name);
    for (const std::uint64_t offset :
         finding.listing.empty() ? std::vector<std::uint64_t>{} : finding.offsets) {
      REQUIRE(function != result.functions.end());
      verdict.findings.insert(fmt::format("{} at {:#x}+{} of {}", finding.code, function->start,
                                          offset, finding.registers));
    }
  }
  for (const FunctionReport& function : result.functions) {
    if (function.instructions != 0 && !function.name.starts_with("other")) {
      const auto [known, is_first] =
          verdict.unchecked.emplace(function.start, function.unchecked_offsets);
      std::erase_if(known->second, [&](std::uint64_t offset) {
        return std::ranges::count(function.unchecked_offsets, offset) == 0;
      });
    }
  }
  return verdict;
}

struct StageTools {
  const char* target;
  const char* compiler;
  /// ARM's libgcc has no `__register_frame`, and that of MIPS asks more of a table than GDB does.
  bool takes_frames = true;
};

} // namespace

TEST_CASE("findings and coverage do not depend on how code is staged", "[long]") {
  const StageTools tools = GENERATE(
      StageTools{"x86_64", "x86_64-linux-gnu-gcc"}, StageTools{"aarch64", "aarch64-linux-gnu-gcc"},
      StageTools{"s390x", "s390x-linux-gnu-gcc"}, StageTools{"i386", "i686-linux-gnu-gcc"},
      StageTools{"arm", "arm-linux-gnueabihf-gcc", false},
      StageTools{"riscv64", "riscv64-linux-gnu-gcc"},
      StageTools{"mips", "mips-linux-gnu-gcc", false},
      StageTools{"mips64el", "mips64el-linux-gnuabi64-gcc"},
      StageTools{"ppc", "powerpc-linux-gnu-gcc"},
      StageTools{"ppc64le", "powerpc64le-linux-gnu-gcc"},
      StageTools{"sparc64", "sparc64-linux-gnu-gcc"});
  const Target& target = *find_target(tools.target);
  const Stage stage(target, tools.compiler);
  std::size_t found = 0; // Some mutants change nothing that runs, so it goes on until one does.
  for (std::uint32_t seed = 2; seed <= 1 + testing::seed_count(1) || (found == 0 && seed < 9);
       ++seed) {
    guest::Guest others = stage.build(testing::random_program(seed + 1000));
    for (guest::BuiltFunction& other : others.functions) {
      other.name = "other " + other.name;
    }
    stage.write("other", others);

    guest::Guest guest = stage.build(testing::random_program(seed));
    std::mt19937 random(seed);
    std::string changes;
    for (guest::BuiltFunction& function : guest.functions) {
      const std::vector<testing::Mutant> mutants = testing::mutants_of(target.abi, function);
      if (!mutants.empty() && random() % 4 != 0) {
        const testing::Mutant& mutant = mutants[random() % mutants.size()];
        function.events = mutant.events;
        changes += fmt::format("{} at {:#x}: {}\n", function.name, function.address, mutant.change);
      }
    }
    stage.write("x", guest);

    const Verdict plain = verdict_of(stage.run(plain_staging));
    REQUIRE_FALSE(plain.unchecked.empty());
    found += plain.findings.size();
    for (const char* staging : stagings) {
      if (!tools.takes_frames && std::string_view(staging).starts_with("load=x frames")) {
        continue;
      }
      INFO(tools.target << " seed " << seed << ": " << staging << '\n' << changes);
      Verdict staged = verdict_of(stage.run(staging));
      // The other code may have run the very same bytes as a function that did not run here.
      std::erase_if(staged.unchecked, [&](const auto& function) {
        return !plain.unchecked.contains(function.first);
      });
      REQUIRE(staged.findings == plain.findings);
      REQUIRE(fmt::to_string(staged.unchecked) == fmt::to_string(plain.unchecked));
    }
  }
  CHECK(found > 0);
}

TEST_CASE("a wrong row is found whatever the size of the frame") {
  const Target& target = *find_target("x86_64");
  const Stage stage(target, "x86_64-linux-gnu-gcc");
  for (const std::uint32_t locals : {48U, 4104U, 70000U, 2000008U}) {
    const guest::Stub stub{.frame = {.saves = 2, .locals = locals}, .body = {{.call = "helper"}}};
    guest::Guest guest = stage.build({.functions = {{.name = "F0", .code = stub}}});
    for (const std::int64_t error : {0, 8}) {
      std::ranges::find(guest.functions[0].events, FrameEvent::Kind::offset, &FrameEvent::kind)
          ->value -= error;
      stage.write("x", guest);
      for (const char* staging : {plain_staging, "load=x dump=x fiber=0"}) {
        INFO(locals << " bytes: " << staging);
        const Result result = stage.run(staging);
        INFO(testing::describe_findings(result));
        CHECK((std::ranges::count(result.findings, Severity::call_site, &Finding::severity) == 0) ==
              (error == 0));
        CHECK((error != 0 ||
               std::ranges::count(result.findings, Severity::async, &Finding::severity) == 0));
        CHECK(result.shares.unchecked.empty());
      }
    }
  }
}

} // namespace jitrig
