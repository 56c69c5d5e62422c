// Guest memory comes from buggy programs, and must neither crash nor hang `check`.

#include "harness/report/verdict.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/paths.hpp"

#include <jitrig/emit.hpp>

namespace jitrig {

TEST_CASE("unsound memory gets its cause named under a cap on memory") {
  const auto capped = [](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"prlimit", "--as=370000000", testing::jitrig_program()});
    return run_program({.arguments = std::move(arguments)});
  };
  if (!capped({"--help"}).end.succeeded()) {
    SKIP_TEST("a sanitizer's shadow memory does not fit under the cap");
  }
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "unsound";
  const std::string object = folder.path() / "object";
  testing::run_tool({"gcc", "-O1", "-static", testing::test_program("unsound.c"), "-o", program});
  const emit::Function function{.name = "F", .address = 0x70000000, .size = 16};
  Bytes bytes;
  REQUIRE(!emit::write_object("x86_64", {&function, 1}, {}, bytes));
  write_file(object, bytes);

  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"none", exit_status::held, "PASS"},
      {"cycle", exit_status::failed, "the list is a cycle"},
      {"wild-link", exit_status::failed, "the list leads to an entry that cannot be read"},
      {"wild-entry", exit_status::failed, "relevant entry cannot be read"},
      {"wild-object", exit_status::failed, "an entry's object cannot be read"},
      {"wild-table", exit_status::failed, "does not start with a CIE or an FDE"},
      {"absurd-size", exit_status::failed, "9223372036854775808 bytes, above the limit of"},
      {"overlong", exit_status::failed, "an entry's object cannot be read"},
      {"truncated", exit_status::failed, "truncated: the section headers"},
      {"looping-expression", exit_status::failed, "the limit of 10000 steps"},
      {"endless-recursion", exit_status::trouble, "out of memory"}};
  for (const auto& [fault, status, cause] : cases) {
    INFO(fault);
    const ProgramOutput run = capped({"check", "--timeout", "60", "--function", "main",
                                      "--function", "looping*", "--", program, fault, object});
    CHECK(run.end.signal == 0);
    CHECK(run.end.exit_status == status);
    CHECK_THAT(run.errors, testing::contains(cause));
  }
  CHECK(testing::run_check({"--function", "main", "--", program, "endless-recursion", object})
            .result.reason == "calls are nested deeper than the limit of 600000");
}

} // namespace jitrig
