#pragma once

// A pipe from every process of a run to jitrig, in shared memory. A process keeps no descriptor for
// it, which the program could see or close: it is inherited by `fork`, and opened again for an
// `execve`. What has been sent outlives the sender, however that ends.

#include "harness/support/files.hpp"
#include "harness/support/machine_state.hpp"

#include <atomic>
#include <chrono>
#include <functional>

namespace jitrig {

class Channel {
public:
  /// Makes one, which lasts until the last process has let go of it. Throws `Error`.
  explicit Channel(ByteView settings);
  /// Joins one, and leaves the descriptor open. Throws `Error`.
  explicit Channel(int file);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Not open if this process's user or namespace puts jitrig out of its reach.
  FileDescriptor open_again() const;
  ByteView settings() const;
  /// Unique in the run.
  std::uint64_t new_id();
  /// Returns the total of all processes.
  std::uint64_t count_instructions(std::uint64_t more);

  // For senders.

  /// Waits for room, and with `awaits_reader` until the reader has dealt with it.
  void send(ByteView batch, bool awaits_reader);
  /// Sends `batch`, and then serves `memory` until the reader resumes. Returns what it said then.
  std::vector<Address> halt(ByteView batch, Memory& memory);
  void wake_reader();

  // For the one reader.

  /// Hands over whole batches, in the order of sending, up to those that were there at the start.
  void receive(const std::function<void(ByteView)>& handle);
  /// Until there is much to read, or `wake_reader`.
  void wait(std::chrono::milliseconds limit);
  /// Of the thread that has halted. Throws `Error` if it has gone.
  bool read_halted(Address address, std::span<std::uint8_t> into);
  void resume_halted(std::span<const Address> addresses);

private:
  struct Shared;

  void attach(int file);
  void wait_for_reader(std::uint64_t position);

  FileDescriptor file_; ///< In jitrig.
  std::size_t size_ = 0;
  Shared* shared_ = nullptr;
  Bytes partial_;
};

} // namespace jitrig
