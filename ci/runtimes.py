#!/usr/bin/env python3
"""Installs real runtimes, checks each as it ships, and prints a table. See docs/runtimes.md.

  ci/runtimes [--quick | --gate] [NAME...]

--quick takes only the runtimes that start within a second or two and come from Debian. The status is
1 if a verdict is not the expected one. --gate records a baseline for larger workloads instead, which
must then pass reruns on a busy machine, and fail a planted fault.
"""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from gate import Gate, build_go

ROOT = Path(__file__).resolve().parent.parent
JITRIG = ROOT / "build" / "jitrig"
PROGRAMS = ROOT / "benchmarks" / "programs"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "jitrig" / "runtimes"


@dataclass(frozen=True)
class Runtime:
    name: str
    command: str  # Globs are expanded in the first word. {p} is the folder of programs.
    published: str  # How at least one checked function must have come to be known
    finds: str = ""  # A finding's code that must be among the errors; none of them if empty
    may_find: tuple[str, ...] = ()
    debian: tuple[str, ...] = ()
    conda: str = ""
    options: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    is_quick: bool = False
    has_arm64: bool = False
    on_arm64: tuple[str, ...] = ()  # Further codes that it may have there
    architecture: str = "amd64"  # With the release after a slash, where it is not the system's


CHAIN = ("frame-skipped", "frame-lost")
BY_CHAIN = ("--unwinder", "frame-pointer")
RUNTIMES = [
    Runtime("cpython", "/bin/python3.14 -X perf_jit {p}/hot.py", "jitdump", conda="python=3.14"),
    Runtime("cpython-arm64", "/usr/bin/python3.13 -X perf_jit {p}/hot.py", "jitdump", debian=("python3.13",),
            architecture="arm64/trixie", on_arm64=("fde-outside-code", "wrong-eh-frame-hdr", "missing-rows",
                                                   "missing-rule", "wrong-cfa", "wrong-rule", "wrong-slot")),
    Runtime("cpython-jit", "/bin/python3.14 {p}/hot.py", "unpublished", "frame-lost", CHAIN,
            conda="python=3.14", options=BY_CHAIN, environment={"PYTHON_JIT": "1"}),
    Runtime("node", "/usr/bin/node --perf-prof --perf-prof-unwinding-info --allow-natives-syntax {p}/hot.js",
            "jitdump", "wrong-cfa", (*CHAIN, "wrong-rule"), debian=("nodejs",), has_arm64=True,
            on_arm64=("missing-rule",)),
    Runtime("openjdk", "/usr/lib/jvm/java-*-openjdk-*/bin/java -XX:+UnlockDiagnosticVMOptions "
            "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer -Xbatch -cp . Hot",
            "perf-map", "frame-skipped", CHAIN, debian=("default-jdk-headless",), has_arm64=True),
    Runtime("erlang", "/usr/lib/erlang/erts-*/bin/beam.smp -JPperf true -- -root {root}/usr/lib/erlang "
            "-bindir {bin} -progname erl -- -home . -- -noshell -s erlang halt",
            "jitdump", "frame-lost", (*CHAIN, "broken-list"), debian=("erlang-base",),
            environment={"BINDIR": "{bin}"}, has_arm64=True),
    Runtime("julia", "/bin/julia {p}/hot.jl", "register-frame", conda="julia"),
    Runtime("php", "/usr/bin/php[0-9]* -n -dextension_dir={extensions} -dzend_extension=opcache "
            "-dopcache.enable_cli=1 -dopcache.jit=function -dopcache.jit_buffer_size=16M "
            "-dopcache.jit_debug=0x10 -dopcache.file_update_protection=0 {p}/hot.php",
            "perf-map", "frame-skipped", CHAIN, debian=("php-cli",), is_quick=True, has_arm64=True),
    Runtime("postgresql", "/usr/lib/postgresql/*/bin/postgres --single -D data -c jit_above_cost=0 postgres",
            "register-frame", debian=("postgresql",), has_arm64=True, on_arm64=("wrong-cfa",)),
    Runtime("luajit", "/usr/bin/luajit {p}/hot.lua", "register-frame", "unusable-table",
            debian=("luajit",), is_quick=True, has_arm64=True),
    Runtime("pcre2", "/bin/grep -cP (ca|do)+[tg] words", "unpublished", "frame-lost", CHAIN,
            debian=("grep",), options=BY_CHAIN, is_quick=True, has_arm64=True),
    Runtime("javascriptcore", "/usr/bin/jsc {p}/busy.js", "unpublished", "frame-skipped", CHAIN,
            debian=("libjavascriptcoregtk-4.0-bin",), options=BY_CHAIN),
    Runtime("spidermonkey", "/usr/bin/js[0-9]*[0-9] {p}/busy.js", "unpublished", "frame-lost", CHAIN,
            debian=("libmozjs-102-dev",), options=BY_CHAIN),
    Runtime("mono", "/usr/bin/mono --jitmap Hot.exe", "perf-map", "frame-skipped", CHAIN,
            debian=("mono-runtime", "mono-mcs")),
    Runtime("ruby", "/bin/ruby --yjit --yjit-perf {p}/hot.rb", "perf-map", conda="ruby"),
    Runtime("pypy", "/usr/bin/pypy3 {p}/interpreter.py", "unpublished", "frame-lost", CHAIN,
            debian=("pypy3",), options=BY_CHAIN),
    Runtime("guile", "/usr/bin/guile-3.0 --no-auto-compile {p}/hot.scm", "unpublished", "frame-skipped", CHAIN,
            debian=("guile-3.0",), options=BY_CHAIN),
]


def with_workload(name: str, old: str, new: str) -> Runtime:
    runtime = next(each for each in RUNTIMES if each.name == name)
    return replace(runtime, command=runtime.command.replace(old, new))


GATED = [
    with_workload("cpython", "hot.py", "interpreter.py"),
    with_workload("node", "--allow-natives-syntax {p}/hot.js", "{p}/app.js"),
    with_workload("openjdk", "-Xbatch -cp . Hot", "-cp . App"),
    with_workload("erlang", "-s erlang halt", "-s busy main"),
    Runtime("go", "./busy", "file", debian=("golang-go",), options=("--function", "*")),
]


def run(command: list[str], **how: object) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **how)  # type: ignore[call-overload]


def install(runtime: Runtime) -> Path:
    """Returns the folder that stands for / in its command."""
    if runtime.conda:
        root = CACHE / re.sub(r"\W", "", runtime.conda)
        if not (root / "conda-meta").exists():
            run(["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", str(root),
                 runtime.conda])
        return root
    if "/" not in runtime.architecture:  # The host's build prepares the inputs.
        run([str(ROOT / "ci" / "install"), *(f"package:{name}" for name in runtime.debian)])
    if runtime.architecture == "amd64":
        return Path("/")
    root = CACHE / f"{runtime.debian[0]}-{runtime.architecture.replace('/', '-')}"
    run([str(ROOT / "ci" / "unpack-debian"), runtime.architecture, str(root), *runtime.debian])
    return root


def prepare(runtime: Runtime, helpers: Path, folder: Path) -> list[str]:
    """Writes its inputs. Returns the words that must come before any command that runs it."""
    (folder / "words").write_text("cat\ndog\nbird\n" * 100)
    (folder / "input").write_text("select sum(n * 3 + 1) from generate_series(1, 100000) n\n")
    if runtime.name.startswith("openjdk"):
        run(["javac", "-d", str(folder), str(PROGRAMS / "Hot.java"), str(PROGRAMS / "App.java")])
    if runtime.name == "erlang":
        run(["erlc", str(PROGRAMS / "busy.erl")], cwd=folder)
    if runtime.name == "mono":
        run(["mcs", "-out:Hot.exe", str(PROGRAMS / "Hot.cs")], cwd=folder)
    if runtime.name == "go":
        build_go(PROGRAMS, folder, is_planted=False)
    if not runtime.name.startswith("postgresql"):
        return []
    as_user = ["unshare", "--user"] if os.geteuid() == 0 else []  # It refuses to run as root.
    run([*as_user, str(helpers / "initdb"), "--no-sync", "data"], cwd=folder, stderr=subprocess.DEVNULL)
    return as_user


def cpu_seconds(command: list[str], folder: Path, environment: dict[str, str]) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    with (folder / "input").open() as text:
        status = subprocess.run(command, cwd=folder, env={**os.environ, **environment}, stdin=text,
                                capture_output=True, check=False, timeout=1200).returncode
    if status < 0:  # Its time would say nothing.
        sys.exit(f"runtimes: signal {-status} killed {' '.join(command)}")
    return spent() - before


def remove_perf_files(older: set[Path]) -> None:
    """Runtimes leave these in /tmp. Only new ones, of processes that have ended, can be ours."""
    for path in perf_files() - older:
        if not Path("/proc", re.sub(r"\D", "", path.name)).exists():
            path.unlink()


def perf_files() -> set[Path]:
    return {*Path("/tmp").glob("perf-[0-9]*.map"), *Path("/tmp").glob("jit-[0-9]*.dump")}


@dataclass(frozen=True)
class Launch:
    root: Path
    before: list[str]  # See `prepare`.
    command: list[str]
    environment: dict[str, str]


def set_up(runtime: Runtime, folder: Path) -> Launch:
    root = install(runtime)
    first, *rest = runtime.command.split()
    program = sorted(root.glob(first[1:]))[-1] if first.startswith("/") else folder / first
    # Plain QEMU cannot start another architecture's helpers, so they are the host's.
    helpers = (sorted(Path("/").glob(first.lstrip("./"))) or [program])[-1].parent
    places = {"p": PROGRAMS, "root": root, "bin": helpers,
              "extensions": next(root.glob("usr/lib/php/[0-9]*[0-9]/opcache.so"), root).parent}
    command = [str(program), *(word.format(**places) for word in rest)]
    environment = {name: value.format(**places) for name, value in runtime.environment.items()}
    return Launch(root, prepare(runtime, helpers, folder), command, environment)


def try_gate(runtime: Runtime, folder: Path) -> tuple[list[str], bool]:
    launch = set_up(runtime, folder)
    older = perf_files()
    gate = Gate([str(JITRIG), "check", *runtime.options], launch.command, folder, launch.environment)
    cells, has_held = gate.try_out(runtime.published, PROGRAMS)
    remove_perf_files(older)
    return [runtime.name, *cells], has_held


def measure(runtime: Runtime, folder: Path) -> tuple[list[str], bool]:
    """Returns its row of the table, and whether the verdict is the expected one."""
    launch = set_up(runtime, folder)
    root, before, command, environment = launch.root, launch.before, launch.command, launch.environment
    is_foreign = runtime.architecture != "amd64"
    qemu = ROOT / "build" / "bundled-qemu" / ("qemu-aarch64" if is_foreign else "qemu-x86_64")
    older = perf_files()
    alone = cpu_seconds([*before, str(qemu), *(["-L", str(root)] if is_foreign else []), *command], folder, environment)
    checked = cpu_seconds([*before, str(JITRIG), "check", "--json", "report.json", *runtime.options,
                           *(["--sysroot", str(root)] if is_foreign else []), "--", *command], folder, environment)
    remove_perf_files(older)
    result = json.loads((folder / "report.json").read_text())["results"][0]
    ran = [function for function in result["functions"] if function["instructions"] != 0]
    ways = {way for function in ran for way in function["published"]}
    errors = {finding["code"] for finding in result["findings"] if finding["severity"] != "warning"}
    # Another port of a runtime has other faults, or none.
    due = set() if is_foreign else {runtime.finds} - {""}
    allowed = {runtime.finds, *runtime.may_find, *(runtime.on_arm64 if is_foreign else ())}
    is_expected = result["status"] in ("PASS", "FAIL") and runtime.published in ways and due <= errors <= allowed
    verdict = result["status"] + ("" if is_expected else " (not as expected)")
    return [runtime.name, ", ".join(sorted(ways)), str(len(ran)), verdict, ", ".join(sorted(errors)) or result["reason"],
            f"{checked:.1f} s", f"{checked / alone:.1f}"], is_expected


def main(words: list[str]) -> int:
    is_gate = "--gate" in words
    on_arm64 = [replace(runtime, name=runtime.name + "-arm64", architecture="arm64", is_quick=False)
                for runtime in RUNTIMES if runtime.has_arm64]
    runtimes = GATED if is_gate else RUNTIMES + on_arm64
    names = [word for word in words if word not in ("--quick", "--gate")]
    if unknown := set(names) - {runtime.name for runtime in runtimes}:
        print(f"ci/runtimes: there is no runtime {min(unknown)}; they are", *(each.name for each in runtimes), file=sys.stderr)
        return 2
    columns = (["Runtime", "Entries", "Reruns that pass", "A planted fault"] if is_gate else
               ["Runtime", "Published", "Functions", "Verdict", "Errors", "CPU time", "Times QEMU's"])
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    status = 0
    for runtime in runtimes:
        if (names and runtime.name not in names) or ("--quick" in words and not runtime.is_quick):
            continue
        if runtime.conda and not shutil.which("micromamba"):
            row = [runtime.name, "UNSUPPORTED: micromamba is missing"]
        else:
            with tempfile.TemporaryDirectory() as folder:
                row, is_expected = (try_gate if is_gate else measure)(runtime, Path(folder))
            status |= not is_expected
        print("|", " | ".join(row), "|", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
