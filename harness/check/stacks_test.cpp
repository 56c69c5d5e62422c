// Other people's switches: the C library's on every target, Boost's and libffi's.

#include "testing/oracle/shell.hpp"

namespace jitrig {

TEST_CASE("frames are checked across the C library's switches, on every target") {
  const std::string triple =
      GENERATE("x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf",
               "powerpc-linux-gnu", "powerpc64-linux-gnu", "powerpc64le-linux-gnu",
               "mips-linux-gnu", "mips64el-linux-gnuabi64", "riscv64-linux-gnu", "s390x-linux-gnu",
               "mipsel-linux-gnu", "sparc64-linux-gnu");
  INFO(triple);
  const testing::Shell shell;
  if (!find_program({triple + "-gcc"})) {
    SKIP_TEST(triple + "-gcc is missing");
  }
  shell.must(triple + "-gcc -O1 -g -fasynchronous-unwind-tables -pthread $SOURCES/contexts.c -o p");
  const testing::CheckedRun run =
      testing::run_check({"--function", "own_*", "--", shell.folder() / "p"});
  INFO(run.errors);
  REQUIRE(run.result.program);
  CHECK(run.result.program->exit_status == 0);
  for (const Finding& finding : run.result.findings) {
    CHECK((!finding.function.starts_with("own_") || finding.severity != Severity::call_site));
  }
  for (const char* name : {"own_yield", "own_fiber", "own_resumer"}) {
    REQUIRE(run.function(name) != nullptr);
    CHECK(run.function(name)->instructions > 2 * run.function(name)->unchecked_offsets.size());
  }
  for (const char* name : {"own_jumper", "own_handler", "own_child"}) {
    CHECK(run.function(name)->instructions != 0);
  }
  CHECK(run.errors.find("frames are not known") == std::string::npos);
}

TEST_CASE("a signal stub with no table passes only if the real libgcc knows its instructions") {
  // The other targets' kernels take no stub from the program, or their libgcc knows none.
  const std::string triple = GENERATE("x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu",
                                      "s390x-linux-gnu", "sparc64-linux-gnu");
  const bool is_odd = GENERATE(false, true);
  INFO(triple << (is_odd ? ", odd" : ""));
  if (!find_program({triple + "-gcc"})) {
    SKIP_TEST(triple + "-gcc is missing");
  }
  const testing::Shell shell;
  shell.must(triple + "-gcc -O1 -fasynchronous-unwind-tables $SOURCES/restorer.c -o p" +
             (is_odd ? " -DODD" : ""));
  const testing::CheckedRun run =
      testing::run_check({"--function", "own_*", "--", shell.folder() / "p"});
  INFO(run.errors);
  REQUIRE(run.result.program);
  CHECK(run.result.program->exit_status == (is_odd ? 1 : 0));
  CHECK(run.findings("signal-stub").size() == (is_odd ? 1 : 0));
}

TEST_CASE("every instruction that runs in Boost's switch and libffi's stub is checked") {
  const testing::Shell shell;
  if (!shell
           .run(R"(echo '#include <boost/context/fiber.hpp>
      #include <ffi.h>
      #include <cstdlib>
      int main() {
        boost::context::fiber other([](boost::context::fiber&& home) { return std::move(std::move(home).resume()).resume(); });
        while (other) { other = std::move(other).resume(); }
        ffi_cif call; ffi_type* types[] = {&ffi_type_slong}; long value = 0; void* values[] = {&value};
        ffi_prep_cif(&call, FFI_DEFAULT_ABI, 1, &ffi_type_slong, types);
        ffi_call(&call, FFI_FN(labs), &value, values);
      }' | g++ -O1 -xc++ - -l:libboost_context.a -l:libffi.a -o p)")
           .end.succeeded()) {
    SKIP_TEST("Boost.Context or libffi is missing");
  }
  const testing::CheckedRun run =
      testing::run_check({"--function", "jump_fcontext", "--function", "ffi_call_unix64",
                          "--debugger", "gdb", "--lockstep", "--", shell.folder() / "p"});
  INFO(run.errors);
  CHECK(run.function("jump_fcontext")->unchecked_offsets.empty());
  CHECK(run.function("ffi_call_unix64")->instructions > 30);
  CHECK(run.errors.find("frames are not known") == std::string::npos);
  CHECK(std::ranges::count(run.result.findings, "ffi_call_unix64", &Finding::function) == 0);
}

} // namespace jitrig
