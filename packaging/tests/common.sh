# shellcheck shell=bash disable=SC2034
# Sourced by each test, whose first argument is jitrig's build folder.
set -euo pipefail

build=$1
source=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset JITRIG_ALLOW_UNSUPPORTED

# The library as one unoptimised file, which is the quickest to compile.
quick_build=(-DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON -DJITRIG_WERROR=ON)

need() {
  for program in "$@"; do
    if ! command -v "$program" > /dev/null; then
      echo "skipped: $program is not installed"
      exit 77
    fi
  done
}

# expect STATUS PATTERN COMMAND...
expect() {
  local wanted=$1 pattern=$2 status=0 output
  shift 2
  output=$("$@" 2>&1) || status=$?
  if [[ $status != "$wanted" ]] || ! grep -Eq -- "$pattern" <<< "$output"; then
    printf '%s\n%s\nexpected status %s and /%s/; the status was %s\n' \
      "$*" "$output" "$wanted" "$pattern" "$status"
    exit 1
  fi
}
