#include "harness/report/escape.hpp"
#include "harness/report/json.hpp"
#include "harness/report/junit.hpp"
#include "harness/report/summary.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/process.hpp"
#include "testing/catch.hpp"
#include "testing/sample_results.hpp"

namespace jitrig {

using testing::contains;
using testing::full_result;
using testing::plain_result;

TEST_CASE("a result's line names its worst finding that was not expected") {
  const Result result{
      .findings = {{.severity = Severity::async, .message = "milder"},
                   {.severity = Severity::call_site, .message = "known", .expected = true},
                   {.severity = Severity::call_site, .message = "worst"}}};
  CHECK(headline(result) == "worst");
}

TEST_CASE("the exit status is that of the worst result") {
  const auto status_of = [](const std::vector<Status>& statuses, bool strict = false) {
    std::vector<Result> results(statuses.size());
    for (std::size_t i = 0; i < statuses.size(); ++i) {
      results[i].status = statuses[i];
    }
    return exit_status_of(results, strict);
  };
  CHECK(status_of({Status::pass, Status::xfail, Status::unsupported}) == 0);
  CHECK(status_of({Status::pass, Status::unsupported}, true) == 1);
  for (const Status bad : {Status::fail, Status::xpass, Status::timeout}) {
    CHECK(status_of({Status::pass, bad}) == 1);
    CHECK(status_of({bad, Status::error}) == 2);
  }
  CHECK(status_of({Status::unsupported}) == 4);
  CHECK(status_of({}) == 4);
}

TEST_CASE("the JSON report has the promised fields and reads back whole") {
  const std::vector results{full_result(" \"é\n"), plain_result("b", "arm", Status::xpass)};
  const std::string text = json_report(results);
  const std::vector<Result> read = parse_json_report(text, "r.json");
  CHECK(json_report(read) == text);
  CHECK(format_details(read.at(0), {}) == format_details(results[0], {}));
  CHECK(read[0].findings.at(0).listing.at(1).places.at(0).declared_offset == -16);

  const std::string plain = json_report(std::vector{full_result()});
  for (
      const char* part :
      {R"("version": 1)", R"("scenario":"trace","target":"x86_64","engine":"qemu")",
       R"("debugger":"gdb","cpu":"","status":"FAIL","reason":"a reason","instructions_checked":1866)",
       R"("functions":[{"name":"TRACE_1","start":"0xffffffff00000040","size":8)",
       R"("code":"wrong-cfa","severity":"call-site","function":"TRACE_1","offsets":[1])",
       R"("registers":["rsp"],"message":"the CFA is 8 bytes too low")"}) {
    CHECK_THAT(plain, contains(part));
  }
}

TEST_CASE("what is not a report is refused with the cause") {
  const auto parse = [](const std::string& text) { return parse_json_report(text, "r.json"); };
  CHECK_THROWS_WITH(parse("{\"version\": 1, \"resu"), contains("r.json is not a jitrig report"));
  CHECK_THROWS_WITH(parse(R"({"version": 2, "results": []})"), contains("version is 2"));
  CHECK_THROWS_WITH(parse(R"({"version": 1, "results": [{"status": "OK"}]})"),
                    contains("status: \"OK\""));
  CHECK_THROWS_WITH(parse(std::string(100000, '[')), contains("limit of 64"));
  // A result with no status must never count as a pass.
  CHECK(parse(R"({"version": 1, "results": [{"new": 1}]})").at(0).status == Status::error);
}

TEST_CASE("invalid and harmful characters become escapes") {
  CHECK(valid_utf8("é\x01😀") == "é\x01😀");
  CHECK(valid_utf8("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82") ==
        R"(\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82)");
  CHECK(harmless_text("a\n\x1b\xc2\x9b\xef\xbf\xbf") == "a\n\\x1b\\xc2\\x9b\\xef\\xbf\\xbf");
  CHECK(harmless_line("a\nb") == "a\\x0ab");

  const std::vector results{full_result(testing::hostile_text)};
  const std::string console = format_result_line(results[0], {}) + format_details(results[0], {}) +
                              format_matrix(results, {});
  CHECK(console.find_first_of("\x1b\r\xff\x9b") == std::string::npos);
  CHECK_THAT(parse_json_report(json_report(results), "").at(0).scenario, contains("\r\n\\xff"));
}

TEST_CASE("a finding shows the declared row beside the true one") {
  CHECK(format_finding(full_result().findings[0], {}) ==
        "error[wrong-cfa]: the CFA is 8 bytes too low\n"
        "  --> TRACE_1+0x1\n"
        "          |  instruction  declared      true\n"
        "    +0x0  |  push rbp     rsp+8 ra=c-8  rsp+8 ra=c-8\n"
        " >  +0x1  |  push r12     rsp+8 ra=c-8  rsp+16 ra=c-8\n"
        "    +0x3  |  ret                        (not run)\n"
        "  = call-site: wrong while a callee runs\n"
        "  = backtrace: #1 ??\n");

  Finding wide = full_result().findings[0];
  wide.registers = {"r13"};
  wide.listing[1].declared_row = "rsp+80 rbx=c-24 rbp=c-16 r12=c-56 r13=c-48 ra=c-8 signed";
  CHECK_THAT(format_finding(wide, {}), contains("rsp+80 r13=c-48 signed ..."));
  CHECK_THAT(format_finding(wide, {.verbose = true}), contains(wide.listing[1].declared_row));

  wide.registers = {"lr"};
  wide.listing[1].declared_cfa_offset = 0;
  CHECK_THAT(format_finding(wide, {}), contains("rsp+80 rbx=c-24 ra=c-8 signed ..."));
  wide.listing.insert(wide.listing.begin() + 1, 8, wide.listing[1]);
  CHECK_THAT(format_finding(wide, {}), contains("... 7 more alike\n >  +0x1"));

  const std::string details = format_details(full_result(), {});
  for (const char* part :
       {"  expected: x.lua:2\n     found: x.lua:9\n", "=> nop",
        "unchecked: 2 instructions of TRACE_1: +0x3, +0x7\n", "unchecked: d8 cannot be read\n",
        "artifacts: /kept\nrerun: jitrig run x\n"}) {
    CHECK_THAT(details, contains(part));
  }
}

TEST_CASE("the matrix shows the worst of each place and wraps") {
  const std::vector results{
      plain_result("a", "ppc", Status::pass), plain_result("a", "ppc", Status::unsupported),
      plain_result("a", "i386", Status::pass), plain_result("a", "i386", Status::fail),
      plain_result("bb", "ppc", Status::unsupported)};
  CHECK_THAT(format_matrix(results, {}), contains("    i386  ppc\na   FAIL  PASS*\nbb        -\n"));
  CHECK_THAT(format_matrix(results, {.width = 10}),
             contains("   i386\na  FAIL\n\n    ppc\na   PASS*\n"));
  CHECK(format_totals(results, {}) == "2 PASS, 1 FAIL, 2 UNSUPPORTED\n");
}

TEST_CASE("disagreements name the debugger that is right, and on what evidence") {
  std::vector results{plain_result("a", "ppc", Status::pass),
                      plain_result("a", "ppc", Status::unsupported, "lldb")};
  CHECK(format_disagreements(results, {}).empty());
  results[1].status = Status::fail;
  results[1].failures = {{.what = "the backtrace differs"}};
  CHECK(format_disagreements(results, {}) == "Where debuggers disagree\n  a ppc qemu\n"
                                             "    gdb   PASS  met the scenario\n"
                                             "    lldb  FAIL  the backtrace differs\n\n");
  results[1].failures[0].place = "a.toml:1:1";
  CHECK_THAT(blame_for_failures(results).at(1), contains("The fault is LLDB's: GDB met"));
  CHECK(blame_for_failures(results).at(0).empty());
  CHECK_THAT(blame_for_failures({&results[1], 1}).at(0), contains("LLDB's or the scenario's"));
  results[1].findings = {{.code = "wrong-cfa"}};
  CHECK_THAT(blame_for_failures(results).at(1), contains("LLDB may not be at fault"));
  results[1].findings = {{.code = "debugger-misread"}};
  CHECK_THAT(format_disagreements(results, {}), contains("gdb   PASS  matches execution"));

  results[0].failures = results[1].failures;
  CHECK(debugger_disagreements(results).empty());

  results[1].debugger = "gdb";
  results[1].host = "new";
  CHECK(host_disagreements(results).size() == 1);
}

TEST_CASE("JUnit counts each outcome and keeps names as text") {
  const std::vector results{
      full_result(testing::hostile_text), plain_result("a", "arm", Status::xfail),
      plain_result("b", "arm", Status::unsupported), plain_result("c", "arm", Status::error),
      plain_result("d", "arm", Status::xpass)};
  const auto junit_report = [&](bool strict) {
    return gathered([&](const ReportSink& sink) { write_junit_report(results, strict, sink); });
  };
  const std::string xml = junit_report(false);
  CHECK_THAT(xml, contains(R"(name="jitrig" tests="5" failures="2" errors="1" time=)"));
  CHECK_THAT(junit_report(true), contains(R"(failures="3" errors="1")"));
  CHECK(xml.find("<img") == std::string::npos);
  if (!find_program({"xmllint"})) {
    SKIP_TEST("xmllint is not installed");
  }
  const TemporaryDirectory folder;
  write_file(folder.path() / "r.xml", xml);
  const ProgramOutput run = run_program(
      {{"xmllint", "--xpath", "string(//failure[@type='FAIL'])", folder.path() / "r.xml"}});
  CHECK(run.errors.empty());
  CHECK_THAT(run.output, contains("the stop differs</script><img src=x"));
}

} // namespace jitrig
