#pragma once

#include "harness/debugger/dialogue.hpp"
#include "harness/debugger/gdb/mi.hpp"
#include "harness/debugger/transcript.hpp"

namespace jitrig {

/// Commands and their replies. An error reply throws `Refusal`.
class MiSession {
public:
  MiSession(const ProcessOptions& gdb, Transcript& transcript)
      : dialogue_(gdb), transcript_(transcript) {}

  MiValue ask(std::string_view command);
  /// For a command that runs the guest: the notice of its stop.
  MiValue run(std::string_view command);
  /// What a console command prints. `options` may select a frame.
  std::string console(std::string_view command, std::string_view options = {});

private:
  struct Reply {
    MiValue result{};
    std::optional<MiValue> stop{};
    std::string console{};
    std::string log{};
  };

  void send(std::string_view command);
  /// Reads up to the result of the last command sent.
  Reply receive();

  Dialogue dialogue_;
  Transcript& transcript_;
  std::uint64_t token_ = 0;
};

} // namespace jitrig
