#include "harness/support/process.hpp"
#include "testing/catch.hpp"
#include "testing/paths.hpp"

namespace jitrig {

TEST_CASE("debug stops in the faulty function at its first wrong instruction") {
  if (!find_program({"gdb-multiarch"})) {
    SKIP_TEST("gdb-multiarch is missing");
  }
  const TemporaryDirectory folder;
  const std::string scenario = folder.path() / "faulty.toml";
  write_file(scenario,
             "[function.FAULTY]\nframe = { saves = 2 }\nbody = [{ line = 2, call = 'helper' }]\n"
             "faults = [{ shift_cfa = 16 }]\n"
             "[[step]]\nregister = 'FAULTY'\n[[step]]\ncall = 'FAULTY'\n");
  const ProgramOutput session = run_program(
      {.arguments = {
           "sh", "-c",
           R"(printf 'info symbol $pc\n' | "$0" debug "$1" --target aarch64 --first-wrong)",
           testing::jitrig_program(), scenario}});
  INFO(session.errors);
  // The first instruction builds the frame, so the second is the first with a wrong row.
  CHECK_THAT(session.output, testing::contains("FAULTY + 4"));
}

} // namespace jitrig
