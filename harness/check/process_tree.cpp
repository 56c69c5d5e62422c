#include "harness/check/process_tree.hpp"

#include "harness/support/text.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>

namespace jitrig {
namespace {

/// Until we reap them, their numbers cannot pass to other processes.
std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const std::optional<std::uint64_t> id = parse_unsigned(entry.path().filename().string());
    std::string status;
    if (id && std::getline(std::ifstream(entry.path() / "stat"), status, '\0')) {
      // The name, in brackets, may hold anything. The state and the parent follow it.
      const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
      if (fields.size() > 2 && parse_unsigned(fields[2]) == static_cast<std::uint64_t>(getpid())) {
        children.push_back(static_cast<pid_t>(*id));
      }
    }
  }
  return children;
}

} // namespace

ProcessTree::ProcessTree(const Roles& roles) {
  Pipe lifeline = Pipe::open();
  Pipe events = Pipe::open();
  keeper_ = fork();
  if (keeper_ < 0) {
    throw_system_error("cannot start the program");
  }
  if (keeper_ == 0) {
    lifeline.write_end = {};
    events.read_end = {};
    keep(roles, lifeline.read_end, events.write_end);
  }
  lifeline_ = std::move(lifeline.write_end);
  events_ = std::move(events.read_end);
  fcntl(events_.get(), F_SETFL, O_NONBLOCK);
}

void ProcessTree::keep(const Roles& roles, const FileDescriptor& lifeline,
                       const FileDescriptor& events) {
  const auto tell = [&](Event::Kind kind, int value) {
    const Event event{kind, value};
    events.write_all({reinterpret_cast<const char*>(&event), sizeof event});
    roles.on_change();
  };
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  const std::optional<Duty> duty = roles.prepare();
  if (!duty) {
    _exit(0);
  }
  const pid_t keeper = getpid();
  const pid_t first = fork();
  if (first == 0) {
    close(events.get());
    if (die_with_parent(keeper)) {
      roles.become_first();
    }
    _exit(1);
  }
  // Out of the way of whatever is sent to the job, SIGKILL included.
  setpgid(0, 0);
  tell(Event::Kind::started, first);

  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  std::array<pollfd, 3> inputs{{{lifeline.get(), POLLIN, 0},
                                {signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0},
                                {duty->input, POLLIN, 0}}};
  // Each that is killed leaves its own children to us.
  for (bool is_ending = false;;) {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) != 0;) {
      if (ended < 0) {
        roles.on_change();
        _exit(first < 0 ? 1 : 0);
      }
      if (is_ending && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
        tell(Event::Kind::killed, ended);
      } else if (ended == first) {
        tell(Event::Kind::first_ended, status);
      }
    }
    for (const pid_t child : is_ending ? own_children() : std::vector<pid_t>{}) {
      kill(child, SIGKILL);
    }
    poll(inputs.data(), inputs.size(), is_ending ? 10 : -1);
    for (signalfd_siginfo ignored{}; read(inputs[1].fd, &ignored, sizeof ignored) > 0;) {
    }
    if (inputs[2].revents != 0) {
      duty->serve();
    }
    if (inputs[0].revents != 0) {
      is_ending = true;
      inputs[0].fd = -1;
    }
  }
}

void ProcessTree::update() {
  while (!keeper_end_) {
    Event event{};
    const ssize_t size = read(events_.get(), &event, sizeof event);
    if (size < 0) {
      return;
    }
    if (size == 0) {
      int status = 0;
      while (waitpid(keeper_, &status, 0) < 0 && errno == EINTR) {
      }
      keeper_end_ = ProcessEnd::from_wait_status(status);
    } else if (event.kind == Event::Kind::started) {
      first_ = event.value;
    } else if (event.kind == Event::Kind::first_ended) {
      first_end_ = ProcessEnd::from_wait_status(event.value);
    } else {
      killed_.push_back(event.value);
    }
  }
}

std::optional<ProcessEnd> ProcessTree::keeper_failure() const {
  return keeper_end_ && !keeper_end_->succeeded() ? keeper_end_ : std::nullopt;
}

std::vector<pid_t> ProcessTree::end_all() {
  lifeline_ = {};
  fcntl(events_.get(), F_SETFL, 0);
  while (!keeper_end_) {
    update();
  }
  return killed_;
}

} // namespace jitrig
