#pragma once

#include "harness/engine/engine.hpp"
#include "harness/support/files.hpp"

namespace jitrig {

/// Our end of GDB's remote protocol, for GDB and LLDB, over any engine. It serves one debugger
/// after another. Between them the guest stays stopped, unless the caller resumes the engine
/// itself, and the engine's observer keeps watching throughout.
class RemoteServer {
public:
  enum class SessionEnd : std::uint8_t {
    detached,     ///< The debugger said that it was leaving.
    disconnected, ///< It closed the connection, or died.
    killed,       ///< It asked to kill the guest, which is left stopped.
    shut_down,
  };

  /// Listens at once, so a debugger may connect before `serve` is called.
  explicit RemoteServer(Engine& engine) : RemoteServer(engine, &engine) {}
  /// Without `control` a debugger can only read. The guest then resumes in place: at a breakpoint
  /// if the debugger has one there, as a CPU would, and otherwise interrupted.
  RemoteServer(StoppedProcess& process, RunControl* control);
  RemoteServer(const RemoteServer&) = delete;
  RemoteServer& operator=(const RemoteServer&) = delete;
  ~RemoteServer();

  /// A Unix socket in a private directory: `target remote PATH` in GDB, and
  /// `process connect unix-connect://PATH` in LLDB.
  const std::filesystem::path& socket_path() const;

  /// Waits for one debugger, serves it until it leaves, and removes the breakpoints that it left.
  /// `Engine::last_stop` tells whether the guest ended. No other thread may use the engine
  /// meanwhile. What the engine or its observer throws closes the connection and passes through.
  SessionEnd serve();
  /// Makes `serve` return soon, now and from now on, even while the guest runs. Safe from any
  /// thread.
  void shut_down();

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace jitrig
