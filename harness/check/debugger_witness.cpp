#include "harness/check/debugger_witness.hpp"

#include "harness/check/halted_process.hpp"
#include "harness/debugger/callers.hpp"
#include "harness/engine/remote/server.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <utility>

namespace jitrig {
namespace {

// GDB reads every library and registered object at each visit, so there are few.
constexpr std::size_t max_witnessed_functions = 3;
constexpr std::size_t max_witnessed_backtraces = 16;
constexpr std::size_t max_backtraces_per_function = 4;
constexpr std::size_t witnessed_frames = 12;

/// A breakpoint that GDB should be able to set in a function, and stop at.
struct BreakpointTrial {
  const FunctionRecord* function = nullptr;
  Location location{};
  std::string label{};
  std::optional<Address> address{}; ///< Where GDB put it, once it has been asked.

  bool is_due(const FunctionRecord& running, Address pc) const {
    return function == &running && address.value_or(pc) == pc;
  }
};

struct WitnessedFault {
  std::string function{};
  std::uint64_t offset = 0;
  View view = View::interrupted;
  SlotMask columns = 0;
  std::string backtrace{};
};

/// What GDB has said, and is yet to be asked, of one target's code.
struct Testimony {
  std::set<const FunctionRecord*> tried{};
  std::vector<BreakpointTrial> trials{};
  std::deque<WitnessedFault> faults{};
  std::vector<Finding> missed{};
  std::vector<std::string> confirmed{};
  std::vector<std::string> unchecked{};

  void add_trials(const FunctionRecord& function, Address pc) {
    if (tried.size() == max_witnessed_functions || !tried.insert(&function).second) {
      return;
    }
    trials.push_back({&function, function.name, fmt::format("the symbol {}", function.name)});
    const LineTable& lines = function.unit->object.lines();
    if (const LineRow* row = lines.find(pc); row != nullptr && row->line != 0) {
      const SourceLine line{lines.files.at(row->file), row->line};
      trials.push_back({&function, line, fmt::format("the line {}:{}", line.file, line.line)});
    } else {
      unchecked.push_back(
          fmt::format("a breakpoint by line in {}, which has no lines", function.name));
    }
  }

  /// Null for one that is not worth a visit.
  WitnessedFault* add_fault(const FunctionRecord& function, const Halt& halt) {
    const bool is_like_another = std::ranges::any_of(faults, [&](const WitnessedFault& other) {
      return other.function == function.name && other.view == halt.spot.view &&
             other.columns == halt.columns;
    });
    const auto in_function = static_cast<std::size_t>(
        std::ranges::count(faults, function.name, &WitnessedFault::function));
    if (is_like_another || faults.size() == max_witnessed_backtraces ||
        in_function == max_backtraces_per_function) {
      return nullptr;
    }
    return &faults.emplace_back(
        WitnessedFault{function.name, halt.spot.offset, halt.spot.view, halt.columns});
  }

  void miss(const BreakpointTrial& trial, std::string_view how) {
    missed.push_back(
        {.code = "breakpoint-missed",
         .severity = Severity::object,
         .function = trial.function->name,
         .message = fmt::format("GDB's breakpoint on {} does not hit: {}", trial.label, how)});
  }
};

class GdbWitness final : public CheckExtension {
public:
  GdbWitness(DebuggerPrograms programs, std::vector<std::string> commands)
      : programs_(std::move(programs)), commands_(std::move(commands)) {}

  void configure(CheckSettings& settings, const CheckOptions& /*options*/) override {
    settings.halts = true;
  }

  std::vector<Address> on_halt(const message::Halted& halted, Memory& memory,
                               Account& account) override {
    if (halted.halt.reason >= Halt::Reason::sample) {
      return {};
    }
    Testimony& testimony = testimonies_[&account];
    const FunctionRecord& function = account.function(halted.halt.spot.instance);
    const Address pc = account.target().abi.without_mode(halted.pc);
    WitnessedFault* fault = nullptr;
    if (halted.halt.reason == Halt::Reason::first_run) {
      testimony.add_trials(function, pc);
    } else if (halted.halt.reason == Halt::Reason::fault) {
      fault = testimony.add_fault(function, halted.halt);
    }
    const auto is_due = [&](const BreakpointTrial& trial) { return trial.is_due(function, pc); };
    if (!failure_.empty() || (fault == nullptr && std::ranges::none_of(testimony.trials, is_due))) {
      return {};
    }
    // A failure of GDB must not cut the program short, so it is reported at the end.
    try {
      start(halted, account.target());
      HaltedProcess process(account.target());
      process.show(halted, memory);
      visit(process, [&] {
        require_jit_interface(process, testimony);
        if (fault != nullptr) {
          fault->backtrace = take_backtrace(account.target(), halted.halt.callers);
        }
        std::erase_if(testimony.trials, [&](BreakpointTrial& trial) {
          return is_due(trial) && settle(account.target().abi, trial, pc, testimony);
        });
      });
    } catch (const Error& error) {
      failure_ = error.what();
      debugger_.reset();
    }
    std::vector<Address> awaited;
    for (const BreakpointTrial& trial : testimony.trials) {
      if (trial.address) {
        awaited.push_back(*trial.address);
      }
    }
    return awaited;
  }

  void finish(const Account& account, Result& result) override {
    Testimony& testimony = testimonies_[&account];
    result.debugger = "gdb";
    for (Finding& finding : result.findings) {
      const auto fault =
          std::ranges::find_if(testimony.faults, [&](const WitnessedFault& candidate) {
            return candidate.function == finding.function && !candidate.backtrace.empty() &&
                   std::ranges::binary_search(finding.offsets, candidate.offset);
          });
      if (fault != testimony.faults.end() && finding.severity < Severity::object) {
        finding.backtrace = fault->backtrace;
      }
    }
    for (const BreakpointTrial& trial : testimony.trials) {
      testimony.unchecked.push_back(fmt::format(
          "the breakpoint on {}: the program never came to it with GDB watching", trial.label));
    }
    std::ranges::move(testimony.missed, std::back_inserter(result.findings));
    std::ranges::move(testimony.unchecked, std::back_inserter(result.unchecked));
    std::ranges::move(testimony.confirmed, std::back_inserter(result.confirmed));
    result.transcript = transcript_.text();
    if (!failure_.empty() && result.status == Status::pass) {
      result.status = Status::error;
      result.reason = failure_;
    }
  }

private:
  /// A GDB serves one executable.
  void start(const message::Halted& halted, const Target& target) {
    if (debugger_ && program_ == halted.program) {
      return;
    }
    debugger_.reset();
    program_ = halted.program;
    has_seen_interface_ = false;
    debugger_ = start_debugger(
        DebuggerKind::gdb, {programs_, program_, directory_.path(), halted.sysroot}, transcript_);
    name_ = "GDB " + debugger_->version();
    if (const auto reason = debugger_->why_unsupported(target)) {
      throw Error(*reason);
    }
    run_commands(*debugger_, commands_);
  }

  void visit(StoppedProcess& process, const std::function<void()>& work) {
    RemoteServer server(process, nullptr);
    std::future<void> session = std::async(std::launch::async, [&server] { server.serve(); });
    try {
      debugger_->attach(server.socket_path());
      work();
      debugger_->detach();
    } catch (...) {
      server.shut_down();
      throw;
    }
    server.shut_down();
    session.get();
  }

  /// A GDB that has not found the program's own files would make every object look broken.
  void require_jit_interface(StoppedProcess& process, const Testimony& testimony) {
    if (testimony.trials.empty() || std::exchange(has_seen_interface_, true)) {
      return;
    }
    const std::string hook = "__jit_debug_register_code";
    const Breakpoint breakpoint = debugger_->add_breakpoint(hook);
    debugger_->remove_breakpoint(breakpoint);
    const Abi& abi = process.target().abi;
    // The server is idle whenever GDB is.
    if (std::ranges::none_of(breakpoint.addresses, [&](Address address) {
          return process.read_unsigned(abi.wrap(abi.without_mode(address)), 1, abi.byte_order)
              .has_value();
        })) {
      throw Error(fmt::format("{} cannot find {} in the running program", name_, hook));
    }
  }

  std::string take_backtrace(const Target& target, const std::vector<TrueCaller>& callers) {
    const std::string text = describe(debugger_->backtrace(witnessed_frames));
    if (const auto wrong = compare_callers(*debugger_, target, callers)) {
      return text + fmt::format("the caller of frame {} has {}\n{} says {}\n", wrong->level,
                                wrong->expected, name_, wrong->found);
    }
    return text + fmt::format("{} finds the true caller here all the same\n", name_);
  }

  /// False while the program has yet to reach the place where GDB puts the breakpoint.
  bool settle(const Abi& abi, BreakpointTrial& trial, Address pc, Testimony& testimony) {
    const Breakpoint breakpoint = debugger_->add_breakpoint(trial.location);
    std::optional<Address> inside;
    for (const Address placed : breakpoint.addresses) {
      const Address address = abi.wrap(abi.without_mode(placed));
      if (trial.function->range.contains(address) && inside != pc) {
        inside = address;
      }
    }
    const bool is_settled = !inside || inside == pc;
    if (!inside) {
      testimony.miss(trial,
                     breakpoint.pending ? "it stays pending" : "it lies outside the function");
    } else if (!is_settled) {
      trial.address = inside;
    } else if (debugger_->resume(Motion::retry_instruction).breakpoint == breakpoint.id) {
      testimony.confirmed.push_back(fmt::format("{} stops at {}+{:#x} for a breakpoint on {}",
                                                name_, trial.function->name,
                                                pc - trial.function->range.begin, trial.label));
    } else {
      testimony.miss(trial, "it is set, but does not stop the program");
    }
    debugger_->remove_breakpoint(breakpoint);
    return is_settled;
  }

  DebuggerPrograms programs_;
  std::vector<std::string> commands_;
  TemporaryDirectory directory_;
  Transcript transcript_;
  std::unique_ptr<Debugger> debugger_;
  std::string program_;
  std::string name_;
  std::string failure_;
  bool has_seen_interface_ = false;
  std::map<const Account*, Testimony> testimonies_;
};

} // namespace

std::unique_ptr<CheckExtension> make_gdb_witness(const DebuggerPrograms& programs,
                                                 std::vector<std::string> commands) {
  try {
    require_debugger(DebuggerKind::gdb, programs);
  } catch (const Unsupported& missing) {
    throw Error(missing.what());
  }
  return std::make_unique<GdbWitness>(programs, std::move(commands));
}

} // namespace jitrig
