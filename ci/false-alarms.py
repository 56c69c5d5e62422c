#!/usr/bin/env python3
"""Two measures of the static check's false alarms. See docs/oracle.md.

  ci/false-alarms.py executed [--sysroot=FOLDER] LIBRARY... -- PROGRAM [ARGUMENT...]
      Lists the libraries' static findings at instructions that the program proves right, and
      exits 1 if there are any.
  ci/false-alarms.py survey FILE...
      Lints the files, and prints a few findings of each kind, to be read against the code.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from typing import Any

JITRIG = Path(__file__).resolve().parent.parent / "build" / "jitrig"
SHOWN_OF_EACH_KIND = 20

Json = dict[str, Any]


def results_of(*arguments: str) -> list[Json]:
    command = [str(JITRIG), arguments[0], "--json", "-", *arguments[1:]]
    ran = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return list(json.loads(ran.stdout)["results"]) if ran.stdout else []


def lint(file: str) -> list[Json]:
    return [finding for result in results_of("dump", "--lint", file) for finding in result["findings"]]


def describe(file: str, finding: Json, offsets: list[int]) -> str:
    places = ",".join(hex(offset) for offset in offsets[:3])
    return f"{file} {finding['function']}+{places}: {finding['message']}"


def measure_executed(words: list[str], program: list[str]) -> int:
    options = [word for word in words if word.startswith("--")]
    refuted = 0
    for library in (word for word in words if word not in options):
        name = Path(library).resolve().name
        ran = results_of("check", *options, "--module", name, "--", *program)[0]
        if ran["instructions_checked"] == 0:
            sys.exit(f"{name}: {ran['reason']}")
        checked = {one["name"]: one for one in ran["functions"] if one["instructions"] != 0}
        wrong = {(one["function"], at) for one in ran["findings"] for at in one["offsets"]}
        static = [finding for finding in lint(library) if finding["static"]]
        for finding in static:
            # `dump` names a function that has no symbol by its address alone.
            address = re.search(r"0x[0-9a-f]+", finding["function"])
            function = checked.get(finding["function"]) or checked.get(f"{name}+{address and address[0]}")
            proved = [
                at
                for at in finding["offsets"]
                if function and at not in function["unchecked_offsets"] and (function["name"], at) not in wrong
            ]
            if proved:
                refuted += 1
                print(describe(name, finding, proved))
        print(f"{name}: {len(checked)} functions ran; {len(static)} static findings")
    print(f"{refuted} refuted by execution")
    return int(refuted != 0)


def survey(files: list[str]) -> int:
    kinds: dict[str, list[str]] = defaultdict(list)
    with ThreadPoolExecutor(cpu_count()) as pool:
        for file, findings in zip(files, pool.map(lint, files)):
            for finding in findings:
                kind = f"{finding['severity']} {finding['code']}"
                kinds[kind].append(describe(file, finding, finding["offsets"]))
    for kind, lines in sorted(kinds.items()):
        print(f"{len(lines)} {kind}")
        for line in lines[:: max(1, len(lines) // SHOWN_OF_EACH_KIND)]:
            print("   ", line)
    return 0


def main(words: list[str]) -> int:
    if words[:1] == ["survey"]:
        return survey(words[1:])
    if words[:1] == ["executed"] and "--" in words:
        split = words.index("--")
        return measure_executed(words[1:split], words[split + 1 :])
    print(__doc__, file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
