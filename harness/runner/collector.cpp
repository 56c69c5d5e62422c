#include "harness/runner/collector.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {
namespace {

constexpr std::uint64_t moved_object_poison = 0x6dead000;
/// Odd, so never an object's address. A serial number goes in between.
constexpr std::uint64_t dead_slot_poison = 0x7d000001;

} // namespace

std::uint64_t GuestWords::read(Address address) const {
  const std::optional<std::uint64_t> word = engine_.read_unsigned(address, size(), abi_.byte_order);
  if (!word) {
    throw Error(fmt::format("the managed runtime cannot read {:#x}", address));
  }
  return *word;
}

void GuestWords::write(Address address, std::uint64_t value) const {
  Bytes bytes;
  append_unsigned(bytes, value, size(), abi_.byte_order);
  if (!engine_.write(address, bytes)) {
    throw Error(fmt::format("the managed runtime cannot write {:#x}", address));
  }
}

bool Collector::is_object(Address address, Address top) const {
  return old_.contains(address) ||
         (AddressRange{young_, top}.contains(address) && address % words_.size() == 0);
}

Address Collector::allocate(std::uint64_t contents) {
  const Address object = words_.read(words_.cell(guest::cell_heap_top));
  if (!heap_.contains(object)) {
    throw Error(fmt::format("the managed heap is full: its limit is {} bytes", heap_.size()));
  }
  words_.write(object, contents);
  words_.write(words_.cell(guest::cell_heap_top), object + words_.size());
  return object;
}

void Collector::poison(const ManagedFrame& frame, const StackSlot& slot, Address top) {
  const std::uint64_t original = words_.read(slot.address);
  Poisoned& record = poisoned_[slot.address];
  if (record.poison != 0 && record.poison == original) {
    return; // The first call that said that it was dead is the one to blame.
  }
  record = {
      .poison = dead_slot_poison | (++poisons_ & low_bits(23)) << 1U,
      .original = original,
      .blame = {frame.site.return_address, slot_name(*frame.descriptor, slot.bit) +
                                               " is marked dead, but is used after the call"}};
  if (is_object(original, top)) {
    record.contents = words_.read(original);
  }
  words_.write(slot.address, record.poison);
}

std::size_t Collector::collect(const std::vector<ManagedFrame>& frames, bool young_only) {
  const Address top = words_.read(words_.cell(guest::cell_heap_top));
  if (top < young_ || top > heap_.end) {
    throw Error(fmt::format("the guest has overwritten the heap's top with {:#x}", top));
  }
  std::map<Address, Address> moved;
  std::size_t changed = 0;
  for (const ManagedFrame& frame : frames) {
    for (const StackSlot& slot : frame.slots) {
      if (!slot.live) {
        poison(frame, slot, top);
        continue;
      }
      before_load(slot.address);
      const Address object = words_.read(slot.address);
      if (heap_.contains(object) && object >= top) {
        continue; // `before_load` has just given it back.
      }
      if (!is_object(object, top)) {
        wrong_bits_.push_back(
            {frame.site.return_address, slot_name(*frame.descriptor, slot.bit) +
                                            " is marked live, but holds no object's address"});
      } else if (!young_only || object >= young_) {
        Address& copy = moved[object];
        copy = copy != 0 ? copy : allocate(words_.read(object));
        words_.write(slot.address, copy);
        ++changed;
      }
    }
  }

  for (Address object = young_; object < top; object += words_.size()) {
    words_.write(object, moved_object_poison);
  }
  for (const Address object : young_only ? std::set<Address>() : std::exchange(old_, {})) {
    words_.write(object, moved_object_poison);
  }
  young_ = words_.read(words_.cell(guest::cell_heap_top));
  for (Address copy = top; copy < young_; copy += words_.size()) {
    old_.insert(copy);
  }
  return changed;
}

void Collector::before_load(Address address) {
  const auto record = poisoned_.extract(address);
  if (!record.empty() && words_.read(address) == record.mapped().poison) {
    const Poisoned& slot = record.mapped();
    wrong_bits_.push_back(slot.blame);
    words_.write(address, slot.contents ? allocate(*slot.contents) : slot.original);
  }
}

} // namespace jitrig
