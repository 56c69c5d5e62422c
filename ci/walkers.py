#!/usr/bin/env python3
"""Walks real unwinders over a real C++ program on each of Debian's CPUs, and prints a table.

  ci/walkers.py [ARCHITECTURE...]

The program is Debian's Ninja, planning a small build. See docs/real-readers.md.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples" / "walkers"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "jitrig" / "walkers"

# Debian 12 has no RISC-V port.
TRIPLES = {"amd64": "x86_64-linux-gnu", "i386": "i686-linux-gnu", "arm64": "aarch64-linux-gnu",
           "armhf": "arm-linux-gnueabihf", "ppc64el": "powerpc64le-linux-gnu", "mipsel": "mipsel-linux-gnu",
           "mips64el": "mips64el-linux-gnuabi64", "s390x": "s390x-linux-gnu", "riscv64/trixie": "riscv64-linux-gnu"}


@dataclass(frozen=True)
class Walker:
    name: str
    package: str
    library: str  # A glob within the package's root; it is loaded first.
    function: str = "walk"
    adapter: str = "libgcc.c"


WALKERS = [
    Walker("libgcc", "libgcc-s1", "**/libgcc_s.so.1"),
    Walker("LLVM 19", "libunwind-19", "usr/lib/llvm-19/lib/libunwind.so.1"),
    Walker("nongnu", "libunwind8", "usr/lib/*/libunwind.so.8", function="unw_backtrace"),
    Walker("Abseil", "libabsl-dev", "usr/lib/*/libabsl_stacktrace.so", adapter="abseil.cc"),
]


def unpack(architecture: str, walker: Walker) -> Path | None:
    root = CACHE / f"{walker.package}-{architecture.replace('/', '-')}"
    command = [str(ROOT / "ci" / "unpack-debian"), architecture, str(root), "ninja-build", walker.package]
    return root if subprocess.run(command, capture_output=True, check=False).returncode == 0 else None


def summarise(result: dict[str, list[dict[str, str]]], report: str) -> str:
    counts = re.search(r"agrees with execution in (\d+) of (\d+) ", report)
    codes = sorted({finding["code"].removeprefix("walker-") for finding in result["findings"] if finding["real_reader"]})
    right = f"{int(counts[1]):,} of {int(counts[2]):,}" if counts else "None"
    return right + (": " + ", ".join(code.removesuffix("-caller") for code in codes) if codes else "")


def walk(architecture: str, walker: Walker, folder: Path) -> str:
    root = unpack(architecture, walker)
    if root is None:
        return "Not shipped"
    library = next(root.glob(walker.library))
    compiler = TRIPLES[architecture] + ("-g++" if walker.adapter.endswith(".cc") else "-gcc")
    subprocess.run([compiler, "-O2", "-shared", "-fPIC", "-funwind-tables", "-fno-omit-frame-pointer", "-idirafter",
                    str(root / "usr" / "include"), str(EXAMPLES / walker.adapter), "-o", "adapter.so"], cwd=folder, check=True)
    (folder / "build.ninja").write_text("rule r\n  command = touch $out\nbuild a: r\nbuild b: r a\n")
    report = ROOT / "build" / "walkers" / f"{root.name}.json"
    report.parent.mkdir(exist_ok=True)
    subprocess.run([str(ROOT / "build" / "jitrig"), "check", "--json", str(report), "--sysroot", str(root),
                    "--module", "ninja", "--walker", walker.function, "--env", f"LD_PRELOAD={library}:./adapter.so",
                    "--", str(root / "usr" / "bin" / "ninja"), "-n"], cwd=folder, capture_output=True, check=False)
    result = json.loads(report.read_text())["results"][0]
    is_whole = result["status"] in ("PASS", "FAIL") and result["program"]["exit_status"] == 0
    return summarise(result, " ".join(result["confirmed"])) if is_whole else f"{result['status']}: {result['reason']}"


def main(names: list[str]) -> int:
    if unknown := set(names) - set(TRIPLES):
        print(f"ci/walkers.py: {min(unknown)} is none of", *TRIPLES, file=sys.stderr)
        return 2
    print("| Debian's port |", " | ".join(walker.name for walker in WALKERS), "|\n" + "|---" * (len(WALKERS) + 1) + "|")
    for architecture in names or TRIPLES:
        with tempfile.TemporaryDirectory() as folder:
            cells = [walk(architecture, walker, Path(folder)) for walker in WALKERS]
        print("|", architecture, "|", " | ".join(cells), "|", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
