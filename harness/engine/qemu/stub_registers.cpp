#include "harness/engine/qemu/stub_registers.hpp"

#include "harness/engine/remote/description.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {

StubRegisters::StubRegisters(const Target& target, StubClient& stub)
    : abi_(target.abi), binding_(target.engines()), stub_(stub) {
  lay_out();
  bind();
}

void StubRegisters::lay_out() {
  // The description must come first: reading it changes the layout of `g`.
  has_single_access_ = description("target.xml").has_value();
  std::vector<DescribedRegister> described =
      read_description([this](std::string_view annex) { return description(annex); });
  if (described.empty()) {
    for (const RemoteRegister& reg : binding_.registers) {
      described.push_back({reg.name, static_cast<unsigned>(described.size()), reg.bits / 8U});
    }
    if (has_single_access_) {
      documents_["target.xml"] = write_description(binding_);
    }
  }
  const std::size_t block_size = block().size() / 2;
  std::size_t offset = 0;
  for (DescribedRegister& reg : described) {
    entries_.push_back({.name = std::move(reg.name), .number = reg.number, .size = reg.size});
    if (offset + reg.size <= block_size) {
      entries_.back().block_offset = offset;
    }
    offset += reg.size;
  }
}

void StubRegisters::bind() {
  for (const RemoteRegister& reg : binding_.registers) {
    const Slot slot = reg.dwarf ? abi_.slot_of(*reg.dwarf) : no_slot;
    if (slot == no_slot) {
      continue;
    }
    std::optional<Index> index = find(reg.name);
    for (const std::string& name : reg.qemu_names) {
      index = index ? index : find(name);
    }
    if (index) {
      by_slot_[slot] = *index;
      bound_ |= slot_bit(slot);
    }
  }
  const std::optional<Index> pc = find(binding_.pc_name);
  if (!pc) {
    throw Error(fmt::format("{} has no register {}", binding_.qemu_program, binding_.pc_name));
  }
  pc_ = *pc;
  mode_ = find(binding_.mode_register);
  next_pc_ = find(binding_.next_pc_name);
}

std::optional<std::string> StubRegisters::description(std::string_view annex) {
  if (annex.empty() || annex.size() > 100 || annex.find(':') != annex.npos) {
    return std::nullopt;
  }
  auto found = documents_.find(annex);
  if (found == documents_.end()) {
    found = documents_.emplace(annex, stub_.transfer("features", annex)).first;
  }
  return found->second;
}

std::optional<StubRegisters::Index> StubRegisters::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found != entries_.end() ? std::optional<Index>(found - entries_.begin()) : std::nullopt;
}

std::optional<StubRegisters::Index> StubRegisters::find_number(unsigned number) const {
  const auto found = std::ranges::find(entries_, number, &Entry::number);
  return found != entries_.end() ? std::optional<Index>(found - entries_.begin()) : std::nullopt;
}

std::span<const std::string> StubRegisters::forget() {
  block_.clear();
  slots_.known = 0;
  expected_.clear();
  requests_ = {"g"};
  for (const Index index : fetched_) {
    Entry& entry = entries_[index];
    if (entry.was_used && expected_.size() < max_slots) {
      expected_.push_back(index);
      requests_.push_back(fmt::format("p{:x}", entry.number));
    }
    entry.fetched.reset();
    entry.was_used = false;
  }
  fetched_.clear();
  return requests_;
}

void StubRegisters::accept_replies() {
  block_ = stub_.receive();
  for (const Index index : expected_) {
    store_fetched(index, stub_.receive());
  }
}

void StubRegisters::store_fetched(Index index, std::string reply) {
  Entry& entry = entries_[index];
  if (!entry.fetched) {
    fetched_.push_back(index);
  }
  // An error has three characters. A scalable vector may be shorter than described.
  entry.fetched = reply.size() % 2 == 0 ? std::move(reply) : "";
}

void StubRegisters::fetch(std::span<const Index> indices) {
  std::vector<Index> missing;
  std::vector<std::string> requests;
  for (const Index index : indices) {
    if (const Entry& entry = entries_[index]; !entry.block_offset && !entry.fetched) {
      missing.push_back(index);
      requests.push_back(fmt::format("p{:x}", entry.number));
    }
  }
  std::vector<std::string> replies = stub_.ask_all(requests);
  for (std::size_t i = 0; i < missing.size(); ++i) {
    store_fetched(missing[i], std::move(replies[i]));
  }
}

const std::string& StubRegisters::block() {
  if (block_.empty()) {
    block_ = stub_.ask("g");
  }
  return block_;
}

void StubRegisters::set_block(std::string text) {
  block_ = std::move(text);
  slots_.known = 0;
  stub_.post('G' + block_);
}

std::string_view StubRegisters::text(Index index) {
  Entry& entry = entries_[index];
  if (entry.block_offset) {
    const std::string_view all = block();
    return all.substr(std::min(2 * *entry.block_offset, all.size()), 2 * entry.size);
  }
  if (!entry.fetched) {
    fetch({&index, 1});
  }
  entry.was_used = true;
  return *entry.fetched;
}

bool StubRegisters::set(Index index, ByteView value) {
  if (value.empty() || 2 * value.size() != text(index).size()) {
    return false;
  }
  Entry& entry = entries_[index];
  const std::string hex = to_hex(value);
  if (entry.block_offset) {
    block_.replace(2 * *entry.block_offset, hex.size(), hex);
  } else {
    entry.fetched = hex;
  }
  slots_.known = 0;
  stub_.post(has_single_access_ ? fmt::format("P{:x}={}", entry.number, hex) : 'G' + block_);
  return true;
}

std::size_t StubRegisters::low_offset(Index index, std::size_t size) const {
  // A longer vector is a list of 16-byte parts, the least significant first.
  const std::size_t first_part = std::min<std::size_t>(entries_[index].size, 16);
  return abi_.byte_order == ByteOrder::big ? first_part - size : 0;
}

std::optional<std::uint64_t> StubRegisters::low_value(Index index, std::size_t size) {
  size = std::min(size, entries_[index].size);
  const std::size_t offset = 2 * low_offset(index, size);
  const std::string_view hex = text(index);
  const auto value = hex.size() < offset + 2 * size
                         ? std::nullopt
                         : parse_unsigned(hex.substr(offset, 2 * size), 16);
  return value && abi_.byte_order == ByteOrder::little
             ? __builtin_bswap64(*value) >> (64 - 8 * size)
             : value;
}

void StubRegisters::set_low_value(Index index, std::size_t size, std::uint64_t value) {
  size = std::min(size, entries_[index].size);
  Bytes whole = from_hex(text(index)).value_or(Bytes{});
  if (whole.size() < low_offset(index, size) + size) {
    throw Error(fmt::format("QEMU does not give the register {}", entries_[index].name));
  }
  store_unsigned(std::span(whole).subspan(low_offset(index, size), size), value, abi_.byte_order);
  set(index, whole);
}

Address StubRegisters::pc() {
  const std::optional<Address> address = low_value(pc_, abi_.address_size);
  if (!address) {
    throw Error("QEMU does not give the program counter");
  }
  const bool has_mode = mode_ && (low_value(*mode_, 8).value_or(0) & binding_.mode_flag) != 0;
  return *address | (has_mode ? abi_.mode_mask : 0);
}

void StubRegisters::set_pc(Address pc) {
  set_low_value(pc_, abi_.address_size, abi_.without_mode(pc));
  if (mode_) {
    const std::uint64_t rest = low_value(*mode_, 8).value_or(0) & ~binding_.mode_flag;
    set_low_value(*mode_, 8, rest | ((pc & abi_.mode_mask) != 0 ? binding_.mode_flag : 0));
  }
  if (next_pc_) {
    set_low_value(*next_pc_, abi_.address_size, pc + abi_.instruction_alignment);
  }
}

const RegisterSet& StubRegisters::slots(SlotMask wanted) {
  const SlotMask missing = wanted & bound_ & ~slots_.known;
  if (missing != 0) {
    std::vector<Index> indices;
    for_each_slot(missing, [&](Slot slot) { indices.push_back(by_slot_[slot]); });
    fetch(indices);
  }
  for_each_slot(missing, [&](Slot slot) {
    if (const auto value = low_value(by_slot_[slot], abi_.registers[slot].size)) {
      slots_.set(slot, *value);
    }
  });
  return slots_;
}

void StubRegisters::set_slot(Slot slot, std::uint64_t value) {
  if ((bound_ & slot_bit(slot)) == 0) {
    throw Unsupported(fmt::format("QEMU has no register {}", abi_.registers.at(slot).name));
  }
  set_low_value(by_slot_[slot], abi_.registers[slot].size, value);
}

} // namespace jitrig
