#include "harness/engine/native/tracee.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <unistd.h>

namespace jitrig {

ProcessMemory::ProcessMemory(pid_t process)
    : file_(open(fmt::format("/proc/{}/mem", process).c_str(), O_RDWR | O_CLOEXEC)) {}

bool ProcessMemory::read(Address address, std::span<std::uint8_t> into) {
  const ssize_t size = pread(file_.get(), into.data(), into.size(), static_cast<off_t>(address));
  if (size == 0 && !into.empty()) {
    throw TraceeGone();
  }
  return size == std::ssize(into);
}

bool ProcessMemory::write(Address address, ByteView bytes) {
  return pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         std::ssize(bytes);
}

#ifdef __x86_64__

const Target* native_target() { return find_target("x86_64"); }

Tracee::Tracee(pid_t thread) : id_(thread) {
  if (ptrace(PTRACE_GETREGS, id_, nullptr, &registers_) != 0) {
    throw TraceeGone();
  }
}

void Tracee::store() const { ptrace(PTRACE_SETREGS, id_, nullptr, &registers_); }

Address Tracee::pc() const { return registers_.rip; }

void Tracee::set_pc(Address pc) {
  registers_.rip = pc;
  store();
}

RegisterSet Tracee::registers() const {
  const user_regs_struct& all = registers_;
  constexpr SlotMask sixteen = 0xffff;
  return {{all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi, all.rbp, all.rsp, all.r8, all.r9,
           all.r10, all.r11, all.r12, all.r13, all.r14, all.r15},
          sixteen};
}

bool Tracee::set_hardware_breakpoints(std::span<const Address> addresses) const {
  const auto set = [&](std::size_t number, std::uint64_t value) {
    return ptrace(PTRACE_POKEUSER, id_, offsetof(user, u_debugreg) + number * sizeof value,
                  value) == 0;
  };
  constexpr std::size_t control_register = 7;
  std::uint64_t enabled = 0;
  bool is_set = true;
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    is_set &= set(index, addresses[index]);
    enabled |= std::uint64_t{1} << (2 * index);
  }
  return is_set && set(control_register, enabled);
}

SystemCall Tracee::system_call() const {
  const user_regs_struct& all = registers_;
  return {static_cast<long>(all.orig_rax), {all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9}};
}

std::int64_t Tracee::result() const { return static_cast<std::int64_t>(registers_.rax); }

void Tracee::repeat_as(const SystemCall& call) {
  constexpr unsigned instruction_size = 2;
  user_regs_struct& all = registers_;
  all.rip -= instruction_size;
  all.rax = call.number;
  all.orig_rax = -1; // Or the kernel would restart the earlier call.
  std::tie(all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9) = std::tuple_cat(call.arguments);
  store();
}

#else

const Target* native_target() { return nullptr; }
Tracee::Tracee(pid_t thread) : id_(thread) { throw TraceeGone(); }
void Tracee::store() const {}
Address Tracee::pc() const { return 0; }
void Tracee::set_pc(Address) {}
RegisterSet Tracee::registers() const { return {}; }
bool Tracee::set_hardware_breakpoints(std::span<const Address>) const { return false; }
SystemCall Tracee::system_call() const { return {}; }
std::int64_t Tracee::result() const { return 0; }
void Tracee::repeat_as(const SystemCall&) {}

#endif

} // namespace jitrig
