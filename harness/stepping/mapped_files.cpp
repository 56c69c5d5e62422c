#include "harness/stepping/mapped_files.hpp"

#include "harness/object/object_file.hpp"

#include <elf.h>

#include <utility>

namespace jitrig {
namespace {

std::optional<MappedElf> identify(const Mapping& first) {
  try {
    const ObjectFile file = ObjectFile::open(first.path);
    if (file.segments().empty()) {
      return std::nullopt;
    }
    const ObjectSegment& lowest = file.segments().front();
    const Address bias =
        first.range.begin - first.file_offset + lowest.file_offset - lowest.range.begin;
    if (bias != 0 && !file.is_position_independent()) {
      return std::nullopt;
    }
    return MappedElf{
        first.path, bias, {first.range.begin, file.segments().back().range.end + bias}};
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Address> auxiliary_value(WatchedProcess& engine, std::uint64_t key) {
  const Abi& abi = engine.target().abi;
  const Bytes vector = engine.auxiliary_vector();
  for (ByteView rest = vector; rest.size() >= 2U * abi.address_size;
       rest = rest.subspan(2U * abi.address_size)) {
    if (load_unsigned(rest.first(abi.address_size), abi.byte_order) == key) {
      return load_unsigned(rest.subspan(abi.address_size, abi.address_size), abi.byte_order);
    }
  }
  return std::nullopt;
}

Address entry_point(WatchedProcess& engine) {
  if (const std::optional<Address> entry = auxiliary_value(engine, AT_ENTRY)) {
    return *entry;
  }
  throw Error("QEMU does not say where it loaded the program");
}

AddressRange find_vdso(WatchedProcess& engine) {
  constexpr std::size_t headers_size = 1024;
  const Address start = auxiliary_value(engine, AT_SYSINFO_EHDR).value_or(0);
  Bytes headers(headers_size);
  if (start == 0 || !engine.selected_thread().read(start, headers)) {
    return {};
  }
  const Abi& abi = engine.target().abi;
  const bool is_64 = abi.address_size == 8;
  const auto field = [&](std::size_t at, std::size_t size) {
    return at + size <= headers.size()
               ? load_unsigned(ByteView(headers).subspan(at, size), abi.byte_order)
               : 0;
  };
  // It has one loaded segment, which starts with these headers.
  const std::size_t segment = field(
      is_64 ? offsetof(Elf64_Ehdr, e_phoff) : offsetof(Elf32_Ehdr, e_phoff), abi.address_size);
  const std::size_t entry_size = is_64 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
  for (std::size_t at = segment; at < headers_size; at += entry_size) {
    if (field(at, 4) == PT_LOAD) {
      return {start, start + field(at + (is_64 ? offsetof(Elf64_Phdr, p_memsz)
                                               : offsetof(Elf32_Phdr, p_memsz)),
                                   abi.address_size)};
    }
  }
  return {};
}

} // namespace

MappedFiles::MappedFiles(WatchedProcess& engine, const std::filesystem::path& executable)
    : vdso_(find_vdso(engine)) {
  const ObjectFile file = ObjectFile::open(executable);
  const Address bias = file.is_position_independent() ? entry_point(engine) - file.entry() : 0;
  executable_ = {
      executable,
      bias,
      {file.segments().front().range.begin + bias, file.segments().back().range.end + bias}};
}

MappedFiles::Changes MappedFiles::update(const std::vector<Mapping>& mappings) {
  Changes changes;
  if (!std::exchange(has_announced_executable_, true)) {
    changes.added.push_back(executable_);
  }
  decltype(known_) present;
  const MappedElf* current = nullptr;
  for (const Mapping& mapping : mappings) {
    // A small file's later segments may map its first page again.
    if (mapping.path.empty() || mapping.range.overlaps(executable_.range) ||
        (current != nullptr && current->path == mapping.path &&
         current->range.contains(mapping.range.begin))) {
      continue;
    }
    const std::pair key{mapping.path, mapping.range.begin};
    if (auto known = known_.extract(key)) {
      present.insert(std::move(known));
    } else if (present[key] = identify(mapping); present[key]) {
      changes.added.push_back(*present[key]);
    }
    current = present[key] ? &*present[key] : current;
  }
  for (const auto& [key, file] : known_) {
    if (file) {
      changes.removed.push_back(*file);
    }
  }
  known_ = std::move(present);
  return changes;
}

} // namespace jitrig
