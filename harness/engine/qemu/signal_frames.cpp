#include "harness/engine/qemu/signal_frames.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// Every kernel puts the integer registers this close to the handler's stack pointer.
constexpr std::uint64_t searched_frame_bytes = 2048;
/// Handlers nest less deeply than this. Frames that `longjmp` abandons drop out at the far end.
constexpr std::size_t max_signal_frames = 64;

} // namespace

void SignalFrames::add(const Abi& abi, Memory& memory, Address stack_pointer, Address interrupted) {
  Frame frame{.stack_pointer = stack_pointer, .interrupted = abi.without_mode(interrupted)};
  // A signal in a delay slot may be recorded at the branch.
  const Address branch = frame.interrupted - (abi.has_delay_slots ? abi.instruction_alignment : 0);
  const Address bottom = align_up(stack_pointer + abi.stack_bias, abi.address_size);
  for (Address place = bottom; place - bottom < searched_frame_bytes; place += abi.address_size) {
    const auto word = memory.read_unsigned(place, abi.address_size, abi.byte_order);
    if (!word) {
      break;
    }
    if (*word == frame.interrupted || *word == branch) {
      frame.places.push_back(place);
    }
  }
  if (frames_.size() == max_signal_frames) {
    frames_.pop_front();
  }
  frames_.push_back(std::move(frame));
}

std::vector<Address> SignalFrames::Frame::destinations(const Abi& abi, Memory& memory) const {
  std::vector<Address> addresses{interrupted};
  for (const Address place : places) {
    if (const auto word = memory.read_unsigned(place, abi.address_size, abi.byte_order)) {
      addresses.push_back(abi.without_mode(*word));
    }
  }
  return addresses;
}

std::vector<Address> SignalFrames::destinations(const Abi& abi, Memory& memory) const {
  std::vector<Address> all;
  for (const Frame& frame : frames_) {
    const std::vector<Address> some = frame.destinations(abi, memory);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

bool SignalFrames::is_returning(Address stack_pointer) const {
  // The return may have popped the address, or PowerPC's dummy frame.
  constexpr std::uint64_t max_popped = 256;
  return !frames_.empty() && stack_pointer - frames_.back().stack_pointer <= max_popped;
}

void SignalFrames::remove_through(const Abi& abi, Memory& memory, Address address) {
  for (std::size_t count = frames_.size(); count-- != 0;) {
    if (std::ranges::count(frames_[count].destinations(abi, memory), address) != 0) {
      frames_.resize(count);
      return;
    }
  }
}

} // namespace jitrig
