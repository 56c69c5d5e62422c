#!/usr/bin/env python3
"""Runs CPython's and libuv's own tests natively and under `jitrig check`, and lists those that differ.

usage: ci/suites.py [--jitrig PATH] [SUITE...]    where SUITE is libuv or one of CPython's test modules
"""
import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SUITES = ["test_os", "test_signal", "test_subprocess", "libuv"]
# The rest of libuv's tests are about the network, and some ask other hosts.
LIBUV_TESTS = re.compile(
    r"(?!.*(addrinfo|nameinfo|tcp|ipc_listen))(spawn|process|signal|we_get_signal|kill|fork|fs|pipe|thread|"
    r"get_|cwd|env|homedir|tmpdir|uname|dlerror|async|timer|tty|stdio|ipc|eintr)")


def run(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace", start_new_session=True)


def python_outcomes(module: str, wrapper: list[str], folder: Path) -> dict[str, str]:
    report = folder / "junit.xml"
    run([*wrapper, "/usr/bin/python3", "-m", "test", "--junit-xml", str(report), module], folder)
    text = report.read_text() if report.exists() else ""  # It has crashed.
    report.unlink(missing_ok=True)
    cases = re.findall(r'<testcase name="([^"]+)"[^>]*?(?:/>|>(.*?)</testcase>)', text, re.S)
    return {name: next((word for word in ("failure", "error", "skipped") if "<" + word in body), "passed")
            for name, body in cases}


def build_libuv() -> Path:
    """Returns the folder of Debian 13's source, with the tests in build/."""
    cache = Path(os.environ.get("JITRIG_CACHE", Path.home() / ".cache/jitrig")) / "suites"
    if not list(cache.glob("libuv1-*/build/uv_run_tests_a")):
        cache.mkdir(parents=True, exist_ok=True)
        subprocess.run(["bash", "-ec", """. "$0"/ci/debian-sources.sh
            echo "deb-src $(debian_sources | grep -m 1 -o '.*/debian/') trixie main" > sources.list
            private_apt "$PWD" update; private_apt "$PWD" source libuv1; cd libuv1-*/
            cmake -B build -G Ninja; ninja -C build uv_run_tests_a""", str(ROOT)],
                       cwd=cache, check=True, stdout=subprocess.DEVNULL)
    return next(cache.glob("libuv1-*/"))


def libuv_outcomes(wrapper: list[str]) -> dict[str, str]:
    source = build_libuv()
    program = str(source / "build/uv_run_tests_a")
    os.environ.update(UV_RUN_AS_ROOT="1", UV_TEST_TIMEOUT_MULTIPLIER="4")
    names = [line.split()[0] for line in run([program, "--list"], source).stdout.splitlines()]
    script = 'for name; do "$0" "$name" > /dev/null 2>&1; echo "outcome $name $?"; done'
    output = run([*wrapper, "sh", "-c", script, program, *filter(LIBUV_TESTS.match, names)], source).stdout
    return dict(re.findall(r"^outcome (\S+) (\d+)$", output, re.M))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jitrig", default=str(ROOT / "build/jitrig"))
    parser.add_argument("suites", nargs="*", default=SUITES)
    options = parser.parse_args()
    subprocess.run([str(ROOT / "ci/install"), 
                    f"package:libpython3.{python_minor()}-testsuite"], check=True)
    differing = 0
    for suite in options.suites:
        with tempfile.TemporaryDirectory() as folder:
            native, checked = (libuv_outcomes(wrapper) if suite == "libuv" else
                               python_outcomes(suite, wrapper, Path(folder))
                               for wrapper in ([], [options.jitrig, "check", "--"]))
        if not native:
            sys.exit(f"{suite}: no test ran")
        names = [name for name in native if native[name] != checked.get(name)]
        print(f"{suite}: {len(names)} of {len(native)} differ", flush=True)
        for name in names:
            print(f"  {name}: {native[name]} natively, {checked.get(name, 'not run')} under check")
        differing += len(names)
    return 1 if differing else 0


def python_minor() -> str:
    return run(["/usr/bin/python3", "-c", "import sys; print(sys.version_info.minor)"], ROOT).stdout.strip()


if __name__ == "__main__":
    sys.exit(main())
