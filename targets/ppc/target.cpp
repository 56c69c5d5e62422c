#include "targets/ppc/family.hpp"
#include "targets/signal_frame.hpp"

namespace jitrig::ppc {

namespace {

/// GDB does not know QEMU 7.2's 64-bit trampoline, so the guest has one like the kernel's own. It
/// finds the interrupted registers from the handler's third argument, which it keeps in r30.
void add_signal_trampoline(const Abi& abi, LinuxFacts& kernel) {
  constexpr DwarfRegister context = 30;
  constexpr DwarfRegister pc_column = 67;
  constexpr unsigned saved_registers = 232;
  append_unsigned(kernel.restorer_entry, 0x7cbe2b78, 4, abi.byte_order); // mr r30, r5
  std::vector<std::optional<DwarfRegister>> order;
  for (DwarfRegister reg = r0; reg <= fp; ++reg) {
    order.emplace_back(reg);
  }
  order.insert(order.end(), {pc_column, std::nullopt, std::nullopt, ctr, lr});
  kernel.restorer_rows = signal_frame_rows(abi, saved_registers, order, context);
  const unsigned saved_cr = saved_registers + 38 * 8 + (abi.byte_order == ByteOrder::big ? 4 : 0);
  for (const DwarfRegister field : {cr0 + 2, cr0 + 3, cr0 + 4}) {
    kernel.restorer_rows.push_back(signal_frame_rows(abi, saved_cr, {field}, context).front());
  }
  kernel.restorer_return_column = pc_column;
}

void add_vdso_rows(const Abi& abi, LinuxFacts& kernel) {
  constexpr DwarfRegister integer_registers = 32, pc_column = 67;
  std::vector<std::optional<DwarfRegister>> order;
  for (DwarfRegister reg = 0; reg < integer_registers; ++reg) {
    order.emplace_back(reg);
  }
  order.insert(order.end(),
               {pc_column, std::nullopt, std::nullopt, std::nullopt, abi.link_register});
  // Only 32 bits have a plain sigreturn, which comes second.
  using Places = std::vector<SignalFramePlace>;
  kernel.vdso_signal_rows = signal_frame_rows(
      abi, abi.address_size == 8 ? Places{{0, 360}} : Places{{0, 400}, {12, 96}}, order);
  kernel.vdso_return_column = pc_column;
}

LinuxFacts linux_facts(const Abi& abi) {
  LinuxFacts kernel{.exit_group = 234,
                    .getpid = 20,
                    .kill = 37,
                    .rt_sigaction = 173,
                    .rt_sigreturn = 172,
                    .clone = 120,
                    .flags_offset = abi.address_size,
                    .flags_size = abi.address_size};
  // li r0, NUMBER; sc. On 64 bits, addi r1, r1, 128 comes first.
  for (const std::uint32_t load : {0x38000077U, 0x380000acU}) {
    kernel.known_restorers.push_back(
        abi.address_size == 8 ? instruction_bytes(abi.byte_order, {0x38210080, load, 0x44000002})
                              : instruction_bytes(abi.byte_order, {load, 0x44000002}));
  }
  add_vdso_rows(abi, kernel);
  if (abi.address_size == 8) {
    add_signal_trampoline(abi, kernel);
  }
  return kernel;
}

Target make_target(const Abi& abi, const std::string& triple, const char* debian_architecture) {
  Toolchain toolchain{.clang_flags = {"--target=" + triple, "-fno-pic"},
                      .debian_triple = triple,
                      .debian_architecture = debian_architecture};
  if (abi.has_function_descriptors) {
    // lld has no ELFv1. ELFv2 code saves the link register in the same place, so it can run beside.
    toolchain.clang_flags.emplace_back("-mabi=elfv2");
  }
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .toolchain = std::move(toolchain),
          .kernel = linux_facts(abi)};
}

} // namespace

std::span<const Target> targets() {
  static const std::array list{make_target(abis()[0], "powerpc-linux-gnu", "powerpc"),
                               make_target(abis()[1], "powerpc64-linux-gnu", "ppc64"),
                               make_target(abis()[2], "powerpc64le-linux-gnu", "ppc64el")};
  return list;
}

} // namespace jitrig::ppc
