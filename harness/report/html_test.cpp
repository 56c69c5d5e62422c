#include "harness/report/html.hpp"
#include "harness/support/process.hpp"
#include "testing/catch.hpp"
#include "testing/sample_results.hpp"

#include <unistd.h>

namespace jitrig {
namespace {

/// Uses the page as a reader would, and leaves nothing on it but what it saw.
constexpr std::string_view page_reader = R"js(<script>
addEventListener("load", () => {
  const seen = [];
  const all = (selector) => [...document.querySelectorAll(selector)];
  const note = (name, selector) => seen.push(`${name}: ${all(selector).map((e) => e.textContent).join("|")};`);
  const enter = (selector, value, event) =>
    Object.assign(all(selector)[0], { value }).dispatchEvent(new Event(event));
  note("columns", "#matrix thead th");
  note("marks", "#matrix button");
  note("disagreement", "#debuggers td");
  note("wrong row", ".listing .wrong td");
  note("misplaced", "svg rect.off + text");
  note("pointers", "svg .pointer");
  note("coverage", "#result table:not(.listing) td:nth-child(n + 4)");
  note("transcript", "details pre");
  all(".listing tbody tr")[0].click();
  note("misplaced after a click", "svg rect.off + text");
  enter("input", "wrong-cfa", "input");
  note("marks for text", "#matrix button");
  enter("input", "", "input");
  enter("[name=status]", "PASS", "change");
  note("marks for a status", "#matrix button");
  enter("[name=status]", "", "change");
  all("#matrix button").at(-1).click();
  note("hostile heading", "#result h2");
  seen.push(`injected: ${all("img").length} ${document.title};`);
  document.documentElement.textContent = seen.join("\n");
});
</script>)js";

} // namespace

TEST_CASE("the HTML report works in a browser and keeps hostile names as text") {
  Result lldb = testing::full_result();
  lldb.debugger = "lldb";
  Result gdb = testing::plain_result("trace", "x86_64", Status::pass);
  gdb.host = lldb.host;
  const std::string page =
      html_report(std::vector{testing::plain_result("other", "arm", Status::unsupported), gdb, lldb,
                              testing::full_result(testing::hostile_text)});
  CHECK(page.find("<img") == std::string::npos);
  CHECK_THAT(page, testing::contains("default-src 'none'"));

  const auto browser = find_program({"chromium", "chromium-browser", "google-chrome"});
  if (!browser) {
    SKIP_TEST("Chromium is not installed");
  }
  const TemporaryDirectory folder;
  const std::string home = folder.path();
  write_file(folder.path() / "report.html", page + std::string(page_reader));
  std::vector<std::string> command{*browser,
                                   "--headless",
                                   "--disable-gpu",
                                   "--no-first-run",
                                   "--disable-background-networking",
                                   "--disable-component-update",
                                   "--host-resolver-rules=MAP * ~NOTFOUND",
                                   "--user-data-dir=" + home,
                                   "--dump-dom",
                                   "file://" + home + "/report.html"};
  if (geteuid() == 0) {
    command.emplace_back("--no-sandbox"); // Chromium refuses to start as root with it.
  }
  const ProgramOutput run =
      run_program({.arguments = command, .environment = {"HOME=" + home, "TMPDIR=" + home}});
  if (run.output.empty() && run.errors.find("sandbox") != std::string::npos) {
    SKIP_TEST("Chromium cannot set up its sandbox here");
  }
  INFO(run.errors);
  for (const char* part :
       {"columns: |x86_64|arm|x86_64&lt;/script&gt;", "marks: –|✓|F|F;",
        "disagreement: trace x86_64 qemu on laptop|gdb: PASS matches execution|lldb: FAIL;",
        "wrong row: +0x1|push r12|rsp+8 ra=c-8 |rsp+16 ra=c-8 ;", "misplaced: ra;",
        "pointers: CFA|← its CFA|sp →;", "coverage: 2 of 4|+0x3, +0x7;",
        "transcript: -exec-continue;", "misplaced after a click: ;", "marks for text: F|F;",
        "marks for a status: ✓;", "hostile heading: FAIL trace&lt;/script&gt;&lt;img src=x",
        "injected: 0 jitrig report;"}) {
    CHECK_THAT(run.output, testing::contains(part));
  }
}

} // namespace jitrig
