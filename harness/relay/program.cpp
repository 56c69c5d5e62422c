#include "harness/relay/program.hpp"

#include "harness/relay/sysroot.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <utility>

namespace jitrig {
namespace {

// The kernel's limits.
constexpr std::size_t max_script_line = 256;
constexpr int max_script_depth = 4;

std::string read_start(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string start(max_script_line, '\0');
  const ssize_t size = file.is_open() ? read(file.get(), start.data(), start.size()) : -1;
  if (size < 0) {
    throw_system_error(fmt::format("cannot read {}", printable(path)));
  }
  start.resize(static_cast<std::size_t>(size));
  return start;
}

/// The interpreter, and its one argument if there is one.
std::vector<std::string> read_script_line(std::string_view start, const std::string& script,
                                          FileView view) {
  const auto past_blanks = [](std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
  };
  std::string_view line = past_blanks(start.substr(2, start.find('\n') - 2));
  // Blanks at the very end of the file stay.
  if (start.find('\n') != std::string_view::npos || start.size() == max_script_line) {
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
  }
  const std::size_t blank = std::min(line.find_first_of(" \t"), line.size());
  std::vector<std::string> words{std::string(line.substr(0, blank))};
  if (const std::string_view argument = past_blanks(line.substr(blank)); !argument.empty()) {
    words.emplace_back(argument);
  }
  if (access(view.reach(words.front()).c_str(), X_OK) != 0) {
    throw Error(
        fmt::format("cannot run {}: {}", printable(script),
                    words.front().ends_with('\r')
                        ? "its #! line ends with CR LF, and Linux takes the CR for part of the name"
                        : fmt::format("its interpreter \"{}\" is not an executable file",
                                      printable(words.front()))));
  }
  return words;
}

/// The kernel grants no lease on such a file, and does not run it.
bool is_open_for_writing(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  // A writer that comes now sends the holder a signal, so that must be one that does no harm.
  return fcntl(file.get(), F_SETSIG, SIGURG) == 0 && fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 &&
         errno == EAGAIN;
}

bool closes_on_exec(int file, FileView view) {
  std::ifstream facts(view.reach(fmt::format("/proc/self/fdinfo/{}", file)));
  std::string word;
  while (facts >> word && word != "flags:") {
  }
  int flags = 0;
  facts >> std::oct >> flags;
  return (flags & O_CLOEXEC) != 0;
}

bool is_refused(const ExecRequest& request, FileView view) {
  const std::string path = view.reach(request.name());
  const bool is_by_descriptor = request.name() != request.path;
  const bool follows_link = (request.flags & AT_SYMLINK_NOFOLLOW) == 0 || request.path.empty();
  struct stat status{};
  return (request.flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) != 0 ||
         (request.path.empty() && (request.flags & AT_EMPTY_PATH) == 0) ||
         fstatat(AT_FDCWD, path.c_str(), &status, follows_link ? 0 : AT_SYMLINK_NOFOLLOW) != 0 ||
         !S_ISREG(status.st_mode) || faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) != 0 ||
         is_open_for_writing(path) ||
         // Its interpreter could not open it.
         (is_by_descriptor && closes_on_exec(request.directory, view) &&
          read_start(path).starts_with("#!"));
}

bool gains_privileges(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != geteuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getegid()) ||
         (geteuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

} // namespace

std::string FileView::reach(const std::string& path) const {
  struct Alias {
    std::string_view start;
    std::string_view within_process;
  };
  static constexpr std::array<Alias, 5> aliases{{{"/dev/fd/", "fd/"},
                                                 {"/proc/self/", ""},
                                                 {"/proc/thread-self/", ""},
                                                 {"/", "root/"},
                                                 {"", "cwd/"}}};
  if (process == 0) {
    return path;
  }
  const Alias& alias = *std::ranges::find_if(
      aliases, [&](const Alias& known) { return path.starts_with(known.start); });
  return fmt::format("/proc/{}/{}{}", process, alias.within_process,
                     path.substr(alias.start.size()));
}

ResolvedProgram resolve_program(const std::string& name, std::vector<std::string> arguments,
                                const std::string& requested_sysroot, FileView view) {
  if (arguments.empty()) {
    arguments.emplace_back();
  }
  std::string path = name;
  std::string start = read_start(view.reach(path));
  for (int depth = 0; start.starts_with("#!"); ++depth, start = read_start(view.reach(path))) {
    if (depth > max_script_depth) {
      throw Error(fmt::format("cannot run {}: too many scripts are each other's interpreters",
                              printable(path)));
    }
    const std::vector<std::string> words = read_script_line(start, path, view);
    arguments.front() = std::exchange(path, words.front());
    arguments.insert(arguments.begin(), words.begin(), words.end());
  }
  if (!has_elf_magic({reinterpret_cast<const std::uint8_t*>(start.data()), start.size()})) {
    throw Error(fmt::format("cannot run {}: {}", printable(path),
                            start.starts_with("\xef\xbb\xbf#!")
                                ? "a byte order mark comes before its #!"
                                : "it is not ELF, and does not start with #!"));
  }
  const ObjectFile executable = ObjectFile::open(view.reach(path));
  if (executable.segments().empty()) {
    throw Error(fmt::format("cannot run {}: it is an object file, not a program", printable(path)));
  }
  const Target& target = target_of(executable.abi());
  return {name, std::move(path), std::move(arguments), &target,
          choose_sysroot(target, executable, requested_sysroot)};
}

std::string ExecRequest::name() const {
  return directory == AT_FDCWD || path.starts_with('/')
             ? path
             : fmt::format("/dev/fd/{}{}{}", directory, path.empty() ? "" : "/", path);
}

std::optional<ExecVerdict> examine_exec(const ExecRequest& request,
                                        std::vector<std::string> arguments,
                                        const std::string& requested_sysroot, FileView view) {
  try {
    if (is_refused(request, view)) {
      return std::nullopt;
    }
    ExecVerdict verdict{
        resolve_program(request.name(), std::move(arguments), requested_sysroot, view)};
    if (gains_privileges(view.reach(verdict.program.path))) {
      verdict.obstacle = "it is set-user-ID or set-group-ID, or has capabilities, which QEMU would "
                         "not honour";
    }
    return verdict;
  } catch (const Error& error) {
    return ExecVerdict{.obstacle = error.what()};
  }
}

std::filesystem::path our_qemu(const Target& target, const std::filesystem::path& folder) {
  // Targets that differ only in their mode share one.
  const Abi& abi = target.abi;
  return folder / ("qemu-" + find_abi(abi.elf_machine, abi.address_size, abi.byte_order)->name);
}

std::optional<std::string> why_our_qemu_is_missing(const Target& target,
                                                   const std::filesystem::path& folder) {
  if (std::error_code ignored; std::filesystem::exists(our_qemu(target, folder), ignored)) {
    return std::nullopt;
  }
  return fmt::format(
      "`check` needs jitrig's own QEMU for {0}, which is not in {1}: run "
      "`ci/build-qemu {0}` in jitrig's source, and install again if this jitrig is installed",
      target.abi.name, folder.string());
}

} // namespace jitrig
