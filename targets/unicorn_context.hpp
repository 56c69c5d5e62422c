#pragma once

// Unicorn ignores or truncates reads of some registers, whose values are in its saved context all
// the same. That layout is private and differs between versions, so it is found by experiment.

#include "targets/bytes.hpp"

struct uc_struct;

namespace jitrig {

/// Where a bank of registers lies in a saved context.
class ContextBank {
public:
  /// What the bank's first two registers must hold, in their low 32 bits, for `locate`.
  static constexpr std::uint32_t first_marker = 0x5a17c0de;
  static constexpr std::uint32_t second_marker = 0x6b28d1ef;

  /// Throws `std::runtime_error` unless each marker is in the context exactly once.
  void locate(uc_struct* unicorn);
  /// Values are in the host's byte order.
  bool read(uc_struct* unicorn, int number, std::span<std::uint8_t> value) const;
  bool write(uc_struct* unicorn, int number, ByteView value) const;

private:
  std::size_t first_ = 0;
  std::size_t stride_ = 0;
};

} // namespace jitrig
