// Stacks belong to the process. One that execution has left waits here until any thread comes back
// to it, or until its memory is unmapped or put to other use.
#pragma once

#include "harness/oracle/calls/activation.hpp"

#include <list>
#include <unordered_map>

namespace jitrig {

/// Past this, the one that has waited longest is forgotten, and is unchecked if it resumes.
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

  void park(CallStack stack, std::uint64_t thread, Memory& memory);
  /// Takes the stack that has a frame which was called at `sp`, or which left from there.
  std::optional<Parked> take(Address sp, Memory& memory);
  /// That frame, or null.
  const Activation* frame_at(Address sp) const;
  bool returns_to(Address pc, Address sp) const {
    const Activation* frame = frame_at(sp);
    return frame != nullptr && frame->return_address == pc;
  }
  /// Whether a call that waits would return to `pc`, in a frame that holds `sp`. It searches all.
  bool has_caller(Address pc, Address sp) const;
  /// Takes a stack that was about to return to `pc`, and has since been copied so that it does that
  /// at `sp`. Its frames are moved to there.
  std::optional<Parked> take_moved(Address pc, Address sp, Memory& memory);
  void unmap(AddressRange range);
  void keep_sites(InUse& in_use) const;

  std::size_t size() const { return entries_.size(); }
  std::uint64_t new_thread() { return ++threads_; }

private:
  struct Entry {
    Parked parked;
    std::vector<Address> keys{};
  };
  using Entries = std::list<Entry>;
  struct Key {
    Address sp = 0;
    Entries::iterator entry{};
    std::size_t depth = 0;
    std::optional<std::size_t> contents{}; ///< A hash, where it is contested.
  };
  struct Page {
    std::vector<Key> keys{};
    /// Where one stack has been left while another was waiting. The memory was reused, or stacks
    /// are copied in and out of it, so only its contents tell which is there.
    std::vector<Address> contested{};
  };

  const Key* find(Address sp) const;
  void add_key(Entries::iterator entry, Address sp, std::size_t depth, Memory& memory);
  std::size_t hash_contents(const CallStack& stack, Address sp, Memory& memory) const;
  void drop(Entries::iterator entry);

  const Abi& abi_;
  Entries entries_; ///< The oldest first.
  std::unordered_map<Address, Page> pages_;
  std::uint64_t threads_ = 0;
};

} // namespace jitrig
