#include "harness/repro/gdb_script.hpp"

#include "harness/support/text.hpp"
#include "targets/engine_binding.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::repro {
namespace {

/// A frame's row shows in its caller's registers, and a call site's one frame further out.
constexpr std::size_t frames_with_registers = 2;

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

/// Through the caller of the outermost generated frame.
std::span<const RecordedCaller> compared_callers(const Checkpoint& stop) {
  std::size_t count = 1;
  for (std::size_t index = 0; index < stop.callers.size(); ++index) {
    const guest::BuiltFunction* function = stop.callers[index].function;
    if (function != nullptr && function->role == guest::Role::jit) {
      count = index + 2;
    }
  }
  if (stop.table_is_wrong) {
    count = std::max(count, frames_with_registers);
  }
  return std::span(stop.callers).first(std::min(count, stop.callers.size()));
}

class ScriptWriter {
public:
  ScriptWriter(const Guest& guest, const Recording& recording)
      : trace_(recording.trace), flush_(flush_command(guest)),
        script_{std::string(preamble) + register_commands(*guest.target) + flush_} {}

  GdbScript write(std::span<const Checkpoint> stops) {
    for (const Checkpoint& stop : stops) {
      std::size_t depth = 0;
      for (const RecordedCaller& caller : compared_callers(stop)) {
        if (depth++ < frames_with_registers && caller.called_at) {
          calls_.emplace(*caller.called_at, calls_.size() + 1);
        }
      }
    }
    auto call = calls_.begin();
    for (const Checkpoint& stop : stops) {
      for (; call != calls_.end() && call->first <= stop.moment; ++call) {
        run_to(call->first);
        script_.commands += fmt::format("note_call $call{}\n", call->second);
      }
      run_to(stop.moment);
      examine(stop, static_cast<std::size_t>(&stop - stops.data()) + 1);
    }
    script_.commands += fmt::format("\nframe 0\necho {}\\n\n", script_end);
    return std::move(script_);
  }

private:
  void run_to(Moment moment) {
    if (moment == now_) {
      return;
    }
    const auto between = std::span(trace_).subspan(now_ + 1, moment - now_ - 1);
    script_.commands += fmt::format("\nrun_to {:#x} {}\n", trace_[moment],
                                    std::ranges::count(between, trace_[moment]));
    now_ = moment;
  }

  void examine(const Checkpoint& stop, std::size_t number) {
    script_.commands += fmt::format("{}echo {}{}\\n\nbacktrace\n",
                                    flush_.empty() ? "" : "flush_windows\n", stop_heading, number);
    if (stop.function->role == guest::Role::jit) {
      expect_place(*stop.function, trace_[stop.moment] - stop.function->address, number);
    }
    script_.commands += "set $caller = 0\n";
    std::size_t depth = 0;
    for (const RecordedCaller& caller : compared_callers(stop)) {
      script_.commands +=
          fmt::format("to_caller {:#x}\n", caller.function != nullptr ? caller.resumes_at : 0);
      if (depth++ < frames_with_registers && caller.called_at) {
        script_.commands += fmt::format("compare_call $call{}\n", calls_.at(*caller.called_at));
      }
    }
  }

  void expect(std::size_t number, std::string_view command, const std::string& answer) {
    script_.commands += fmt::format("echo stop {}:\\040\n{}\n", number, command);
    script_.expected_output += fmt::format("stop {}: {}\n", number, answer);
  }

  void expect_place(const guest::BuiltFunction& function, std::uint64_t offset,
                    std::size_t number) {
    // GDB makes up its own name for the code behind a function descriptor.
    if (printable(function.name) == function.name && !function.descriptor) {
      expect(number, "info symbol $pc",
             function.name + (offset == 0 ? "" : fmt::format(" + {}", offset)) + " in section");
    }
    const auto after = std::ranges::upper_bound(function.lines, offset, {}, &emit::Line::at);
    if (after != function.lines.begin() && !function.instruction_offsets.empty()) {
      expect(number, "info line *$pc", fmt::format("Line {} of", std::prev(after)->line));
    }
  }

  const std::vector<Address>& trace_;
  std::string flush_;
  GdbScript script_;
  std::map<Moment, std::size_t> calls_;
  Moment now_ = 0;
};

} // namespace

GdbScript write_gdb_script(const Guest& guest, const Recording& recording,
                           std::span<const Checkpoint> stops) {
  return ScriptWriter(guest, recording).write(stops);
}

} // namespace jitrig::repro
