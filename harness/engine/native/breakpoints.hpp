#pragma once

#include "harness/engine/native/tracee.hpp"

#include <map>

namespace jitrig {

/// Breakpoint instructions in one address space, and that memory as the program wrote it.
class Breakpoints final : public Memory {
public:
  explicit Breakpoints(pid_t process) : memory_(process) {}
  /// For the child of a `fork`, whose memory has its parent's in it.
  Breakpoints(pid_t process, const Breakpoints& inherited)
      : memory_(process), places_(inherited.places_) {}

  bool read(Address address, std::span<std::uint8_t> into) override;

  /// Repeated additions count. False if the code cannot be written.
  bool add(Address address);
  void remove(Address address);
  void remove_all();
  bool is_wanted(Address address) const;
  /// Whether a trap at this address was ours. It may have been taken out since.
  bool explains_trap(Address address);

  /// Puts the instruction back while a thread steps over it. Other threads then pass it unseen.
  void lift(Address address);
  void lower(Address address);

private:
  struct Place {
    std::uint8_t original = 0;
    unsigned wanted = 0;
    unsigned lifted = 0;
  };

  /// Makes memory agree with the counts.
  bool update(Address address, Place& place);

  ProcessMemory memory_;
  std::map<Address, Place> places_;
};

} // namespace jitrig
