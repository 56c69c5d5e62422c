#pragma once

// Messages as bytes. Both ends are one build on one machine, so the layout is no format to keep.

#include "harness/relay/messages.hpp"

#include <unordered_map>

namespace jitrig {

Bytes encode_settings(const CheckSettings& settings);
/// Throws `Error`.
CheckSettings decode_settings(ByteView bytes);

class MessageWriter {
public:
  void append(const Message& message, Bytes& out);

  /// A name by which the sender reaches what jitrig would find at a path.
  std::function<std::string(const std::string&)> reach_from_jitrigs_root = std::identity{};

private:
  friend class Encoder;

  /// Consecutive instructions mostly share their rows.
  struct RecentRow {
    std::shared_ptr<const void> row{};
    Bytes bytes{};
  };
  RecentRow declared_;
  RecentRow truth_;
};

/// Keeps one copy of each row and of each file, however many processes send them.
class MessageReader {
public:
  /// Takes one from the front of `bytes`. Throws `Error` when they are damaged, or name a file that
  /// cannot be read.
  Message read(ByteView& bytes, const Abi& abi);

private:
  friend class MessageDecoder;

  std::map<const Abi*, std::unordered_map<std::string, std::shared_ptr<const PreparedRow>>>
      declared_;
  std::unordered_map<std::string, std::shared_ptr<const Row>> truths_;
  std::map<std::string, std::shared_ptr<CodeUnit>> files_; ///< By stamp and name.
};

} // namespace jitrig
