#include "harness/plugin/perf_files.hpp"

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

FileIdentity identity_of(const struct stat& status) { return {status.st_dev, status.st_ino}; }

} // namespace

bool PerfFiles::is_perfs_name(std::string_view path) {
  return is_numbered(last_part(path), "jit-", ".dump") ||
         is_numbered(last_part(path), "perf-", ".map");
}

PerfFiles::Followed* PerfFiles::find(int file) {
  struct stat status{};
  const auto found = files_.empty() || fstat(file, &status) != 0
                         ? files_.end()
                         : std::ranges::find(files_, identity_of(status), &Followed::identity);
  return found != files_.end() ? &*found : nullptr;
}

std::optional<Origin> PerfFiles::note_open(int file) {
  struct stat status{};
  const std::string path = path_of_descriptor(file);
  const bool is_jitdump = path.ends_with(".dump");
  // A map with another number is a copy that is being made for another process.
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
      (!is_jitdump && last_part(path) != fmt::format("perf-{}.map", getpid()))) {
    return std::nullopt;
  }
  descriptors_ |= bit_of(file);
  const auto size = static_cast<std::uint64_t>(status.st_size);
  Followed* followed = find(file);
  // One that has been emptied is read from its start again.
  if (followed == nullptr || size < followed->size) {
    followed = followed != nullptr ? followed : &files_.emplace_back();
    *followed = {.id = scribe_.new_id(),
                 .process = scribe_.process(),
                 .path = path,
                 .identity = identity_of(status),
                 .start = is_jitdump ? 0 : size,
                 .is_mapped = followed->is_mapped};
    const auto report = [this](SourceFault fault) { scribe_.write(std::move(fault)); };
    if (is_jitdump) {
      followed->jitdump = std::make_unique<Jitdump>(abi_, "the jitdump", report);
    } else {
      followed->map = std::make_unique<PerfMap>(abi_, "the perf map", report);
    }
  }
  followed->descriptor = file;
  return is_jitdump ? Origin::jitdump : Origin::perf_map;
}

void PerfFiles::note_executable_mapping(int file) {
  if (Followed* followed = find(file)) {
    followed->is_mapped = true;
  }
}

void PerfFiles::note_fork() {
  std::erase_if(files_, [](const Followed& file) { return file.map != nullptr; });
}

/// What follows the whole records that were read; nothing if the file has not changed or is gone.
std::optional<Bytes> PerfFiles::read_news(Followed& file, bool is_all) {
  // The program's descriptor still leads to a file that it has removed.
  struct stat status{};
  const bool is_open = fstat(file.descriptor, &status) == 0 && identity_of(status) == file.identity;
  const bool is_there =
      is_open || (stat(file.path.c_str(), &status) == 0 && identity_of(status) == file.identity);
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (!is_there || (size == file.size && !is_all)) {
    return std::nullopt;
  }
  const std::uint64_t from = file.start + file.reader().offset();
  Bytes bytes(size - std::min(size, from));
  const auto read_from = [&](int descriptor) {
    const ssize_t count = pread(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(from));
    bytes.resize(count >= 0 ? static_cast<std::size_t>(count) : bytes.size());
    return count >= 0;
  };
  // The program's own may be for writing only.
  if (const bool has_read = is_open && read_from(file.descriptor); !has_read) {
    with_free_descriptors(file.descriptor, [&] {
      const std::string path =
          is_open ? fmt::format("/proc/thread-self/fd/{}", file.descriptor) : file.path;
      const FileDescriptor own(open(path.c_str(), O_RDONLY | O_CLOEXEC));
      if (!own.is_open() || !read_from(own.get())) {
        throw_system_error("it cannot be read");
      }
    });
  }
  file.size = size;
  return bytes;
}

void PerfFiles::pass_on(Followed& file, bool is_all, Memory& memory) {
  std::optional<Bytes> bytes;
  try {
    bytes = file.reader().is_over() ? std::nullopt : read_news(file, is_all);
  } catch (const Error& error) {
    scribe_.write(record::Unreadable{
        fmt::format("the code that {} describes: {}", last_part(file.path), error.what())});
  }
  if (!bytes) {
    return;
  }
  if (file.map) {
    std::vector<Publication> lines = file.map->read(*bytes, is_all);
    // perf looks in the map only for memory that no file is behind.
    std::erase_if(lines, [&](const Publication& line) {
      return code_.overlap(line.range(abi_), Origin::file) != nullptr;
    });
    scribe_.note_map_lines(std::move(lines), memory);
    return;
  }
  const auto send = [&](std::uint64_t offset, ByteView part, bool is_rest) {
    if (!part.empty()) {
      scribe_.write(record::JitdumpPart{file.id, file.process, current_time(), offset,
                                        Bytes(part.begin(), part.end()), is_rest});
    }
  };
  const std::uint64_t offset = file.jitdump->offset();
  const std::size_t whole = file.jitdump->skip(*bytes);
  send(offset, ByteView(*bytes).first(whole), false);
  send(offset + whole, is_all ? ByteView(*bytes).subspan(whole) : ByteView(), true);
}

void PerfFiles::catch_up(Memory& memory) {
  for (Followed& file : files_) {
    pass_on(file, false, memory);
  }
}

void PerfFiles::finish(Memory& memory) {
  for (Followed& file : files_) {
    pass_on(file, true, memory);
    if (file.jitdump && file.process == scribe_.process() && !file.is_mapped && file.size != 0) {
      scribe_.write(SourceFault{
          "jitdump-not-mapped", "",
          "the jitdump was never mapped as executable, which is how `perf inject` finds it",
          reader_bit(Reader::perf), Severity::warning});
    }
  }
}

} // namespace jitrig
