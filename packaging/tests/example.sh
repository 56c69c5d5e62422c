#!/bin/bash
# Builds the example JIT for the triple in $2, and holds it to `jitrig check` and to GDB.
# shellcheck source=packaging/tests/common.sh
. "$(dirname "$0")/common.sh"
triple=$2
qemu=qemu-${triple%%-*}
need "$triple-gcc" "$triple-g++" "$qemu" gdb-multiarch pkg-config

if [[ $(uname -m) == "${triple%%-*}" ]]; then
  cmake --install "$build" --prefix prefix > /dev/null
else
  cmake -S "$source" -B library -DJITRIG_BUILD_PROGRAM=OFF "${quick_build[@]}" \
    "-DCMAKE_CXX_COMPILER=$triple-g++" > /dev/null
  cmake --build library > /dev/null
  cmake --install library --prefix prefix > /dev/null
fi

PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name jitrig-emit.pc)")
export PKG_CONFIG_PATH
read -ra flags < <(pkg-config --cflags --libs jitrig-emit)
compile() {
  "$triple-gcc" -std=c99 -Wall -Wextra -Wpedantic -Werror -O1 -fasynchronous-unwind-tables -static \
    "$1" -o "$2" "${flags[@]}"
}
compile "$source/examples/calculator/calculator.c" calculator
expect 0 '^42$' "$qemu" calculator 20 double 2
expect 0 '^600$' "$qemu" calculator 600 double 2
expect 0 '^PASS' "$build/jitrig" check -- ./calculator 20 double 600 double 2

# The control: without its rules for the epilogue, the same program must fail.
sed -E '/event\(JITRIG_DEF_CFA_OFFSET, NULL, [08]\)/d' "$source/examples/calculator/calculator.c" > broken.c
compile broken.c broken
expect 1 'error\[' "$build/jitrig" check -- ./broken 20 double 2

timeout 120 "$qemu" -g socket calculator 20 double 2 > /dev/null &
emulator=$!
trap 'kill "$emulator" 2> /dev/null || true; rm -rf "$work"' EXIT
while [[ ! -S socket ]] && kill -0 "$emulator"; do
  sleep 0.05
done
timeout 120 gdb-multiarch -nx -batch -iex 'set auto-load off' -iex 'set debuginfod enabled off' \
  -iex 'set remotetimeout 120' -ex 'target remote socket' \
  -ex 'set breakpoint pending on' -ex 'break program.calc:2' \
  -ex 'break twice' -ex continue -ex backtrace -ex continue -ex backtrace -ex 'break add' \
  -ex continue -ex backtrace -ex up -ex 'info locals' -ex continue \
  calculator > session 2>&1 || true
expect 0 '^#0 +calculate \(callback=0x.*<twice>\) at program.calc:2' cat session
expect 0 '^#1 .* calculate \(.*\) at program.calc:2' cat session
expect 0 '^#0 +add \(addend=2\) at prelude.calc:1' cat session
expect 0 '^#1 +calculate \(.*\) at program.calc:3' cat session
expect 0 '^total = 40' cat session
expect 0 '^#2 .* main ' cat session
expect 0 'exited normally' cat session
