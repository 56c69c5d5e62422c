#include "harness/repro/run_script.hpp"

#include "harness/repro/script.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig::repro {
namespace {

constexpr std::string_view gdb_options =
    R"(-nx -q -iex 'set auto-load off' -iex 'set remotetimeout 3600' -d bundle bundle/guest \
  -ex 'target remote gdb.socket' -x bundle/repro.gdb)";
constexpr std::string_view lldb_options =
    R"sh(--no-lldbinit --no-use-colors bundle/guest -O 'settings set plugin.jit-loader.gdb.enable on' \
  -O 'settings set plugin.process.gdb-remote.packet-timeout 3600' \
  -o 'target modules load --file guest --slide 0' \
  -o 'process connect unix-connect:///proc/self/cwd/gdb.socket' \
  -o 'script exec(open("bundle/repro.py").read())')sh";

} // namespace

std::string write_run_script(const std::string& qemu, std::vector<std::string> arguments,
                             DebuggerKind debugger) {
  const bool is_gdb = debugger == DebuggerKind::gdb;
  arguments.insert(arguments.end(), {"-g", "gdb.socket", "bundle/guest"});
  return fmt::format(R"sh(#!/bin/sh
# Runs the guest under QEMU, and {script} in {name}. Exits {shows} while {name} disagrees with execution, 0
# when it agrees, and {cannot} when it cannot tell. With -i, {name} stays open at the last stop.
# The variables QEMU and {name} select other builds, and TIMEOUT another limit in seconds.
set -u

give_up() {{
  printf 'run.sh: %s\n' "$1" >&2
  exit {cannot}
}}

locate() {{
  found=$(command -v -- "$1") || return 1
  case $found in
  /*) printf '%s\n' "$found" ;;
  *) printf '%s\n' "$PWD/$found" ;;
  esac
}}

case $#:${{1-}} in
0: | 1:-i) ;;
*) give_up "usage: run.sh [-i]" ;;
esac
qemu=$(locate "${{QEMU:-{qemu}}}") || give_up "cannot find ${{QEMU:-{qemu}}}"
debugger=$(locate "${{{name}:-{program}}}" || locate "${{{name}:-{plain}}}") ||
  give_up "cannot find ${{{name}:-{program}}}"
bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || give_up "cannot find its own folder"
for file in guest {script} expected.txt; do
  [ -f "$bundle/$file" ] || give_up "$file is missing"
done
work=$(mktemp -d) || give_up "cannot make a temporary folder"

children=
# QEMU does not act on SIGTERM while it waits for a debugger.
trap 'kill -KILL $children 2>/dev/null; wait; rm -rf "$work"' EXIT
trap 'exit {cannot}' HUP INT TERM

# Short relative names suit both a socket and {name}'s commands, wherever the bundle is.
{{ cd "$work" && ln -s "$bundle" bundle; }} || give_up "cannot use $work"
"$qemu" {arguments} >qemu.log 2>&1 &
children=$!
until [ -S gdb.socket ]; do
  kill -0 "$children" 2>/dev/null || give_up "QEMU did not start: $(cat qemu.log)"
  sleep 0.05
done

interactive=$#
set -- {options}
export DEBUGINFOD_URLS=
if [ "$interactive" -ne 0 ]; then
  trap : INT
  "$debugger" "$@"
  exit
fi
timeout --foreground -s KILL "${{TIMEOUT:-120}}" "$debugger" {batch} "$@" >debugger.log 2>&1 </dev/null
cat debugger.log
grep -q '^The guest did not stop' debugger.log && give_up "the guest took another path"
grep -q '^{stop}' debugger.log || give_up "{name} did not reach the first stop"

# An error that follows a disagreement may come of it. One alone shows nothing.
grep -q -e '^{end}' -e '^WRONG' debugger.log || give_up "{script} stopped at an error"

while IFS= read -r line; do
  grep -qF -- "$line" debugger.log || printf 'WRONG: {name} did not say "%s"\n' "$line"
done <bundle/expected.txt >missing.log
cat missing.log
if grep -q '^WRONG' debugger.log missing.log; then
  echo 'The bug shows: {name} disagrees with execution.'
  exit {shows}
fi
echo '{name} agrees with execution.'
)sh",
                     fmt::arg("shows", bug_shows_status), fmt::arg("cannot", cannot_run_status),
                     fmt::arg("qemu", qemu), fmt::arg("arguments", shell_command(arguments)),
                     fmt::arg("name", title_of(debugger)),
                     fmt::arg("script", script_name(debugger)),
                     fmt::arg("program", is_gdb ? "gdb-multiarch" : "lldb-19"),
                     fmt::arg("plain", name_of(debugger)),
                     fmt::arg("options", is_gdb ? gdb_options : lldb_options),
                     fmt::arg("batch", is_gdb ? "-batch" : "--batch"),
                     fmt::arg("stop", stop_heading), fmt::arg("end", script_end));
}

bool is_run_script(std::string_view text) {
  return text.starts_with("#!/bin/sh\n# Runs the guest under QEMU, and repro.");
}

} // namespace jitrig::repro
