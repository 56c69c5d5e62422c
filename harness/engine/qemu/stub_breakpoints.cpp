#include "harness/engine/qemu/stub_breakpoints.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {

void StubBreakpoints::add(Address address) {
  wanted_.add(address);
  changed_.insert(address);
}

void StubBreakpoints::remove(Address address) {
  wanted_.remove(address);
  changed_.insert(address);
}

void StubBreakpoints::send(std::optional<Address> lifted) {
  if (lifted) {
    changed_.insert(*lifted);
  }
  for (const Address address : std::exchange(changed_, {})) {
    const bool is_wanted = wanted_.contains(address) && address != lifted;
    const auto found = inserted_.find(address);
    if (is_wanted != (found != inserted_.end() && found->second)) {
      inserted_[address] = is_wanted;
      stub_.post(fmt::format("{}0,{:x},1", is_wanted ? 'Z' : 'z', address));
    }
  }
  if (lifted) {
    changed_.insert(*lifted);
  }
}

} // namespace jitrig
