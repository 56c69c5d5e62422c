#include "harness/check/exec_filter.hpp"

#include "harness/engine/native/borrowed_thread.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <fstream>

namespace jitrig {
namespace {

/// The kernel's limit on one argument.
constexpr std::size_t max_argument_size = 128U << 10U;

int install_filter() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                      seccomp_release);
  seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);
  seccomp_attr_set(filter.get(), SCMP_FLTATR_API_SYSRAWRC, 1);
  seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_SSB, 1); // Or some kernels slow every load.
  int result = 0;
  for (const int call : {SCMP_SYS(execve), SCMP_SYS(execveat)}) {
    result = result != 0 ? result : seccomp_rule_add(filter.get(), SCMP_ACT_NOTIFY, call, 0);
  }
  // Only a user with no privilege must give up gaining any.
  seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_NNP, 0);
  result = result != 0 ? result : seccomp_load(filter.get());
  if (result == -EACCES) {
    seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_NNP, 1);
    result = seccomp_load(filter.get());
  }
  if (result != 0) {
    throw Error(fmt::format(
        "--emulate needs a seccomp filter, which this system refuses: {}. Leave the option out to "
        "emulate every process, or have the test runner start `jitrig check --evidence DIR`",
        result == -EBUSY ? "another program is listening already" : std::strerror(-result)));
  }
  return seccomp_notify_fd(filter.get());
}

/// Nothing where the kernel will find the address bad too.
std::optional<std::string> read_c_string(Memory& memory, Address address) {
  constexpr Address piece = 256;
  std::string text;
  while (text.size() < max_argument_size) {
    const Address start = address + text.size();
    std::array<char, piece> letters{};
    const auto part = std::span(letters).first(piece - start % piece);
    if (!memory.read(start, {reinterpret_cast<std::uint8_t*>(part.data()), part.size()})) {
      break;
    }
    const auto end = std::ranges::find(part, '\0');
    text.append(part.begin(), end);
    if (end != part.end()) {
      return text;
    }
  }
  return std::nullopt;
}

std::optional<std::vector<std::string>> read_c_strings(Memory& memory, Address list) {
  std::vector<std::string> strings;
  for (Address place = list; list != 0; place += sizeof place) {
    const auto pointer = memory.read_unsigned(place, sizeof place, ByteOrder::little);
    if (pointer == 0) {
      break;
    }
    std::optional<std::string> text = pointer ? read_c_string(memory, *pointer) : std::nullopt;
    if (!text) {
      return std::nullopt;
    }
    strings.push_back(*std::move(text));
  }
  return strings;
}

/// Differs between two processes if the same names may not lead both to the same files.
std::string describe_standing(FileView view) {
  std::string standing = file_stamp(view.reach("/proc/self/root/"));
  for (const char* name : {"/proc/self/ns/mnt", "/proc/self/ns/user"}) {
    std::error_code ignored;
    standing += std::filesystem::read_symlink(view.reach(name), ignored);
  }
  std::ifstream status(view.reach("/proc/self/status"));
  for (std::string line; std::getline(status, line);) {
    standing +=
        line.starts_with("Uid") || line.starts_with("Gid") || line.starts_with("Cap") ? line : "";
  }
  return standing;
}

} // namespace

bool matches_executable(const std::string& glob, std::span<const std::string> names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return matches_glob(glob, name) || matches_glob(glob, std::filesystem::path(name).filename());
  });
}

ExecFilter::ExecFilter(std::vector<std::string> globs, Channel& channel)
    : globs_(std::move(globs)), channel_(channel), correspondent_(channel, *native_target(), false),
      listener_(install_filter()) {}

void ExecFilter::serve() {
  seccomp_notif call{};
  if (ioctl(listener_, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
    return; // A signal has interrupted it.
  }
  try {
    if (redirect(call)) {
      return;
    }
  } catch (const TraceeGone&) {
    return;
  } catch (const Error& error) {
    correspondent_.say(message::Failed{error.what()});
    channel_.wake_reader();
  }
  seccomp_notif_resp answer{
      .id = call.id, .val = 0, .error = 0, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

bool ExecFilter::is_wanted(const ResolvedProgram& program, FileView view) {
  std::vector<std::string> names;
  for (const std::string& name : {program.name, program.path}) {
    std::error_code ignored;
    const FileDescriptor file(open(view.reach(name).c_str(), O_PATH | O_CLOEXEC));
    names.push_back(name);
    names.push_back(
        std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), ignored));
  }
  if (reported_.insert(names).second) {
    correspondent_.say(message::NativeExec{names});
  }
  return program.target != native_target() ||
         std::ranges::any_of(
             globs_, [&](const std::string& glob) { return matches_executable(glob, names); });
}

bool ExecFilter::redirect(const seccomp_notif& call) {
  const CheckSettings& settings = correspondent_.settings();
  const FileView view{static_cast<pid_t>(call.pid)};
  if (given_back_.contains(view.process)) {
    given_back_.erase(view.process);
    return false;
  }
  ProcessMemory memory(view.process);
  if (!memory.is_open()) {
    correspondent_.say(message::Unchecked{"the programs that some processes started: the system "
                                          "does not let jitrig read their memory"});
    return false;
  }
  const bool has_folder = call.data.nr == SYS_execveat;
  const auto* given = &call.data.args[has_folder ? 1 : 0];
  const std::optional<std::string> path = read_c_string(memory, given[0]);
  const std::filesystem::path folder = std::filesystem::path(path.value_or("")).parent_path();
  if (!path || *path == settings.loader || folder == settings.qemu_folder) {
    return false; // The last two start a QEMU already.
  }
  const ExecRequest request{has_folder ? static_cast<int>(call.data.args[0]) : AT_FDCWD, *path,
                            has_folder ? static_cast<int>(given[3]) : 0};
  // Most are not wanted, so their arguments are not read.
  std::optional<ExecVerdict> verdict = examine_exec(request, {}, settings.sysroot, view);
  if (!verdict || verdict->program.target == nullptr || !is_wanted(verdict->program, view)) {
    return false;
  }
  auto arguments = read_c_strings(memory, given[1]);
  auto environment = read_c_strings(memory, given[2]);
  verdict = arguments && environment
                ? examine_exec(request, *std::move(arguments), settings.sysroot, view)
                : std::nullopt;
  if (!verdict) {
    return false;
  }
  const std::string obstacle =
      verdict->obstacle.empty()
          ? start_qemu(call, verdict->program, environment.value_or(std::vector<std::string>{}))
          : verdict->obstacle;
  if (!obstacle.empty()) {
    correspondent_.say(message::Unchecked{
        fmt::format("the program {} was not followed: {}", request.name(), obstacle)});
  }
  return obstacle.empty();
}

std::string ExecFilter::start_qemu(const seccomp_notif& call, const ResolvedProgram& program,
                                   std::vector<std::string> environment) {
  const CheckSettings& settings = correspondent_.settings();
  if (const auto reason = why_our_qemu_is_missing(*program.target, settings.qemu_folder)) {
    throw Error(*reason);
  }
  const FileView view{static_cast<pid_t>(call.pid)};
  BorrowedThread thread(view.process);
  if (!thread.is_attached()) {
    return "--emulate needs ptrace for a moment, which a debugger or the system prevents";
  }
  bool has_all = true;
  const auto give = [&](const FileDescriptor& file) {
    seccomp_notif_addfd gift{.id = call.id,
                             .flags = 0,
                             .srcfd = static_cast<std::uint32_t>(file.get()),
                             .newfd = 0,
                             .newfd_flags = 0};
    const int number = ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    has_all &= number >= 0;
    return number;
  };
  const auto open_theirs = [&](const std::string& path, int flags) {
    return FileDescriptor(open(view.reach(path).c_str(), flags | O_CLOEXEC));
  };
  LaunchFiles files{give(open_theirs(program.path, O_RDONLY)), give(channel_.open_again())};
  if (describe_standing(view) != describe_standing({})) {
    const Lifelines lifelines(settings);
    files.root = give(lifelines.root);
    files.qemu_folder = give(lifelines.qemu_folder);
    files.plugin = give(lifelines.plugin);
    files.working_folder = give(open_theirs(".", O_RDONLY));
  }
  if (!has_all) {
    given_back_.insert(view.process);
    return "jitrig could not give it the descriptors that QEMU needs";
  }
  thread.interrupt();
  if (files.is_secluded()) {
    thread.call({SYS_fchdir, {static_cast<std::uint64_t>(files.root)}});
  }
  thread.leave_to_execute(qemu_launch(program, std::move(environment), settings, files));
  return "";
}

} // namespace jitrig
