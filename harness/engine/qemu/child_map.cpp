#include "harness/engine/qemu/child_map.hpp"

#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace jitrig {
namespace {

std::string_view take_field(std::string_view& line, char end) {
  const std::string_view field = line.substr(0, line.find(end));
  line.remove_prefix(std::min(field.size() + 1, line.size()));
  return field;
}

/// "00400000-00452000 r-xp 00000000 08:02 173521      /usr/bin/true"
std::optional<ChildMapping> parse_maps_line(std::string_view line) {
  const auto begin = parse_unsigned(take_field(line, '-'), 16);
  const auto end = parse_unsigned(take_field(line, ' '), 16);
  const std::string_view access = take_field(line, ' ');
  const auto offset = parse_unsigned(take_field(line, ' '), 16);
  take_field(line, ' ');
  const auto inode = parse_unsigned(take_field(line, ' '));
  if (!begin || !end || !offset || !inode || access.size() != 4 || access.starts_with("---")) {
    return std::nullopt;
  }
  const bool has_file = *inode != 0;
  // QEMU 7.2 never executes the guest's pages. It marks as executable only those writable ones that
  // it has protected to guard its translations.
  return ChildMapping{.range = {*begin, *end},
                      .writable = access[1] == 'w' || access[2] == 'x',
                      .shared = access[3] == 's',
                      .inode = *inode,
                      .file_offset = has_file ? *offset : 0,
                      .path = has_file ? std::string(trim(line)) : ""};
}

bool mean_the_same(const ChildMapping* left, const ChildMapping* right) {
  if (left == nullptr || right == nullptr) {
    return left == right;
  }
  return left->writable == right->writable && left->shared == right->shared &&
         left->inode == right->inode &&
         (left->inode == 0 ||
          left->file_offset - left->range.begin == right->file_offset - right->range.begin);
}

} // namespace

/// `mappings` are by ascending address.
static const ChildMapping* mapping_at(const std::vector<ChildMapping>& mappings, Address address) {
  const auto found = std::ranges::upper_bound(
      mappings, address, {}, [](const ChildMapping& mapping) { return mapping.range.end; });
  return found != mappings.end() && found->range.contains(address) ? &*found : nullptr;
}

std::vector<ChildMapping> parse_child_mappings(std::string_view text, const Abi& abi) {
  const Address base = guest_base_for(abi);
  std::vector<ChildMapping> mappings;
  for (const std::string_view line : split(text, '\n')) {
    std::optional<ChildMapping> mapping = parse_maps_line(line);
    if (!mapping || mapping->range.begin < base) {
      continue;
    }
    mapping->range = {mapping->range.begin - base, mapping->range.end - base};
    // While other threads map memory, the kernel may list a part twice.
    if (abi.wrap(mapping->range.end - 1) == mapping->range.end - 1 &&
        (mappings.empty() || mappings.back().range.end <= mapping->range.begin)) {
      mappings.push_back(std::move(*mapping));
    }
  }
  return mappings;
}

std::vector<AddressRange> changed_ranges(const std::vector<ChildMapping>& before,
                                         const std::vector<ChildMapping>& after) {
  std::vector<Address> edges;
  for (const auto* mappings : {&before, &after}) {
    for (const ChildMapping& mapping : *mappings) {
      edges.insert(edges.end(), {mapping.range.begin, mapping.range.end});
    }
  }
  std::ranges::sort(edges);
  std::vector<AddressRange> changes;
  for (std::size_t i = 1; i < edges.size(); ++i) {
    const AddressRange piece{edges[i - 1], edges[i]};
    if (piece.size() == 0 ||
        mean_the_same(mapping_at(before, piece.begin), mapping_at(after, piece.begin))) {
      continue;
    }
    if (!changes.empty() && changes.back().end == piece.begin) {
      changes.back().end = piece.end;
    } else {
      changes.push_back(piece);
    }
  }
  return changes;
}

ChildMap::ChildMap(const Abi& abi, pid_t child, StubClient& stub, const ChildMemory& memory)
    : abi_(abi), stub_(stub), memory_(memory),
      file_(open(fmt::format("/proc/{}/maps", child).c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_.is_open()) {
    throw_system_error("cannot read QEMU's memory map in /proc");
  }
}

std::string ChildMap::read_text() const {
  lseek(file_.get(), 0, SEEK_SET);
  return file_.read_all();
}

void ChildMap::refresh() {
  std::string text = read_text();
  if (text == text_) {
    return;
  }
  text_ = std::move(text);
  std::vector<ChildMapping> mappings = parse_child_mappings(text_, abi_);
  if (guest_base_for(abi_) == 0) {
    drop_qemus_own(mappings);
  }
  if (mappings != mappings_) {
    mappings_ = std::move(mappings);
    ++version_;
  }
}

/// A 64-bit guest shares its addresses with QEMU, whose stub reads only what is the guest's.
void ChildMap::drop_qemus_own(std::vector<ChildMapping>& mappings) {
  const auto key_of = [](const ChildMapping& mapping) {
    return std::tuple(mapping.range.begin, mapping.range.end, mapping.inode);
  };
  decltype(belongs_to_guest_) verdicts;
  std::vector<const ChildMapping*> probed;
  std::vector<std::string> probes;
  for (const ChildMapping& mapping : mappings) {
    if (auto known = belongs_to_guest_.extract(key_of(mapping))) {
      verdicts.insert(std::move(known));
      continue;
    }
    // The kernel may have joined one of QEMU's to either end.
    bool is_readable = false;
    for (const Address address : {mapping.range.begin, mapping.range.end - 1}) {
      // Past the end of a file, the stub would die of SIGBUS.
      if (std::array<std::uint8_t, 1> byte{};
          !memory_.is_direct() || memory_.read_directly(address, byte) != 0) {
        is_readable = true;
        probed.push_back(&mapping);
        probes.push_back(fmt::format("m{:x},1", address));
      }
    }
    verdicts[key_of(mapping)] = !is_readable && mapping.inode != 0;
  }
  const std::vector<std::string> replies = stub_.ask_all(probes);
  for (std::size_t i = 0; i < probed.size(); ++i) {
    verdicts[key_of(*probed[i])] |= replies[i].size() == 2;
  }
  belongs_to_guest_ = std::move(verdicts);
  std::erase_if(mappings,
                [&](const ChildMapping& mapping) { return !belongs_to_guest_[key_of(mapping)]; });
}

bool ChildMap::is_executable(const ChildMapping& mapping) {
  auto file = files_.find(mapping.path);
  if (file == files_.end()) {
    file = files_.emplace(mapping.path, ObjectFile::open_if_elf(mapping.path)).first;
  }
  const AddressRange offsets{mapping.file_offset, mapping.file_offset + mapping.range.size()};
  return !file->second ||
         std::ranges::any_of(file->second->segments(), [&](const ObjectSegment& segment) {
           return segment.executable &&
                  offsets.overlaps(
                      {segment.file_offset, segment.file_offset + segment.bytes.size()}) &&
                  (segment.writable || !mapping.writable);
         });
}

std::vector<Mapping> ChildMap::describe() {
  std::vector<Mapping> described;
  described.reserve(mappings_.size());
  for (const ChildMapping& mapping : mappings_) {
    described.push_back({.range = mapping.range,
                         .writable = mapping.writable,
                         .executable = is_executable(mapping),
                         .path = mapping.path,
                         .file_offset = mapping.file_offset});
  }
  return described;
}

} // namespace jitrig
