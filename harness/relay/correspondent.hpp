#pragma once

#include "harness/relay/channel.hpp"
#include "harness/relay/codec.hpp"

namespace jitrig {

/// One process's end of the channel. One thread uses it at a time.
class Correspondent final : public Journal {
public:
  /// With `gathers`, nothing is sent before `flush`. A tracer names the `process` that it speaks
  /// for.
  Correspondent(Channel& channel, const Target& target, bool gathers, pid_t process = 0);

  void write(Record&& record) override;
  Id new_id() override { return channel_.new_id(); }
  void say(const Message& message);
  void flush() {
    if (whole_size_ > sizeof(Sender)) {
      send();
    }
  }
  /// In the child.
  void note_fork() { start_batch(); }

  MessageWriter& writer() { return writer_; }
  const CheckSettings& settings() const { return settings_; }
  /// As the settings ask. For a halt, `describe` fills in what only the engine knows.
  OracleOptions oracle_options(std::function<void(message::Halted&)> describe);

private:
  void start_batch();
  void send();

  Channel& channel_;
  const Target& target_;
  bool gathers_;
  pid_t process_;
  CheckSettings settings_;
  MessageWriter writer_;
  Bytes batch_;
  std::size_t whole_size_ = 0; ///< Of the batch, without a message that could not be finished.
  bool names_file_ = false;
};

} // namespace jitrig
