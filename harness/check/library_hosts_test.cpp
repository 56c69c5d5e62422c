// The emitter library in a process that reuses code memory, closes descriptors, forks and runs
// threads. Each case is a function of programs/library_host.cc.

#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

void build_library_host(const testing::Shell& shell, const std::string& flags = "") {
  shell.build_with_library("-std=c++20 -O0 -pthread $SOURCES/library_host.cc -o host " + flags);
}

void build_second_copy(const testing::Shell& shell) {
  shell.must(R"(echo '#include <jitrig/emit.h>
      jitrig_status register_in_copy(const jitrig_function* f, size_t n, const jitrig_options* o,
                                     jitrig_registration** r) { return jitrig_register(f, n, o, r); }' > copy.c)");
  // It has functions of its own, but shares its data with the program.
  shell.build_with_library("-shared -fPIC -Wl,-Bsymbolic-functions copy.c -o copy.so");
}

void expect_cases_to_hold(const testing::Shell& shell, const std::vector<std::string>& cases) {
  for (const std::string& name : cases) {
    const ProgramOutput ran = shell.run("ulimit -c 0; ./host " + name);
    INFO(name << ' ' << ran.end.describe());
    CHECK(ran.output + ran.errors == "held\n");
  }
}

} // namespace

TEST_CASE("exceptions cross code in memory that the library's user has reused") {
  const std::string unwinder = GENERATE("-l:libgcc_s.so.1", "-l:libunwind.so.8",
                                        "-l:libunwind.so.1", "-static-libgcc", "-static");
  INFO(unwinder);
  const testing::Shell shell;
  if (!shell.run("echo 'int main() {}' | gcc -xc - " + unwinder).end.succeeded()) {
    SKIP_TEST("gcc cannot link with " + unwinder);
  }
  build_library_host(shell, "-Wl,--no-as-needed " + unwinder);
  expect_cases_to_hold(shell, {"reuse_holes", "reuse_an_address", "fork_while_registering"});
}

TEST_CASE("the library writes only to its own files after its descriptors are closed") {
  const testing::Shell shell;
  build_library_host(shell);
  expect_cases_to_hold(shell, {"close_descriptors", "remove_files", "close_standard_streams"});
}

TEST_CASE("a fork hangs neither side beside another JIT's lock or another copy of the library") {
  const testing::Shell shell;
  build_library_host(shell, "-rdynamic");
  build_second_copy(shell);
  expect_cases_to_hold(
      shell, {"fork_with_a_shared_lock", "fork_holding_the_shared_lock", "fork_with_two_copies"});
}

TEST_CASE("the library empties an earlier process's perf map and keeps another JIT's lines") {
  const testing::Shell shell;
  build_library_host(shell);
  build_second_copy(shell);
  shell.expect(0, "echo '1000 10 earlier' > /tmp/perf-$$.map; exec ./host expect_a_fresh_map",
               "held");
  expect_cases_to_hold(shell, {"find_an_old_map", "share_the_map", "share_the_map_when_loaded_late",
                               "share_a_map_that_looks_old"});
}

TEST_CASE("the library has no data race among threads and forks") {
  const testing::Shell shell;
  // TSan cannot start under the widest randomisation of addresses.
  const std::string run = "TSAN_OPTIONS=halt_on_error=1 $(setarch -R true && echo setarch -R) ";
  if (!shell.run("echo 'int main() {}' | g++ -fsanitize=thread -xc++ - && " + run + "./a.out")
           .end.succeeded()) {
    SKIP_TEST("TSan does not run here");
  }
  shell.must("root=" + shell_quote(testing::source_directory().string()) + R"(
      ls "$root"/emitters/library/*.cpp "$root"/targets/abi.cpp "$root"/targets/*/abi.cpp |
        sed '/_test.cpp$/d; s/.*/#include "&"/' > library.cc
      g++ -std=c++20 -g1 -fsanitize=thread -I"$root" -I"$root/targets/include" \
        -I"$root/emitters/library/include" library.cc $SOURCES/library_host.cc -o host)");
  for (const char* name : {"stress", "fork_with_a_shared_lock"}) {
    shell.expect(0, run + "./host " + name, "held");
  }
}

} // namespace jitrig
