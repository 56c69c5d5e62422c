#include "harness/repro/script.hpp"

#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace jitrig::repro {
namespace {

constexpr std::string_view lldb_functions = R"py(
target = lldb.debugger.GetSelectedTarget()
process = target.GetProcess()
lldb.debugger.SetAsync(False)
for name in ("SIGALRM", "SIGILL", "SIGSEGV", "SIGBUS", "SIGFPE"):
    process.GetUnixSignals().SetShouldStop(process.GetUnixSignals().GetSignalNumberFromName(name), False)
calls = {}
level = caller = 0


def say(text):
    os.write(1, (text + "\n").encode())


def frame(index):
    return process.GetSelectedThread().GetFrameAtIndex(index)


def registers(index):
    found = {}
    for names in [("sp",)] + SAVED:
        known = [name for name in names if frame(0).FindRegister(name)]
        if known:
            found[names[0]] = frame(index).FindRegister(known[0]).GetValueAsUnsigned()
    return found


def run_to(address, passes):
    """Continues to an address, after passing it that many times."""
    breakpoint = target.BreakpointCreateByAddress(address)
    breakpoint.SetIgnoreCount(passes)
    process.Continue()
    target.BreakpointDelete(breakpoint.GetID())
    if frame(0).GetPC() != address:
        say("The guest did not stop at %#x." % address)
        os._exit(0)


def note_call(number):
    """At a callee's first instruction, keeps what its caller must get back."""
    calls[number] = registers(0)
    calls[number]["sp"] += PUSHED_BY_CALL


def begin_stop(heading):
    say(heading)
    for index in range(32):
        if frame(index):
            say("#%-2d %#x in %s" % (index, frame(index).GetPC(), frame(index).GetFunctionName() or "??"))


def say_symbol(number):
    symbol = frame(0).GetSymbol()
    offset = frame(0).GetPC() - symbol.GetStartAddress().GetLoadAddress(target)
    say("stop %d: %s%s in section" % (number, symbol.GetName(), " + %d" % offset if offset else ""))


def say_line(number):
    line = frame(0).GetLineEntry()
    say("stop %d: Line %d of %s" % (number, line.GetLine(), line.GetFileSpec()))


def compare(name, found, expected):
    if found != expected:
        say("WRONG: %s of caller %d is %#x, but was %#x" % (name, caller, found, expected))


def to_caller(address):
    """Goes to the next real frame, which must resume there, unless that is 0."""
    global level, caller
    while frame(level).IsInlined():
        level += 1
    level += 1
    caller += 1
    if address:
        compare("pc", frame(level).GetPC() if frame(level) else 0, address)


def compare_call(number):
    for name, value in registers(level).items() if frame(level) else []:
        compare(name, value, calls[number][name])

)py";

} // namespace

ScriptDialect lldb_dialect(const Guest& guest) {
  const Abi& abi = guest.target->abi;
  const std::vector<RemoteRegister>& remotes = guest.target->engines().registers;
  std::vector<std::string> saved;
  // LLDB takes the other kinds for caller-saved.
  for (const Register& reg : abi.registers) {
    const auto remote = std::ranges::find(remotes, reg.dwarf, &RemoteRegister::dwarf);
    if (reg.callee_saved && reg.kind == RegisterClass::integer && remote != remotes.end()) {
      saved.push_back(fmt::format(R"(("{}", "{}"))", reg.name, remote->name));
    }
  }
  return {.preamble = fmt::format(
              "# Holds what LLDB says of each caller to what that caller had when it made its "
              "call.\nimport os\n\nimport lldb\n\nSAVED = [{}]\nPUSHED_BY_CALL = {}\n{}",
              join(saved, ", "), abi.pushed_by_call(), lldb_functions),
          .run_to = "\nrun_to({:#x}, {})",
          .note_call = "note_call({})",
          .begin_stop = R"(begin_stop("{}"))",
          .say_symbol = "say_symbol({})",
          .say_line = "say_line({})",
          .begin_callers = "level = caller = 0",
          .to_caller = "to_caller({:#x})",
          .compare_call = "compare_call({})",
          .end = "\nsay(\"{}\")"};
}

} // namespace jitrig::repro
