#include "harness/check/debugger_lockstep.hpp"

#include "harness/check/halted_process.hpp"
#include "harness/debugger/callers.hpp"
#include "harness/engine/remote/server.hpp"
#include "harness/oracle/samples/comparison.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <future>

namespace jitrig {
namespace {

constexpr std::size_t frames_in_misreading = 12;

/// A debugger that stays attached to one process. Each time that it resumes, it finds the process
/// at the next halt. So it reads each library and each registered object once.
class Attendance final : public RunControl {
public:
  Attendance(DebuggerKind kind, const DebuggerLaunch& launch, const Target& target,
             const message::Halted& first, Transcript& transcript)
      : process_(target), process_id_(first.process), files_version_(first.files_version),
        debugger_(start_debugger(kind, launch, transcript)) {}
  ~Attendance() override {
    server_.shut_down();
    debugger_.reset();
  }

  Debugger& debugger() { return *debugger_; }
  bool follows(const message::Halted& halted) const {
    return halted.process == process_id_ && halted.files_version == files_version_;
  }

  /// The debugger may be asked until `leave`.
  void arrive(const message::Halted& halted, Memory& memory) {
    process_.show(halted, memory);
    awaits_hit_ = halted.halt.reason == Halt::Reason::registration;
    if (session_.valid()) {
      debugger_->resume(Motion::run);
    } else {
      session_ = std::async(std::launch::async, [this] { server_.serve(); });
      debugger_->attach(server_.socket_path());
    }
  }
  void leave() { process_.hide_memory(); }

  /// At a registration the debugger hits its own breakpoint, reads the object and steps on.
  Stop resume(Resume /*how*/) override {
    const bool hits = std::exchange(awaits_hit_, false) &&
                      breakpoints_.contains(process_.target().abi.without_mode(process_.pc()));
    if (std::exchange(has_just_hit_, hits)) {
      process_.move_on();
    }
    return {hits ? Stop::Reason::breakpoint : Stop::Reason::interrupted,
            process_.last_stop().thread};
  }
  void interrupt() override {}
  void add_breakpoint(Address address) override { breakpoints_.insert(address); }
  void remove_breakpoint(Address address) override { breakpoints_.erase(address); }
  bool write(Address /*address*/, ByteView /*bytes*/) override { return false; }
  bool set_remote_register(unsigned /*number*/, ByteView /*value*/) override { return true; }

private:
  HaltedProcess process_;
  Id process_id_;
  std::uint64_t files_version_;
  std::set<Address> breakpoints_;
  bool awaits_hit_ = false;
  bool has_just_hit_ = false;
  RemoteServer server_{process_, this};
  std::future<void> session_;
  std::unique_ptr<Debugger> debugger_;
};

class DebuggerLockstep final : public CheckExtension {
public:
  DebuggerLockstep(DebuggerKind kind, DebuggerPrograms programs, std::vector<std::string> commands)
      : kind_(kind), name_(title_of(kind)), programs_(std::move(programs)),
        commands_(std::move(commands)) {}

  void configure(CheckSettings& settings, const CheckOptions& /*options*/) override {
    settings.halts = settings.real_readers.lockstep = true;
  }

  std::vector<Address> on_halt(const message::Halted& halted, Memory& memory,
                               Account& account) override {
    const bool is_sample = halted.halt.reason == Halt::Reason::sample;
    // A debugger that attaches later reads the whole list.
    const bool is_news = halted.halt.reason == Halt::Reason::registration && attendance_ &&
                         attendance_->follows(halted);
    if ((!is_sample && !is_news) || !failure_.empty() || gaps_.contains(&account)) {
      return {};
    }
    // A failure of the debugger must not cut the program short, so it is reported at the end.
    try {
      if (!attendance_ || !attendance_->follows(halted)) {
        start(halted, account.target());
      }
      attendance_->arrive(halted, memory);
      if (is_sample) {
        account.write(read(account.target(), halted.halt));
      }
      attendance_->leave();
    } catch (const Unsupported& gap) {
      gaps_[&account] = gap.what();
      attendance_.reset();
    } catch (const Error& error) {
      failure_ = error.what();
      attendance_.reset();
    }
    return {};
  }

  void finish(const Account& account, Result& result) override {
    attendance_.reset();
    const std::string name(name_of(kind_));
    const bool is_first = result.debugger == "none" || result.debugger == name;
    result.debugger = is_first ? name : result.debugger + ',' + name;
    if (result.status == Status::pass && !failure_.empty()) {
      result.status = Status::error;
      result.reason = failure_;
      result.transcript = transcript_.text();
    }
    if (const auto gap = gaps_.find(&account); gap != gaps_.end()) {
      result.unchecked.push_back("lockstep: " + gap->second);
      if (result.status == Status::pass) {
        result.status = Status::unsupported;
        result.reason = gap->second;
      }
    }
  }

private:
  void start(const message::Halted& halted, const Target& target) {
    attendance_.reset();
    attendance_.emplace(
        kind_, DebuggerLaunch{programs_, halted.program, directory_.path(), halted.sysroot}, target,
        halted, transcript_);
    if (const auto reason = attendance_->debugger().why_unsupported(target)) {
      throw Unsupported(*reason);
    }
    run_commands(attendance_->debugger(), commands_);
  }

  Reading read(const Target& target, const Halt& halt) {
    Debugger& debugger = attendance_->debugger();
    const std::optional<CallerMismatch> wrong = compare_callers(debugger, target, halt.callers);
    Reading reading = wrong ? explain(target.abi, halt.sample, *wrong)
                            : reading_of(halt.sample, Reading::Outcome::agrees, 0);
    reading.role = Reader::debugger;
    reading.reader = name_;
    return reading;
  }

  Reading explain(const Abi& abi, const Sample& sample, const CallerMismatch& wrong) {
    SlotMask columns = 0;
    for (const std::string& name : wrong.registers) {
      columns |= slot_bit(abi.slot_of(abi.find_register(name).value_or(~0U)));
    }
    const std::vector<StackFrame> frames =
        attendance_->debugger().backtrace(wrong.level + frames_in_misreading);
    using enum Reading::Outcome;
    Reading reading = reading_of(sample,
                                 wrong.registers.front() != "pc"    ? wrong_registers
                                 : wrong.level + 1 >= frames.size() ? lost_caller
                                                                    : wrong_caller,
                                 wrong.caller,
                                 fmt::format("says of the caller of #{} that {}; execution says {}",
                                             wrong.level, wrong.found, wrong.expected));
    reading.columns = reading.outcome == wrong_registers ? columns : 0;
    reading.backtrace = describe(frames);
    return reading;
  }

  DebuggerKind kind_;
  std::string name_;
  DebuggerPrograms programs_;
  std::vector<std::string> commands_;
  TemporaryDirectory directory_;
  Transcript transcript_;
  std::optional<Attendance> attendance_;
  std::map<const Account*, std::string> gaps_; ///< Why it cannot debug a target.
  std::string failure_;
};

} // namespace

std::unique_ptr<CheckExtension> make_lockstep(DebuggerKind kind, const DebuggerPrograms& programs,
                                              std::vector<std::string> commands) {
  try {
    require_debugger(kind, programs);
  } catch (const Unsupported& missing) {
    throw Error(missing.what());
  }
  return std::make_unique<DebuggerLockstep>(kind, programs, std::move(commands));
}

} // namespace jitrig
