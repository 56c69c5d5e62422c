#pragma once

#include <string_view>

namespace jitrig {

/// Runs in LLDB's own Python. Each request is a line of JSON, `[action, argument...]`, and each
/// answer a line that starts with `lldb_answer_mark` and holds `value` or `refusal`.
constexpr std::string_view lldb_bridge = R"python(
import json, os, lldb

class Refusal(Exception):
    pass

def require(error):
    if error.Fail():
        raise Refusal(error.GetCString())

def source_of(line):
    return [line.GetFileSpec().fullpath or "", line.GetLine()] if line else ["", 0]

class Bridge:
    def __init__(self, debugger):
        debugger.SetAsync(False)
        self.debugger = debugger

    def address(self, address):
        return self.target.ResolveLoadAddress(address)

    def thread(self):
        return self.process.GetSelectedThread()

    def version(self):
        return self.debugger.GetVersionString()

    def load(self, guest):
        self.target = self.debugger.CreateTarget(guest, None, None, False, lldb.SBError())
        if not self.target:
            raise Refusal("LLDB cannot load " + guest)
        require(self.target.SetModuleLoadAddress(self.target.GetModuleAtIndex(0), 0))

    def attach(self, url):
        error = lldb.SBError()
        self.process = self.target.ConnectRemote(self.debugger.GetListener(), url, "gdb-remote", error)
        require(error)

    def detach(self):
        require(self.process.Detach())
        # Unlike GDB, LLDB would keep the JIT objects for its next visit, gone or not.
        for module in self.target.modules[1:]:
            self.target.RemoveModule(module)

    def added(self, breakpoint):
        return [breakpoint.GetID(), [each.GetLoadAddress() for each in breakpoint]]

    def break_on_name(self, name):
        return self.added(self.target.BreakpointCreateByName(name))

    def break_on_line(self, file, line):
        return self.added(self.target.BreakpointCreateByLocation(file, line))

    def break_on_address(self, address):
        return self.added(self.target.BreakpointCreateByAddress(address))

    def remove_breakpoint(self, number):
        self.target.BreakpointDelete(number)

    def stop_at_signal(self, name):
        signals = self.process.GetUnixSignals()
        if not signals.SetShouldStop(signals.GetSignalNumberFromName(name), True):
            raise Refusal("LLDB knows no signal " + name)

    def resume(self, motion):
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

    def stop(self):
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

    def backtrace(self, most):
        frames = []
        for level in range(most):
            frame = self.thread().GetFrameAtIndex(level)
            if not frame:
                break
            frames.append([frame.GetPC(), frame.GetFunctionName() or "",
                           *source_of(frame.GetLineEntry())])
        return frames

    def has_register(self, name):
        return self.thread().GetFrameAtIndex(0).FindRegister(name).IsValid()

    def registers(self, level, names):
        frame = self.thread().GetFrameAtIndex(level)
        order = "big" if self.target.GetByteOrder() == lldb.eByteOrderBig else "little"
        def read(name):
            data, error = frame.FindRegister(name).GetData(), lldb.SBError()
            raw = data.ReadRawData(error, 0, data.GetByteSize()) if data.GetByteSize() else None
            return "%0*x" % (2 * len(raw), int.from_bytes(raw, order)) if raw else ""
        return [read(name) for name in names]

    def read_memory(self, address, size):
        error = lldb.SBError()
        data = self.process.ReadMemory(address, size, error)
        require(error)
        return data.hex()

    def knows_function(self, name):
        return (self.target.FindFunctions(name, lldb.eFunctionNameTypeFull).GetSize() +
                self.target.FindSymbols(name, lldb.eSymbolTypeCode).GetSize()) != 0

    def line_table(self, begin, end):
        rows = []
        while begin < end:
            line = self.address(begin).GetLineEntry()
            rows.append([begin, *source_of(line)])
            begin = max(begin + 1, line.GetEndAddress().GetLoadAddress(self.target) if line else 0)
        return rows

    def list(self, address):
        line, text = self.address(address).GetLineEntry(), lldb.SBStream()
        self.debugger.GetSourceManager().DisplaySourceLinesWithLineNumbers(
            line.GetFileSpec(), line.GetLine(), 0, 0, "", text)
        return (text.GetData() or "").partition("\t")[2]

    def disassemble(self, address):
        owner = self.address(address).GetFunction() or self.address(address).GetSymbol()
        if not owner:
            raise Refusal("no function holds the address")
        return [[each.GetAddress().GetLoadAddress(self.target), owner.GetName(),
                 "%s %s" % (each.GetMnemonic(self.target), each.GetOperands(self.target))]
                for each in owner.GetInstructions(self.target)]

def __lldb_init_module(debugger, _):
    bridge = Bridge(debugger)
    for request in open(0, "rb", closefd=False):
        action, *arguments = json.loads(request)
        try:
            answer = {"value": getattr(bridge, action)(*arguments)}
        except Exception as problem:
            answer = {"refusal": str(problem)}
        os.write(1, ("\nanswer: " + json.dumps(answer) + "\n").encode())
)python";

constexpr std::string_view lldb_answer_mark = "answer: ";

} // namespace jitrig
