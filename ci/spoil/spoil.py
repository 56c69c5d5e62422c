#!/usr/bin/env python3
"""Spoils rows and frame links in real JITs, and counts how many `jitrig check` names. See docs/runtimes.md.

  ci/spoil/spoil.py [SEEDS] [NAME...]

The status is 1 if a spoiled instruction ran and was not named, or if a control run names one that was left alone.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.insert(0, str(HERE.parent))
import runtimes  # noqa: E402

# Each has more functions than the program that ci/runtimes gives it.
COMMANDS = {
    "node": "--perf-prof --perf-prof-unwinding-info --allow-natives-syntax {here}/many.js",
    "cpython": "-X perf_jit -c __import__('fractions')",
    "julia": "{here}/many.jl",
    "openjdk": "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer -Xbatch "
               "-XX:TieredStopAtLevel=1 -agentpath:{spoiler} -cp . Many",
}


@dataclass(frozen=True)
class Spoil:
    function: range
    wrong: int  # The address of the first instruction that it makes wrong
    bytes_before: bytes


def read_spoils(log: Path) -> list[Spoil]:
    spoils = []
    for line in log.read_text().splitlines():
        start, size, wrong, before = line.split(" ")
        spoils.append(Spoil(range(int(start, 16), int(start, 16) + int(size, 16)), int(wrong, 16),
                            bytes.fromhex(before)))
    return spoils


def spoils_that_ran(spoils: list[Spoil], trace: Path) -> list[Spoil]:
    """By QEMU's own log of the blocks that it translated, which owes nothing to the oracle."""
    by_address = {spoil.wrong: spoil for spoil in spoils}
    ran = set()
    for block in re.finditer(r"^0x(\w+): *\n((?:OBJD-T: \w+\n)+)", trace.read_text(errors="replace"), re.MULTILINE):
        start, code = int(block[1], 16), bytes.fromhex(block[2].replace("OBJD-T:", ""))
        for address in by_address.keys() & range(start, start + len(code)):
            if code[:address - start].endswith(by_address[address].bytes_before):
                ran.add(by_address[address])
    return sorted(ran, key=lambda spoil: spoil.wrong)


def blamed_places(result: dict[str, Any]) -> set[tuple[int, int]]:
    """The function and the instruction of each error, as addresses."""
    starts: dict[str, list[int]] = {}
    for function in result["functions"]:
        starts.setdefault(function["name"], []).append(int(function["start"], 16))
    return {(start, start + offset)
            for finding in result["findings"] if finding["severity"] != "warning"
            for start in starts.get(finding["function"], []) for offset in finding["offsets"]}


def trial(command: list[str], folder: Path, settings: list[str]) -> tuple[list[Spoil], list[Spoil]]:
    """Returns the spoils that ran, and those of them that were not named."""
    log, trace, report = folder / "spoils", folder / "trace", folder / "report.json"
    log.write_text("")
    options = [word for setting in (f"SPOIL_LOG={log}", *settings) for word in ("--env", setting)]
    older = runtimes.perf_files()
    subprocess.run([str(runtimes.JITRIG), "check", "--json", str(report), *options, "--", *command], cwd=folder,
                   env={**os.environ, "QEMU_LOG": "in_asm", "QEMU_LOG_FILENAME": str(trace)},
                   capture_output=True, check=False)
    runtimes.remove_perf_files(older)
    result = json.loads(report.read_text())["results"][0]
    if result["program"]["exit_status"] != 0:
        sys.exit(f"spoil.py: {command[0]} failed: {result['reason']}")
    blamed = blamed_places(result)
    ran = spoils_that_ran(read_spoils(log), trace)
    # A link is not due until the prologue has ended, so any later instruction of the function will do.
    return ran, [spoil for spoil in ran if not any(
        start in spoil.function and (address == spoil.wrong or (spoil.bytes_before and address > spoil.wrong))
        for start, address in blamed)]


def measure(name: str, seeds: int, folder: Path) -> bool:
    runtime = next(runtime for runtime in runtimes.RUNTIMES if runtime.name == name)
    program = sorted(runtimes.install(runtime).glob(runtime.command.split()[0][1:]))[-1]
    spoiler = folder / "spoiler.so"
    flags, settings = [], [f"LD_PRELOAD={spoiler}"]
    if name == "openjdk":
        headers = program.parent.parent / "include"
        flags, settings = ["-DFOR_JAVA", f"-I{headers}", f"-I{headers}/linux"], []
        runtimes.run(["javac", "-d", str(folder), str(HERE / "Many.java")])
    runtimes.run(["gcc", "-O1", "-shared", "-fPIC", *flags, str(HERE / "spoiler.c"), "-o", str(spoiler)])
    command = [str(program), *COMMANDS[name].format(here=HERE, spoiler=spoiler).split()]

    total, missed = 0, []
    for seed in range(1, seeds + 1):
        ran, unnamed = trial(command, folder, [*settings, f"SPOIL_SEED={seed}"])
        total += len(ran)
        missed += unnamed
    alone, unnamed = trial(command, folder, [*settings, "SPOIL_SEED=1", "SPOIL_NOTHING=1"])
    print(f"| {name} | {total} | {total - len(missed)} | {len(alone) - len(unnamed)} of {len(alone)} |", flush=True)
    for spoil in missed:
        print(f"not named: {spoil.function.start:#x}+{spoil.wrong - spoil.function.start:#x}", file=sys.stderr)
    return total != 0 and not missed and len(unnamed) == len(alone)


def main(words: list[str]) -> int:
    seeds = int(words.pop(0)) if words and words[0].isdigit() else 2
    if unknown := set(words) - set(COMMANDS):
        print(f"spoil.py: there is no runtime {min(unknown)}; they are", *COMMANDS, file=sys.stderr)
        return 2
    print("| Runtime | Spoiled, and ran | Named | Named when left alone |\n|---|---|---|---|")
    status = 0
    for name in words or COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            status |= not measure(name, seeds, Path(folder))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
