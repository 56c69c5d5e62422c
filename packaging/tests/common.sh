# shellcheck shell=bash disable=SC2034
# Sourced by each test, whose first argument is jitrig's build folder.
set -euo pipefail

build=$1
source=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset JITRIG_ALLOW_UNSUPPORTED JITRIG_SAMPLE

# The library as one unoptimised file, which is the quickest to compile.
quick_build=(-DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON -DJITRIG_WERROR=ON)

# Whether the list in JITRIG_ALLOW_SKIPS, if there is one, lets this script skip for the reason in $1.
may_skip() {
  local file reason
  [[ -n ${JITRIG_ALLOW_SKIPS:-} ]] || return 0
  while read -r file reason || [[ -n $file ]]; do
    # shellcheck disable=SC2053 # They are globs.
    if [[ ${0##*/} == $file && $1 == $reason ]]; then
      return 0
    fi
  done < "$JITRIG_ALLOW_SKIPS"
  return 1
}

need() {
  for program in "$@"; do
    if command -v "$program" > /dev/null; then
      continue
    elif may_skip "$program is not installed"; then
      echo "skipped: $program is not installed"
      exit 77
    fi
    echo "$JITRIG_ALLOW_SKIPS does not allow this skip: ${0##*/} $program is not installed"
    exit 1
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
