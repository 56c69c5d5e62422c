#pragma once

#include "emitters/guest/managed.hpp"
#include "harness/engine/engine.hpp"
#include "harness/unwind/descriptors/managed_stack.hpp"

#include <set>

namespace jitrig {

/// The guest's memory, by words. Throws `Error` where there is none.
class GuestWords {
public:
  GuestWords(Engine& engine, Address cells)
      : engine_(engine), abi_(engine.target().abi), cells_(cells) {}

  std::uint64_t size() const { return abi_.address_size; }
  std::uint64_t read(Address address) const;
  void write(Address address, std::uint64_t value) const;
  Address cell(guest::RuntimeCell which) const { return cells_ + which * size(); }

private:
  Engine& engine_;
  const Abi& abi_;
  Address cells_;
};

/// A copying collector that makes every mistake in a bitmap show: it moves each object that a live
/// slot points at, and poisons the old copies and all dead slots.
class Collector {
public:
  struct WrongBit {
    Address return_address = 0;
    std::string message{};
  };

  Collector(GuestWords words, AddressRange heap) : words_(words), heap_(heap), young_(heap.begin) {}

  /// With `young_only`, moves only what was allocated since the last time. Returns how many roots
  /// it changed.
  std::size_t collect(const std::vector<ManagedFrame>& frames, bool young_only);
  /// The guest is about to load from `address`. If that slot was poisoned, its bit was wrong. It
  /// then gets its object back, so that the guest runs on and no crash hides other findings.
  void before_load(Address address);

  const std::vector<WrongBit>& wrong_bits() const { return wrong_bits_; }

private:
  struct Poisoned {
    std::uint64_t poison = 0;
    std::uint64_t original = 0;
    std::optional<std::uint64_t> contents{}; ///< Of the object that it pointed at.
    WrongBit blame{};
  };

  bool is_object(Address address, Address top) const;
  Address allocate(std::uint64_t contents);
  void poison(const ManagedFrame& frame, const StackSlot& slot, Address top);

  GuestWords words_;
  AddressRange heap_;
  Address young_;         ///< Objects from here up have seen no collection.
  std::set<Address> old_; ///< The others that survive.
  std::map<Address, Poisoned> poisoned_;
  std::uint64_t poisons_ = 0;
  std::vector<WrongBit> wrong_bits_;
};

} // namespace jitrig
