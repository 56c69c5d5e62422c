#include "harness/check/loaded_files.hpp"

#include "harness/unwind/object/object_file.hpp"

namespace jitrig {
namespace {

std::optional<LoadedFile> identify(const Mapping& first) {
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
    return LoadedFile{
        first.path, bias, {first.range.begin, file.segments().back().range.end + bias}};
  } catch (const Error&) {
    return std::nullopt;
  }
}

} // namespace

LoadedFiles::Changes LoadedFiles::update(const std::vector<Mapping>& mappings) {
  Changes changes;
  decltype(known_) present;
  const LoadedFile* current = nullptr;
  for (const Mapping& mapping : mappings) {
    // A small file's later segments may map its first page again.
    if (mapping.path.empty() || (current != nullptr && current->path == mapping.path &&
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
