#pragma once

#include "targets/target.hpp"

namespace jitrig::riscv {

std::span<const Abi> abis();
std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);
/// As in `ElfFacts`.
Decoder* decoder_for_attributes(const Abi& abi, std::string_view attributes);
/// The text of one instruction.
std::optional<std::string> spell(const Abi& abi, ByteView instruction, Address address,
                                 bool has_zcmp);

} // namespace jitrig::riscv
