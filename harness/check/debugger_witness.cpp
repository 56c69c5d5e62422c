#include "harness/check/debugger_witness.hpp"

#include "harness/check/frozen_engine.hpp"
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
  std::string function{};
  AddressRange range{};
  Location location{};
  std::string label{};
  std::optional<Address> address{}; ///< Where GDB put it, once it has been asked.
};

struct WitnessedFault {
  std::string function{};
  std::uint64_t offset = 0;
  View view = View::interrupted;
  SlotMask columns = 0;
  std::string backtrace{};
};

class GdbWitness final : public CheckExtension {
public:
  explicit GdbWitness(DebuggerPrograms programs) : programs_(std::move(programs)) {}

  void start(Engine& engine, Watcher& watcher, const LaunchOptions& launch) override {
    engine_ = &engine;
    watcher_ = &watcher;
    guarded([&] {
      debugger_ = start_debugger(DebuggerKind::gdb,
                                 {programs_, launch.program, directory_.path(), launch.sysroot},
                                 transcript_);
      name_ = "GDB " + debugger_->version();
      if (const auto reason = debugger_->why_unsupported(engine.target())) {
        throw Error(*reason);
      }
    });
  }

  void on_first_visit(const Site& site, Machine& machine) override {
    const FunctionRecord& function = *site.function;
    if (!debugger_ || !function.module->registered || tried_.size() == max_witnessed_functions ||
        !tried_.insert(&function).second) {
      return;
    }
    const auto add_trial = [&](const Location& location, const std::string& label) {
      trials_.push_back({function.name, function.range, location, label});
    };
    add_trial(function.name, fmt::format("the symbol {}", function.name));
    const LineTable& lines = function.module->object.lines();
    if (const LineRow* row = lines.find(here(machine)); row != nullptr && row->line != 0) {
      const SourceLine line{lines.files.at(row->file), row->line};
      add_trial(line, fmt::format("the line {}:{}", line.file, line.line));
    } else {
      unchecked_.push_back(
          fmt::format("a breakpoint by line in {}, which has no lines", function.name));
    }
    stop_at(here(machine));
  }

  void on_sighting(const Sighting& sighting) override {
    const WitnessedFault fault{
        sighting.function.name, sighting.offset, sighting.view,
        sighting.function.evidence.at({sighting.offset, sighting.view}).recorded};
    const bool is_like_another = std::ranges::any_of(faults_, [&](const WitnessedFault& other) {
      return other.function == fault.function && other.view == fault.view &&
             other.columns == fault.columns;
    });
    const auto in_function = static_cast<std::size_t>(
        std::ranges::count(faults_, fault.function, &WitnessedFault::function));
    if (debugger_ && !is_like_another && faults_.size() < max_witnessed_backtraces &&
        in_function < max_backtraces_per_function) {
      awaiting_backtrace_.emplace(here(sighting.machine), faults_.size());
      faults_.push_back(fault);
      stop_at(here(sighting.machine));
    }
  }

  void on_stop(const Stop& /*stop*/) override {
    const Address pc = here(*engine_);
    if (stops_.erase(pc) == 0) {
      return;
    }
    engine_->remove_breakpoint(pc);
    if (debugger_) {
      guarded([&] { visit(pc); });
    }
  }

  void finish(Result& result) override {
    result.debugger = "gdb";
    for (Finding& finding : result.findings) {
      const auto fault = std::ranges::find_if(faults_, [&](const WitnessedFault& candidate) {
        return candidate.function == finding.function && !candidate.backtrace.empty() &&
               std::ranges::binary_search(finding.offsets, candidate.offset);
      });
      if (fault != faults_.end() && finding.severity < Severity::object) {
        finding.backtrace = fault->backtrace;
      }
    }
    for (const BreakpointTrial& trial : trials_) {
      unchecked_.push_back(fmt::format(
          "the breakpoint on {}: the program never came to it with GDB watching", trial.label));
    }
    result.findings.insert(result.findings.end(), missed_.begin(), missed_.end());
    result.unchecked.insert(result.unchecked.end(), unchecked_.begin(), unchecked_.end());
    result.confirmed = confirmed_;
    result.transcript = transcript_.text();
    if (!failure_.empty() && result.status == Status::pass) {
      result.status = Status::error;
      result.reason = failure_;
    }
  }

private:
  Address here(Machine& machine) const { return engine_->target().abi.without_mode(machine.pc()); }

  /// The observer runs before a stop is reported, so this may be the current instruction.
  void stop_at(Address address) {
    if (stops_.insert(address).second) {
      engine_->add_breakpoint(address);
    }
  }

  /// A failure of GDB must not cut the program short, so it is reported at the end.
  template <typename Work> void guarded(Work work) {
    try {
      work();
    } catch (const Error& error) {
      failure_ = error.what();
      debugger_.reset();
    }
  }

  void visit(Address pc) {
    FrozenEngine frozen(*engine_);
    RemoteServer server(frozen);
    std::future<void> session = std::async(std::launch::async, [&server] { server.serve(); });
    try {
      debugger_->attach(server.socket_path());
      require_jit_interface();
      take_backtraces(pc);
      std::erase_if(trials_, [&](BreakpointTrial& trial) {
        return (trial.address ? trial.address == pc : trial.range.contains(pc)) &&
               settle(trial, pc);
      });
      debugger_->detach();
    } catch (...) {
      server.shut_down();
      throw;
    }
    server.shut_down();
    session.get();
  }

  /// A GDB that has not found the program's own files would make every object look broken.
  void require_jit_interface() {
    if (trials_.empty() || std::exchange(has_seen_interface_, true)) {
      return;
    }
    const std::string hook = "__jit_debug_register_code";
    const Breakpoint breakpoint = debugger_->add_breakpoint(hook);
    debugger_->remove_breakpoint(breakpoint);
    const Abi& abi = engine_->target().abi;
    if (std::ranges::none_of(breakpoint.addresses, [&](Address address) {
          return watcher_->code().module_at(abi.wrap(abi.without_mode(address))) != nullptr;
        })) {
      throw Error(fmt::format("{} cannot find {} in the running program", name_, hook));
    }
  }

  void take_backtraces(Address pc) {
    const auto waiting = awaiting_backtrace_.extract(pc);
    if (waiting.empty()) {
      return;
    }
    std::string text = describe(debugger_->backtrace(witnessed_frames));
    std::vector<TrueCaller> callers = watcher_->oracle().true_callers();
    callers.resize(std::min<std::size_t>(
        callers.size(), faults_[waiting.mapped()].view == View::interrupted ? 1 : 2));
    if (const auto wrong = compare_callers(*debugger_, engine_->target(), callers)) {
      text += fmt::format("the caller of frame {} has {}\n{} says {}\n", wrong->level,
                          wrong->expected, name_, wrong->found);
    } else {
      text += fmt::format("{} finds the true caller here all the same\n", name_);
    }
    // A call site is seen from its callee, whose own first instruction may be wrong as well.
    faults_[waiting.mapped()].backtrace = text;
    while (const auto other = awaiting_backtrace_.extract(pc)) {
      faults_[other.mapped()].backtrace = text;
    }
  }

  /// False while the program has yet to reach the place where GDB puts the breakpoint.
  bool settle(BreakpointTrial& trial, Address pc) {
    const Abi& abi = engine_->target().abi;
    const Breakpoint breakpoint = debugger_->add_breakpoint(trial.location);
    std::optional<Address> inside;
    for (const Address placed : breakpoint.addresses) {
      const Address address = abi.wrap(abi.without_mode(placed));
      if (trial.range.contains(address) && inside != pc) {
        inside = address;
      }
    }
    const bool is_settled = !inside || inside == pc;
    if (!inside) {
      miss(trial, breakpoint.pending ? "it stays pending" : "it lies outside the function");
    } else if (!is_settled) {
      trial.address = inside;
      stop_at(*inside);
    } else if (debugger_->resume(Motion::retry_instruction).breakpoint == breakpoint.id) {
      confirmed_.push_back(fmt::format("{} stops at {}+{} for a breakpoint on {}", name_,
                                       trial.function, pc - trial.range.begin, trial.label));
    } else {
      miss(trial, "it is set, but does not stop the program");
    }
    debugger_->remove_breakpoint(breakpoint);
    return is_settled;
  }

  void miss(const BreakpointTrial& trial, std::string_view how) {
    missed_.push_back(
        {.code = "breakpoint-missed",
         .severity = Severity::object,
         .function = trial.function,
         .message = fmt::format("GDB's breakpoint on {} does not hit: {}", trial.label, how)});
  }

  DebuggerPrograms programs_;
  Engine* engine_ = nullptr;
  Watcher* watcher_ = nullptr;
  TemporaryDirectory directory_;
  Transcript transcript_;
  std::unique_ptr<Debugger> debugger_;
  std::string name_;
  std::string failure_;
  bool has_seen_interface_ = false;

  std::set<Address> stops_;
  std::set<const FunctionRecord*> tried_;
  std::vector<BreakpointTrial> trials_;
  std::vector<WitnessedFault> faults_;
  std::multimap<Address, std::size_t> awaiting_backtrace_;
  std::vector<Finding> missed_;
  std::vector<std::string> confirmed_;
  std::vector<std::string> unchecked_;
};

} // namespace

std::unique_ptr<CheckExtension> make_gdb_witness(const DebuggerPrograms& programs) {
  try {
    require_debugger(DebuggerKind::gdb, programs);
  } catch (const Unsupported& missing) {
    throw Error(missing.what());
  }
  return std::make_unique<GdbWitness>(programs);
}

} // namespace jitrig
