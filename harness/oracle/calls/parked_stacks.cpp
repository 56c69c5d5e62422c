#include "harness/oracle/calls/parked_stacks.hpp"

#include "harness/oracle/calls/moved_stacks.hpp"

#include <algorithm>
#include <ranges>

namespace jitrig {
namespace {

constexpr Address stack_page_size = 4096;
/// A stack resumes at the call of its switch, or of a wrapper around that.
constexpr std::size_t resumable_frames = 4;
/// A runtime may go this deep on a stack of its own before it switches to the next fiber.
constexpr std::size_t searched_frames = 32;
/// A runtime moves a stack as it outgrows its place, so it is among the last that each thread left.
constexpr std::size_t movable_stacks = 64;

} // namespace

std::size_t ParkedStacks::hash_contents(const CallStack& stack, Address sp, Memory& memory) const {
  constexpr Address max_hashed = 4096;
  const Address bias = static_cast<Address>(abi_.stack_bias);
  const Bytes bytes = read_readable(
      memory, {sp + bias, sp + bias + std::min(stack.at(1).caller_sp - sp, max_hashed)});
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

const ParkedStacks::Key* ParkedStacks::find(Address sp) const {
  const auto page = pages_.find(sp / stack_page_size);
  if (page == pages_.end()) {
    return nullptr;
  }
  const auto key = std::ranges::find(page->second.keys, sp, &Key::sp);
  return key != page->second.keys.end() ? &*key : nullptr;
}

void ParkedStacks::drop(Entries::iterator entry) {
  for (const Address sp : entry->keys) {
    const auto page = pages_.find(sp / stack_page_size);
    std::erase_if(page->second.keys, [&](const Key& key) { return key.sp == sp; });
    if (page->second.keys.empty() && page->second.contested.empty()) {
      pages_.erase(page);
    }
  }
  entries_.erase(entry);
}

void ParkedStacks::add_key(Entries::iterator entry, Address sp, std::size_t depth, Memory& memory) {
  const Key* rival = find(sp);
  if (rival != nullptr && rival->entry == entry) {
    return;
  }
  Page& page = pages_[sp / stack_page_size];
  const bool was_contested = std::ranges::count(page.contested, sp) != 0;
  if (rival != nullptr) {
    page.contested.insert(page.contested.end(), was_contested ? 0 : 1, sp);
    drop(rival->entry);
  }
  page.keys.push_back({sp, entry, depth});
  if (was_contested || rival != nullptr) {
    page.keys.back().contents = hash_contents(entry->parked.stack, sp, memory);
  }
  entry->keys.push_back(sp);
}

void ParkedStacks::park(CallStack stack, std::uint64_t thread, Memory& memory) {
  if (entries_.size() == max_parked_stacks) {
    drop(entries_.begin());
  }
  stack.trim();
  const auto entry = entries_.insert(entries_.end(), Entry{{std::move(stack), thread}});
  const CallStack& parked = entry->parked.stack;
  for (std::size_t above = 0; above < searched_frames && above + 1 < parked.depth(); ++above) {
    const std::size_t depth = parked.depth() - 1 - above;
    const Activation& frame = parked.at(depth);
    if (frame.has_truth() && (above < resumable_frames || frame.is_away())) {
      add_key(entry, frame.caller_sp, depth, memory);
    }
    if (frame.has_truth() && frame.is_away()) {
      add_key(entry, frame.departure, depth, memory);
    }
  }
  if (entry->keys.empty()) {
    entries_.erase(entry);
  } else if (parked.at(0).is_first && parked.at(1).has_truth()) {
    // A fiber that starts where an earlier one did has taken over its memory.
    add_key(entry, parked.at(1).caller_sp, 1, memory);
  }
}

std::optional<ParkedStacks::Parked> ParkedStacks::take(Address sp, Memory& memory) {
  const Key* key = find(sp);
  if (key == nullptr ||
      (key->contents && *key->contents != hash_contents(key->entry->parked.stack, sp, memory))) {
    return std::nullopt;
  }
  Parked parked = std::move(key->entry->parked);
  parked.depth = key->depth;
  drop(key->entry);
  return parked;
}

const Activation* ParkedStacks::frame_at(Address sp) const {
  const Key* key = find(sp);
  return key != nullptr ? &key->entry->parked.stack.at(key->depth) : nullptr;
}

bool ParkedStacks::has_caller(Address pc, Address sp) const {
  return std::ranges::any_of(entries_ | std::views::reverse, [&](const Entry& entry) {
    const CallStack& stack = entry.parked.stack;
    for (std::size_t depth = stack.depth() - 1; depth > 0; --depth) {
      // A switch may count what its caller has just pushed as its own.
      const Activation& frame = stack.at(depth);
      const bool is_in_caller = frame.caller_sp < sp && sp < stack.at(depth - 1).caller_sp;
      if (frame.return_address == pc && (sp == frame.caller_sp || is_in_caller)) {
        return true;
      }
    }
    return false;
  });
}

std::optional<ParkedStacks::Parked> ParkedStacks::take_moved(Address pc, Address sp,
                                                             Memory& memory) {
  auto entry = entries_.end();
  for (std::size_t age = 0; age < std::min(movable_stacks, entries_.size()); ++age) {
    --entry;
    CallStack& stack = entry->parked.stack;
    for (const Address key : entry->keys) {
      const std::size_t depth = find(key)->depth;
      const Activation& frame = stack.at(depth);
      const StackMove move{depth, frame.caller_sp, sp - frame.caller_sp};
      if (frame.kind == Truth::Kind::called && frame.return_address == pc && move.distance != 0 &&
          has_moved(abi_, stack, {depth - 1, move.from, move.distance}, memory)) {
        move_frames(abi_, stack, move, memory);
        Parked parked{std::move(stack), entry->parked.thread, depth};
        drop(entry);
        return parked;
      }
    }
  }
  return std::nullopt;
}

void ParkedStacks::unmap(AddressRange range) {
  const AddressRange numbers{range.begin / stack_page_size,
                             align_up(range.end, stack_page_size) / stack_page_size};
  std::vector<Address> gone;
  if (numbers.size() < pages_.size()) {
    for (Address number = numbers.begin; number < numbers.end; ++number) {
      gone.push_back(number);
    }
  } else {
    for (const auto& [number, page] : pages_) {
      gone.push_back(number);
    }
  }
  for (const Address number : gone) {
    if (const auto page = pages_.find(number); numbers.contains(number) && page != pages_.end()) {
      page->second.contested = {0}; // So that it outlasts its keys.
      while (!page->second.keys.empty()) {
        drop(page->second.keys.back().entry);
      }
      pages_.erase(page);
    }
  }
}

void ParkedStacks::keep_sites(InUse& in_use) const {
  for (const Entry& entry : entries_) {
    entry.parked.stack.keep_sites(in_use);
  }
}

} // namespace jitrig
