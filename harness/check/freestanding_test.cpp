#include "harness/object/object_file.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/clang_assembler.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/paths.hpp"

namespace jitrig {

using testing::contains;
using testing::run_check;

TEST_CASE("one wrong directive gives one finding at the right offsets on every target") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const bool qemu_only = GENERATE(false, true);
  INFO(target->abi.name << (qemu_only ? " in QEMU alone" : ""));
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "program";
  const auto check = [&](int error) {
    testing::build_freestanding(*target, error, program);
    std::vector<std::string> arguments{"--function", "faulty", "--", program};
    if (qemu_only) {
      arguments.insert(arguments.begin(), "--qemu-only");
    }
    return run_check(arguments);
  };

  const testing::CheckedRun broken = check(-16);
  INFO(broken.errors);
  CHECK(broken.exit_status == 1);
  REQUIRE(broken.result.findings.size() == 1);
  const Finding& finding = broken.result.findings[0];
  const ObjectFile object = ObjectFile::open(program);
  const ByteView marked = object.find_section(".wrong_offsets")->bytes;
  CHECK(finding.offsets == std::vector<std::uint64_t>(marked.begin(), marked.end()));
  CHECK(finding.code == "wrong-cfa");
  CHECK(finding.function == "faulty");
  CHECK(finding.severity == Severity::call_site);
  CHECK(finding.message == "the CFA is 16 bytes too low");
  CHECK(broken.result.target == target->abi.name);

  const testing::CheckedRun mended = check(0);
  INFO(mended.errors);
  CHECK(mended.exit_status == 0);
  CHECK(mended.result.findings.empty());
  CHECK(mended.result.program->exit_status == 0);
  CHECK(mended.function("faulty")->unchecked_offsets.empty());
}

TEST_CASE("a baseline hides known findings at other addresses and lets new ones fail") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "a program";
  const std::string baseline = folder.path() / "known findings.json";
  const Target& target = *find_target("aarch64");
  const auto check = [&](std::vector<std::string> options) {
    options.insert(options.end(), {"--function", "faulty", "--", program});
    return run_check(options);
  };
  testing::build_freestanding(target, -16, program);
  CHECK(check({"--baseline", baseline}).exit_status == 2);
  CHECK(check({"--update-baseline"}).exit_status == 2);
  CHECK(check({"--fail-on", "async,object"}).exit_status == 0);
  CHECK(check({"--fail-on", "call-site"}).exit_status == 1);
  CHECK(check({"--baseline", baseline, "--update-baseline"}).exit_status == 0);

  testing::build_freestanding(target, -16, program, {"--image-base=0x7700000"});
  const testing::CheckedRun moved = check({"--baseline", baseline});
  CHECK(moved.exit_status == 0);
  CHECK(moved.result.findings.at(0).expected);

  SECTION("as Windows saves it") {
    std::string text = "\xef\xbb\xbf";
    for (const std::string stored = read_text_file(baseline);
         const std::string_view line : split(stored, '\n')) {
      text.append(line).append("\r\n");
    }
    text.replace(text.find("aarch64"), 7, "ARM64");
    text.replace(text.find("\"sp\""), 4, "\"SP\"");
    write_file(baseline, text);
    CHECK(check({"--baseline", baseline}).exit_status == 0);
  }
  SECTION("with another fault") {
    testing::build_freestanding(target, 16, program);
    CHECK(check({"--baseline", baseline}).exit_status == 1);
  }
  SECTION("once it is mended") {
    testing::build_freestanding(target, 0, program);
    CHECK_THAT(check({"--baseline", baseline}).errors,
               contains("1 finding of the baseline did not recur"));
    CHECK(check({"--baseline", baseline, "--update-baseline"}).exit_status == 0);
    CHECK_THAT(read_text_file(baseline), !contains("faulty"));
  }
  SECTION("when it is damaged") {
    const std::string damaged =
        R"({"version": 1, "findings": [{"target": "aarch64", "fnction": "faulty"}]})";
    write_file(baseline, damaged);
    const testing::CheckedRun run = check({"--baseline", baseline, "--update-baseline"});
    CHECK(run.exit_status == 2);
    CHECK_THAT(run.errors,
               contains("finding 1: unknown key \"fnction\"; the nearest is \"function\""));
    CHECK(read_text_file(baseline) == damaged);
  }
}

TEST_CASE("a function that is called through another register raises no alarm") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "program";
  testing::build_assembly(*find_target("s390x"),
                          "function _start; brasl %r0, probe; lghi %r2, 0; svc 248; end _start\n"
                          "function probe; .cfi_return_column 0; lgr %r1, %r0; br %r1; end probe\n",
                          program);
  const testing::CheckedRun run = run_check({"--function", "probe", "--", program});
  INFO(run.errors);
  CHECK(run.exit_status == 0);
  CHECK(run.result.instructions_checked == 2);
  // Reading cannot tell which register a call uses, so it neither convicts nor proves.
  CHECK(run_program({.arguments = {testing::jitrig_program(), "dump", program}}).end.exit_status ==
        4);
}

TEST_CASE("check says why when it checks nothing") {
  if (!testing::has_clang_and_lld()) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "program";
  testing::build_freestanding(*find_target("x86_64"), 0, program);
  const testing::CheckedRun no_jit = run_check({"--", program});
  CHECK(no_jit.exit_status == 4);
  CHECK_THAT(no_jit.result.reason, contains("no descriptor"));
  const testing::CheckedRun no_match = run_check({"--function", "absent*", "--", program});
  CHECK(no_match.exit_status == 4);
  CHECK_THAT(no_match.result.reason, contains(R"(no function matches "absent*")"));

  CHECK_THAT(run_check({"--", program + ".o"}).errors, contains("not an executable file"));
  CHECK_THAT(run_check({"--", program + ".absent"}).errors, contains("no such file"));
  const testing::CheckedRun bad_register =
      run_check({"--preserves", "faulty=rbx,x19", "--", program});
  CHECK(bad_register.exit_status == 2);
  CHECK_THAT(bad_register.errors, contains("no register \"x19\""));
}

} // namespace jitrig
