#include "harness/repro/run_script.hpp"

#include "harness/repro/gdb_script.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig::repro {

std::string write_run_script(const std::string& qemu, std::vector<std::string> arguments) {
  arguments.insert(arguments.end(), {"-g", "gdb.socket", "bundle/guest"});
  return fmt::format(R"sh(#!/bin/sh
# Runs the guest under QEMU, and repro.gdb in GDB. Exits {shows} while GDB disagrees with execution, 0
# when it agrees, and {cannot} when it cannot tell. With -i, GDB stays open at the last stop.
# The variables QEMU and GDB select other builds, and TIMEOUT another limit in seconds.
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
gdb=$(locate "${{GDB:-gdb-multiarch}}" || locate "${{GDB:-gdb}}") ||
  give_up "cannot find ${{GDB:-gdb-multiarch}}"
bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || give_up "cannot find its own folder"
for file in guest repro.gdb expected.txt; do
  [ -f "$bundle/$file" ] || give_up "$file is missing"
done
work=$(mktemp -d) || give_up "cannot make a temporary folder"

children=
# QEMU does not act on SIGTERM while it waits for a debugger.
trap 'kill -KILL $children 2>/dev/null; wait; rm -rf "$work"' EXIT
trap 'exit {cannot}' HUP INT TERM

# Short relative names suit both a socket and GDB's commands, wherever the bundle is.
{{ cd "$work" && ln -s "$bundle" bundle; }} || give_up "cannot use $work"
"$qemu" {arguments} >qemu.log 2>&1 &
children=$!
until [ -S gdb.socket ]; do
  kill -0 "$children" 2>/dev/null || give_up "QEMU did not start: $(cat qemu.log)"
  sleep 0.05
done

interactive=$#
set -- -nx -q -iex 'set auto-load off' -iex 'set remotetimeout 3600' -d bundle bundle/guest \
  -ex 'target remote gdb.socket' -x bundle/repro.gdb
export DEBUGINFOD_URLS=
if [ "$interactive" -ne 0 ]; then
  trap : INT
  "$gdb" "$@"
  exit
fi
timeout --foreground -s KILL "${{TIMEOUT:-120}}" "$gdb" -batch "$@" >gdb.log 2>&1 </dev/null
cat gdb.log
grep -q '^The guest did not stop' gdb.log && give_up "the guest took another path"
grep -q '^{stop}' gdb.log || give_up "GDB did not reach the first stop"

# An error that follows a disagreement may come of it. One alone shows nothing.
grep -q -e '^{end}' -e '^WRONG' gdb.log || give_up "repro.gdb stopped at an error"

while IFS= read -r line; do
  grep -qF -- "$line" gdb.log || printf 'WRONG: GDB did not say "%s"\n' "$line"
done <bundle/expected.txt >missing.log
cat missing.log
if grep -q '^WRONG' gdb.log missing.log; then
  echo 'The bug shows: GDB disagrees with execution.'
  exit {shows}
fi
echo 'GDB agrees with execution.'
)sh",
                     fmt::arg("shows", bug_shows_status), fmt::arg("cannot", cannot_run_status),
                     fmt::arg("qemu", qemu), fmt::arg("arguments", shell_command(arguments)),
                     fmt::arg("stop", stop_heading), fmt::arg("end", script_end));
}

bool is_run_script(std::string_view text) {
  return text.starts_with("#!/bin/sh\n# Runs the guest under QEMU, and repro.gdb in GDB.");
}

} // namespace jitrig::repro
