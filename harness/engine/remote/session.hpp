#pragma once

#include "harness/engine/remote/server.hpp"

#include <functional>
#include <set>

namespace jitrig {

/// What one debugger's packets mean. It knows nothing of sockets.
class RemoteSession {
public:
  /// `resume` runs the guest while the caller listens for Ctrl-C. `control` is as for the server.
  RemoteSession(StoppedProcess& process, RunControl* control, std::function<Stop(Resume)> resume)
      : process_(process), control_(control), resume_(std::move(resume)) {}
  RemoteSession(const RemoteSession&) = delete;
  RemoteSession& operator=(const RemoteSession&) = delete;
  ~RemoteSession();

  /// An empty reply says that the packet is not supported.
  std::string answer(std::string_view packet);
  bool wants_acknowledgements() const { return wants_acknowledgements_; }
  std::optional<RemoteServer::SessionEnd> end() const { return end_; }

private:
  std::string answer_about_guest(char command, std::string_view arguments);
  std::string answer_named(std::string_view packet);
  std::string transfer(std::string_view arguments);
  std::string describe_process() const;
  std::string list_threads();
  std::string select_thread(std::string_view arguments);
  std::string read_memory(std::string_view arguments);
  std::string write_memory(std::string_view arguments, bool is_hex);
  std::string read_register(std::string_view arguments);
  std::string write_register(std::string_view arguments);
  std::string change_breakpoint(std::string_view arguments, bool insert);
  std::string resume_with_actions(std::string_view actions);
  std::string resume_with(std::string_view action);
  Stop stay_in_place();
  std::string describe_stop(const Stop& stop) const;
  std::string describe_arrival() const;

  StoppedProcess& process_;
  RunControl* control_;
  std::function<Stop(Resume)> resume_;
  std::set<Address> breakpoints_;
  bool wants_acknowledgements_ = true;
  bool knows_swbreak_ = false;
  std::optional<RemoteServer::SessionEnd> end_;
};

} // namespace jitrig
