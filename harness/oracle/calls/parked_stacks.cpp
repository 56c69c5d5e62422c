#include "harness/oracle/calls/parked_stacks.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// A stack resumes at the call of its switch, or of a wrapper around that.
constexpr std::size_t resumable_frames = 4;
/// A runtime may go this deep on a stack of its own before it switches to the next fiber.
constexpr std::size_t searched_frames = 32;

} // namespace

std::size_t ParkedStacks::hash_contents(const CallStack& stack, Address sp, Memory& memory) const {
  constexpr Address max_hashed = 4096;
  const Address bias = static_cast<Address>(abi_.stack_bias);
  const Bytes bytes = read_readable(
      memory, {sp + bias, sp + bias + std::min(stack.at(1).caller_sp - sp, max_hashed)});
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void ParkedStacks::drop(const Entry& entry) {
  for (const Address key : entry.keys) {
    keys_.erase(key);
  }
  --count_;
}

void ParkedStacks::park(CallStack stack, std::uint64_t thread, Memory& memory) {
  if (count_ == max_parked_stacks) {
    throw Error(fmt::format("more stacks are waiting to be resumed than the limit of {}",
                            max_parked_stacks));
  }
  stack.trim();
  const auto entry = std::make_shared<Entry>(Entry{{std::move(stack), thread}});
  const CallStack& parked = entry->parked.stack;
  const auto add_key = [&](Address sp, std::size_t depth) {
    if (const auto rival = keys_.find(sp); rival != keys_.end()) {
      if (rival->second.entry == entry) {
        return;
      }
      contested_.insert(sp);
      drop(*std::shared_ptr(rival->second.entry));
    }
    keys_[sp] = {entry, depth,
                 contested_.contains(sp) ? std::optional(hash_contents(parked, sp, memory))
                                         : std::nullopt};
    entry->keys.push_back(sp);
  };
  for (std::size_t above = 0; above < searched_frames && above + 1 < parked.depth(); ++above) {
    const std::size_t depth = parked.depth() - 1 - above;
    const Activation& frame = parked.at(depth);
    if (frame.has_truth() && (above < resumable_frames || frame.departure != 0)) {
      add_key(frame.caller_sp, depth);
    }
    if (frame.has_truth() && frame.departure != 0) {
      add_key(frame.departure, depth);
    }
  }
  count_ += entry->keys.empty() ? 0 : 1;
}

std::optional<ParkedStacks::Parked> ParkedStacks::take(Address sp, Memory& memory) {
  const auto found = keys_.find(sp);
  if (found == keys_.end()) {
    return std::nullopt;
  }
  const Key key = found->second;
  if (key.contents && *key.contents != hash_contents(key.entry->parked.stack, sp, memory)) {
    return std::nullopt;
  }
  drop(*key.entry);
  key.entry->parked.depth = key.depth;
  return std::move(key.entry->parked);
}

bool ParkedStacks::returns_to(Address pc, Address sp) const {
  const auto found = keys_.find(sp);
  return found != keys_.end() &&
         found->second.entry->parked.stack.at(found->second.depth).return_address == pc;
}

} // namespace jitrig
