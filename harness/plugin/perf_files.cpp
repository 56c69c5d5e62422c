#include "harness/plugin/perf_files.hpp"

#include "harness/code/sources/jitdump.hpp"
#include "harness/code/sources/perf_map.hpp"
#include "harness/plugin/file_mappings.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

namespace jitrig {
namespace {

bool is_numbered(std::string_view name, std::string_view prefix, std::string_view suffix) {
  return name.starts_with(prefix) && name.ends_with(suffix) &&
         name.size() > prefix.size() + suffix.size() &&
         parse_unsigned(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
}

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

} // namespace

bool PerfFiles::is_perfs_name(std::string_view path) {
  return is_numbered(last_part(path), "jit-", ".dump") ||
         is_numbered(last_part(path), "perf-", ".map");
}

PerfFiles::Followed* PerfFiles::find(int file) {
  struct stat status{};
  const auto found =
      files_.empty() || fstat(file, &status) != 0
          ? files_.end()
          : std::ranges::find(files_, std::pair(status.st_dev, status.st_ino), &Followed::identity);
  return found != files_.end() ? &*found : nullptr;
}

void PerfFiles::note_open(int file) {
  struct stat status{};
  const std::string path = path_of_descriptor(file);
  const bool is_jitdump = path.ends_with(".dump");
  // A map with another number is a copy that is being made for another process.
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
      (!is_jitdump && last_part(path) != fmt::format("perf-{}.map", getpid()))) {
    return;
  }
  descriptors_ |= bit_of(file);
  oracle_.hindsight.expect_records();
  const auto size = static_cast<std::uint64_t>(status.st_size);
  Followed* followed = find(file);
  if (followed != nullptr && size >= followed->size) {
    followed->descriptor = file;
    return;
  }
  // One that has been emptied is read from its start again.
  Followed& fresh = followed != nullptr ? *followed : files_.emplace_back();
  fresh = {
      path,      {status.st_dev, status.st_ino}, file, is_jitdump ? 0 : size, 0, fresh.is_mapped,
      is_jitdump};
  if (is_jitdump) {
    auto jitdump = std::make_unique<Jitdump>(oracle_.abi, "the jitdump", oracle_.fault_reporter());
    jitdump->truncation = Severity::warning;
    fresh.reader = std::move(jitdump);
  } else {
    fresh.reader = std::make_unique<PerfMap>(oracle_.abi, "the perf map", oracle_.fault_reporter());
  }
}

void PerfFiles::note_executable_mapping(int file) {
  if (Followed* followed = find(file)) {
    followed->is_mapped = true;
  }
}

void PerfFiles::read(Followed& file, bool is_all, Memory& memory) {
  // The program's descriptor still leads to a file that it has removed.
  struct stat status{};
  const auto is_it = [&] { return std::pair(status.st_dev, status.st_ino) == file.identity; };
  const bool is_open = fstat(file.descriptor, &status) == 0 && is_it();
  if (file.reader->is_over() || (!is_open && (stat(file.path.c_str(), &status) != 0 || !is_it()))) {
    return;
  }
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (std::exchange(file.size, size) == size && !is_all) {
    return;
  }
  const FileDescriptor own(
      open(is_open ? fmt::format("/proc/self/fd/{}", file.descriptor).c_str() : file.path.c_str(),
           O_RDONLY | O_CLOEXEC));
  const std::uint64_t from = file.start + file.reader->offset();
  Bytes bytes(size - std::min(size, from));
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(
      0, pread(own.get(), bytes.data(), bytes.size(), static_cast<off_t>(from)))));
  oracle_.read(*file.reader, bytes, is_all, memory);
}

void PerfFiles::catch_up(Memory& memory) {
  for (Followed& file : files_) {
    read(file, false, memory);
  }
}

void PerfFiles::finish(Memory& memory) {
  for (Followed& file : files_) {
    read(file, true, memory);
    if (file.is_jitdump && !file.is_mapped && file.size != 0) {
      oracle_.scribe.journal().write(SourceFault{
          "jitdump-not-mapped", "",
          "the jitdump was never mapped as executable, which is how `perf inject` finds it",
          reader_bit(Reader::perf), Severity::warning});
    }
  }
}

} // namespace jitrig
