#!/usr/bin/env bash
# ci/repeat.py accepts runs that agree, and names each kind of difference.
# shellcheck source=packaging/tests/common.sh
. "$(dirname "$0")/../packaging/tests/common.sh"
need python3

repeat() { "$source/ci/repeat.py" --runs 2 --output out "$@"; }
cell=(-- first-trace --target x86_64 --engine unicorn --debugger none)

expect 0 '2 runs gave identical verdicts' repeat --jitrig "$build/jitrig" "${cell[@]}"
cp out/run-1.json real.json
expect 2 'no verdict \(status 4\)' repeat --jitrig "$build/jitrig" "${cell[@]}" --filter no-such-cell
expect 2 'no verdict \(status 0\)' repeat --jitrig true
expect 2 'no-such-program' repeat --jitrig ./no-such-program
expect 2 'at least 2' repeat --runs 1

# Replays the real report. In the second run, the Python statement in CHANGE alters it first.
cat > replay << 'END'
#!/usr/bin/env python3
import json, os, sys
report, status = json.load(open("real.json")), 0
results = report["results"]
path = sys.argv[sys.argv.index("--json") + 1]
if path.endswith("run-2.json"):
    exec(os.environ["CHANGE"])
with open(path, "w") as file:
    json.dump(report, file)
sys.exit(status)
END
chmod +x replay
changed() { CHANGE=$1 repeat --jitrig ./replay; }

expect 0 'identical' changed 'results[0]["seconds"] += 1'
expect 1 "x86_64 unicorn none: status was 'PASS', and is 'TIMEOUT'" changed 'results[0]["status"] = "TIMEOUT"'
expect 1 'reason was' changed 'results[0]["reason"] = "slow"'
expect 1 'instructions_checked was' changed 'results[0]["instructions_checked"] -= 1'
for field in findings failures unchecked; do
  expect 1 "$field was" changed "results[0]['$field'].append('more')"
done
expect 1 'not in both runs' changed 'results.pop()'
expect 1 'exit status was 0, and is 1' changed 'status = 1'
expect 2 'have one name' changed 'results.append(results[0])'
