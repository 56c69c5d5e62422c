// A program under `check` does what it does on the real kernel, which is the reference here.

#include "harness/check/check.hpp"
#include "harness/report/verdict.hpp"
#include "testing/oracle/shell.hpp"

#include <unistd.h>

namespace jitrig {
namespace {

std::string probes_by(const std::string& compiler, const std::string& name) {
  return fmt::format("mkdir {1}; {0} -O1 -w -static $SOURCES/kernel_probes.c -o {1}/probes",
                     compiler, name);
}

} // namespace

TEST_CASE("every probe of the kernel gets the answer that it gets natively") {
  const std::string way = GENERATE("", "--emulate probes", "--engine native");
  const testing::Shell shell;
  shell.must(probes_by("gcc", "host") + "; host/probes > native; grep -q '1 then 2' native");
  shell.must(fmt::format("jitrig check {} --function main -- host/probes > checked; "
                         "diff native checked",
                         way));
}

TEST_CASE("a program for any CPU gets the same answers") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::string compiler = target->toolchain.debian_triple + "-gcc";
  if (!find_program({compiler}) || why_own_engine_is_missing(*target, testing::built_engine())) {
    SKIP_TEST("the compiler or QEMU for " + target->abi.name + " is missing");
  }
  const testing::Shell shell;
  shell.must(probes_by("gcc", "host") + "; " + probes_by(compiler, "guest"));
  shell.must("host/probes > native; jitrig check --fail-on none --function answer -- guest/probes "
             "> checked || test $? = 4; diff native checked");
}

TEST_CASE("QEMU alone fails the probes") {
  const testing::Shell shell;
  const std::string qemu = testing::built_engine().qemu_folder / "qemu-x86_64";
  shell.must(probes_by("gcc", "host") + "; " + shell_quote(qemu) + " host/probes > alone");
  shell.expect(0, "cat alone", "second mapping of a memfd: 1 then 1");
  shell.expect(0, "cat alone", "vfork: 0");
}

TEST_CASE("the first program inherits jitrig's own ignored signals and stack limit") {
  const testing::Shell shell;
  shell.must(probes_by("gcc", "host"));
  const std::string check = "jitrig check --function answer -- host/probes ";
  shell.expect(0, "trap '' PIPE ABRT; " + check + "signals", "-- -- i- -- i- ");
  shell.expect(0, "ulimit -s unlimited; " + check + "descend", "5000");
}

TEST_CASE("a process that changes its user, its root or its mounts is still checked") {
  const std::string way = GENERATE("", "--emulate p");
  const testing::Shell shell;
  shell.build_verdicts("-static");
  if (!shell.run("unshare -Urm true").end.succeeded()) {
    SKIP_TEST("user namespaces are forbidden here");
  }
  shell.must("chmod a+rx . p; mkdir private");
  std::vector<std::string> commands{
      "unshare -Urm sh -c 'mount -t tmpfs x private; cp p private; private/p wrong'",
      "unshare -Ur --root . /p wrong", "unshare -Urif --pid --mount-proc ./p wrong"};
  if (geteuid() == 0) {
    commands.emplace_back("setpriv --reuid 65534 --regid 65534 --clear-groups ./p wrong");
    commands.emplace_back("chroot --userspec 65534:65534 . /p wrong");
  }
  for (const std::string& command : commands) {
    shell.expect(exit_status::failed,
                 fmt::format("jitrig check {} --function wrong -- {}", way, command),
                 "error[wrong-cfa]");
  }
}

TEST_CASE("what QEMU lacks is named, with the way out") {
  const testing::Shell shell;
  shell.build_verdicts("-fsanitize=address");
  for (const std::string way : {"", "--engine native"}) {
    shell.expect(exit_status::trouble, "jitrig check " + way + " --function right -- ./p one",
                 "--env ASAN_OPTIONS=detect_leaks=0");
  }
  shell.expect(exit_status::held,
               "jitrig check --env ASAN_OPTIONS=detect_leaks=0 --function right -- ./p one");
  shell.must(
      "echo 'int main() { return ptrace(0, 0, 0, 0) != 0; }' | gcc -w -fpermissive -x c - -o t");
  shell.expect(exit_status::failed, "jitrig check --function main -- ./t",
               "after it asked for ptrace, which QEMU lacks");
}

} // namespace jitrig
