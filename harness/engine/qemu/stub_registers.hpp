#pragma once

#include "harness/engine/qemu/stub_client.hpp"
#include "harness/support/machine_state.hpp"
#include "targets/target.hpp"

#include <map>

namespace jitrig {

/// The selected thread's registers in QEMU, read when they are first wanted.
class StubRegisters {
public:
  /// A register's place in this object's table.
  using Index = std::size_t;

  StubRegisters(const Target& target, StubClient& stub);

  std::optional<std::string> description(std::string_view annex);
  std::optional<Index> find(std::string_view name) const;
  std::optional<Index> find_number(unsigned number) const;

  /// Forgets every value. Returns requests for those that were in use, as they will be again, to be
  /// sent behind the request that resumes the guest. `accept_replies` takes the answers.
  std::span<const std::string> forget();
  void accept_replies();

  /// Fetches those that are missing, all in one exchange.
  void fetch(std::span<const Index> indices);
  /// In hex and in the target's byte order. Empty when QEMU does not give it.
  std::string_view text(Index index);
  bool set(Index index, ByteView value);
  /// The reply to `g`.
  const std::string& block();
  void set_block(std::string text);

  Address pc();
  void set_pc(Address pc);
  const RegisterSet& slots(SlotMask wanted);
  void set_slot(Slot slot, std::uint64_t value);

private:
  struct Entry {
    std::string name{};
    unsigned number = 0;
    std::size_t size = 0;
    std::optional<std::size_t> block_offset{}; ///< In bytes; nothing for one that takes a `p`.
    std::optional<std::string> fetched{};
    bool was_used = false;
  };

  void lay_out();
  void bind();
  /// Where the least significant `size` bytes of a register lie.
  std::size_t low_offset(Index index, std::size_t size) const;
  std::optional<std::uint64_t> low_value(Index index, std::size_t size);
  void set_low_value(Index index, std::size_t size, std::uint64_t value);
  void store_fetched(Index index, std::string reply);

  const Abi& abi_;
  const EngineBinding& binding_;
  StubClient& stub_;
  std::map<std::string, std::optional<std::string>, std::less<>> documents_;
  bool has_single_access_ = false; ///< Without a description, QEMU 7.2 refuses `p` and `P`.
  std::vector<Entry> entries_;
  std::array<Index, max_slots> by_slot_{};
  SlotMask bound_ = 0;
  Index pc_ = 0;
  std::optional<Index> mode_;
  std::optional<Index> next_pc_;

  std::string block_;
  RegisterSet slots_;
  std::vector<Index> fetched_;
  std::vector<Index> expected_;
  std::vector<std::string> requests_;
};

} // namespace jitrig
