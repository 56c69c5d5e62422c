// Stacks belong to the process. One that execution has left waits here until any thread comes back
// to it.
#pragma once

#include "harness/oracle/calls/activation.hpp"

#include <unordered_map>
#include <unordered_set>

namespace jitrig {

constexpr std::size_t max_parked_stacks = 1'000'000;

/// Used under the process's lock.
class ParkedStacks {
public:
  struct Parked {
    CallStack stack;
    std::uint64_t thread = 0; ///< That ran it last.
    std::size_t depth = 0;    ///< Of the frame that was found.
  };

  explicit ParkedStacks(const Abi& abi) : abi_(abi) {}

  /// Throws `Error` past the limit.
  void park(CallStack stack, std::uint64_t thread, Memory& memory);
  /// Takes the stack that has a frame which was called at `sp`, or which left from there.
  std::optional<Parked> take(Address sp, Memory& memory);
  /// Whether a frame that waits would return there.
  bool returns_to(Address pc, Address sp) const;

  std::uint64_t new_thread() { return ++threads_; }

private:
  struct Entry {
    Parked parked;
    std::vector<Address> keys{};
  };
  struct Key {
    std::shared_ptr<Entry> entry{};
    std::size_t depth = 0;
    std::optional<std::size_t> contents{}; ///< A hash, where the key is contested.
  };

  std::size_t hash_contents(const CallStack& stack, Address sp, Memory& memory) const;
  void drop(const Entry& entry);

  const Abi& abi_;
  std::unordered_map<Address, Key> keys_;
  /// Where one stack has been left while another was waiting. The memory was reused, or stacks are
  /// copied in and out of it, so only its contents tell which is there.
  std::unordered_set<Address> contested_;
  std::size_t count_ = 0;
  std::uint64_t threads_ = 0;
};

} // namespace jitrig
