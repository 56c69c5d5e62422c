#include "harness/scenario/scenario.hpp"

#include "harness/object/object_file.hpp"
#include "harness/scenario/directives.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"
#include "testing/paths.hpp"

#include <elf.h>

namespace jitrig {
namespace {

using testing::contains;

constexpr std::string_view one_step = "\n[[step]]\nregister = 'F'\n";

Scenario parsed(const std::string& text) {
  return parse_scenarios(text + std::string(one_step), "s.toml").front();
}

Guest built(const std::string& text, std::string_view target = "x86_64") {
  return build_guest(parsed(text), *find_target(target));
}

} // namespace

TEST_CASE("the examples in the manual are valid") {
  const std::string page = read_text_file(testing::source_directory() / "docs/scenarios.md");
  const std::size_t start = page.find('\n', page.find("```toml")) + 1;
  const Scenario scenario =
      parse_scenarios(page.substr(start, page.find("```", start) - start), "first.toml").at(0);
  CHECK(scenario.name == "first");
  CHECK(scenario.plans.size() == all_targets().size());
  const Plan& plan = scenario.plans.front();
  REQUIRE(plan.steps.size() == 3);
  CHECK(plan.steps[0].breakpoints == std::vector<std::string>{"TRACE_1"});
  CHECK(plan.steps[2].guest_action == 1U);
  CHECK(plan.steps[2].stop == "x.lua:2");
  CHECK(plan.steps[2].place == "first.toml:14:1");
}

TEST_CASE("a mistake shows its place with an excerpt and the nearest key") {
  CHECK_THROWS_WITH(parsed("[function.F]\nframe = { savs = 3 }"),
                    "s.toml:2:11: unknown key 'savs'; the nearest is 'saves'\n"
                    " 2 | frame = { savs = 3 }\n"
                    "   |           ^^^^");
  CHECK_THROWS_WITH(parsed("[function.F]\nbody = [ { call = 'hélper', lin = 1 } ]"),
                    contains("'hélper', lin = 1 } ]\n   |                             ^^^"));
}

TEST_CASE("each kind of mistake names its cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"[function.F", "s.toml:1:"},
      {"[function.F]\nline\xc2\xa0= 1", "u00A0"},
      {"[function.F]\rline = 1", "after '\\r'"},
      {"targets = 'arch64'", "the nearest is 'aarch64'"},
      {"targets = []", "no target"},
      {"engines = 'qemo'", "the nearest is 'qemu'"},
      {"lockstep = 'yes'", "true or false"},
      {"[function.G]", "unknown object 'F'"},
      {"[function.F]\nline = 0", "from 1 to"},
      {"[function.F]\nbody = [{ call = 'helpr' }]", "the nearest is 'helper'"},
      {"[function.F]\nbody = [{ return = true, trap = true }]", "exclude each other"},
      {"[function.F]\nframe.registers = 'rbz'", "unknown x86_64 register"},
      {"[function.F]\non.mips.fram = {}", "the nearest is 'frame'"},
      {"[function.F]\nvariant.broken.line = 1", "unknown variant"},
      {"[function.F]\nbytes = 'c'", "pairs of hex digits"},
      {"[function.F]\nbytes = [{ hex = 'c3', cfi = 'ofset 3, 8' }]", "the nearest is 'offset'"},
      {"[function.F]\nbytes = [{ hex = 'c3', cfi = 'offset 3' }]", "lacks an operand"},
      {"[function.F]\nassembly.x86_64 = 'ret'", "no text for i386"},
      {"[function.F]\ninstruction_set = 'other'", "cannot run code"},
      {"[function.F]\n[[step]]\nbreak = 'F'\nargument = 1", "goes with 'call'"},
      {"[function.F]\n[[step]]\ndo = 'step'\nfails = 'stop'", "no 'stop' that could fail"},
      {"[function.F]\n[[step]]", "neither does nor expects"},
      {"[function.F]\n[[finding]]\ncode = 'wrong-cfa'", "needs the key 'function'"},
      {"x" + std::string(300, '.'), "limit"},
      {std::string("\xff\xfe[\0", 4), "UTF-16"},
  }));
  INFO(text);
  CHECK_THROWS_WITH(parsed(text), contains(message));
}

TEST_CASE("a file means the same however it was saved") {
  const std::string plain = "targets = 'x86_64'\n[function.F]\nframe.registers = ['r12']\n";
  const std::string saved =
      "\xef\xbb\xbftargets\t= 'AMD64'\r\n[function.F]\r\nframe.registers = '%R12'\r\n";
  CHECK(built(saved).elf == built(plain).elf);
  CHECK(built(plain).elf != built("[function.F]").elf);
}

TEST_CASE("targets and variants choose what a scenario holds") {
  const TemporaryDirectory folder;
  write_file(folder.path() / "s.toml", R"(
    variants = ["broken", "mended"]
    targets = ["arm", "thumb", "mips", "ppc"]
    except = "ppc"
    [function.F]
    line = 1
    on."arm,thumb".line = 2
    on.thumb.variant.mended.line = 3
    [[finding]]
    variants = "broken"
    except = "mips"
    code = "wrong-cfa"
    function = "F"
  )" + std::string(one_step));
  const std::vector<Scenario> both = load_scenarios(folder.path() / "s.toml");
  REQUIRE(both.size() == 2);
  const auto summary = [](const Scenario& scenario) {
    std::string text = scenario.name;
    for (const Plan& plan : scenario.plans) {
      text += " " + plan.target->abi.name + std::to_string(plan.program.functions[0].line) +
              std::string(plan.findings.size(), '!');
    }
    return text;
  };
  CHECK(summary(both[0]) == "s:broken arm2! thumb2! mips1");
  CHECK(summary(load_scenario(folder.path() / "s.toml:Mended")) == "s:mended arm2 thumb3 mips1");
  CHECK_THROWS_WITH(load_scenario(folder.path() / "s.toml:fixed"), contains("broken and mended"));
  CHECK_THROWS_WITH(build_guest(both[0], *find_target("ppc")), contains("is not for ppc"));
}

TEST_CASE("a finding matches only when all that was declared agrees") {
  const Scenario scenario = parsed(R"(targets = "aarch64"
    [function.F]
    [[finding]]
    code = "wrong-slot"
    function = "F"
    offsets = [8, 4]
    registers = ["FP", "sp"]
    severity = "call-site"
    message = "CFA-16")");
  const ExpectedFinding& declared = scenario.plans[0].findings.at(0);
  const Finding found{.code = "wrong-slot",
                      .severity = Severity::call_site,
                      .function = "F",
                      .offsets = {4, 8},
                      .registers = {"sp", "x29"},
                      .message = "x29 is at CFA-16"};
  const auto matches_with = [&](const std::function<void(Finding&)>& change) {
    Finding changed = found;
    change(changed);
    return declared.matches(changed);
  };
  CHECK(declared.matches(found));
  CHECK_FALSE(matches_with([](Finding& each) { each.code = "wrong-cfa"; }));
  CHECK_FALSE(matches_with([](Finding& each) { each.function = "G"; }));
  CHECK_FALSE(matches_with([](Finding& each) { each.severity = Severity::async; }));
  CHECK_FALSE(matches_with([](Finding& each) { each.offsets.push_back(12); }));
  CHECK_FALSE(matches_with([](Finding& each) { each.registers.back() = "x28"; }));
  CHECK_FALSE(matches_with([](Finding& each) { each.message = "x29 is at CFA-24"; }));
}

TEST_CASE("raw bytes keep their rows and lines at the right offsets") {
  const Guest guest = built(R"(targets = "x86_64"
    [function.F]
    bytes = [{ hex = "53", cfi = [".cfi_def_cfa_offset 16", "offset %rbx, -16"], line = 4 },
             { call = "helper", line = 5 }, "5b c3"]
    rows = [{ at = 7, cfi = "escape 0x0e, 8" }])");
  const guest::BuiltFunction& function = *guest.find_function("F");
  std::vector<std::string> rows;
  for (const FrameEvent& event : function.events) {
    rows.push_back(std::to_string(event.at) + " " +
                   scenario::directive_text(guest.target->abi, event));
  }
  CHECK(join(rows, "; ") == "1 def_cfa_offset 16; 1 offset rbx, -16; 7 escape 0x0e, 0x08");
  const auto line = std::ranges::find(function.lines, 5U, &emit::Line::line);
  CHECK((line != function.lines.end() && line->at == 1));
  const std::uint64_t distance =
      load_unsigned(ByteView(function.code).subspan(2, 4), ByteOrder::little);
  CHECK(function.address + 6 + sign_extend(distance, 32) == guest.find_function("helper")->address);
}

TEST_CASE("faults damage just what they name and must change something") {
  const char* target = GENERATE("x86_64", "ppc");
  const Guest guest = built(R"([function.F]
    [object.F]
    faults = [{ section = ".text", field = "sh_flags", set_bits = 1 },
              { symbol = "F", field = "st_size", add = 4 },
              { section = ".debug_line", at = -1, hex = "7f" }])",
                            target);
  const ObjectFile object(guest.objects[0].bytes);
  CHECK(object.find_section(".text")->flags == (SHF_ALLOC | SHF_EXECINSTR | SHF_WRITE));
  CHECK(object.find_symbol("F")->size == guest.functions[0].size + 4);
  CHECK(object.find_section(".debug_line")->bytes.back() == 0x7f);

  CHECK_THROWS_AS(built("[function.F]\nfaults = { shift_cfa = 8 }", target), Unsupported);
  CHECK_THROWS_WITH(built("[function.F]\n[object.F]\nfaults = { at = 99999, hex = '00' }", target),
                    contains("outside the file"));
}

TEST_CASE("a counted function gives that many objects or shares one") {
  CHECK(built("[function.F]\ncount = 5").objects.size() == 5);
  const Guest shared = built("[function.F]\ncount = 5\n[object.all]\nfunctions = 'F'");
  REQUIRE(shared.objects.size() == 1);
  CHECK(ObjectFile(shared.objects[0].bytes).functions().back().name == "F_5");
}

TEST_CASE("names cannot make a guest's files land outside its folder") {
  const TemporaryDirectory folder;
  const Guest guest = built(R"([function.F]
    file = "../escaped"
    [function."../G"]
    file = "guest"
    [function.H]
    file = "lua/x.lua")");
  write_guest_files(guest, folder.path() / "out");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  CHECK(read_file(folder.path() / "out/guest") == guest.elf);
  CHECK(read_file(folder.path() / "out/objects/___G.elf") == guest.find_object("../G")->bytes);
  CHECK(std::filesystem::exists(folder.path() / "out/lua/x.lua"));
}

TEST_CASE("clang's complaints name the function and the line of its text") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  CHECK_THROWS_WITH(built("[function.F]\nassembly = \"nop\\nfrob\""),
                    contains("s.toml:1:1: F for x86_64") && contains("F.s:2:1: error"));
  CHECK_THROWS_WITH(built("[function.F]\nc = 'int f(void) { return 0; }'"),
                    contains("no global 'F'"));
  CHECK_THROWS_WITH(built("[function.F]\nassembly = 'call absent'"), contains("absent"));
}

} // namespace jitrig
