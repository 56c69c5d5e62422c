#pragma once

// Starting jitrig as a user does, and seeing what it leaves behind.

#include "harness/report/json.hpp"
#include "harness/support/process.hpp"
#include "harness/support/text.hpp"
#include "testing/paths.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <functional>
#include <thread>

namespace jitrig::testing {

using Words = std::vector<std::string>;

constexpr std::string_view wrong_cfa_scenario = R"(
[function.F]
frame = { saves = 1 }
body = [ { call = "helper" } ]
faults = [ { shift_cfa = -16 } ]
[[step]]
register = "F"
[[step]]
call = "F"
)";

constexpr std::string_view endless_scenario = R"(
targets = "x86_64"
[function.F]
bytes = "ebfe"
[[step]]
register = "F"
[[step]]
call = "F"
)";

inline bool comes_true(const std::function<bool()>& condition) {
  constexpr int tries = 6000;
  for (int i = 0; i < tries; ++i) {
    if (condition()) {
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

/// A working folder and a TMPDIR. It adopts orphans, so that none can go unseen.
class UserSession {
public:
  UserSession() {
    std::filesystem::create_directory(path("tmp"));
    write_file(path("wrong.toml"), wrong_cfa_scenario);
    write_file(path("endless.toml"), endless_scenario);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }
  UserSession(const UserSession&) = delete;
  UserSession& operator=(const UserSession&) = delete;
  ~UserSession() { prctl(PR_SET_CHILD_SUBREAPER, 0); }

  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }

  /// `arguments` are words between spaces.
  ProcessOptions options(std::string_view arguments) const {
    Words words{jitrig_program()};
    for (const std::string_view word : split(arguments, ' ')) {
      words.emplace_back(word);
    }
    return {.arguments = words,
            .directory = folder_.path(),
            .environment = {"TMPDIR=" + path("tmp").string(), "TERM=xterm", "NO_COLOR",
                            "JITRIG_TRACE"}};
  }
  ProgramOutput run(std::string_view arguments) const { return run_program(options(arguments)); }
  std::vector<Result> report(const std::string& name) const {
    return parse_json_report(read_text_file(path(name)), name);
  }

  /// Whether an orphan is still running, or a temporary file is still there.
  bool has_leftovers() const {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    return reaped == 0 || !std::filesystem::is_empty(path("tmp"));
  }

  bool debugger_has_resumed() const {
    try {
      for (const auto& entry : std::filesystem::recursive_directory_iterator(path("tmp"))) {
        if (entry.path().filename() == "transcript.txt") {
          return read_text_file(entry.path()).find("continue") != std::string::npos;
        }
      }
    } catch (const std::runtime_error&) {
      return false; // A folder went away under the walk.
    }
    return false;
  }

private:
  TemporaryDirectory folder_;
};

inline bool has_qemu_and_gdb() {
  return find_program({"qemu-x86_64"}) && find_program({"gdb-multiarch"});
}

} // namespace jitrig::testing
