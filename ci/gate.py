"""Uses jitrig on real runtimes as a team's gate, for `ci/runtimes --gate`. See docs/runtimes.md."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RERUNS = 20
MAX_ENTRIES = 19


@contextmanager
def load() -> Iterator[None]:
    """Keeps every core busy."""
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def build_go(programs: Path, folder: Path, is_planted: bool) -> None:
    source = folder / "source"
    source.mkdir(exist_ok=True)
    (source / "go.mod").write_text("module busy\n")
    shutil.copy(programs / "busy.go", source)
    if is_planted:
        shutil.copy(programs / "planted.s", source)
        (source / "planted.go").write_text("package main\nfunc planted()\nfunc init() { planted() }\n")
    subprocess.run(["go", "build", "-buildvcs=false", "-o", "../busy"], cwd=source, check=True)


def plant(published: str, programs: Path, folder: Path) -> list[str]:
    """Returns the options that put a new fault into the next run."""
    if published == "file":
        build_go(programs, folder, is_planted=True)
        return []
    library = folder / "planted.so"
    subprocess.run(["gcc", "-shared", "-fPIC", str(programs / "planted.c"), "-o", str(library)], check=True)
    return ["--env", f"LD_PRELOAD={library}", "--env", f"PLANT={published}"]


class Gate:
    """One baseline, and the command that is held to it."""

    def __init__(self, check: list[str], command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.check = check
        self.command = command
        self.folder = folder
        self.environment = environment

    def run(self, *options: str) -> list[str]:
        """Returns why it failed, or nothing."""
        report = self.folder / "report.json"
        done = subprocess.run([*self.check, "--baseline", "baseline.json", "--json", str(report), *options, "--",
                               *self.command], cwd=self.folder, env={**os.environ, **self.environment},
                              stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode == 0:
            return []
        results = json.loads(report.read_text())["results"] if report.exists() else []
        return [f"{finding['code']} ({finding['severity']}, {finding['pattern']}) in {finding['function']}: "
                f"{finding['message']}" for result in results for finding in result["findings"]
                if not finding["expected"] and finding["severity"] != "warning"] or [done.stderr.decode()[-300:]]

    def try_out(self, published: str, programs: Path) -> tuple[list[str], bool]:
        """Returns the cells of its row, and whether the gate did its job."""
        alarms = [self.run("--update-baseline")]
        entries = len(json.loads((self.folder / "baseline.json").read_text())["findings"])
        with load():
            alarms += [self.run() for _ in range(RERUNS)]
        for alarm in filter(None, alarms):
            print("a run failed:", *alarm[:5], sep="\n  ", file=sys.stderr, flush=True)
        is_caught = any("planted" in reason for reason in self.run(*plant(published, programs, self.folder)))
        cells = [str(entries), f"{alarms[1:].count([])} of {RERUNS}", "fails" if is_caught else "PASSES"]
        return cells, not any(alarms) and is_caught and entries <= MAX_ENTRIES
