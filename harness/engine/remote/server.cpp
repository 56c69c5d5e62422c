#include "harness/engine/remote/server.hpp"

#include "harness/engine/remote/packet.hpp"
#include "harness/engine/remote/session.hpp"
#include "harness/engine/remote/socket.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <mutex>
#include <thread>
#include <utility>

namespace jitrig {
namespace {

using SessionEnd = RemoteServer::SessionEnd;

/// Interrupts the engine only while it runs for a debugger, so that no request is left over to
/// stop it for its next user.
class Interrupter {
public:
  explicit Interrupter(RunControl* control) : control_(control) {}

  Stop resume(Resume how) {
    set_running(true);
    Stop stop;
    try {
      stop = control_->resume(how);
    } catch (...) {
      set_running(false);
      throw;
    }
    if (set_running(false) && stop.reason != Stop::Reason::interrupted && !stop.is_final()) {
      control_->resume({}); // It returns at once, and takes the request that came too late.
    }
    return stop;
  }

  void interrupt() {
    const std::lock_guard lock(mutex_);
    if (is_running_ && !std::exchange(has_asked_, true)) {
      control_->interrupt();
    }
  }

private:
  /// Returns whether the engine was asked to stop since the last change.
  bool set_running(bool is_running) {
    const std::lock_guard lock(mutex_);
    is_running_ = is_running;
    return std::exchange(has_asked_, false);
  }

  RunControl* control_;
  std::mutex mutex_;
  bool is_running_ = false;
  bool has_asked_ = false;
};

/// One debugger's socket.
class Connection {
public:
  Connection(StoppedProcess& process, RunControl* control, FileDescriptor socket,
             const Doorbell& shutdown)
      : socket_(std::move(socket)), shutdown_(shutdown), interrupter_(control),
        session_(process, control, [this](Resume how) { return resume(how); }) {}

  SessionEnd serve() {
    while (!session_.end()) {
      if (const auto item = reader_.next()) {
        handle(*item);
      } else if (shutdown_.wait(socket_) == Doorbell::Wake::rung) {
        return SessionEnd::shut_down;
      } else if (const std::string_view bytes = receive_some(socket_, buffer_); bytes.empty()) {
        return SessionEnd::disconnected;
      } else {
        reader_.feed(bytes);
      }
    }
    return *session_.end();
  }

private:
  void handle(const PacketReader::Item& item) {
    using Kind = PacketReader::Item::Kind;
    if (item.kind == Kind::interrupt) {
      return; // It crossed a stop on its way.
    }
    if (item.kind != Kind::resend && session_.wants_acknowledgements()) {
      send_all(socket_, item.kind == Kind::packet ? "+" : "-");
    }
    if (item.kind == Kind::packet) {
      last_reply_ = frame_packet(session_.answer(item.payload));
    }
    if (item.kind != Kind::corrupt) {
      send_all(socket_, last_reply_);
    }
  }

  Stop resume(Resume how) {
    guest_stopped_.clear();
    std::jthread listener([this](const std::stop_token& stopped) {
      const std::stop_callback wake(stopped, [this] { guest_stopped_.ring(); });
      listen_while_running();
    });
    return interrupter_.resume(how);
  }

  /// Ctrl-C, a debugger that has gone and a shutdown all stop the guest.
  void listen_while_running() {
    constexpr int tick_milliseconds = 20;
    bool must_stop = false;
    for (;;) {
      // The requests repeat, because the first may come before the engine runs.
      const Doorbell::Wake wake = must_stop ? guest_stopped_.wait({}, tick_milliseconds)
                                            : guest_stopped_.wait(socket_, tick_milliseconds);
      if (wake == Doorbell::Wake::rung) {
        return;
      }
      if (wake == Doorbell::Wake::input) {
        const std::string_view bytes = receive_some(socket_, buffer_);
        reader_.feed(bytes);
        must_stop = bytes.empty();
      }
      while (const auto item = reader_.next()) {
        must_stop |= item->kind == PacketReader::Item::Kind::interrupt;
      }
      must_stop |= shutdown_.wait({}, 0) == Doorbell::Wake::rung;
      if (must_stop) {
        interrupter_.interrupt();
      }
    }
  }

  FileDescriptor socket_;
  const Doorbell& shutdown_;
  Doorbell guest_stopped_;
  Interrupter interrupter_;
  RemoteSession session_;
  PacketReader reader_;
  std::array<char, 16384> buffer_{};
  std::string last_reply_;
};

} // namespace

struct RemoteServer::State {
  State(StoppedProcess& served, RunControl* its_control) : process(served), control(its_control) {}

  StoppedProcess& process;
  RunControl* control;
  TemporaryDirectory directory;
  std::filesystem::path path = socket_path_in(directory);
  FileDescriptor listener = listen_on(path);
  Doorbell shutdown;
};

RemoteServer::RemoteServer(StoppedProcess& process, RunControl* control)
    : state_(std::make_unique<State>(process, control)) {}

RemoteServer::~RemoteServer() = default;

const std::filesystem::path& RemoteServer::socket_path() const { return state_->path; }

RemoteServer::SessionEnd RemoteServer::serve() {
  while (state_->shutdown.wait(state_->listener) != Doorbell::Wake::rung) {
    FileDescriptor socket(accept4(state_->listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket.is_open()) {
      return Connection(state_->process, state_->control, std::move(socket), state_->shutdown)
          .serve();
    }
    if (errno != EINTR && errno != ECONNABORTED) {
      throw_system_error("cannot accept a debugger");
    }
  }
  return SessionEnd::shut_down;
}

void RemoteServer::shut_down() { state_->shutdown.ring(); }

} // namespace jitrig
