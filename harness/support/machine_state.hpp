#pragma once

#include "targets/abi.hpp"

#include <array>
#include <bit>

namespace jitrig {

/// Values of `Abi::registers`, by slot, each zero-extended from the register's size.
struct RegisterSet {
  std::array<std::uint64_t, max_slots> values{};
  SlotMask known = 0; ///< A register outside this set has no value, not the value zero.

  bool has(Slot slot) const { return (known & slot_bit(slot)) != 0; }
  std::optional<std::uint64_t> get(Slot slot) const {
    return has(slot) ? std::optional(values[slot]) : std::nullopt;
  }
  void set(Slot slot, std::uint64_t value) {
    values[slot] = value;
    known |= slot_bit(slot);
  }
};

constexpr SlotMask all_slots = ~SlotMask{0};

template <typename Visitor>
[[gnu::always_inline]] inline void for_each_slot(SlotMask mask, Visitor&& visit) {
  for (; mask != 0; mask &= mask - 1) {
    visit(static_cast<Slot>(__builtin_ctzll(mask)));
  }
}

/// A `RegisterSet` with room for one target's registers only, for what there are many of. The last
/// slot of all, which is no register's, is there too.
class TargetRegisters {
public:
  explicit TargetRegisters(std::size_t count = 0) : words_(count + 1) {}

  std::uint64_t& operator[](Slot slot) { return words_[(slot + 1U) % max_slots]; }
  std::uint64_t operator[](Slot slot) const { return words_[(slot + 1U) % max_slots]; }
  std::span<std::uint64_t> values() { return std::span(words_).subspan(1); }
  std::span<const std::uint64_t> values() const { return std::span(words_).subspan(1); }
  std::optional<std::uint64_t> get(Slot slot) const {
    return (known & slot_bit(slot)) != 0 ? std::optional((*this)[slot]) : std::nullopt;
  }
  void assign(const RegisterSet& registers);
  RegisterSet unpack() const;
  void visit_fields(auto&& visit) { visit(known, words_); }
  friend bool operator==(const TargetRegisters&, const TargetRegisters&) = default;

  SlotMask known = 0;

private:
  std::vector<std::uint64_t> words_;
};

class Memory {
public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  /// Fills all of `into`, or returns false.
  virtual bool read(Address address, std::span<std::uint8_t> into) = 0;
  /// The bytes in place, valid until the guest runs or memory is next used. Null where the engine
  /// does not hold them in one piece: `read` may still succeed.
  virtual const std::uint8_t* view(AddressRange /*range*/) { return nullptr; }

  std::optional<std::uint64_t> read_unsigned(Address address, std::size_t size, ByteOrder order) {
    std::array<std::uint8_t, 8> buffer{};
    const auto bytes = std::span(buffer).first(size);
    return read(address, bytes) ? std::optional(load_unsigned(bytes, order)) : std::nullopt;
  }
};

/// As many as can be read of `range`, from its start.
Bytes read_readable(Memory& memory, AddressRange range);

struct MemoryPiece {
  Address address = 0;
  Bytes bytes{};

  AddressRange range() const { return {address, address + bytes.size()}; }
  friend bool operator==(const MemoryPiece&, const MemoryPiece&) = default;
};

/// Serves what a record kept of memory.
class PieceMemory final : public Memory {
public:
  explicit PieceMemory(std::span<const MemoryPiece> pieces);
  bool read(Address address, std::span<std::uint8_t> into) override;

private:
  std::span<const MemoryPiece> pieces_;
  bool is_ascending_; ///< And disjoint, as an object's code is, which may be in many pieces.
};

/// One stopped thread.
class Machine : public Memory {
public:
  /// The next instruction to execute, with the mode bit.
  virtual Address pc() = 0;
  /// Holds at least those of `wanted` that the engine can read. Valid until the guest runs.
  virtual const RegisterSet& registers(SlotMask wanted) = 0;
  /// Appends a vector register as a store would leave it; nothing if the engine cannot read it.
  virtual void append_vector(DwarfRegister /*reg*/, Bytes& /*to*/) {}

  // Shorter ways to the same values, which an engine may make quicker.
  /// Zero for one that the engine cannot read.
  virtual std::uint64_t value(Slot slot) { return registers(slot_bit(slot)).get(slot).value_or(0); }
  /// Writes those that can be read, by slot, and says which they are.
  virtual SlotMask copy_registers(SlotMask wanted, std::span<std::uint64_t> into);
  /// Those of `wanted` that can be read, are in `other`, and have another value there.
  virtual SlotMask differing_registers(SlotMask wanted, const TargetRegisters& other);
};

/// A thread's memory as it is, with the registers that it has at another instruction.
class MachineAt final : public Machine {
public:
  MachineAt(Machine& real, const RegisterSet& registers) : real_(real), registers_(registers) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    return real_.read(address, into);
  }
  const std::uint8_t* view(AddressRange range) override { return real_.view(range); }
  Address pc() override { return pc_; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }

  void stand_at(Address pc) { pc_ = pc; }

private:
  Machine& real_;
  const RegisterSet& registers_;
  Address pc_ = 0;
};

/// A thread as it once was, as far as that was kept.
class RecordedMachine final : public Machine {
public:
  RecordedMachine(Address pc, const RegisterSet& registers, std::span<const MemoryPiece> memory)
      : pc_(pc), registers_(registers), memory_(memory) {}

  bool read(Address address, std::span<std::uint8_t> into) override {
    return memory_.read(address, into);
  }
  Address pc() override { return pc_; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }

private:
  Address pc_;
  const RegisterSet& registers_;
  PieceMemory memory_;
};

} // namespace jitrig
