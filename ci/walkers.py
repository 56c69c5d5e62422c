#!/usr/bin/env python3
"""Walks real unwinders over a real C++ program on each of Debian's CPUs, and prints a table.

  ci/walkers.py [ARCHITECTURE...]

The program is Debian's Ninja, planning a small build. Where that has no tables, or there is no such
package, it is built from Debian's source. See docs/real-readers.md.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples" / "walkers"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "jitrig" / "walkers"


@dataclass(frozen=True)
class Port:
    name: str  # With the release after a slash, where Debian 12 has no such port
    triple: str
    lacks_tables: bool = False  # Its Ninja has none between calls, or none at all.
    is_cross_only: bool = False  # The archive has only a cross compiler's libraries for it.
    needs_clang: bool = False
    llvm: int = 19  # The latest release whose libunwind it has, if it has any


PORTS = [
    Port("amd64", "x86_64-linux-gnu"),
    Port("i386", "i686-linux-gnu"),
    Port("arm64", "aarch64-linux-gnu"),
    Port("ppc64el", "powerpc64le-linux-gnu"),
    Port("s390x", "s390x-linux-gnu"),
    Port("riscv64/trixie", "riscv64-linux-gnu"),
    Port("loong64/forky", "loongarch64-linux-gnu", needs_clang=True),
    Port("armel", "arm-linux-gnueabi", lacks_tables=True),
    Port("armhf", "arm-linux-gnueabihf", lacks_tables=True),
    Port("mipsel", "mipsel-linux-gnu", lacks_tables=True),
    Port("mips64el", "mips64el-linux-gnuabi64", lacks_tables=True, llvm=15),
    Port("mips", "mips-linux-gnu", is_cross_only=True),
    Port("powerpc", "powerpc-linux-gnu", is_cross_only=True),
    Port("ppc64", "powerpc64-linux-gnu", is_cross_only=True),
    Port("sparc64", "sparc64-linux-gnu", is_cross_only=True),
]


@dataclass(frozen=True)
class Walker:
    name: str
    package: str
    library: str  # A glob within the package's root; it is loaded first.
    function: str = "walk"
    adapter: str = "libgcc.c"


WALKERS = [
    Walker("libgcc", "libgcc-s1", "**/libgcc_s.so.1"),
    Walker("LLVM", "libunwind-{llvm}", "usr/lib/llvm-*/lib/libunwind.so.1"),
    Walker("nongnu", "libunwind8", "usr/lib/*/libunwind.so.8", function="unw_backtrace"),
    Walker("Abseil", "libabsl-dev", "usr/lib/*/libabsl_stacktrace.so", adapter="abseil.cc"),
]


def unpack(port: Port, walker: Walker) -> Path | None:
    """Returns a sysroot that has the walker, if Debian ships one."""
    if port.is_cross_only:
        return Path("/usr", port.triple) if walker.package == "libgcc-s1" else None
    root = CACHE / f"{walker.package}-{port.name.replace('/', '-')}"
    headers = ["g++"] if port.needs_clang and walker.adapter.endswith(".cc") else []
    ran = subprocess.run([str(ROOT / "ci" / "unpack-debian"), port.name, str(root), "ninja-build", walker.package, *headers],
                         capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"}, check=False)
    if ran.returncode != 0 and not re.search(f"locate package {walker.package}|'{walker.package}' has no", ran.stderr):
        sys.exit(ran.stderr)
    return root if ran.returncode == 0 else None


def build_ninja(port: Port) -> Path:
    """From Debian's source, with the most exact tables that the compiler has."""
    source, program = CACHE / "ninja-source", CACHE / f"ninja-{port.name}" / "ninja"
    if not source.exists():
        subprocess.run(["bash", "-ec", '. "$0"; fetch_source_package "$1.apt" ninja-build; dpkg-source -q -x "$1".apt/*.dsc "$1"',
                        ROOT / "ci" / "debian-sources.sh", source], check=True)
    if not program.exists():
        program.parent.mkdir(exist_ok=True)
        # One unit compiles fastest, but this file's private names clash with another's.
        apart = source / "src" / "deps_log.cc"
        unit = "".join(f'#include "{path}"\n' for path in sorted(source.glob("src/*.cc"))
                       if path != apart and not re.search(r"test|bench|win32|browse|\.in\.", path.name))
        subprocess.run([f"{port.triple}-g++", "-O1", "-w", "-DNDEBUG", "-D_FILE_OFFSET_BITS=64", "-Wno-psabi",
                        "-fasynchronous-unwind-tables", apart, "-xc++", "-", "-o", program],
                       input=unit, text=True, check=True)
    return program


def build_adapter(port: Port, walker: Walker, root: Path, folder: Path) -> None:
    compiler = (["clang-19", f"--target={port.triple}", f"--sysroot={root}", "-fuse-ld=lld", "-nostdlib"]
                if port.needs_clang else [f"{port.triple}-gcc"])
    subprocess.run([*compiler, "-O2", "-shared", "-fPIC", "-funwind-tables", "-fno-omit-frame-pointer", "-idirafter",
                    str(root / "usr" / "include"), str(EXAMPLES / walker.adapter), "-o", "adapter.so"], cwd=folder, check=True)


def summarise(result: dict[str, list[dict[str, str]]], report: str) -> str:
    counts = re.search(r"agrees with execution in (\d+) of (\d+) ", report)
    codes = sorted({finding["code"].removeprefix("walker-") for finding in result["findings"] if finding["real_reader"]})
    right = f"{int(counts[1]):,} of {int(counts[2]):,}" if counts else "None"
    return right + (": " + ", ".join(code.removesuffix("-caller") for code in codes) if codes else "")


def walk(port: Port, walker: Walker, folder: Path) -> str:
    walker = replace(walker, package=walker.package.format(llvm=port.llvm))
    root = unpack(port, walker)
    if root is None:
        return "Not shipped"
    library = next(root.glob(walker.library))
    program = build_ninja(port) if port.lacks_tables or port.is_cross_only else root / "usr" / "bin" / "ninja"
    build_adapter(port, walker, root, folder)
    (folder / "build.ninja").write_text("rule r\n  command = touch $out\nbuild a: r\nbuild b: r a\n")
    report = ROOT / "build" / "walkers" / f"{walker.package}-{port.name.replace('/', '-')}.json"
    report.parent.mkdir(exist_ok=True)
    report.unlink(missing_ok=True)
    # On ARM, nongnu's would otherwise search the files for .debug_frame at each step.
    only_exidx = ["--env", "UNW_ARM_UNWIND_METHOD=4"]
    ran = subprocess.run([str(ROOT / "build" / "jitrig"), "check", "--json", str(report), "--sysroot", str(root), *only_exidx,
                          "--module", "ninja", "--walker", walker.function, "--env", f"LD_PRELOAD={library}:./adapter.so",
                          "--", str(program), "-n"], cwd=folder, capture_output=True, text=True, check=False)
    if not report.exists():
        sys.exit(ran.stderr)
    result = json.loads(report.read_text())["results"][0]
    is_whole = result["status"] in ("PASS", "FAIL") and result["program"]["exit_status"] == 0
    return summarise(result, " ".join(result["confirmed"])) if is_whole else f"{result['status']}: {result['reason']}"


def main(names: list[str]) -> int:
    ports = {port.name: port for port in PORTS}
    if unknown := set(names) - set(ports):
        print(f"ci/walkers.py: {min(unknown)} is none of", *ports, file=sys.stderr)
        return 2
    print("| Debian's port |", " | ".join(walker.name for walker in WALKERS), "|\n" + "|---" * (len(WALKERS) + 1) + "|")
    for name in names or ports:
        with tempfile.TemporaryDirectory() as folder:
            cells = [walk(ports[name], walker, Path(folder)) for walker in WALKERS]
        print("|", name, "|", " | ".join(cells), "|", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
