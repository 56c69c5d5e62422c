#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/paths.hpp"

namespace jitrig {

TEST_CASE("check takes stack descriptors from the objects or from a file") {
  const TemporaryDirectory folder;
  testing::run_tool({testing::jitrig_program(), "emit",
                     testing::source_directory() / "scenarios/descriptors/moved-roots.toml",
                     "--target", GENERATE("thumb", "s390x"), "-o", folder.path()});
  const std::string program = folder.path() / "guest";
  const testing::CheckedRun from_objects =
      testing::run_check({"--unwinder", "descriptors", "--", program});
  CHECK(from_objects.exit_status == 0);
  CHECK(from_objects.result.instructions_checked == 4);

  const std::string file = folder.path() / "descriptors.txt";
  const std::string right = read_text_file(file);
  const auto codes_with = [&](const std::string& old, const std::string& replacement) {
    write_file(file, std::string(right).replace(right.find(old), old.size(), replacement));
    const testing::CheckedRun run = testing::run_check({"--descriptors", file, "--", program});
    std::string codes = std::to_string(run.exit_status);
    for (const Finding& finding : run.result.findings) {
      codes += " " + finding.code + " in " + finding.function;
    }
    return codes;
  };
  CHECK(codes_with("size=", "size=") == "0");
  CHECK(codes_with("size=", "size=1") == "1 wrong-frame-size in OUTER");
  CHECK(codes_with("size=", "return=0 size=") == "1 wrong-slot in OUTER");
  CHECK(codes_with("INNER+", "# ") == "1 missing-descriptor in INNER");
  CHECK(codes_with("size=", "sise=") == "2");
}

} // namespace jitrig
