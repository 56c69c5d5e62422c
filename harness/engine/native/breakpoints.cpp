#include "harness/engine/native/breakpoints.hpp"

namespace jitrig {

bool Breakpoints::read(Address address, std::span<std::uint8_t> into) {
  if (!memory_.read(address, into)) {
    return false;
  }
  for (auto place = places_.lower_bound(address);
       place != places_.end() && place->first - address < into.size(); ++place) {
    // A JIT may have written new code over it.
    if (std::uint8_t& byte = into[place->first - address];
        place->second.wanted != 0 && byte == Tracee::breakpoint_instruction) {
      byte = place->second.original;
    }
  }
  return true;
}

bool Breakpoints::update(Address address, Place& place) {
  std::uint8_t byte = 0;
  if (!memory_.read(address, {&byte, 1})) {
    return false;
  }
  const bool is_there = byte == Tracee::breakpoint_instruction;
  place.original = is_there ? place.original : byte;
  const bool belongs_there = place.wanted != 0 && place.lifted == 0;
  byte = belongs_there ? Tracee::breakpoint_instruction : place.original;
  return is_there == belongs_there || memory_.write(address, {&byte, 1});
}

bool Breakpoints::add(Address address) {
  Place& place = places_[address];
  if (place.wanted == 0) {
    place.original = Tracee::breakpoint_instruction; // Unless `update` finds another.
  }
  ++place.wanted;
  return update(address, place);
}

void Breakpoints::remove(Address address) {
  Place& place = places_.at(address);
  --place.wanted;
  update(address, place);
}

void Breakpoints::remove_all() {
  for (auto& [address, place] : places_) {
    if (place.wanted != 0) {
      place.wanted = place.lifted = 0;
      update(address, place);
    }
  }
}

bool Breakpoints::is_wanted(Address address) const {
  const auto place = places_.find(address);
  return place != places_.end() && place->second.wanted != 0;
}

bool Breakpoints::explains_trap(Address address) {
  std::uint8_t own = 0;
  return places_.contains(address) && read(address, {&own, 1}) &&
         own != Tracee::breakpoint_instruction;
}

void Breakpoints::lift(Address address) {
  Place& place = places_.at(address);
  ++place.lifted;
  update(address, place);
}

void Breakpoints::lower(Address address) {
  if (Place& place = places_.at(address); place.lifted != 0) {
    --place.lifted;
    if (place.wanted != 0) {
      update(address, place);
    }
  }
}

} // namespace jitrig
