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

PerfFiles::PerfFiles(const Abi& abi, const CodeMap& code, Scribe& scribe, Process process)
    : abi_(abi), code_(code), scribe_(scribe), process_(std::move(process)) {
  note_fork();
}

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

/// `known` is null, or a file that has been emptied and is read from its start again.
PerfFiles::Followed& PerfFiles::follow(Followed* known, const std::string& path,
                                       const struct stat& status) {
  Followed& followed = known != nullptr ? *known : files_.emplace_back();
  followed = {.id = scribe_.new_id(),
              .process = scribe_.process(),
              .path = path,
              .identity = identity_of(status),
              .is_mapped = followed.is_mapped};
  const auto report = [this](SourceFault fault) { scribe_.write(std::move(fault)); };
  if (path.ends_with(".dump")) {
    followed.jitdump = std::make_unique<Jitdump>(abi_, "the jitdump", report);
  } else {
    followed.map = std::make_unique<PerfMap>(abi_, "the perf map", report);
  }
  process_.on_followed(followed.jitdump ? Origin::jitdump : Origin::perf_map);
  return followed;
}

void PerfFiles::note_open(int file) {
  struct stat status{};
  const std::string path = path_of_descriptor(file);
  // A map with another number is a copy that is being made for another process.
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
      (!path.ends_with(".dump") && last_part(path) != last_part(map_path_))) {
    return;
  }
  descriptors_ |= bit_of(file);
  const auto size = static_cast<std::uint64_t>(status.st_size);
  Followed* followed = find(file);
  if (followed == nullptr || size < followed->size) {
    followed = &follow(followed, path, status);
    followed->start = followed->map ? size : 0;
  }
  followed->descriptor = file;
}

/// A map can come to be there in many ways, such as by `rename`.
void PerfFiles::look_for_map() {
  struct stat status{};
  if (stat(map_path_.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
      std::ranges::count(files_, identity_of(status), &Followed::identity) == 0 &&
      file_stamp(map_path_) != stale_map_) {
    follow(nullptr, map_path_, status);
  }
}

void PerfFiles::note_executable_mapping(int file) {
  if (Followed* followed = find(file)) {
    followed->is_mapped = true;
  }
}

void PerfFiles::note_fork() {
  std::erase_if(files_, [](const Followed& file) { return file.map != nullptr; });
  map_path_ = fmt::format("/tmp/perf-{}.map", getpid());
  stale_map_ = file_stamp(map_path_);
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
    std::error_code ignored;
    const bool is_in_place =
        file.path == map_path_ || std::filesystem::equivalent(file.path, map_path_, ignored);
    for (Publication& line : lines) {
      if (!is_in_place) {
        line.why_lost = "its perf map is not in /tmp, the only place where perf looks";
      } else if (process_.is_in_data_file(line.range(abi_).begin)) {
        line.why_lost =
            "it lies in a mapped file or a memfd, and perf reads the map only for anonymous memory";
      }
    }
    scribe_.note_map_lines(std::move(lines), memory);
    return;
  }
  const std::string_view name = last_part(file.path);
  const auto number =
      static_cast<std::uint32_t>(parse_unsigned(name.substr(4, name.find('.') - 4)).value_or(0));
  const auto send = [&](std::uint64_t offset, ByteView part, bool is_rest) {
    if (!part.empty()) {
      scribe_.write(record::JitdumpPart{file.id, file.process, current_time(), offset,
                                        Bytes(part.begin(), part.end()), is_rest, number});
    }
  };
  const std::uint64_t offset = file.jitdump->offset();
  const std::size_t whole = file.jitdump->skip(*bytes);
  send(offset, ByteView(*bytes).first(whole), false);
  send(offset + whole, is_all ? ByteView(*bytes).subspan(whole) : ByteView(), true);
}

void PerfFiles::catch_up(Memory& memory) {
  look_for_map();
  for (Followed& file : files_) {
    pass_on(file, false, memory);
  }
}

void PerfFiles::finish(Memory& memory) {
  look_for_map();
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
