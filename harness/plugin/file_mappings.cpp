#include "harness/plugin/file_mappings.hpp"

#include "harness/plugin/qemu/bridge.h"
#include "harness/relay/sysroot.hpp"
#include "harness/support/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

namespace jitrig {
namespace {

bool is_elf(int file) {
  std::array<std::uint8_t, 4> magic{};
  return pread(file, magic.data(), magic.size(), 0) == std::ssize(magic) && has_elf_magic(magic);
}

/// What was added to the file's addresses, given one mapping of it. Nothing if that has no code.
std::optional<Address> find_load_bias(const ObjectFile& object, AddressRange range,
                                      std::uint64_t offset) {
  for (const ObjectSegment& segment : object.segments()) {
    const AddressRange in_file{segment.file_offset, segment.file_offset + segment.bytes.size()};
    const Address bias =
        object.abi().wrap(range.begin - offset + segment.file_offset - segment.range.begin);
    if (segment.executable && in_file.overlaps({offset, offset + range.size()}) &&
        (bias == 0 || object.is_position_independent())) {
      return bias;
    }
  }
  return std::nullopt;
}

} // namespace

void FileMappings::add(AddressRange range, bool is_executable, int file, std::uint64_t offset,
                       Address pc) {
  if (file < 0 || !is_elf(file)) {
    if (struct stat status{}; file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode)) {
      data_[range.begin] = {range.end, {status.st_dev, status.st_ino}, offset};
    }
    return;
  }
  const Mapper mapper = pc == 0                                       ? Mapper::qemu
                        : loader_.size() == 0 || loader_.contains(pc) ? Mapper::loader
                                                                      : Mapper::program;
  if (is_executable) {
    load(file, path_of_descriptor(file), range, offset, mapper);
  } else if (files_.file_at(range.begin) == nullptr) {
    deferred_[range.begin] = {range.end, path_of_descriptor(file), offset, mapper};
  }
}

void FileMappings::remove(AddressRange range) {
  files_.remove(range);
  deferred_.erase(deferred_.lower_bound(range.begin), deferred_.lower_bound(range.end));
  data_.erase(data_.lower_bound(range.begin), data_.lower_bound(range.end));
}

bool FileMappings::is_past_loader(Address address) const {
  const CodeUnit* file = files_.file_at(address);
  return !has_program_ || (file != nullptr && file->stamp == program_.stamp);
}

bool FileMappings::is_in_data_file(Address address) const {
  const auto after = data_.upper_bound(address);
  return after != data_.begin() && address < std::prev(after)->second.end;
}

std::vector<Address> FileMappings::aliases_of(Address address) const {
  std::vector<Address> aliases;
  if (!is_in_data_file(address)) {
    return aliases;
  }
  const auto& [begin, mapping] = *std::prev(data_.upper_bound(address));
  const std::uint64_t offset = mapping.offset + (address - begin);
  for (const auto& [other_begin, other] : data_) {
    if (other_begin != begin && other.file == mapping.file &&
        offset - other.offset < other.end - other_begin) {
      aliases.push_back(other_begin + (offset - other.offset));
    }
  }
  return aliases;
}

void FileMappings::load_deferred(Address address) {
  const auto after = deferred_.upper_bound(address);
  if (after == deferred_.begin() || address >= std::prev(after)->second.end ||
      files_.file_at(address) != nullptr) {
    return;
  }
  const auto node = deferred_.extract(std::prev(after));
  const Deferred& mapping = node.mapped();
  load(-1, mapping.path, {node.key(), mapping.end}, mapping.offset, mapping.mapper);
}

void FileMappings::load(int given, const std::string& path, AddressRange range,
                        std::uint64_t offset, Mapper mapper) {
  const std::string stamp = given >= 0 ? file_stamp(given) : file_stamp(path);
  const bool is_program = stamp == program_.stamp;
  const std::string name = std::filesystem::path(is_program ? program_.path : path).filename();
  const CodeUnit* known = files_.file_at(range.begin);
  std::optional<ObjectFile> object;
  try {
    with_free_descriptors(given, [&] {
      const auto read = [&](Address bias) {
        return given >= 0 ? ObjectFile::map(given, bias) : ObjectFile::open(path, bias);
      };
      const ObjectFile unplaced = read(0);
      const std::optional<Address> bias = find_load_bias(unplaced, range, offset);
      if (bias && is_same_machine(unplaced.abi(), abi_) &&
          (known == nullptr || known->stamp != stamp || known->object.load_bias() != *bias)) {
        object = *bias != 0 ? read(*bias) : unplaced;
        object->use_debug_file(path);
      }
    });
  } catch (const Error& error) {
    scribe_.write(record::Unreadable{
        fmt::format("the code of {}, which cannot be read: {}", name, error.what())});
    return;
  }
  if (!object) {
    return;
  }
  const auto unit = std::make_shared<CodeUnit>(std::move(*object), name, Origin::file, path, stamp);
  unit->is_system_library = !is_program && is_system_library(path, jitrig_qemu_sysroot());
  // Exceptions and debuggers find a file through the loader's list; perf hears of it from the
  // kernel.
  unit->unaware = mapper == Mapper::program ? all_readers & ~reader_bit(Reader::perf) : 0;
  loader_ = mapper == Mapper::qemu && !is_program ? unit->extent() : loader_;
  files_.add(unit);
  has_program_ |= is_program;
  if (announces_all_) {
    scribe_.announce(*unit);
  }
}

} // namespace jitrig
