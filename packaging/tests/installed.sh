#!/bin/bash
# shellcheck source=packaging/tests/common.sh
. "$(dirname "$0")/common.sh"
need c++ "qemu-$(uname -m)"

cmake --install "$build" --prefix first > /dev/null
prefix="$work/moved prefix"
mv first "$prefix"
jitrig=$prefix/bin/jitrig

expect 0 '^jitrig [0-9]+\.[0-9]+' "$jitrig" --version
expect 0 "moved prefix/share/jitrig/scenarios/first-trace.toml" \
  "$jitrig" run --filter '^first-trace ppc unicorn' --debugger none --json -

"$jitrig" emit first-trace --target mips -o trace > /dev/null
expect 0 '^PASS' "$jitrig" check -- trace/guest
rm "$prefix/libexec/jitrig/qemu-mips"
expect 2 'ci/build-qemu' "$jitrig" check -- trace/guest
expect 0 'ci/build-qemu' "$jitrig" targets

if command -v groff > /dev/null; then
  groff -man -ww -Tascii -P-cbou "$prefix/share/man/man1/jitrig.1" > manual 2> warnings
  expect 0 '--shard I/N' cat manual
  expect 1 '^0$' grep -c . warnings
fi

completions() {
  # shellcheck disable=SC1091
  . "$prefix/share/bash-completion/completions/jitrig"
  COMP_WORDS=(jitrig "$@") COMP_CWORD=$#
  _jitrig
  echo "${COMPREPLY[*]}"
}
expect 0 '^targets$' completions ta
expect 0 '^--shard$' completions run --sh
expect 0 '^arm,riscv32 arm,riscv64$' completions run --target arm,ri
expect 0 '^qemu$' completions run --engine = q

mkdir -p user/scenarios
# shellcheck disable=SC2016 # The name is meant to look like code.
cp "$source/scenarios/first-trace.toml" 'user/scenarios/a [b; $(c).toml'
cp "$source/packaging/tests/user.cmake" user/CMakeLists.txt
cp "$source/packaging/tests/user.cpp" user
cmake -S user -B user/build "-DCMAKE_PREFIX_PATH=$prefix" > /dev/null
cmake --build user/build > /dev/null
tests() { ctest --test-dir user/build --no-tests=error --output-on-failure "$@"; }
expect 0 '100% tests passed, 0 tests failed out of 4' tests
expect 0 'Total Tests: 1' tests -N -L aarch64
expect 0 'ppc64le unicorn none \(Skipped\)' tests -L ppc64le

echo '* sparc64 unicorn *' > allowed
JITRIG_ALLOW_UNSUPPORTED=$work/allowed expect 8 'ppc64le unicorn none \(Failed\)' tests -L ppc64le
echo '* ppc64le unicorn *' >> allowed
JITRIG_ALLOW_UNSUPPORTED=$work/allowed expect 0 'Skipped' tests -L ppc64le

echo 'descripton = "a mistake"' > user/scenarios/new.toml
expect 8 'new.toml:1:1' tests -L scenario
