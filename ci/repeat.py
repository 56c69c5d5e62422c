#!/usr/bin/env python3
"""Repeats `jitrig run`, and fails when a verdict differs from the first run's.

Exits with 0 when all runs agree, 1 when one differs, and 2 when a run proves nothing.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

BUILD = Path(__file__).resolve().parent.parent / "build"
NAME_FIELDS = ("scenario", "target", "engine", "debugger")
VERDICT_FIELDS = ("status", "reason", "instructions_checked", "findings", "failures", "unchecked")


@dataclass
class Run:
    exit_status: int
    seconds: float
    cells: dict[str, dict[str, Any]]


def give_up(message: str) -> NoReturn:
    print(f"ci/repeat.py: {message}", file=sys.stderr)
    sys.exit(2)


def run_once(command: list[str], stem: Path) -> Run:
    report, log = stem.with_suffix(".json"), stem.with_suffix(".log")
    report.unlink(missing_ok=True)
    start = time.monotonic()
    with log.open("wb") as output:
        status = subprocess.call(
            [*command, "--json", str(report), "--artifacts", str(stem)],
            stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    seconds = time.monotonic() - start
    # Runs that check nothing, or break alike, would agree.
    if status not in (0, 1) or not report.exists():
        give_up(f"jitrig gave no verdict (status {status}); see {log}")
    results = json.loads(report.read_bytes())["results"]
    cells = {" ".join(result[field] for field in NAME_FIELDS): result for result in results}
    if len(cells) != len(results):
        give_up(f"two cells in {report} have one name, so they cannot be matched")
    return Run(status, seconds, cells)


def differences(first: Run, later: Run) -> list[str]:
    lines = [f"{name}: not in both runs" for name in sorted(first.cells.keys() ^ later.cells.keys())]
    for name in sorted(first.cells.keys() & later.cells.keys()):
        for field in VERDICT_FIELDS:
            before, after = first.cells[name][field], later.cells[name][field]
            if before != after:
                lines.append(f"{name}: {field} was {before!r:.200}, and is {after!r:.200}")
    if first.exit_status != later.exit_status:
        lines.append(f"the exit status was {first.exit_status}, and is {later.exit_status}")
    return lines


def summary(run: Run) -> str:
    statuses = Counter(cell["status"] for cell in run.cells.values())
    counts = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
    instructions = sum(cell["instructions_checked"] for cell in run.cells.values())
    return f"exit {run.exit_status}, {counts}, {instructions} instructions, {run.seconds:.0f} s"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="by default 20")
    parser.add_argument("-j", dest="jobs", default="8", help="cells at a time; by default 8")
    parser.add_argument("--jitrig", default=str(BUILD / "jitrig"), help="the program")
    parser.add_argument("--output", type=Path, default=BUILD / "repeat", help="keeps each run's report and log")
    parser.add_argument("arguments", nargs="*", help="for `jitrig run`, after --")
    options = parser.parse_args()
    if options.runs < 2:
        parser.error("--runs must be at least 2")
    return options


def main() -> int:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    command = [options.jitrig, "run", "-j", options.jobs, *options.arguments]
    first: Run | None = None
    differing = 0
    for number in range(1, options.runs + 1):
        run = run_once(command, options.output / f"run-{number}")
        first = first or run
        lines = differences(first, run)
        differing += bool(lines)
        print(f"run {number}: {summary(run)}", *lines, sep="\n  ", flush=True)
    if differing:
        print(f"{differing} of {options.runs} runs differ from the first")
        return 1
    print(f"{options.runs} runs gave identical verdicts")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        give_up(str(error))
