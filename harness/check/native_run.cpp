#include "harness/check/native_run.hpp"

#include "harness/engine/native/native_process.hpp"
#include "harness/engine/signals.hpp"
#include "harness/plugin/qemu/bridge.h"
#include "harness/relay/correspondent.hpp"
#include "harness/relay/sysroot.hpp"
#include "harness/stepping/program_watcher.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace jitrig {
namespace {

/// An address space and its oracle.
class NativeProgram {
public:
  NativeProgram(Channel& channel, pid_t id)
      : process(id), correspondent_(channel, *native_target(), false, id),
        path_(executable_of(id)) {
    correspondent_.say(message::Started{path_});
    process.make_observer = [this] { return watch(); };
  }
  NativeProgram(Channel& channel, pid_t id, const NativeProgram& parent)
      : process(id, parent.process), correspondent_(channel, *native_target(), false, id),
        path_(parent.path_) {
    // Most children call `execve` before they reach chosen code, and need no oracle.
    process.make_observer = [this] { return watch(); };
  }
  NativeProgram(const NativeProgram&) = delete;
  NativeProgram& operator=(const NativeProgram&) = delete;
  ~NativeProgram() = default;

  void finish() {
    if (watcher_) {
      watcher_->finish();
    }
    if (has_leak_sanitizer_) {
      correspondent_.say(message::Lacked{JITRIG_LACKS_OWN_TRACER});
    }
    for (const std::string& sentence : process.escapes()) {
      correspondent_.say(message::Unchecked{sentence});
    }
  }
  /// The program runs on.
  void give_up(std::string_view why) {
    correspondent_.say(message::Unchecked{fmt::format("the rest of {}: {}", path_, why)});
    process.abandon();
  }

  NativeProcess process;

private:
  static std::string executable_of(pid_t id) {
    std::error_code ignored;
    return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", id), ignored);
  }

  Observer* watch() {
    const ObjectFile executable = ObjectFile::open(path_);
    if (!is_same_machine(executable.abi(), process.target().abi)) {
      throw Error(
          fmt::format("the native engine cannot check a program for {}", executable.abi().name));
    }
    const auto describe = [this](message::Halted& halted) {
      halted.auxiliary_vector = process.auxiliary_vector();
      halted.program = path_;
    };
    watcher_.emplace(process, correspondent_, correspondent_.oracle_options(describe), path_,
                     [this](CodeUnit& file) {
                       file.is_system_library =
                           file.path != path_ && is_system_library(file.path, {});
                       has_leak_sanitizer_ |=
                           file.name.starts_with("libasan.") || file.name.starts_with("liblsan.") ||
                           (file.path == path_ && file.object.find_symbol("__lsan_do_leak_check"));
                     });
    return &*watcher_;
  }

  Correspondent correspondent_;
  std::string path_;
  std::optional<ProgramWatcher> watcher_;
  bool has_leak_sanitizer_ = false; ///< It cannot trace a process that we trace.
};

class NativeTracer {
public:
  explicit NativeTracer(Channel& channel) : channel_(channel) {}

  void run(const ExecCall& program);

private:
  struct Thread {
    pid_t process = 0;
    std::shared_ptr<NativeProgram> program{}; ///< Null before the first `execve`.
  };

  void start(const ExecCall& program);
  void on_stop(pid_t id, int status);
  void on_exec(pid_t id);
  /// `implied_flags` are for a call that takes none.
  void on_birth(pid_t parent, std::uint64_t implied_flags);
  void on_end(pid_t id, int status);
  void leave_program(pid_t id);
  void resume(pid_t id, int signal = 0);
  void say(pid_t process, const Message& message) {
    Correspondent(channel_, *native_target(), false, process).say(message);
  }

  Channel& channel_;
  pid_t first_ = 0;
  std::map<pid_t, Thread> threads_;
  /// New threads that stopped before their parents told of them.
  std::set<pid_t> early_;
};

void NativeTracer::start(const ExecCall& program) {
  Pipe gate = Pipe::open();
  first_ = fork();
  if (first_ == 0) {
    gate.write_end = {};
    if (!gate.read_end.read_all().empty()) {
      replace_process(program);
    }
    _exit(EXIT_FAILURE);
  }
  constexpr long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                           PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
  if (first_ < 0 || ptrace(PTRACE_SEIZE, first_, nullptr, options) != 0) {
    throw_system_error("--engine native needs ptrace, while the default engine does not");
  }
  threads_[first_] = {first_};
  gate.write_end.write_all("go");
}

void NativeTracer::run(const ExecCall& program) {
  start(program);
  // Out of the way of whatever the program sends to its job.
  setpgid(0, 0);
  while (!threads_.empty()) {
    int status = 0;
    const pid_t id = waitpid(-1, &status, __WALL);
    if (id < 0) {
      return;
    }
    if (!threads_.contains(id)) {
      early_.insert(id);
    } else if (!WIFSTOPPED(status)) {
      on_end(id, status);
    } else {
      try {
        on_stop(id, status);
      } catch (const TraceeGone&) {
        resume(id); // Its end is yet to be reported.
      } catch (const Error& error) {
        threads_.at(id).program->give_up(error.what());
        resume(id);
      }
    }
  }
}

void NativeTracer::resume(pid_t id, int signal) {
  if (const std::shared_ptr<NativeProgram>& program = threads_.at(id).program) {
    program->process.resume(id, signal);
  } else {
    ptrace(PTRACE_CONT, id, nullptr, signal);
  }
}

void NativeTracer::on_stop(pid_t id, int status) {
  const int signal = WSTOPSIG(status);
  switch (static_cast<unsigned>(status) >> 16U) {
  case PTRACE_EVENT_EXEC:
    on_exec(id);
    break;
  case PTRACE_EVENT_FORK:
  case PTRACE_EVENT_CLONE:
    on_birth(id, 0);
    break;
  case PTRACE_EVENT_VFORK:
    on_birth(id, CLONE_VM);
    break;
  case PTRACE_EVENT_STOP:
    signal == SIGTRAP ? resume(id) : void(ptrace(PTRACE_LISTEN, id, nullptr, nullptr));
    break;
  default:
    if (const std::shared_ptr<NativeProgram>& program = threads_.at(id).program) {
      program->process.on_signal(id, signal);
    } else {
      resume(id, signal);
    }
  }
}

void NativeTracer::leave_program(pid_t id) {
  const std::shared_ptr<NativeProgram> program = std::move(threads_.at(id).program);
  if (program) {
    program->process.end_thread(id);
  }
  if (program.use_count() == 1) {
    program->finish();
  }
}

void NativeTracer::on_exec(pid_t id) {
  // Whichever thread called it takes the process's number.
  unsigned long former = id;
  ptrace(PTRACE_GETEVENTMSG, id, nullptr, &former);
  if (const auto caller = static_cast<pid_t>(former); caller != id) {
    leave_program(caller);
    threads_.erase(caller);
  }
  leave_program(id);
  const auto program = std::make_shared<NativeProgram>(channel_, id);
  threads_.at(id).program = program;
  program->process.start(id);
}

void NativeTracer::on_birth(pid_t parent, std::uint64_t implied_flags) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, parent, nullptr, &message);
  const auto id = static_cast<pid_t>(message);
  const Thread& from = threads_.at(parent);
  const SystemCall call = Tracee(parent).system_call();
  const std::uint64_t flags =
      call.number == SYS_clone ? call.arguments[0]
      : call.number == SYS_clone3
          ? from.program->process.read_unsigned(call.arguments[0], 8, ByteOrder::little).value_or(0)
          : implied_flags;
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  if (!is_thread) {
    say(id, message::Forked{from.process});
  }
  Thread& born = threads_[id] = {is_thread ? from.process : id, from.program};
  if ((flags & CLONE_VM) != 0) {
    born.program->process.add_thread(id);
  } else {
    born.program = std::make_shared<NativeProgram>(channel_, id, *from.program);
  }
  if (early_.erase(id) != 0) {
    resume(id);
  }
  resume(parent);
}

void NativeTracer::on_end(pid_t id, int status) {
  leave_program(id);
  const ProcessEnd end = ProcessEnd::from_wait_status(status);
  if (threads_.extract(id).mapped().process == id) {
    say(id, message::Ended{.signal = end.signal});
  }
  if (id == first_) {
    first_ = 0;
    say(id, message::ProgramEnded{
                end.exit_status,
                end.signal != 0 ? remote_signal_name(remote_signal_from_host(end.signal)) : ""});
    channel_.wake_reader();
  }
}

} // namespace

void run_natively(const ExecCall& program, Channel& channel) {
  Correspondent correspondent(channel, *native_target(), false);
  correspondent.say(message::Unchecked{std::string(stepping_limits)});
  try {
    NativeTracer(channel).run(program);
  } catch (const std::exception& error) {
    correspondent.say(message::Failed{error.what()});
  }
}

} // namespace jitrig
