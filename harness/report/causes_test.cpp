#include "harness/report/causes.hpp"
#include "harness/report/console.hpp"
#include "harness/report/json.hpp"
#include "harness/report/listing.hpp"
#include "harness/report/mechanism.hpp"
#include "harness/report/packed_results.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/sample_results.hpp"

#include <algorithm>
#include <numeric>

namespace jitrig {
namespace {

Finding fault_by(std::string producer, std::uint64_t instructions = 1,
                 Severity severity = Severity::async) {
  return {.code = "wrong-cfa",
          .severity = severity,
          .function = "f",
          .offsets = {4},
          .is_static = true,
          .producer = std::move(producer),
          .instructions = instructions,
          .mechanism = "epilogues have no rows"};
}

Result packaged(std::string package, Finding finding) {
  return {.target = "arm", .findings = {std::move(finding)}, .package = std::move(package)};
}

std::vector<std::string> titles_of(const std::vector<Result>& results) {
  std::vector<std::string> titles;
  for (const CommonCause& cause : group_by_cause(results)) {
    titles.push_back(title_of(cause, results));
  }
  return titles;
}

/// Each line is "INSTRUCTION|DECLARED|TRUE", and is wrong where the two differ.
std::string mechanism_in(const std::string& code, const std::vector<std::string>& lines) {
  Finding finding{.code = code, .registers = {"rbx"}, .is_static = true};
  for (const std::string& line : lines) {
    const std::vector<std::string_view> parts = split(line, '|');
    finding.listing.push_back({.offset = finding.listing.size(),
                               .wrong = parts[1] != parts[2],
                               .declared_row = std::string(parts[1]),
                               .true_row = std::string(parts[2]),
                               .ends_path = parts[0] == "ret"});
  }
  return mechanism_of(finding);
}

} // namespace

TEST_CASE("a compiler's bug is one cause, and assembly is one in each package") {
  const std::vector results{packaged("a", fault_by("GCC 12")), packaged("b", fault_by("GCC 12", 9)),
                            packaged("c", fault_by("clang 19", 3)),
                            packaged("gmp", fault_by("hand-written assembly", 2)),
                            packaged("ssl", fault_by("hand-written assembly"))};
  CHECK(titles_of(results) ==
        std::vector<std::string>{"GCC 12 on arm: epilogues have no rows",
                                 "clang 19 on arm: epilogues have no rows",
                                 "hand-written assembly in gmp on arm: epilogues have no rows",
                                 "hand-written assembly in ssl on arm: epilogues have no rows"});
  CHECK_THAT(format_causes(Overview(results), {}),
             testing::contains("= cause: GCC 12 on arm: epilogues have no rows\n") &&
                 testing::contains("= packages: b and a\n") &&
                 testing::contains("= help: jitrig explain wrong-cfa\n"));
}

TEST_CASE("a fault of unknown make is each package's, until many packages have it") {
  std::vector<Result> results;
  for (int count = 1; count <= 10; ++count) {
    results.push_back(packaged(std::to_string(count), fault_by("an unrecorded producer")));
    CHECK(std::ssize(group_by_cause(results)) == (count < 10 ? count : 1));
  }
}

TEST_CASE("a cause has one severity, and is ranked by code, files and readers") {
  const auto worst_of = [](const std::vector<Result>& results) {
    return group_by_cause(results).front().packages;
  };
  const Result call = packaged("call", fault_by("GCC", 2, Severity::call_site));
  CHECK(worst_of({packaged("async", fault_by("GCC", 2)), call}) ==
        std::vector<std::string>{"call"});
  CHECK(worst_of({call, packaged("async", fault_by("GCC", 5000))}) ==
        std::vector<std::string>{"async"});
  Finding warning = fault_by("GCC", 5000, Severity::warning);
  CHECK(worst_of({packaged("harmless", warning), call}) == std::vector<std::string>{"call"});
  warning.code = "missing-rows";
  CHECK(worst_of({call, packaged("bare", warning)}) == std::vector<std::string>{"bare"});
  std::vector spread(10, packaged("many", fault_by("GCC", 2)));
  spread.insert(spread.begin(), packaged("one", fault_by("clang", 40)));
  CHECK(worst_of(spread) == std::vector<std::string>{"many"});
}

TEST_CASE("a listing shows how the rows go wrong") {
  const auto cfa = [](const std::vector<std::string>& lines) {
    return mechanism_in("wrong-cfa", lines);
  };
  CHECK(cfa({"pop|rsp+16|rsp+16", "ret|rsp+16|rsp+8"}) == "epilogues have no rows");
  CHECK(cfa({"leave|rbp+16|rbp+16", "ret|rbp+16|rsp+8"}) == "epilogues have no rows");
  CHECK(cfa({"push|rsp+8|rsp+8", "pop|rsp+8|rsp+16", "ret|rsp+8|rsp+8"}) ==
        "the frame grows, and no row says so");
  CHECK(cfa({"push|rsp+8|rsp+8", "nop|rsp+8|rsp+16", "nop|rsp+16|rsp+16"}) ==
        "a row comes too late");
  CHECK(cfa({"nop|rsp+8|rsp+8", "push|rsp+16|rsp+8", "nop|rsp+16|rsp+16"}) ==
        "a row comes too early");
  CHECK(cfa({"push|rsp+8|rsp+8", "nop|rsp+24|rsp+16"}) ==
        "a row moves the CFA by the wrong amount");
  CHECK_THAT(cfa({"ret|rsp+8|rsp+8", "nop|rsp+8|rsp+16"}), testing::contains("after a return"));
  CHECK_THAT(cfa({"nop|rsp+16|rsp+8"}), testing::contains("the first row"));
  CHECK(mechanism_in("wrong-rule", {"xor|rsp+16|rsp+16", "nop|rsp+16|rsp+16 rbx=c-16"}) ==
        "a register is saved and changed, and no row says so");
  CHECK(mechanism_in("swapped-registers", {"nop|rsp+16|rsp+8"}).empty());
}

TEST_CASE("a long listing keeps its last wrong instruction, and the start of each stretch") {
  std::vector<std::uint64_t> instructions(20000);
  std::iota(instructions.begin(), instructions.end(), 0);
  std::vector<std::uint64_t> wrong(instructions.begin() + 1, instructions.begin() + 0x2aa1);
  std::erase(wrong, 999);
  const std::vector<std::uint64_t> listed = offsets_to_list(instructions, wrong, 2, 40);
  CHECK(listed.size() == 40);
  for (const std::uint64_t offset : {0, 1, 1000, 0x2aa0, 0x2aa2}) {
    CHECK(std::ranges::binary_search(listed, offset));
  }
}

TEST_CASE("packed results come back whole, with their listings") {
  std::vector results{testing::full_result(" \"é\n"), testing::full_result()};
  for (Result& result : results) {
    result.findings[0].mechanism = "a row comes too late";
  }
  // Enough to fill several frames.
  results[0].findings.resize(3000, Finding(results[0].findings[0]));
  std::vector<Result> read;
  unpack_results(pack_results(results), [&](Result result) { read.push_back(std::move(result)); });
  CHECK(read.at(1).findings.at(0).listing.empty());
  CHECK((json_report(read) == json_report(results)));
  CHECK(format_details(read.at(1), {}) == format_details(results[1], {}));
}

} // namespace jitrig
