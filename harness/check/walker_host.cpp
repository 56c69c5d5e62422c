#include "harness/check/walker_host.hpp"

#include "harness/debugger/dialogue.hpp"
#include "harness/debugger/gdb/gdb.hpp"
#include "harness/engine/remote/socket.hpp"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <thread>

namespace jitrig {
namespace {

class WalkerHost final : public CheckExtension {
public:
  explicit WalkerHost(WalkerOptions options) : options_(std::move(options)) {}

  void configure(CheckSettings& settings, const CheckOptions& options) override {
    settings.real_readers.walker = options_.function;
    if (!options_.debugged_walk.empty()) {
      gdb_ = require_debugger(DebuggerKind::gdb, options_.debuggers);
      settings.real_readers.debugged_walk = options_.debugged_walk;
      settings.real_readers.debugger_socket = socket_ = socket_path_in(directory_);
    }
    const auto add = [&](const char* option, const std::vector<std::string>& values) {
      for (const std::string& value : values) {
        replay_.insert(replay_.end(), {option, value});
      }
    };
    add("--walker", {options_.function});
    add("--function", options.choice.functions);
    add("--module", options.choice.modules);
    add("--env", options.environment);
    if (!options.sysroot.empty()) {
      add("--sysroot", {options.sysroot});
    }
    command_ = options.command;
  }

  void on_message(const Sender& /*sender*/, const Message& message) override {
    if (const auto* found = std::get_if<message::WalkerFound>(&message)) {
      files_.insert(found->file);
    } else if (const auto* walk = std::get_if<message::WalkAwaitsDebugger>(&message)) {
      debug(*walk);
    }
  }

  void on_record(const Record& record) override {
    const auto* reading = std::get_if<Reading>(&record);
    has_walked_ |= reading != nullptr && reading->outcome != Reading::Outcome::unasked;
  }

  void finish(const Account& /*account*/, Result& result) override {
    for (Finding& finding : result.findings) {
      if (finding.code.starts_with("walker-")) {
        finding.advice =
            fmt::format("stop GDB in the walker: {} --debug-walk {} -- {}", shell_command(replay_),
                        shell_quote(finding.advice), shell_command(command_));
      }
    }
    if (result.status != Status::pass) {
      return;
    }
    if (files_.empty()) {
      result.status = Status::error;
      result.reason =
          fmt::format("--walker: there is no function {} in the program or in a library "
                      "that it loaded; --env LD_PRELOAD=FILE brings one in",
                      options_.function);
    } else if (!options_.debugged_walk.empty() && !has_debugged_) {
      result.status = Status::error;
      result.reason = fmt::format("--debug-walk: no walk went wrong at {}", options_.debugged_walk);
    } else if (!has_walked_) {
      result.status = Status::unsupported;
      result.reason = fmt::format("{} never walked: the chosen code ran only before `main`, after "
                                  "`exit`, or while it was not loaded",
                                  options_.function);
    }
  }

private:
  void debug(const message::WalkAwaitsDebugger& walk) {
    constexpr int max_naps = 1000;
    for (int naps = 0; naps < max_naps && !std::filesystem::exists(socket_); ++naps) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    ProcessOptions gdb = gdb_process(gdb_, {.guest = walk.program, .sysroot = walk.sysroot});
    // GDB takes a path with a colon or a space in it for something else.
    const FileDescriptor folder(open(directory_.path().c_str(), O_PATH | O_CLOEXEC));
    const SocketAlias alias(socket_, directory_.path());
    gdb.arguments.insert(gdb.arguments.end(),
                         {"-ex", fmt::format("target remote /proc/{}/fd/{}/{}", getpid(),
                                             folder.get(), SocketAlias::name)});
    for (const std::string& command : options_.gdb_commands) {
      gdb.arguments.insert(gdb.arguments.end(), {"-ex", command});
    }
    fmt::print(
        stderr,
        "jitrig: a copy of the program is at the first instruction of {}, for a signal at {}. "
        "The program goes on when GDB ends.\n",
        printable(options_.function), printable(walk.place));
    const TerminalHandover handover;
    Process(gdb).wait();
    has_debugged_ = true;
    std::filesystem::remove(socket_);
  }

  WalkerOptions options_;
  TemporaryDirectory directory_;
  std::filesystem::path gdb_;
  std::filesystem::path socket_;
  std::vector<std::string> replay_{"jitrig", "check"};
  std::vector<std::string> command_;
  std::set<std::string> files_;
  bool has_walked_ = false;
  bool has_debugged_ = false;
};

} // namespace

std::unique_ptr<CheckExtension> make_walker_host(WalkerOptions options) {
  return std::make_unique<WalkerHost>(std::move(options));
}

} // namespace jitrig
