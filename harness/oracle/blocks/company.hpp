#pragma once

#include "harness/oracle/dense_memory.hpp"

#include <atomic>
#include <cstdint>

namespace jitrig {

/// The threads of a process that are not in a system call, and so may write to any frame. While one
/// is alone, its frames hold what it has left in them.
class Company {
public:
  void join() { state_ += one_change + 1; }
  void leave() { state_ += one_change - 1; }
  /// In a forked child.
  void disband() { state_ -= state_ % one_change; }

  /// Differs from the last look if any thread has joined or left since.
  std::uint64_t look() const {
    return (state_.load(std::memory_order_acquire) & ~(one_change - 1)) + 1;
  }
  [[gnu::always_inline]] bool has_been_alone_since(std::uint64_t look) const {
    return state_.load(std::memory_order_relaxed) == look;
  }

private:
  static constexpr std::uint64_t one_change = std::uint64_t{1} << 24U;

  /// How often one has joined or left, and in the low bits how many there are.
  alignas(cache_line_size) std::atomic<std::uint64_t> state_ = 0;
};

} // namespace jitrig
