#!/usr/bin/env python3
"""Has real readers confirm each error that `check --function '*'` gives for a C hello world and a C++ throw.

  ci/confirm.py [-v] [TRIPLE...]

Prints a table, and then each error that no reader confirms; -v prints every error but the missing rows.
The status is 1 if there is one. See docs/real-readers.md.
"""

import glob
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JITRIG = Path(__file__).resolve().parent.parent / "build" / "jitrig"
TRIPLES = ["x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf", "powerpc-linux-gnu",
           "powerpc64-linux-gnu", "powerpc64le-linux-gnu", "mips-linux-gnu", "mipsel-linux-gnu",
           "mips64el-linux-gnuabi64", "riscv64-linux-gnu", "s390x-linux-gnu", "sparc64-linux-gnu"]
PROGRAMS = {
    "hello.c": '#include <stdio.h>\nint main(void) { puts("hello"); }\n',
    "throw.cc": "volatile int sink;\nstruct Guard { ~Guard() { sink = 1; } };\n"
                "[[gnu::noinline]] void thrower(int n) { Guard guard; if (n) throw n; }\n"
                "int main(int argc, char**) { try { thrower(argc - 1); thrower(argc); } catch (int) {} }\n",
}
# A walker runs only between `main` and `exit`, so this does there what others do before and after.
LATE_PROGRAM = ("#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\n"
                'int main(void) { puts("hello"); return !dlopen("libstdc++.so.6", RTLD_LAZY) || fcloseall(); }\n')
READERS = {"libgcc": ["--walker", "backtrace"], "GDB": ["--debugger", "gdb", "--lockstep"]}
STEERED, UNCONFIRMED = "GDB, steered", "Not confirmed"
COLUMNS = ["readelf", *READERS, STEERED, UNCONFIRMED]


@dataclass(frozen=True)
class Error:
    file: str
    start: int  # Of the function, in the file
    offsets: tuple[int, ...]
    code: str
    message: str
    is_static: bool

    @staticmethod
    def of(finding: dict[str, Any]) -> "Error":
        file, _, start = finding["place"].rpartition("+")
        return Error(file, int(start, 16), tuple(finding["offsets"]), finding["code"], finding["message"], finding["static"])

    def is_like(self, other: "Error") -> bool:
        """A message may have numbers that depend on the caller."""
        return ((self.file, self.start, self.code) == (other.file, other.start, other.code)
                and not set(self.offsets).isdisjoint(other.offsets))

    def __str__(self) -> str:
        return f"{self.file}+{self.start:#x}+{self.offsets[0]:#x}: {self.code}: {self.message}"


def errors_in(program: Path, *options: str) -> list[dict[str, Any]]:
    report = program.with_suffix(".json")
    subprocess.run([JITRIG, "check", "--json", report, *options, "--", program], capture_output=True, check=False)
    result = json.loads(report.read_text())["results"][0]
    if result["status"] == "TIMEOUT" or result["program"]["exit_status"] != 0:
        sys.exit(f"{program.name} {' '.join(options[:3])}: {result['reason']}")
    return [finding for finding in result["findings"] if finding["severity"] != "warning"]


def confirmed_by(reader: str, program: Path, errors: list[Error]) -> list[Error]:
    if not errors:
        return []
    chosen = {f"--function={glob.escape(error.file)}+{error.start:#x}" for error in errors}
    findings = errors_in(program, *READERS[reader], *sorted(chosen))
    # A reader that loses a function's caller under right rows too proves nothing there.
    unread = {finding["place"] for finding in findings
              if finding["real_reader"] and not finding["registers"] and finding["severity"] == "async"}
    confirmed = [Error.of(finding) for finding in findings if finding["place"] not in unread
                 and any(trial.startswith("confirmed") for trial in finding["trials"])]
    return [error for error in errors if any(map(error.is_like, confirmed))]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def described_ranges(triple: str, file: Path) -> list[range]:
    """What readelf finds an FDE for, or an entry of .ARM.exidx that can be unwound."""
    frames = output_of(f"{triple}-readelf", "-wN", "--debug-dump=frames", file)
    ranges = [range(int(first, 16), int(end, 16)) for first, end in re.findall(r" FDE .* pc=(\w+)\.\.(\w+)", frames)]
    entries = re.findall(r"^(0x\w+)(?: <.*>)?: (.*)", output_of(f"{triple}-readelf", "--unwind", file), re.MULTILINE)
    ends = [int(start, 16) for start, _ in entries[1:]] + [sys.maxsize]
    return ranges + [range(int(start, 16), end) for (start, how), end in zip(entries, ends) if "cantunwind" not in how]


def find_file(triple: str, program: Path, name: str) -> Path:
    # The host's own libraries are used if it has the program's loader.
    loader = Path(re.findall(r"interpreter: (.*)]", output_of(f"{triple}-readelf", "-l", program))[0])
    folders = [program.parent, *([loader.resolve().parent] if loader.exists() else Path("/usr", triple).glob("lib*"))]
    return next(folder / name for folder in folders if (folder / name).exists())


def misleads_steered_gdb(triple: str, program: Path, error: Error) -> bool:
    """For a library's error on a path that did not run."""
    file = find_file(triple, program, error.file)
    sysroot = f"/usr/{triple}" if file.is_relative_to(f"/usr/{triple}") else "/"
    text = re.findall(r" \.text +\w+ +(\w+)", output_of(f"{triple}-readelf", "-SW", file))[0]
    cpu = triple.split("-")[0].replace("i686", "i386").replace("powerpc", "ppc")
    socket = program.with_suffix(".socket")
    socket.unlink(missing_ok=True)
    commands = [f"set sysroot {sysroot}", f"target remote {socket}", f'set $file = "{file}"', f"set $text = 0x{text}",
                f"set $start = {error.start}", f"set $offset = {error.offsets[0]}",
                f"source {Path(__file__).with_name('steer.py')}"]
    with subprocess.Popen([f"qemu-{cpu}", "-L", sysroot, "-g", socket, program], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as qemu:
        while not socket.exists() and qemu.poll() is None:
            time.sleep(0.01)
        said = subprocess.run(["gdb-multiarch", "-nx", "-batch", program, *(f"-ex={each}" for each in commands), "-ex=kill"],
                              capture_output=True, text=True, check=False).stdout
        qemu.kill()
    return "wrong" in said.splitlines()


def confirm_missing_rows(triple: str, program: Path, errors: list[Error]) -> set[Error]:
    described = {name: described_ranges(triple, find_file(triple, program, name))
                 for name in {error.file for error in errors}}
    return {error for error in errors
            if not any(error.start + offset in each for offset in error.offsets for each in described[error.file])}


def build(triple: str, source: Path, text: str) -> Path:
    source.write_text(text)
    output_of(triple + ("-g++" if source.suffix == ".cc" else "-gcc"), "-O2", source, "-o", source.with_suffix(""))
    return source.with_suffix("")


def confirm(triple: str, folder: Path) -> dict[Error, str]:
    """The column of each error. One that both programs give in a library counts once."""
    late = build(triple, folder / "late.c", LATE_PROGRAM)
    columns: dict[Error, str] = {}
    for name, text in PROGRAMS.items():
        program = build(triple, folder / name, text)
        errors = [error for error in map(Error.of, errors_in(program, "--function", "*")) if error not in columns]
        missing = [error for error in errors if error.code == "missing-rows"]
        columns |= dict.fromkeys(confirm_missing_rows(triple, program, missing), "readelf")
        for reader, walked in (("libgcc", program), ("libgcc", late), ("GDB", program)):
            left = [error for error in errors if error not in columns and not error.is_static]
            columns |= dict.fromkeys(confirmed_by(reader, walked, left), reader)
        columns |= {error: STEERED if error.is_static and misleads_steered_gdb(triple, program, error) else UNCONFIRMED
                    for error in errors if error not in columns}
    return columns


def main(words: list[str]) -> int:
    triples = [word for word in words if word != "-v"]
    if unknown := set(triples) - set(TRIPLES):
        print(f"ci/confirm.py: {min(unknown)} is none of", *TRIPLES, file=sys.stderr)
        return 2
    print("| Compiler | Errors |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 2) + "|")
    lines = []
    status = 0
    for triple in triples or TRIPLES:
        if not shutil.which(f"{triple}-g++"):
            print(f"| {triple} | UNSUPPORTED: its g++ is missing |")
            continue
        with tempfile.TemporaryDirectory() as folder:
            columns = confirm(triple, Path(folder))
        counts = Counter(columns.values())
        print(f"| {triple} | {len(columns)} |", " | ".join(str(counts[column]) for column in COLUMNS), "|", flush=True)
        lines += [f"{triple}: {error} [{column}]" for error, column in columns.items()
                  if column == UNCONFIRMED or ("-v" in words and column != "readelf")]
        status |= counts[UNCONFIRMED] != 0
    print("", *lines, sep="\n")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
