#!/usr/bin/env python3
"""Runs the manual's examples, and fails if one no longer prints what the page shows.

  ci/examples.py JITRIG [PAGE...]        by default README.md and docs/*.md

An example is a block that opens with "```console checked". Its lines that start with "$ " are
commands, continued by a backslash, and the lines after each are an excerpt of its output. "..."
stands for any text within a line, and on a line of its own for any lines. Spacing does not count.

Each page gets a fresh folder, which looks like the source tree with JITRIG in build/. A block
that opens with "```LANGUAGE file=NAME" is written there.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```\w+ (?:checked|file=(?P<file>\S+))\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Example:
    line: int
    command: str
    shown: list[str] = field(default_factory=list)


def examples_in(text: str, first_line: int) -> list[Example]:
    examples: list[Example] = []
    for number, line in enumerate(text.splitlines(), first_line):
        if examples and examples[-1].command.endswith("\\"):
            examples[-1].command += "\n" + line
        elif line.startswith("$ "):
            examples.append(Example(number, line[2:]))
        elif examples:
            examples[-1].shown.append(line)
        else:
            raise ValueError(f"{number}: an example must start with a command")
    return examples


def single_spaced(lines: list[str]) -> list[str]:
    return [" ".join(line.split()) for line in lines if line.strip()]


def is_excerpt(shown: list[str], output: str) -> bool:
    pattern = "".join(r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
                      for line in single_spaced(shown))
    return re.search("^" + pattern, "\n".join(single_spaced(output.splitlines())) + "\n", re.MULTILINE) is not None


def holds(example: Example, page: Path, folder: Path) -> bool:
    """A command that shows no output must succeed. One that does may report a fault, with status 1."""
    run = subprocess.run(["bash", "-c", example.command], cwd=folder, stdin=subprocess.DEVNULL, timeout=300,
                         env={**os.environ, "PATH": f"{folder}/build:{os.environ['PATH']}"},
                         stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if is_excerpt(example.shown, run.stdout) if example.shown else run.returncode == 0:
        return True
    print(f"{page}:{example.line}: $ {example.command}", "The page shows:", *example.shown,
          f"It exits with {run.returncode}, and prints:", run.stdout, sep="\n")
    return False


def check_page(page: Path, jitrig: Path, folder: Path) -> list[bool]:
    for name in ("benchmarks", "emitters", "examples", "scenarios"):
        (folder / name).symlink_to(SOURCE / name)
    (folder / "build").symlink_to(jitrig.parent)
    text = page.read_text()
    verdicts = []
    for block in BLOCK.finditer(text):
        if block["file"]:
            (folder / block["file"]).write_text(block["text"])
        else:
            first_line = text.count("\n", 0, block.start("text")) + 1
            verdicts += [holds(example, page, folder) for example in examples_in(block["text"], first_line)]
    return verdicts


def main(words: list[str]) -> int:
    jitrig = shutil.which(words[0]) if words else None
    if jitrig is None:
        print(__doc__, file=sys.stderr)
        return 2
    verdicts = []
    for page in map(Path, words[1:]) if words[1:] else [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]:
        with tempfile.TemporaryDirectory() as folder:
            try:
                verdicts += check_page(page, Path(jitrig).resolve(), Path(folder))
            except (OSError, ValueError, subprocess.TimeoutExpired) as error:
                print(f"ci/examples.py: {page}: {error}", file=sys.stderr)
                return 2
    print(f"{sum(verdicts)} of {len(verdicts)} examples hold")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
