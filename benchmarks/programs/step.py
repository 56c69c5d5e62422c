"""What one would do without jitrig: step GDB, and compare the caller's registers at each step."""

import gdb


def step(count: int, names: list[str]) -> int:
    changes = 0
    before: list[gdb.Value] = []
    for _ in range(count):
        gdb.execute("stepi", to_string=True)
        caller = gdb.newest_frame().older()
        now = [caller.read_register(name) for name in names]
        changes += sum(bool(old != new) for old, new in zip(before, now))
        before = now
    return changes
