#pragma once

#include "harness/support/files.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/paths.hpp"

#include <fmt/core.h>

namespace jitrig::testing {

/// A folder in which shell commands run, with `jitrig` on the PATH and the programs in $SOURCES
/// and $FAULTS.
class Shell {
public:
  ProgramOutput run(const std::string& commands) const {
    return run_program(
        {.arguments = {
             "sh", "-c",
             fmt::format(
                 "cd {}; PATH={}:$PATH; SOURCES={}; FAULTS=$SOURCES/../../../examples/faults; {}",
                 shell_quote(folder_.path().string()),
                 shell_quote(jitrig_program().parent_path().string()),
                 shell_quote(test_program("").string()), commands)}});
  }
  void must(const std::string& commands) const {
    const ProgramOutput ran = run("set -e; " + commands);
    INFO(commands << '\n' << ran.output << ran.errors);
    REQUIRE(ran.end.succeeded());
  }
  void expect(int status, const std::string& commands, const std::string& text = "") const {
    const ProgramOutput ran = run(commands);
    INFO(commands << '\n' << ran.output << ran.errors);
    CHECK(ran.end.exit_status == status);
    CHECK_THAT(ran.output + ran.errors, contains(text));
  }
  void build_verdicts(const std::string& flags = "") const {
    must("gcc -O1 $SOURCES/verdicts.c -o p " + flags);
  }
  /// Links with the emitter library. `arguments` name the source and the output.
  void build_with_library(const std::string& arguments) const {
    must(fmt::format("gcc -O1 -I{} {} {} -lstdc++",
                     shell_quote((source_directory() / "emitters/library/include").string()),
                     arguments, shell_quote((build_directory() / "libjitrig-emit.a").string())));
  }
  void build_jit() const { build_with_library("$SOURCES/misregistered.c -o jit"); }
  const std::filesystem::path& folder() const { return folder_.path(); }

private:
  TemporaryDirectory folder_;
};

} // namespace jitrig::testing
