#include "harness/code/sources/jit_interface.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace jitrig {
namespace {

constexpr std::uint64_t register_action = 1;
constexpr std::uint64_t unregister_action = 2;

} // namespace

void JitInterface::note_use(InterfaceUse use) {
  if (use > use_) {
    listener_.on_use(use_ = use, "");
  }
}

std::vector<Address> JitInterface::on_file_loaded(const CodeUnit& unit) {
  const ObjectFile& file = unit.object;
  constexpr std::array<std::string_view, 2> names{"__jit_debug_descriptor",
                                                  "__jit_debug_register_code"};
  const std::vector<std::vector<ObjectSymbol>> symbols = file.find_symbols(names);
  const std::vector<ObjectSymbol>& descriptors = symbols[0];
  const std::vector<ObjectSymbol>& functions = symbols[1];
  for (const ObjectSymbol& descriptor : descriptors) {
    descriptors_.insert(descriptor.address);
  }
  if (descriptors.empty() != functions.empty()) {
    listener_.on_use(InterfaceUse::incomplete,
                     fmt::format("{} has {}", unit.name,
                                 functions.empty()
                                     ? "the descriptor but no __jit_debug_register_code"
                                     : "__jit_debug_register_code but no descriptor"));
    return {};
  }
  std::vector<Address> addresses;
  for (std::size_t index = 0; index < functions.size(); ++index) {
    addresses.push_back(hook_address(file, functions[index]));
    hooks_.push_back({addresses.back(),
                      descriptors[std::min(index, descriptors.size() - 1)].address, index == 0});
    note_use(InterfaceUse::present);
  }
  return addresses;
}

void JitInterface::on_file_unloaded(const CodeUnit& file) {
  const AddressRange range = file.extent();
  std::erase_if(hooks_, [&](const Hook& hook) { return range.contains(hook.address); });
  descriptors_.erase(descriptors_.lower_bound(range.begin), descriptors_.lower_bound(range.end));
}

std::optional<JitInterface::Descriptor> JitInterface::read_descriptor(Address address,
                                                                      Memory& memory) const {
  const std::size_t word = abi_.address_size;
  Bytes bytes(8 + 2 * word);
  if (!memory.read(address, bytes)) {
    return std::nullopt;
  }
  const auto field = [&](std::size_t at, std::size_t size) {
    return load_unsigned(ByteView(bytes).subspan(at, size), abi_.byte_order);
  };
  return Descriptor{field(0, 4), field(4, 4), field(8, word), field(8 + word, word)};
}

std::optional<JitInterface::Entry> JitInterface::read_entry(Address address, Memory& memory) const {
  const std::size_t word = abi_.address_size;
  const std::size_t size_offset = align_up(3 * word, abi_.uint64_alignment);
  Bytes bytes(size_offset + 8);
  if (address == 0 || !memory.read(address, bytes)) {
    return std::nullopt;
  }
  const auto field = [&](std::size_t at, std::size_t size) {
    return load_unsigned(ByteView(bytes).subspan(at, size), abi_.byte_order);
  };
  return Entry{field(0, word), field(word, word), field(2 * word, word), field(size_offset, 8)};
}

void JitInterface::add_finding(std::string code, std::string function, std::string message) {
  if (reported_.emplace(code, function).second) {
    listener_.on_fault(
        {std::move(code), std::move(function), std::move(message), reader_bit(Reader::debugger)});
  }
}

std::string JitInterface::name_of(Address entry) const {
  const auto known = entries_.find(entry);
  return known != entries_.end() ? known->second.name : "";
}

bool JitInterface::has_news(Address descriptor, Memory& memory) const {
  const std::optional<Descriptor> state = read_descriptor(descriptor, memory);
  return state && state->action ==
                      (entries_.contains(state->relevant) ? unregister_action : register_action);
}

void JitInterface::on_hook(Address address, Machine& memory) {
  const Hook hook = *std::ranges::find(hooks_, address, &Hook::address);
  ++notifications_;
  note_use(InterfaceUse::notified);
  Address descriptor = hook.descriptor;
  if (!has_news(descriptor, memory)) {
    const auto other = std::ranges::find_if(
        descriptors_, [&](Address candidate) { return has_news(candidate, memory); });
    descriptor = other != descriptors_.end() ? *other : descriptor;
  }
  follow(descriptor, memory);
  if (!hook.is_watched || descriptor != hook.descriptor) {
    const std::optional<Descriptor> state = read_descriptor(descriptor, memory);
    if (state && state->action == register_action) {
      add_finding("second-descriptor", name_of(state->relevant),
                  "the process has two descriptors, and this entry is in the one that a debugger "
                  "does not watch");
    }
  }
  // Walking the whole list each time would be quadratic, so long ones are walked ever more rarely.
  if (notifications_ >= next_audit_) {
    audit_list(descriptor, memory);
    next_audit_ = notifications_ + (entries_.size() < 32 ? 1 : entries_.size());
  }
}

void JitInterface::follow(Address address, Memory& memory) {
  const std::optional<Descriptor> descriptor = read_descriptor(address, memory);
  if (!descriptor || descriptor->version != 1 || descriptor->action > unregister_action) {
    add_finding("bad-descriptor", "",
                !descriptor ? "the descriptor cannot be read"
                : descriptor->version != 1
                    ? fmt::format("the descriptor's version is {}, not 1", descriptor->version)
                    : fmt::format("the descriptor's action is {}, which means nothing",
                                  descriptor->action));
    return;
  }
  if (descriptor->action == 0) {
    return;
  }
  const Address relevant = descriptor->relevant;
  const std::optional<Entry> entry = read_entry(relevant, memory);
  if (!entry) {
    add_finding("broken-list", "", "the descriptor's relevant entry cannot be read");
  } else if (descriptor->action == register_action) {
    if (const auto known = entries_.find(relevant); known != entries_.end()) {
      add_finding("registered-twice", known->second.name,
                  "its entry is registered again, without being unregistered");
      forget_entry(relevant);
    }
    register_entry(address, relevant, *entry, memory);
    check_links(*descriptor, relevant, *entry, memory);
  } else if (!entries_.contains(relevant)) {
    add_finding("unknown-entry", "", "an entry is unregistered that is not registered");
  } else {
    forget_entry(relevant);
  }
}

void JitInterface::check_links(const Descriptor& descriptor, Address address, const Entry& entry,
                               Memory& memory) {
  const std::optional<Entry> previous = read_entry(entry.previous, memory);
  const std::optional<Entry> next = read_entry(entry.next, memory);
  // Anything amiss next to the new entry is for a whole walk to describe.
  if ((entry.previous == 0
           ? descriptor.first != address
           : !previous || previous->next != address || !entries_.contains(entry.previous)) ||
      (entry.next != 0 && (!next || next->previous != address || !entries_.contains(entry.next))) ||
      (entry.previous == 0 && entry.next == 0)) {
    next_audit_ = reported_.size() < 100 ? 0 : next_audit_;
  }
}

void JitInterface::register_entry(Address descriptor, Address address, const Entry& entry,
                                  Memory& memory) {
  Known& known = entries_[address] = {descriptor, ++registrations_};
  note_use(InterfaceUse::registered);
  if (entry.size > max_registered_object_size) {
    add_finding("bad-entry", "",
                fmt::format("an entry's size is {} bytes, above the limit of {}", entry.size,
                            max_registered_object_size));
    return;
  }
  const Bytes bytes = entry.object <= ~entry.size
                          ? read_readable(memory, {entry.object, entry.object + entry.size})
                          : Bytes{};
  if (bytes.size() != entry.size || bytes.empty()) {
    add_finding("bad-entry", "",
                entry.size == 0 ? "an entry's size is zero" : "an entry's object cannot be read");
    return;
  }
  try {
    known.unit = std::make_shared<CodeUnit>(
        ObjectFile(bytes), fmt::format("object {}", known.number), Origin::jit_interface);
  } catch (const Error&) {
    listener_.on_refused(bytes);
    return;
  }
  const auto name_of_unit = [](const CodeUnit& unit, const std::string& otherwise) {
    const std::vector<FunctionSymbol>& functions = unit.object.functions();
    return functions.empty() ? otherwise : std::string(functions.front().name);
  };
  known.name = name_of_unit(*known.unit, "");
  for (const AddressRange range : known.unit->claimed_ranges()) {
    if (const CodeUnit* other = code_.overlap(range, Origin::jit_interface)) {
      add_finding("overlapping-entries", known.name,
                  fmt::format("its code overlaps that of {}, which is still registered",
                              name_of_unit(*other, other->name)));
    }
  }
  code_.add(known.unit);
  note_use(InterfaceUse::registered_elf);
  listener_.on_published(known.unit, memory);
  if (entries_.size() > many_units) {
    known.unit->shed();
  }
}

void JitInterface::forget_entry(Address address) {
  if (const Known known = std::move(entries_.extract(address).mapped()); known.unit) {
    listener_.on_retracted(*known.unit);
    code_.remove(*known.unit);
  }
}

void JitInterface::audit(Memory& memory) {
  for (const Address descriptor : descriptors_) {
    audit_list(descriptor, memory);
  }
}

void JitInterface::audit_list(Address descriptor, Memory& memory) {
  const std::optional<Descriptor> state = read_descriptor(descriptor, memory);
  if (!state || state->version != 1) {
    return;
  }
  std::unordered_set<Address> seen;
  Address previous = 0;
  for (Address address = state->first; address != 0;) {
    const std::optional<Entry> entry = read_entry(address, memory);
    if (!entry || !seen.insert(address).second || seen.size() > max_list_length) {
      add_finding(
          "broken-list", name_of(previous),
          !entry ? "the list leads to an entry that cannot be read"
          : seen.size() > max_list_length
              ? fmt::format("the list is longer than the limit of {} entries", max_list_length)
              : "the list is a cycle");
      return;
    }
    if (!entries_.contains(address) && address == state->relevant &&
        state->action == unregister_action) {
      add_finding("broken-list", "", "an entry is unregistered while it is still in the list");
    } else if (!entries_.contains(address)) {
      register_entry(descriptor, address, *entry, memory);
      add_finding("unannounced-entry", name_of(address),
                  "its entry was linked with no notification of its own, so an attached debugger "
                  "does not see it");
    }
    if (entry->previous != previous) {
      add_finding("broken-list", name_of(address),
                  "its entry does not point back at the one before it");
    }
    previous = std::exchange(address, entry->next);
  }
  std::map<std::size_t, std::string> lost;
  for (const auto& [address, known] : entries_) {
    if (known.descriptor == descriptor && !seen.contains(address)) {
      lost.emplace(known.number, known.name);
    }
  }
  for (const auto& [number, name] : lost) {
    add_finding("lost-entry", name,
                "its entry left the list with no notification, so a debugger that attaches later "
                "does not see it");
  }
}

} // namespace jitrig
