#include "harness/oracle/jit_interface.hpp"

#include "harness/oracle/site.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/lint/lint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace jitrig {
namespace {

constexpr std::uint64_t register_action = 1;
constexpr std::uint64_t unregister_action = 2;

} // namespace

std::vector<Address> JitInterface::add_program_file(const ObjectFile& file,
                                                    const std::string& name) {
  const std::vector<ObjectSymbol> descriptors = file.find_symbols("__jit_debug_descriptor");
  const std::vector<ObjectSymbol> functions = file.find_symbols("__jit_debug_register_code");
  for (const ObjectSymbol& descriptor : descriptors) {
    descriptors_.insert(descriptor.address);
  }
  if (descriptors.empty() != functions.empty()) {
    incomplete_files_.push_back(fmt::format("{} has {}", name,
                                            functions.empty()
                                                ? "the descriptor but no __jit_debug_register_code"
                                                : "__jit_debug_register_code but no descriptor"));
    return {};
  }
  std::vector<Address> addresses;
  for (std::size_t index = 0; index < functions.size(); ++index) {
    const Address address = abi_.without_mode(functions[index].address);
    const FunctionSymbol* symbol = file.function_at(address);
    // Both of a function's entries lead through the local one.
    addresses.push_back(address + (symbol != nullptr ? symbol->local_entry : 0));
    hooks_.push_back({addresses.back(),
                      descriptors[std::min(index, descriptors.size() - 1)].address, index == 0});
  }
  return addresses;
}

void JitInterface::remove_program_file(AddressRange range) {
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
    protocol_findings_.push_back({.code = std::move(code),
                                  .severity = Severity::object,
                                  .function = std::move(function),
                                  .message = std::move(message)});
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

void JitInterface::notify(Address address, Memory& memory) {
  const Hook hook = *std::ranges::find(hooks_, address, &Hook::address);
  ++notifications_;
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
    next_audit_ = protocol_findings_.size() < 100 ? 0 : next_audit_;
  }
}

void JitInterface::lint(std::size_t number, const std::string& name, const Module& module,
                        Memory* code) {
  std::vector<std::string> unchecked;
  std::vector<Finding> findings = lint_object(
      module.object,
      {.abi = &abi_, .code = code, .unchecked = code != nullptr ? &unchecked : nullptr});
  unchecked_.insert(unchecked.begin(), unchecked.end());
  for (Finding& finding : findings) {
    finding.function = finding.function.empty() ? name : finding.function;
  }
  if (findings.empty()) {
    object_findings_.erase(number);
  } else {
    object_findings_[number] = std::move(findings);
  }
}

void JitInterface::register_entry(Address descriptor, Address address, const Entry& entry,
                                  Memory& memory) {
  Known& known = entries_[address] = {descriptor, ++registrations_};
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
    ObjectFile object(bytes);
    known.name = object.functions().empty() ? "" : object.functions().front().name;
    for (const AddressRange range : CodeMap::claimed_ranges(object, true)) {
      if (const auto other = code_.registered_overlap(range)) {
        const auto& functions = other->object.functions();
        add_finding(
            "overlapping-entries", known.name,
            fmt::format("its code overlaps that of {}, which is still registered",
                        functions.empty() ? other->name : std::string(functions.front().name)));
      }
    }
    known.module = code_.add(std::move(object), fmt::format("object {}", known.number), true);
    not_yet_run_[known.module.get()] = address;
    ++objects_;
    lint(known.number, known.name, *known.module, nullptr);
  } catch (const Error&) {
    object_findings_[known.number] = lint_object(ByteView(bytes), {.abi = &abi_});
  }
  if (on_registration) {
    on_registration({known.number, bytes, known.module});
  }
}

void JitInterface::forget_entry(Address address) {
  const Known known = std::move(entries_.extract(address).mapped());
  if (known.module) {
    if (on_unregistration) {
      on_unregistration(*known.module);
    }
    not_yet_run_.erase(known.module.get());
    code_.remove(known.module);
  }
}

void JitInterface::code_is_ready(const Module& module, Memory& memory) {
  if (const auto waiting = not_yet_run_.extract(&module)) {
    const Known& known = entries_.at(waiting.mapped());
    lint(known.number, known.name, module, &memory);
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

void JitInterface::report(Result& result) const {
  result.findings.insert(result.findings.end(), protocol_findings_.begin(),
                         protocol_findings_.end());
  // A JIT makes all its objects alike, so a fault of a whole object is given for the first alone.
  std::map<std::string, std::pair<std::size_t, std::size_t>> general;
  for (const auto& [number, findings] : object_findings_) {
    for (const Finding& finding : findings) {
      if (!finding.offsets.empty() ||
          general.try_emplace(finding.code + finding.message, result.findings.size(), 0)
                  .first->second.second++ == 0) {
        result.findings.push_back(finding);
      }
    }
  }
  for (const auto& [cause, first_and_count] : general) {
    if (const auto [first, count] = first_and_count; count > 1) {
      result.findings[first].message +=
          fmt::format(" (and in {})", counted(count - 1, "more object"));
    }
  }
  result.unchecked.insert(result.unchecked.end(), unchecked_.begin(), unchecked_.end());
}

std::string JitInterface::why_nothing_registered() const {
  if (objects_ != 0) {
    return "";
  }
  if (registrations_ != 0) {
    return "what the program registered is not ELF, or cannot be read";
  }
  if (notifications_ != 0) {
    return "__jit_debug_register_code was called, but never with an entry to register";
  }
  if (!hooks_.empty()) {
    return "the program has a JIT descriptor, but __jit_debug_register_code was never called";
  }
  return !incomplete_files_.empty() ? join_as_prose(incomplete_files_)
                                    : "no descriptor: neither the program nor a library that it "
                                      "loaded has the symbol __jit_debug_descriptor";
}

} // namespace jitrig
