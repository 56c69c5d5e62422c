#pragma once

// The parts that target.cpp puts together.

#include "targets/ppc/registers.hpp"
#include "targets/target.hpp"

namespace jitrig::ppc {

std::span<const Abi> abis();
std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin);
std::unique_ptr<Decoder> make_decoder(const Abi& abi);

} // namespace jitrig::ppc
