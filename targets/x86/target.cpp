#include "targets/signal_frame.hpp"
#include "targets/x86/family.hpp"

namespace jitrig::x86 {

// Each signal trampoline has rows, as in the C library. Without Linux's registers in the target
// description, which QEMU leaves out, GDB knows a signal frame in no other way.
std::span<const Target> targets() {
  static const std::vector<std::optional<DwarfRegister>> saved_on_i386{
      edi, esi, ebp, esp, ebx, edx, ecx, eax, std::nullopt, std::nullopt, eip};
  static const std::array list{
      Target{
          .abi = abis()[0],
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .toolchain = {.clang_flags = {"--target=x86_64-linux-gnu", "-fno-pic"},
                        .debian_triple = "x86_64-linux-gnu",
                        .debian_architecture = "amd64"},
          .kernel = {.exit_group = 231,
                     .getpid = 39,
                     .kill = 62,
                     .rt_sigaction = 13,
                     .rt_sigreturn = 15,
                     .clone = 56,
                     .flags_offset = 8,
                     .flags_size = 8,
                     .restorer_offset = 16,
                     .needs_restorer = true,
                     .restorer_code = {{0x48, 0xc7, 0xc0, 15, 0, 0, 0},
                                       {0x0f, 0x05}}, // mov rax, 15; syscall
                     .restorer_rows = signal_frame_rows(abis()[0], 40,
                                                        {r8, r9, r10, r11, r12, r13, r14, r15, rdi,
                                                         rsi, rbp, rbx, rdx, rax, rcx, rsp, rip}),
                     .known_restorers = {{0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05}}}},
      Target{.abi = abis()[1],
             .make_assembler = make_assembler,
             .make_decoder = make_decoder,
             .toolchain = {.clang_flags = {"--target=i686-linux-gnu", "-fno-pic"},
                           .debian_triple = "i686-linux-gnu",
                           .debian_architecture = "i386"},
             .kernel = {
                 .exit_group = 252,
                 .getpid = 20,
                 .kill = 37,
                 .rt_sigaction = 174,
                 .rt_sigreturn = 173,
                 .clone = 120,
                 .flags_offset = 4,
                 .flags_size = 4,
                 // QEMU 7.2 misplaces its own trampoline for handlers with SA_SIGINFO.
                 .restorer_offset = 8,
                 .restorer_code = {{0xb8, 173, 0, 0, 0}, {0xcd, 0x80}}, // mov eax, 173; int 0x80
                 .restorer_rows = signal_frame_rows(abis()[1], 176, saved_on_i386),
                 // The second is for plain sigreturn, and pops the signal's number.
                 .known_restorers = {{0xb8, 173, 0, 0, 0, 0xcd, 0x80},
                                     {0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80}},
                 // Plain sigreturn, the same after its pop, and rt_sigreturn.
                 .vdso_signal_rows =
                     signal_frame_rows(abis()[1], {{0, 20}, {2, 16}, {9, 176}}, saved_on_i386)}}};
  return list;
}

} // namespace jitrig::x86
