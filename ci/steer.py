"""For GDB's `source`: steers a function onto a path that it does not take, and asks for the caller there.

ci/confirm.py sets `file`, `start` and `offset`, which name an instruction, and `text`, the address of that file's
.text. It prints "wrong" if GDB does not give the caller that the function was entered with.
"""

import re
from pathlib import Path

import gdb

BRANCH = re.compile(r"j|b|call|ret")
SPARC_RETURN = re.compile(r"rett|return")  # Its delay slot can be reached only through it.


def caller() -> int:
    try:
        older = gdb.newest_frame().older()
        return int(older.pc()) if older else 0
    except gdb.error:
        return 0


def setting(name: str) -> gdb.Value:
    value = gdb.convenience_variable(name)
    assert value is not None
    return value


def output_of(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def load_bias(file: Path) -> int:
    if file.name.startswith("ld"):
        # On i386, GDB finds no library through QEMU's stub.
        bias = int(re.findall(r"AT_BASE .* (0x\w+)", output_of("info auxv"))[0], 16)
        gdb.execute(f"add-symbol-file {file} -o {bias}")
        return bias
    gdb.execute("set stop-on-solib-events 1")
    listed = re.compile(rf"^(0x\w+) .*/{re.escape(file.name.split('.')[0])}\.so", re.MULTILINE)
    while not listed.search(output_of("info sharedlibrary")):
        gdb.execute("continue")
    gdb.execute("set stop-on-solib-events 0")
    return int(listed.findall(output_of("info sharedlibrary"))[0], 16) - int(setting("text"))


def steer() -> None:
    start = load_bias(Path(setting("file").string())) + int(setting("start"))
    gdb.execute(f"tbreak *{start}")
    gdb.execute("continue")
    true_caller = caller()

    # The frame is built before the first branch, or in its delay slot.
    cpu = gdb.newest_frame().architecture()
    while not BRANCH.match(str(cpu.disassemble(gdb.newest_frame().pc())[0]["asm"])):
        gdb.execute("stepi")
    wrong = start + int(setting("offset"))
    before = cpu.disassemble(start, wrong - 1)[-1]
    gdb.execute(f"tbreak *{wrong}")
    gdb.execute(f"jump *{before['addr'] if SPARC_RETURN.match(str(before['asm'])) else wrong}")
    print("wrong" if gdb.newest_frame().pc() == wrong and true_caller not in (0, caller()) else "right")


steer()
