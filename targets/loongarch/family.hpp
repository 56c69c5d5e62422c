#pragma once

#include "targets/target.hpp"

namespace jitrig::loongarch {

std::span<const Abi> abis();
std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);
/// The text of one instruction.
std::optional<std::string> spell(const Abi& abi, std::uint32_t word, Address address);

} // namespace jitrig::loongarch
