#include "harness/support/process.hpp"

#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>

namespace jitrig {
namespace {

struct InheritedSignals {
  InheritedSignals() noexcept {
    sigprocmask(SIG_SETMASK, nullptr, &blocked);
    for (int signal = 1; signal < NSIG; ++signal) {
      if (struct sigaction action{};
          sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
        sigaddset(&ignored, signal);
      }
    }
  }

  sigset_t blocked{};
  sigset_t ignored{};
};

const InheritedSignals inherited_signals;

/// Blocked and ignored signals survive exec, and would change how the program behaves.
void restore_signals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
}

/// Runs between fork and exec, so it may only make system calls.
bool prepare_child(const ProcessOptions& options, pid_t parent) {
  if (!die_with_parent(parent)) {
    return false;
  }
  restore_signals();
  const auto redirect = [](int from, int to) { return from == to || dup2(from, to) >= 0; };
  return redirect(options.input, 0) && redirect(options.output, 1) && redirect(options.errors, 2) &&
         (options.directory.empty() || chdir(options.directory.c_str()) == 0);
}

FileDescriptor open_capture() {
  FileDescriptor file(memfd_create("jitrig-output", MFD_CLOEXEC));
  if (!file.is_open()) {
    throw_system_error("cannot capture a program's output");
  }
  return file;
}

std::string read_capture(const FileDescriptor& file) {
  lseek(file.get(), 0, SEEK_SET);
  return file.read_all();
}

} // namespace

std::vector<std::string> strings_of(char* const* pointers) {
  std::vector<std::string> strings;
  for (; pointers != nullptr && *pointers != nullptr; ++pointers) {
    strings.emplace_back(*pointers);
  }
  return strings;
}

std::vector<std::string> changed_environment(const std::vector<std::string>& changes) {
  std::vector<std::string> variables = strings_of(environ);
  for (const std::string& change : changes) {
    const std::string prefix = change.substr(0, change.find('=')) + '=';
    std::erase_if(variables, [&](const std::string& old) { return old.starts_with(prefix); });
    if (change.starts_with(prefix)) {
      variables.push_back(change);
    }
  }
  return variables;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) {
    pointers.push_back(string.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

void restore_inherited_signals() {
  for (int signal = 1; signal < NSIG; ++signal) {
    std::signal(signal, sigismember(&inherited_signals.ignored, signal) == 1 ? SIG_IGN : SIG_DFL);
  }
  sigprocmask(SIG_SETMASK, &inherited_signals.blocked, nullptr);
}

double own_processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void replace_process(ExecCall call) {
  restore_inherited_signals();
  execve(call.path.c_str(), null_terminated(call.arguments).data(),
         null_terminated(call.environment).data());
}

bool die_with_parent(pid_t parent) {
  return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

std::string ProcessEnd::describe() const {
  if (signal == 0) {
    return fmt::format("exited with status {}", exit_status);
  }
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("was killed by SIG{}", name)
                         : fmt::format("was killed by signal {}", signal);
}

ProcessEnd ProcessEnd::from_wait_status(int status) {
  return WIFSIGNALED(status) ? ProcessEnd{.signal = WTERMSIG(status)}
                             : ProcessEnd{.exit_status = WEXITSTATUS(status)};
}

Process::Process(const ProcessOptions& options) {
  std::vector<std::string> arguments = options.arguments;
  std::vector<std::string> variables = changed_environment(options.environment);
  const std::vector<char*> argv = null_terminated(arguments);
  const std::vector<char*> envp = null_terminated(variables);
  const std::string failure = fmt::format("cannot start {}", arguments.at(0));

  Pipe report = Pipe::open();
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) {
    throw_system_error(failure);
  }
  if (id_ == 0) {
    if (prepare_child(options, parent)) {
      execvpe(argv[0], argv.data(), envp.data());
    }
    const auto cause = static_cast<char>(errno);
    report.write_end.write_all({&cause, 1});
    _exit(127);
  }
  report.write_end = {};
  if (const std::string cause = report.read_end.read_all(); !cause.empty()) {
    wait();
    errno = static_cast<unsigned char>(cause[0]);
    throw_system_error(failure);
  }
}

Process::~Process() {
  send_signal(SIGKILL);
  wait();
}

ProcessEnd Process::wait() {
  if (!end_) {
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
    }
    end_ = ProcessEnd::from_wait_status(status);
  }
  return *end_;
}

std::optional<ProcessEnd> Process::poll() {
  if (int status = 0; !end_ && waitpid(id_, &status, WNOHANG) == id_) {
    end_ = ProcessEnd::from_wait_status(status);
  }
  return end_;
}

void Process::send_signal(int signal) const {
  // Once reaped, the id may belong to someone else.
  if (!end_) {
    kill(id_, signal);
  }
}

Pipe Pipe::open() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw_system_error("cannot create a pipe");
  }
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

FileDescriptor open_null_device() {
  FileDescriptor device(open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!device.is_open()) {
    throw_system_error("cannot open /dev/null");
  }
  return device;
}

ProgramOutput run_program(ProcessOptions options) {
  const FileDescriptor input = open_null_device();
  const FileDescriptor output = open_capture();
  const FileDescriptor errors = open_capture();
  options.input = input.get();
  options.output = output.get();
  options.errors = errors.get();
  const ProcessEnd end = Process(options).wait();
  return {end, read_capture(output), read_capture(errors)};
}

std::optional<std::filesystem::path> find_program(const std::vector<std::string>& names) {
  const auto is_program = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path, ignored);
  };
  const char* search_path = std::getenv("PATH");
  for (const std::string& name : names) {
    if (name.find('/') != std::string::npos) {
      if (is_program(name)) {
        return name;
      }
      continue;
    }
    for (const std::string_view folder :
         split(search_path != nullptr ? search_path : "/usr/bin:/bin", ':')) {
      if (auto path = std::filesystem::path(folder.empty() ? "." : folder) / name;
          is_program(path)) {
        return path;
      }
    }
  }
  return std::nullopt;
}

} // namespace jitrig
