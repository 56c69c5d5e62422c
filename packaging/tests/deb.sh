#!/bin/bash
# shellcheck source=packaging/tests/common.sh
. "$(dirname "$0")/common.sh"
need dpkg-deb dpkg-shlibdeps file

cpack --config "$build/CPackConfig.cmake" -B . -D CPACK_DEBIAN_COMPRESSION_TYPE=zstd > /dev/null
for dependency in gdb-multiarch qemu-user libunicorn libcapstone libdw libglib libmimalloc; do
  expect 0 "$dependency" dpkg-deb --field jitrig_*.deb Depends
done
dpkg-deb --extract jitrig_*.deb root
expect 0 '^1 PASS' root/usr/bin/jitrig run first-trace --target mips --engine unicorn --debugger none
expect 0 'libexec/jitrig/qemu-s390x' dpkg-deb --contents jitrig_*.deb
root/usr/bin/jitrig emit first-trace --target s390x -o first > /dev/null
expect 0 '^PASS' root/usr/bin/jitrig check -- first/guest
expect 0 'jitrig/emit.h' dpkg-deb --contents jitrig_*.deb
