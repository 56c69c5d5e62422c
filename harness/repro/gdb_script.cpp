#include "harness/repro/script.hpp"

#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::repro {
namespace {

constexpr std::string_view preamble =
    R"(# Holds what GDB says of each caller to what that caller had when it made its call.
set pagination off
set confirm off
set width 0
set language c
set print demangle off
set print asm-demangle off
set backtrace limit 32
handle SIGALRM SIGILL SIGSEGV SIGBUS SIGFPE nostop noprint pass

# run_to ADDRESS PASSES: continues to an address, after passing it that many times.
define run_to
  tbreak *$arg0
  ignore $bpnum $arg1
  continue
  if (unsigned long long) $pc != $arg0
    echo The guest did not stop at $arg0.\n
    quit
  end
end

# compare NAME FOUND EXPECTED
define compare
  if $arg1 != $arg2
    printf "WRONG: $arg0 of caller %d is %#llx, but was %#llx\n", $caller, $arg1, $arg2
  end
end

# to_caller ADDRESS: selects the next frame, which must resume there, unless that is 0.
define to_caller
  set $caller = $caller + 1
  set $inner_pc = $pc
  set $inner_sp = $sp
  up-silently
  # An inlined function shares both with its container.
  while $pc == $inner_pc && $sp == $inner_sp
    up-silently
  end
  if $arg0
    set $found = (unsigned long long) $pc
    compare pc $found $arg0
  end
end
)";

struct ScriptRegister {
  std::string name{};
  std::string value{}; ///< An expression for its preserved bits.
  /// The vector register that GDB may unwind in its place.
  std::string vector{};
};

/// A cast to an array gives the bits of a floating-point or vector register in any version of GDB.
std::string floating_bits(const Abi& abi, const Register& reg, const RemoteRegister& remote) {
  const unsigned parts = remote.bits / 8U / reg.size;
  return fmt::format("(unsigned long long) ((unsigned {}[{}]) ${})[{}]",
                     reg.size == 8 ? "long long" : "int", parts, remote.name,
                     abi.byte_order == ByteOrder::big ? parts - 1 : 0);
}

std::vector<ScriptRegister> saved_registers(const Target& target) {
  std::vector<ScriptRegister> list;
  const std::vector<RemoteRegister>& remotes = target.engines().registers;
  for (const Register& reg : target.abi.registers) {
    const auto remote = std::ranges::find(remotes, reg.dwarf, &RemoteRegister::dwarf);
    if (!reg.callee_saved || remote == remotes.end()) {
      continue;
    }
    const std::uint64_t bits = reg.preserved_bits & low_bits(reg.size * 8U);
    std::string value = reg.kind == RegisterClass::floating
                            ? floating_bits(target.abi, reg, *remote)
                            : "(unsigned long long) $" + reg.name;
    if (bits != ~std::uint64_t{0}) {
      value += fmt::format(" & {:#x}", bits);
    }
    list.push_back({reg.name, std::move(value), remote->enclosing_vector});
  }
  return list;
}

std::string register_commands(const Target& target) {
  const std::string sp =
      fmt::format("(unsigned long long) $sp & {:#x}", low_bits(target.abi.address_size * 8U));
  std::string note = fmt::format("  set $arg0_sp = ({}) + {}\n", sp, target.abi.pushed_by_call());
  std::string compare = fmt::format("  set $found = {}\n  compare sp $found $arg0_sp\n", sp);
  for (const auto& [name, value, vector] : saved_registers(target)) {
    note += fmt::format("  set $arg0_{} = {}\n", name, value);
    compare += fmt::format("  set $found = {}\n", value);
    if (!vector.empty()) {
      compare += fmt::format("  if $found != $arg0_{0} && !$_isvoid(${1})\n"
                             "    set $found = ((unsigned long long[2]) ${1})[0]\n  end\n",
                             name, vector);
    }
    compare += fmt::format("  compare {0} $found $arg0_{0}\n", name);
  }
  return fmt::format("\n# note_call CALL: at a callee's first instruction, keeps what its caller "
                     "must get back.\ndefine note_call\n{}end\n\n"
                     "# compare_call CALL: holds the selected frame to that.\n"
                     "define compare_call\n{}end\n",
                     note, compare);
}

/// Borrows the instruction from the guest's own code. Empty where there are no windows.
std::string flush_command(const Guest& guest) {
  const EngineBinding& binding = guest.target->engines();
  const Bytes& flush = binding.flush_windows;
  for (const guest::BuiltFunction& function : guest.functions) {
    const auto found = std::ranges::search(function.code, flush);
    if (found.empty() || function.role == guest::Role::jit) {
      continue;
    }
    Address next = function.address + static_cast<Address>(found.begin() - function.code.begin());
    std::string divert;
    std::string come_back;
    for (const RemoteRegister& counter : binding.registers) {
      if (counter.type == "code_ptr") {
        // Assigning to one of them can leave GDB in another frame.
        divert += fmt::format("  select-frame 0\n  set $old_{0} = ${0}\n  set ${0} = {1:#x}\n",
                              counter.name, next);
        come_back += fmt::format("  select-frame 0\n  set ${0} = $old_{0}\n", counter.name);
        next += flush.size();
      }
    }
    return fmt::format("\n# A kernel writes the register windows to the stack at a stop; QEMU does "
                       "not.\ndefine flush_windows\n{}  stepi\n{}  select-frame 0\nend\n",
                       divert, come_back);
  }
  return {};
}

} // namespace

ScriptDialect gdb_dialect(const Guest& guest) {
  const std::string flush = flush_command(guest);
  return {.preamble = std::string(preamble) + register_commands(*guest.target) + flush,
          .run_to = "\nrun_to {:#x} {}",
          .note_call = "note_call $call{}",
          .begin_stop =
              std::string(flush.empty() ? "" : "flush_windows\n") + "echo {}\\n\nbacktrace",
          .say_symbol = "echo stop {}:\\040\ninfo symbol $pc",
          .say_line = "echo stop {}:\\040\ninfo line *$pc",
          .begin_callers = "set $caller = 0",
          .to_caller = "to_caller {:#x}",
          .compare_call = "compare_call $call{}",
          .end = "\nframe 0\necho {}\\n"};
}

} // namespace jitrig::repro
