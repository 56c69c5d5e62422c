#!/usr/bin/env bash
# ci/examples.py refuses each kind of outdated example, and accepts the manual's.
# shellcheck source=packaging/tests/common.sh
. "$(dirname "$0")/../packaging/tests/common.sh"
need python3 cc c++ gdb-multiarch qemu-x86_64 clang-19 ld.lld-19 perf

example() {
  printf '%s\n' '```console checked' "$@" '```' > page.md
  "$source/ci/examples.py" "$build/jitrig" page.md
}

expect 0 '1 of 1' example '$ seq 8 14' 9 ... 1... 14
expect 1 'page.md:2' example '$ seq 8 14' 9 11
expect 1 '0 of 1' example '$ seq 8 14' 11 ... 9
expect 1 '0 of 1' example '$ seq 8 14' 4
expect 1 'exits with 2' example '$ jitrig no-such-command'
expect 2 'must start with a command' example output
expect 1 '0 of 0' example

"$source/ci/examples.py" "$build/jitrig"
