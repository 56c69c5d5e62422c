#pragma once

#include "harness/engine/qemu/stub_client.hpp"
#include "harness/support/machine_state.hpp"

#include <sys/types.h>

namespace jitrig {

/// Where we have QEMU put a guest's address zero in its own address space.
Address guest_base_for(const Abi& abi);

/// The guest's memory, taken straight from our QEMU child, or through its stub where the kernel
/// does not allow that. QEMU drops its translations at every stop, so code may be written too.
class ChildMemory final : public Memory {
public:
  /// `probe` is a readable address, at which the two ways are compared.
  ChildMemory(const Abi& abi, pid_t child, StubClient& stub, Address probe);

  bool is_direct() const { return is_direct_; }
  /// Call this whenever the guest has run.
  void forget() { blocks_in_use_ = 0; }

  bool read(Address address, std::span<std::uint8_t> into) override;
  const std::uint8_t* view(AddressRange range) override;
  /// Read-only pages too, when access is direct.
  bool write(Address address, ByteView bytes);
  /// Returns how many bytes it read.
  std::size_t read_directly(Address address, std::span<std::uint8_t> into) const;

private:
  struct Block {
    AddressRange range{};
    Bytes bytes{};
  };

  bool holds(Address address, std::size_t size) const;
  bool read_uncached(Address address, std::span<std::uint8_t> into);
  bool read_through_stub(Address address, std::span<std::uint8_t> into);

  Address highest_address_;
  Address base_;
  pid_t child_;
  StubClient& stub_;
  FileDescriptor file_;
  bool is_direct_ = false;
  std::array<Block, 32> blocks_;
  std::size_t blocks_in_use_ = 0;
};

} // namespace jitrig
