#pragma once

// What a garbage-collected runtime does with its stack descriptors. Only `FrameGeometry` knows
// which way the stack grows: nothing else compares or steps addresses.

#include "harness/unwind/descriptors/descriptor_table.hpp"
#include "harness/unwind/unwinder.hpp"

#include <functional>

namespace jitrig {

/// Where a frame's parts are, in bytes from its stack pointer.
struct FrameGeometry {
  const Abi& abi;
  StackLayout layout;
  const StackDescriptor& descriptor;

  std::int64_t caller_sp() const;
  std::int64_t slot(std::uint32_t index) const;
  /// The word that a bit of the bitmap stands for: a slot, or an argument in the caller's frame.
  std::int64_t word_of_bit(std::uint32_t bit) const;
};

/// A frame that waits for a call to return.
struct CallSite {
  Address return_address = 0; ///< With the mode bit.
  Address sp = 0;

  friend bool operator==(CallSite, CallSite) = default;
};

struct StackSlot {
  std::uint32_t bit = 0;
  Address address = 0;
  bool live = false;
};

/// "slot 2" or "argument 0".
std::string slot_name(const StackDescriptor& descriptor, std::uint32_t bit);

struct ManagedFrame {
  CallSite site{};
  CallSite caller{};
  const StackDescriptor* descriptor = nullptr;
  Address return_slot = 0;
  bool is_trapped = false;
  /// Its arguments too, but neither its return address nor its callee's arguments.
  std::vector<StackSlot> slots{};
};

struct StackScan {
  std::vector<ManagedFrame> frames{}; ///< Newest first.
  /// `outermost_frame` at code that is not managed, and `depth_limit` at the limit or the trap.
  UnwindStop end{};
};

/// The stack of one stopped thread, and its return trap. The trap takes the place of one frame's
/// return address, and says that no older frame has run since the last scan.
class ManagedStack {
public:
  /// Gives the table for the code at an address, or null where it is not managed.
  using TableFinder = std::function<const DescriptorTable*(Address)>;
  using WordWriter = std::function<void(Address, std::uint64_t)>;

  /// `trap_code` is where a trapped return is to go, with the mode bit.
  ManagedStack(const Abi& abi, Memory& memory, TableFinder find, WordWriter write,
               Address trap_code);

  StackScan walk(CallSite newest, std::size_t max_frames = max_managed_depth) const;
  /// Only the frames that may have changed since the trap was set.
  StackScan walk_new_frames(CallSite newest) const;
  /// Finds the newest frame with a handler, and moves the trap if the throw passes it. The result
  /// holds the handler's address and its stack pointer.
  std::optional<CallSite> unwind_to_handler(const StackScan& scan);

  void set_trap(const ManagedFrame& frame);
  /// A return has gone to the trap, and left this stack pointer. Moves the trap to the frame that
  /// now runs, and gives the true return address.
  Address pass_trap(Address sp);

  struct Trap {
    Address slot = 0;
    std::uint64_t displaced = 0; ///< What the slot held.
  };
  const std::optional<Trap>& trap() const { return trap_; }
  /// What a trapped slot holds.
  std::uint64_t trap_word() const { return trap_code_ - abi_.return_address_offset; }

  /// Every slot of every frame. `name_of` describes a code address.
  std::string print(const StackScan& scan,
                    const std::function<std::string(Address)>& name_of) const;

  static constexpr std::size_t max_managed_depth = 100'000;

private:
  StackScan scan(CallSite newest, std::size_t max_frames, bool stops_at_trap) const;
  std::variant<ManagedFrame, UnwindStop> frame_at(CallSite site, std::uint32_t lent) const;
  void remove_trap();

  const Abi& abi_;
  Memory& memory_;
  TableFinder find_;
  WordWriter write_;
  Address trap_code_;
  std::optional<Trap> trap_;
};

} // namespace jitrig
