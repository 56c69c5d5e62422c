"""Runs in LLDB's own Python, for lldb.cpp.

Each request is a line of JSON, `[action, argument...]`, and each answer a line that starts with
"answer: " and holds `value` or `refusal`.
"""

import json
import os
from typing import Any, Literal, Sequence

import lldb

Json = Any


class Refusal(Exception):
    pass


def require(error: lldb.SBError) -> None:
    if error.Fail():
        raise Refusal(error.GetCString())


def source_of(line: lldb.SBLineEntry) -> list[Any]:
    return [line.GetFileSpec().fullpath or "", line.GetLine()] if line else ["", 0]


def text_of(value: lldb.SBValue) -> str | None:
    """As GDB prints it."""
    if value.GetError().Fail():
        return None
    if value.GetType().IsPointerType():
        return hex(value.GetValueAsUnsigned())
    return value.GetValue() or "{%s}" % ", ".join("%s = %s" % (each.GetName(), text_of(each)) for each in value)


class Bridge:
    def __init__(self, debugger: lldb.SBDebugger) -> None:
        debugger.SetAsync(False)
        self.debugger = debugger

    def address(self, address: int) -> lldb.SBAddress:
        return self.target.ResolveLoadAddress(address)

    def thread(self) -> lldb.SBThread:
        return self.process.GetSelectedThread()

    def version(self) -> Json:
        return self.debugger.GetVersionString()

    def run_command(self, command: str, folder: str) -> None:
        own_folder, result = os.getcwd(), lldb.SBCommandReturnObject()
        os.chdir(folder)
        self.debugger.GetCommandInterpreter().HandleCommand(command, result)
        os.chdir(own_folder)
        if not result.Succeeded():
            raise Refusal(result.GetError())

    def load(self, guest: str, sysroot: str, is_fixed: bool) -> None:
        self.target = self.debugger.CreateTarget(guest, None, None, False, lldb.SBError())
        if not self.target:
            raise Refusal("LLDB cannot load " + guest)
        if sysroot:
            self.target.AppendImageSearchPath("/", sysroot + "/", lldb.SBError())
        # LLDB finds any other program, and its libraries, by the auxiliary vector, unless it has been placed.
        if is_fixed:
            require(self.target.SetModuleLoadAddress(self.target.GetModuleAtIndex(0), 0))

    def attach(self, url: str) -> None:
        error = lldb.SBError()
        self.process = self.target.ConnectRemote(self.debugger.GetListener(), url, "gdb-remote", error)
        require(error)

    def detach(self) -> None:
        require(self.process.Detach())
        # Unlike GDB, LLDB would keep the JIT objects for its next visit, gone or not.
        for module in self.target.modules[1:]:
            self.target.RemoveModule(module)

    def added(self, breakpoint: lldb.SBBreakpoint) -> Json:
        return [breakpoint.GetID(), [each.GetLoadAddress() for each in breakpoint]]

    def break_on_name(self, name: str) -> Json:
        return self.added(self.target.BreakpointCreateByName(name))

    def break_on_line(self, file: str, line: int) -> Json:
        return self.added(self.target.BreakpointCreateByLocation(file, line))

    def break_on_address(self, address: int) -> Json:
        return self.added(self.target.BreakpointCreateByAddress(address))

    def remove_breakpoint(self, number: int) -> None:
        self.target.BreakpointDelete(number)

    def stop_at_signal(self, name: str) -> None:
        signals = self.process.GetUnixSignals()
        if not signals.SetShouldStop(signals.GetSignalNumberFromName(name), True):
            raise Refusal("LLDB knows no signal " + name)

    def resume(self, motion: str) -> Json:
        error = lldb.SBError()
        if motion == "run":
            error = self.process.Continue()
        elif motion == "step_into":
            self.thread().StepInto(None, lldb.LLDB_INVALID_LINE_NUMBER, error)
        elif motion == "step_over":
            self.thread().StepOver(lldb.eOnlyDuringStepping, error)
        elif motion == "step_instruction":
            self.thread().StepInstruction(False, error)
        else:
            self.thread().StepOut(error)
        require(error)
        return self.stop()

    def stop(self) -> Json:
        if self.process.GetState() == lldb.eStateExited:
            return {"reason": "ended", "status": self.process.GetExitStatus(),
                    "why": self.process.GetExitDescription() or ""}
        thread = self.thread()
        data = [thread.GetStopReasonDataAtIndex(i) for i in range(thread.GetStopReasonDataCount())]
        stop = {"reason": "arrived", "pc": thread.GetFrameAtIndex(0).GetPC()}
        if thread.GetStopReason() == lldb.eStopReasonBreakpoint and data:
            stop.update(reason="breakpoint", breakpoint=min(data[::2]))
        elif thread.GetStopReason() == lldb.eStopReasonSignal:
            name = self.process.GetUnixSignals().GetSignalAsCString(data[0])
            stop.update(reason="signal", signal=name or "signal %d" % data[0], number=data[0])
        return stop

    def backtrace(self, most: int) -> Json:
        frames = []
        for level in range(most):
            frame = self.thread().GetFrameAtIndex(level)
            if not frame:
                break
            frames.append([frame.GetPC(), frame.GetFunctionName() or "",
                           *source_of(frame.GetLineEntry())])
        return frames

    def is_tail_call(self, level: int) -> Json:
        return self.thread().GetFrameAtIndex(level).IsArtificial()

    def is_inlined(self, level: int) -> Json:
        return self.thread().GetFrameAtIndex(level).IsInlined()

    def variables(self, level: int) -> Json:
        frame = self.thread().GetFrameAtIndex(level)
        return [[each.GetName(), text_of(each)] for each in frame.GetVariables(True, True, False, True)]

    def has_register(self, name: str) -> Json:
        return self.thread().GetFrameAtIndex(0).FindRegister(name).IsValid()

    def registers(self, level: int, names: Sequence[str]) -> Json:
        frame = self.thread().GetFrameAtIndex(level)
        order: Literal["big", "little"]
        order = "big" if self.target.GetByteOrder() == lldb.eByteOrderBig else "little"
        def read(name: str) -> str:
            data, error = frame.FindRegister(name).GetData(), lldb.SBError()
            raw = data.ReadRawData(error, 0, data.GetByteSize()) if data.GetByteSize() else None
            return "%0*x" % (2 * len(raw), int.from_bytes(raw, order)) if raw else ""
        return [read(name) for name in names]

    def read_memory(self, address: int, size: int) -> Json:
        error = lldb.SBError()
        data = self.process.ReadMemory(address, size, error)
        require(error)
        return data.hex()

    def knows_function(self, name: str) -> Json:
        return (self.target.FindFunctions(name, lldb.eFunctionNameTypeFull).GetSize() +
                self.target.FindSymbols(name, lldb.eSymbolTypeCode).GetSize()) != 0

    def line_table(self, begin: int, end: int) -> Json:
        rows = []
        while begin < end:
            line = self.address(begin).GetLineEntry()
            rows.append([begin, *source_of(line)])
            begin = max(begin + 1, line.GetEndAddress().GetLoadAddress(self.target) if line else 0)
        return rows

    def list(self, address: int) -> Json:
        line, text = self.address(address).GetLineEntry(), lldb.SBStream()
        self.debugger.GetSourceManager().DisplaySourceLinesWithLineNumbers(
            line.GetFileSpec(), line.GetLine(), 0, 0, "", text)
        return (text.GetData() or "").partition("\t")[2]

    def disassemble(self, address: int) -> Json:
        owner = self.address(address).GetFunction() or self.address(address).GetSymbol()
        if not owner:
            raise Refusal("no function holds the address")
        return [[each.GetAddress().GetLoadAddress(self.target), owner.GetName(),
                 "%s %s" % (each.GetMnemonic(self.target), each.GetOperands(self.target))]
                for each in owner.GetInstructions(self.target)]


def __lldb_init_module(debugger: lldb.SBDebugger, _: object) -> None:
    bridge = Bridge(debugger)
    for request in open(0, "rb", closefd=False):
        action, *arguments = json.loads(request)
        try:
            answer = {"value": getattr(bridge, action)(*arguments)}
        except Exception as problem:
            answer = {"refusal": str(problem)}
        os.write(1, ("\nanswer: " + json.dumps(answer) + "\n").encode())
